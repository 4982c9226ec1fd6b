//! `cargo xtask dist`: the image, its SBOM and the chart, the same to the byte wherever they are built.

pub mod checks;
mod image;

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};
use serde_json::Value;

use crate::package::crate_version;
use crate::process::{Run, cargo};
use crate::project_root;
use crate::stage::images::{SMALL, STATIC};
use crate::tools::{CARGO_AUDITABLE, SYFT};

/// Below the checkout.
const OUTPUT: &str = "target/dist";

#[derive(Default, clap::Args)]
pub struct Args {
    /// Where the image will be pushed, to become the chart's image.repository
    #[arg(long, value_name = "REGISTRY/NAME")]
    repository: Option<String>,
    /// The address of the source code, for the image's label
    #[arg(long, value_name = "URL")]
    source: Option<String>,
}

impl Args {
    pub fn run(self) -> Result<()> {
        self.build(project_root()).map(drop)
    }

    /// Returns the folder with the results.
    fn build(&self, checkout: &Path) -> Result<PathBuf> {
        let (version, output) = (crate_version()?, checkout.join(OUTPUT));
        if output.exists() {
            fs::remove_dir_all(&output)?;
        }
        fs::create_dir_all(&output)?;
        let binary = compile(checkout)?;
        let printed = Command::new(&binary).arg("--version").read()?;
        ensure!(printed.trim() == format!("gracecap {version}"), "--version printed {printed:?}");

        let architecture = image::architecture()?;
        let layout = output.join(format!("image-{architecture}"));
        let files = [&*binary, &checkout.join("LICENSE")];
        let digest = image::write(&layout, &files, &version, self.source.as_deref())?;
        println!("{} ({digest})", layout.display());

        let sbom = output.join(format!("sbom-{architecture}.cdx.json"));
        fs::write(&sbom, scan(&layout, &version)?)?;
        println!("{}", sbom.display());

        let chart = output.join(format!("gracecap-{version}.tgz"));
        self.pack_chart(checkout, &chart)?;
        println!("{}", chart.display());
        Ok(output)
    }

    /// `helm package` would record the time.
    fn pack_chart(&self, checkout: &Path, archive: &Path) -> Result<()> {
        let work = tempfile::tempdir()?;
        Command::new("cp")
            .arg("-R")
            .arg(checkout.join("charts/gracecap"))
            .arg(work.path())
            .read()?;
        if let Some(repository) = &self.repository {
            let values = work.path().join("gracecap/values.yaml");
            let filled = format!("repository: {}", Value::from(repository.as_str()));
            fs::write(
                &values,
                fs::read_to_string(&values)?.replacen("repository: \"\"", &filled, 1),
            )?;
        }
        Ok(fs::write(archive, gzip(&tar(work.path(), &["gracecap"])?)?)?)
    }
}

/// `cargo auditable` writes the list of crates into the binary, where scanners look for it.
fn compile(checkout: &Path) -> Result<PathBuf> {
    let target = Command::new("rustc").args(["--print", "host-tuple"]).read()?;
    let cargo_home = std::env::var_os("CARGO_HOME").map(PathBuf::from);
    let cargo_home = cargo_home.or_else(|| Some(std::env::home_dir()?.join(".cargo")));
    let cargo_home = cargo_home.context("set CARGO_HOME")?;
    // The messages of panics name source files, and must not show where those were.
    let renames = [(checkout, "/src"), (&cargo_home, "/cargo")]
        .map(|(from, to)| format!("--remap-path-prefix={}={to}", from.display()));
    let flags = STATIC.split(' ').chain(SMALL.split(' ')).map(String::from).chain(renames);

    let target_dir = checkout.join("target/auditable");
    let mut build = CARGO_AUDITABLE.command()?;
    build.current_dir(checkout).env("CARGO", cargo().get_program());
    build.env("CARGO_ENCODED_RUSTFLAGS", flags.collect::<Vec<_>>().join("\x1f"));
    build.args(["auditable", "build", "--release", "--locked", "--package=gracecap"]);
    build.args(["--target", target.trim(), "--target-dir"]).arg(&target_dir).run()?;
    Ok(target_dir.join(target.trim()).join("release/gracecap"))
}

/// The SBOM is what a scanner finds when it has only the image.
fn scan(layout: &Path, version: &str) -> Result<String> {
    let mut syft = SYFT.command()?;
    syft.env("SYFT_CHECK_FOR_APP_UPDATE", "false").current_dir(layout);
    syft.args(["scan", "oci-dir:.", "--output=cyclonedx-json", "--source-name=gracecap"]);
    let mut sbom: Value = serde_json::from_str(&syft.args(["--source-version", version]).read()?)?;
    // Both are optional, and differ from one run to the next.
    sbom.as_object_mut().and_then(|it| it.remove("serialNumber"));
    sbom["metadata"].as_object_mut().and_then(|it| it.remove("timestamp"));
    let found = sbom["components"].as_array().into_iter().flatten();
    let found: Vec<_> = found.filter_map(|component| component["name"].as_str()).collect();
    for name in ["gracecap", "kube", "rustls", "ring"] {
        ensure!(found.contains(&name), "syft does not find the crate {name} in the image");
    }
    Ok(format!("{sbom:#}\n"))
}

/// An archive with no trace of who made it, or when.
fn tar(folder: &Path, names: &[&str]) -> Result<Vec<u8>> {
    let archive = tempfile::NamedTempFile::new()?;
    let mut tar = Command::new("tar");
    tar.args(["--format=ustar", "--sort=name", "--mtime=@0", "--mode=u=rwX,go=rX,a-s"]);
    tar.args(["--owner=0", "--group=0", "--numeric-owner", "-cf"]).arg(archive.path());
    tar.current_dir(folder).args(names).read()?;
    Ok(fs::read(archive.path())?)
}

fn gzip(content: &[u8]) -> Result<Vec<u8>> {
    let work = tempfile::tempdir()?;
    fs::write(work.path().join("file"), content)?;
    Command::new("gzip").args(["--best", "--no-name", "file"]).current_dir(&work).read()?;
    Ok(fs::read(work.path().join("file.gz"))?)
}
