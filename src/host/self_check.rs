//! Proving, without harming anything, that a kill would work.

use std::fs;
use std::path::{Path, PathBuf};

use nix::unistd::{AccessFlags, access};
use procfs::FromRead;
use procfs::process::Status;
use rustix::io::Errno;

use super::file::Error;
use super::kill::signal_self_harmlessly;
use super::{Kubepods, Root};

/// From `linux/capability.h`.
const CAP_KILL: u64 = 1 << 5;

/// What to add to a failure of the check. An ordinary container may not touch the node's cgroups.
pub fn selinux_advice(root: &Root) -> Option<&'static str> {
    let label = fs::read_to_string(root.proc().join("self/attr/current")).ok()?;
    label.contains(":container_t:").then_some(
        "SELinux confines the agent as container_t, so set securityContext.seLinuxOptions.type=spc_t",
    )
}

pub fn check_kill_path(root: &Root, kubepods: &Kubepods) -> Result<(), Error> {
    let own = root.proc().join("self");
    let own_pid = PathBuf::from(std::process::id().to_string());
    if fs::read_link(&own).is_ok_and(|seen_as| seen_as != own_pid) {
        return Err(Error::because(&own, "is in another pid namespace; the pod needs hostPID"));
    }

    let path = Path::new("/proc/self/status");
    let status =
        Status::from_file(path).map_err(|cause| Error::because(path, cause.to_string()))?;
    if status.capeff & CAP_KILL == 0 {
        let cause = "expected CAP_KILL in CapEff; the pod needs uid 0 and that capability";
        return Err(Error::because(path, cause));
    }

    signal_self_harmlessly().map_err(|cause| {
        // Only a security module answers EACCES here.
        let advice = match cause {
            Errno::ACCESS => "under AppArmor, set securityContext.appArmorProfile.type=Unconfined",
            _ => "it needs Linux 5.3 and seccomp's leave",
        };
        let cause = format!("{cause}; {advice}");
        Error::because(Path::new("pidfd"), cause)
    })?;

    let switch = kubepods.path.join("cgroup.kill");
    match access(&switch, AccessFlags::W_OK) {
        Ok(()) | Err(nix::Error::ENOENT) => Ok(()),
        Err(cause) => Err(Error::because(&switch, format!("{cause}; mount the cgroups writable"))),
    }
}
