//! `cargo xtask package`: the checks that a release must pass.

use std::ffi::OsStr;
use std::fs;
use std::path::PathBuf;
use std::process::Command;

use anyhow::{Context, Result, ensure};
use serde_json::Value;

use crate::dist::checks;
use crate::process::{Run, cargo};
use crate::project_root;
use crate::tools::{ACTIONLINT, CARGO_DENY, SHELLCHECK};

#[derive(clap::Args)]
pub struct Args {
    /// Run this part alone
    part: Option<Part>,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Part {
    /// Licences, banned crates, the workflows and the shell scripts
    Lint,
    /// `cargo install` outside the checkout: from its last commit, and from `cargo package`
    Install,
    /// `cargo xtask dist` in two folders, which must give the same files
    Reproduce,
    /// Push, sign and verify as a release does, with a registry on loopback and a local key
    Publish,
}

impl Args {
    pub fn run(self) -> Result<()> {
        match self.part {
            Some(Part::Lint) => lint(),
            Some(Part::Install) => install_both_ways(),
            Some(Part::Reproduce) => checks::reproduce(),
            Some(Part::Publish) => checks::publish(),
            None => [lint, install_both_ways, checks::reproduce, checks::publish]
                .iter()
                .try_for_each(|check| check()),
        }
    }
}

fn lint() -> Result<()> {
    let checks = ["--locked", "check", "licenses", "bans", "sources"];
    CARGO_DENY.command()?.current_dir(project_root()).args(checks).run()?;
    let mut actionlint = ACTIONLINT.command()?;
    actionlint.current_dir(project_root()).arg("-shellcheck").arg(SHELLCHECK.path()?);
    actionlint.args([".github/workflows/checks.yml", ".github/workflows/release.yml"]).run()?;
    let scripts =
        ["lab-runsc.sh", "lab-shell.sh"].map(|it| format!("xtask/src/lab/templates/{it}"));
    SHELLCHECK
        .command()?
        .current_dir(project_root())
        .args([".ci/run", ".github/publish.sh"])
        .args(scripts)
        .run()?;
    println!("workflows and scripts ok");
    Ok(())
}

fn install_both_ways() -> Result<()> {
    let version = crate_version()?;
    let url = format!("file://{}", project_root().display());
    install(&version, "--git", url.as_ref())?;

    let package = ["package", "--locked", "--no-verify", "--allow-dirty", "--package=gracecap"];
    cargo().args(package).arg("--target-dir").arg(target_dir()).run()?;
    let name = format!("gracecap-{version}");
    let archive = target_dir().join(format!("package/{name}.crate"));
    let unpacked = tempfile::tempdir()?;
    Command::new("tar").arg("-xzf").arg(archive).current_dir(&unpacked).run()?;
    install(&version, "--path", unpacked.path().join(name).as_os_str())
}

fn install(version: &str, source_flag: &str, source: &OsStr) -> Result<()> {
    let root = tempfile::tempdir()?;
    let mut install = cargo();
    install.current_dir(&root).args(["install", "--quiet", "--locked", "--debug", "--root=."]);
    eprintln!("cargo install {source_flag} {}", source.display());
    install.arg("--target-dir").arg(target_dir()).arg(source_flag).arg(source);
    install.arg("gracecap").run()?;

    let programs = fs::read_dir(root.path().join("bin"))?.count();
    ensure!(programs == 1, "{programs} programs were installed; expected gracecap alone");
    let printed = Command::new(root.path().join("bin/gracecap")).arg("--version").read()?;
    ensure!(printed.trim() == format!("gracecap {version}"), "--version printed {printed:?}");
    println!("install {source_flag} ok");
    Ok(())
}

pub(crate) fn crate_version() -> Result<String> {
    let metadata = cargo().args(["metadata", "--no-deps", "--format-version=1"]).read()?;
    let metadata: Value = serde_json::from_str(&metadata)?;
    let mut packages = metadata["packages"].as_array().into_iter().flatten();
    let version = packages.find(|p| p["name"] == "gracecap").and_then(|p| p["version"].as_str());
    Ok(version.context("cargo metadata does not list gracecap")?.to_owned())
}

/// Both installations share it, so the dependencies are built once.
fn target_dir() -> PathBuf {
    project_root().join("target/install")
}
