//! The images of the agent, the workload, two real databases, nginx and dockerd.

use std::collections::BTreeSet;
use std::fs;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};
use serde_json::json;
use tempfile::TempDir;

use crate::lab::image;
use crate::netns::outside_lab;
use crate::process::{Run, cargo};
use crate::tools::MMDEBSTRAP;
use crate::{cache_dir, project_root};

pub const AGENT_REPOSITORY: &str = "lab/gracecap";
pub const AGENT_TAG: &str = "dev";
pub const WORKLOAD: &str = "lab/workload:1";
pub const REDIS: &str = "lab/redis:1";
pub const NGINX: &str = "lab/nginx:1";
pub const DOCKER: &str = "lab/docker:1";
pub const POSTGRES: &str = "lab/postgres:1";

/// A commit. Upgrades are tested from it, and benchmarks take it for their baseline.
pub const LAST_RELEASE: &str = "1ea6c45";

const TARGET: &str = "x86_64-unknown-linux-gnu";
pub(crate) const STATIC: &str = "-C target-feature=+crt-static";

pub(crate) const SMALL: &str =
    "-C link-arg=-Wl,--no-eh-frame-hdr,-z,pack-relative-relocs,-T,.cargo/no-unwinding.ld";

/// Builds the agent as the Dockerfile does.
pub fn agent_binary() -> Result<PathBuf> {
    build(project_root())
}

/// `GRACECAP_LAB_IMAGE` names an archive to use instead, such as one built from the Dockerfile.
pub fn agent() -> Result<Vec<u8>> {
    if let Some(path) = std::env::var_os("GRACECAP_LAB_IMAGE") {
        return fs::read(&path).with_context(|| format!("GRACECAP_LAB_IMAGE={}", path.display()));
    }
    agent_from(&agent_binary()?, AGENT_TAG)
}

pub fn agent_from(binary: &Path, tag: &str) -> Result<Vec<u8>> {
    let files = tempfile::tempdir()?;
    fs::copy(binary, files.path().join("gracecap"))?;
    fs::copy(project_root().join("LICENSE"), files.path().join("LICENSE"))?;
    image::archive(&format!("{AGENT_REPOSITORY}:{tag}"), files.path(), &["/gracecap"])
}

/// The checkout and the binary of a commit, built in the cache from git's history.
pub fn release(commit: &str) -> Result<(PathBuf, PathBuf)> {
    let checkout = cache_dir().join(commit);
    let binary = checkout.join("gracecap");
    if !binary.exists() {
        fs::create_dir_all(&checkout)?;
        let archive = checkout.join("source.tar");
        let mut git = Command::new("git");
        git.current_dir(project_root()).args(["archive", commit, "-o"]).arg(&archive).read()?;
        Command::new("tar").arg("-xf").arg(archive).current_dir(&checkout).read()?;
        fs::copy(build(&checkout)?, &binary)?;
    }
    Ok((checkout, binary))
}

/// Every checkout shares the project's target folder, so that the dependencies are built once.
fn build(checkout: &Path) -> Result<PathBuf> {
    let target_dir = std::env::var_os("CARGO_TARGET_DIR").unwrap_or("target".into());
    let target_dir = project_root().join(target_dir);
    let mut build = cargo();
    build.args(["build", "--release", "--locked", "--package=gracecap", "--target", TARGET]);
    build.arg("--target-dir").arg(&target_dir).env("RUSTFLAGS", format!("{STATIC} {SMALL}"));
    outside_lab(|| build.current_dir(checkout).run())?;
    Ok(target_dir.join(TARGET).join("release/gracecap"))
}

pub fn workload() -> Result<Vec<u8>> {
    let files = tempfile::tempdir()?;
    build_workload_in(files.path())?;
    image::archive(WORKLOAD, files.path(), &["/workload"])
}

fn build_workload_in(folder: &Path) -> Result<()> {
    let source = Path::new(env!("CARGO_MANIFEST_DIR")).join("src/bin/workload.rs");
    let mut rustc = Command::new("rustc");
    rustc.args(["--edition=2024", "-O", "-Cstrip=symbols"]).args(STATIC.split(' ')).arg(source);
    rustc.arg("-o").arg(folder.join("workload")).read().map(drop)
}

pub fn redis() -> Result<Vec<u8>> {
    // One program, which goes by the name that it is started under.
    from_debian(REDIS, "redis-server", &["/usr/bin/redis-server"], &[])
}

pub fn nginx() -> Result<Vec<u8>> {
    from_debian(NGINX, "nginx", &["/usr/sbin/nginx"], &[])
}

pub fn postgres() -> Result<Vec<u8>> {
    let programs = ["/usr/lib/postgresql/15/bin/initdb", "/usr/lib/postgresql/15/bin/postgres"];
    let files = [
        "/usr/lib/postgresql/15/lib/dict_snowball.so",
        "/usr/lib/postgresql/15/lib/plpgsql.so",
        "/usr/share/postgresql",
    ];
    from_debian(POSTGRES, "postgresql-15", &programs, &files)
}

/// Like the official image of Docker in Docker, it declares a volume for its layers.
pub fn docker() -> Result<Vec<u8>> {
    let programs = [
        "/usr/bin/containerd",
        "/usr/bin/containerd-shim-runc-v2",
        "/usr/bin/docker",
        "/usr/sbin/dockerd",
        "/usr/sbin/runc",
    ];
    let files = extract("docker.io", &programs, &[])?;
    build_workload_in(files.path())?;
    image::archive_with(DOCKER, files.path(), json!({"Volumes": {"/var/lib/docker": {}}}))
}

fn from_debian(name: &str, package: &str, programs: &[&str], files: &[&str]) -> Result<Vec<u8>> {
    image::archive(name, extract(package, programs, files)?.path(), &[])
}

/// Only a shell, these programs with their libraries, and these files: the node is slow to unpack.
fn extract(package: &str, programs: &[&str], files: &[&str]) -> Result<TempDir> {
    const LOADER: &str = "/lib64/ld-linux-x86-64.so.2";
    let (system, kept) = (tempfile::tempdir()?, tempfile::tempdir()?);
    let mut extract = MMDEBSTRAP.command()?;
    extract.args(["--quiet", "--variant=extract", &format!("--include=busybox-static,{package}")]);
    outside_lab(|| extract.arg("bookworm").arg(system.path()).read())?;
    let inside = |words: &[&str]| Command::new("chroot").arg(system.path()).args(words).read();
    let mut libraries = String::new();
    for program in programs {
        libraries += &inside(&[LOADER, "--list", program])?;
    }
    let libraries = libraries.split_whitespace().filter(|word| word.starts_with('/'));
    let wanted =
        BTreeSet::from_iter(libraries.chain([programs, files, &["/bin/busybox"]].concat()));
    // Links are followed inside the system, since some are absolute.
    inside(&[&["/bin/busybox", "tar", "-chf", "/kept.tar"], &Vec::from_iter(wanted)[..]].concat())?;
    Command::new("tar").arg("-xf").arg(system.path().join("kept.tar")).current_dir(&kept).read()?;
    symlink("busybox", kept.path().join("bin/sh"))?;
    fs::create_dir_all(kept.path().join("etc"))?;
    fs::write(kept.path().join("etc/passwd"), "postgres:x:999:999::/:/bin/sh\n")?;
    Ok(kept)
}
