//! `cargo xtask arm64`: the unit and process tests, cross-built and run under `qemu-user`.
//!
//! It uses Debian's `rustc-web`, whose standard library can be had for arm64 without rustup.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;
use std::process::Command;

use anyhow::{Context, Result};
use serde_json::Value;

use crate::process::{Run, cargo};
use crate::tools::{self, Tool};
use crate::{cache_dir, project_root};

const TARGET: &str = "aarch64-unknown-linux-gnu";
const RUSTC: &str = "/usr/bin/rustc";
const LINKER: Tool = Tool::debian("aarch64-linux-gnu-gcc", "gcc-aarch64-linux-gnu");
const EMULATOR: Tool = Tool::debian("qemu-aarch64", "qemu-user");
const LIBRARIES: &str = "/usr/aarch64-linux-gnu";
/// The simulator takes too long under emulation, and the other test starts its own program again.
const LEFT_OUT: [&str; 2] = ["--skip=simulator", "--skip=a_panic_is_one_line"];

pub fn run() -> Result<()> {
    ["rustc-web", "libc6-dev-arm64-cross"].into_iter().try_for_each(tools::install_debian)?;
    let target_dir = project_root().join("target/arm64");
    let mut build = cargo();
    build.args(["test", "--no-run", "--locked", "--lib", "--test=process", "--test=settings"]);
    build.args(["--message-format=json", "--target", TARGET, "--target-dir"]).arg(&target_dir);
    let flags = format!("--sysroot={} -Clinker={}", sysroot()?.display(), LINKER.path()?.display());
    let messages = build.env("RUSTC", RUSTC).env("RUSTFLAGS", flags).read()?;

    // The tests start the agent themselves, and this machine cannot run it directly.
    let agent = target_dir.join(TARGET).join("debug/gracecap");
    let real = agent.with_extension("arm64");
    fs::rename(&agent, &real)?;
    let emulator = EMULATOR.path()?;
    let script = format!(
        "#!/bin/sh\nexec {} -L {LIBRARIES} '{}' \"$@\"\n",
        emulator.display(),
        real.display()
    );
    fs::write(&agent, script)?;
    fs::set_permissions(&agent, fs::Permissions::from_mode(0o755))?;

    let messages = messages.lines().filter_map(|line| serde_json::from_str::<Value>(line).ok());
    for message in messages.filter(|it| it["profile"]["test"] == true) {
        let mut tests = Command::new(&emulator);
        tests.args(["-L", LIBRARIES]).arg(message["executable"].as_str().context("no program")?);
        tests.arg("--quiet").args(LEFT_OUT).current_dir(project_root()).run()?;
    }
    Ok(())
}

/// Unpacks the arm64 standard library into the cache, without adding that architecture to dpkg.
fn sysroot() -> Result<PathBuf> {
    let work = cache_dir().join("arm64");
    let sysroot = work.join("usr");
    if sysroot.join("lib/rustlib").join(TARGET).exists() {
        return Ok(sysroot);
    }
    fs::create_dir_all(work.join("lists/partial"))?;
    for verb in [&["update"][..], &["download", "libstd-rust-web-dev"]] {
        let mut apt = Command::new("apt-get");
        apt.args(["-oAPT::Architectures=arm64", "-oAPT::Architecture=arm64"]);
        apt.args(["-oDir::Cache::pkgcache=", "-oDir::Cache::srcpkgcache="]);
        apt.arg(format!("-oDir::State::lists={}/lists", work.display()));
        apt.args(verb).current_dir(&work).read()?;
    }
    let mut files = fs::read_dir(&work)?.flatten().map(|file| file.path());
    let package = files.find(|path| path.extension().is_some_and(|it| it == "deb"));
    Command::new("dpkg-deb")
        .arg("--extract")
        .arg(package.context("nothing was downloaded")?)
        .arg(&work)
        .read()?;
    Ok(sysroot)
}
