//! Container images, made from a folder with no builder.

use std::fs;
use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result};
use serde_json::{Value, json};

use crate::process::Run;

/// On the node from the start.
pub const BUSYBOX: &str = "lab/busybox:1";

/// An image of one layer, in the format of `docker save`.
pub fn archive(name: &str, files: &Path, entrypoint: &[&str]) -> Result<Vec<u8>> {
    archive_with(name, files, json!({"Entrypoint": entrypoint}))
}

/// `settings` are those of an image's config, such as `Volumes`.
pub fn archive_with(name: &str, files: &Path, mut settings: Value) -> Result<Vec<u8>> {
    settings["Env"] = json!(["PATH=/usr/local/bin:/usr/bin:/usr/sbin:/bin"]);
    let work = tempfile::tempdir()?;
    let at = |name| work.path().join(name);
    // A temporary folder is private to its owner, and containers may run as any user.
    let mut tar = Command::new("tar");
    tar.args(["--mode=a+rX", "-cf"]).arg(at("layer.tar")).arg("-C").arg(files).arg(".").read()?;
    let sum = Command::new("sha256sum").arg(at("layer.tar")).read()?;
    let digest = sum.split(' ').next().context("sha256sum printed nothing")?;
    let config = json!({
        "architecture": "amd64",
        "os": "linux",
        "config": settings,
        "rootfs": {"type": "layers", "diff_ids": [format!("sha256:{digest}")]},
    });
    let manifest = json!([{"Config": "config.json", "RepoTags": [name], "Layers": ["layer.tar"]}]);
    fs::write(at("config.json"), config.to_string())?;
    fs::write(at("manifest.json"), manifest.to_string())?;
    let pack = ["-cf", "image.tar", "manifest.json", "config.json", "layer.tar"];
    Command::new("tar").current_dir(work.path()).args(pack).read()?;
    Ok(fs::read(at("image.tar"))?)
}
