//! The lab's network namespace.

use std::fs;
use std::os::unix::fs::MetadataExt;

use anyhow::Result;

use crate::process::Run;
use crate::tools::IP;

/// The control plane, as the node sees it.
pub const HOST_IP: &str = "10.77.0.1";
pub const NODE_IP: &str = "10.77.0.2";
/// The `kubernetes` Service. With no kube-proxy, the control plane holds the address itself.
pub const SERVICE_IP: &str = "10.96.0.1";

const NAME: &str = "gracecap-lab";
const PATH: &str = "/run/netns/gracecap-lab";

pub(super) fn create() -> Result<()> {
    IP.command()?.args(["netns", "add", NAME]).read()?;
    let setup = include_str!("templates/network.ip");
    IP.command()?.args(["-netns", NAME, "-batch", "-"]).read_with_input(setup).map(drop)
}

pub(super) fn delete() -> Result<()> {
    if fs::exists(PATH)? {
        IP.command()?.args(["netns", "delete", NAME]).read()?;
    }
    Ok(())
}

pub(super) fn enter() -> Result<()> {
    crate::netns::enter(PATH)
}

/// Whether a live process is in the lab.
pub(super) fn contains(pid: i32) -> bool {
    let identity = |path: &str| fs::metadata(path).ok().map(|file| (file.dev(), file.ino()));
    identity(PATH).is_some_and(|lab| identity(&format!("/proc/{pid}/ns/net")) == Some(lab))
}
