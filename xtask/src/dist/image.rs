//! The image that the Dockerfile describes, written as an OCI layout with no builder.

use std::fs;
use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result, bail};
use serde_json::{Value, json};

use super::{gzip, tar};
use crate::process::Run;

const MANIFEST: &str = "application/vnd.oci.image.manifest.v1+json";

/// This machine's, as images name it.
pub fn architecture() -> Result<&'static str> {
    match std::env::consts::ARCH {
        "x86_64" => Ok("amd64"),
        "aarch64" => Ok("arm64"),
        other => bail!("no image is made for {other}; use the Dockerfile"),
    }
}

/// `files` go to the image's root. Returns the image's digest.
pub fn write(
    layout: &Path,
    files: &[&Path],
    version: &str,
    source: Option<&str>,
) -> Result<String> {
    let (root, mut names) = (tempfile::tempdir()?, Vec::new());
    for file in files {
        let name = file.file_name().and_then(|it| it.to_str()).context("a file has no name")?;
        fs::copy(file, root.path().join(name))?;
        names.push(name);
    }
    let layer = tar(root.path(), &names)?;

    let mut labels = json!({
        "org.opencontainers.image.title": "gracecap",
        "org.opencontainers.image.licenses": "Apache-2.0",
        "org.opencontainers.image.version": version,
    });
    if let Some(source) = source {
        labels["org.opencontainers.image.source"] = source.into();
    }
    let config = json!({
        "architecture": architecture()?,
        "os": "linux",
        "config": {"Entrypoint": ["/gracecap"], "Cmd": ["run"], "Env": ["PATH=/"], "User": "65532:65532", "Labels": labels},
        "rootfs": {"type": "layers", "diff_ids": [format!("sha256:{}", sha256(&layer)?)]},
    });
    let manifest = json!({
        "schemaVersion": 2,
        "mediaType": MANIFEST,
        "config": store(layout, "application/vnd.oci.image.config.v1+json", config.to_string().as_bytes())?,
        "layers": [store(layout, "application/vnd.oci.image.layer.v1.tar+gzip", &gzip(&layer)?)?],
    });
    let image = store(layout, MANIFEST, manifest.to_string().as_bytes())?;
    fs::write(
        layout.join("index.json"),
        json!({"schemaVersion": 2, "manifests": [image]}).to_string(),
    )?;
    fs::write(layout.join("oci-layout"), r#"{"imageLayoutVersion":"1.0.0"}"#)?;
    Ok(image["digest"].as_str().unwrap_or_default().to_owned())
}

/// Adds a blob to the layout, and returns its descriptor.
fn store(layout: &Path, media_type: &str, content: &[u8]) -> Result<Value> {
    let (blobs, hash) = (layout.join("blobs/sha256"), sha256(content)?);
    fs::create_dir_all(&blobs)?;
    fs::write(blobs.join(&hash), content)?;
    Ok(json!({"mediaType": media_type, "digest": format!("sha256:{hash}"), "size": content.len()}))
}

fn sha256(content: &[u8]) -> Result<String> {
    let file = tempfile::NamedTempFile::new()?;
    fs::write(&file, content)?;
    let printed = Command::new("sha256sum").arg(file.path()).read()?;
    Ok(printed.split(' ').next().unwrap_or_default().to_owned())
}
