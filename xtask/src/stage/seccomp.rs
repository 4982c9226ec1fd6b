//! Seccomp profiles under which the lab's kernel answers the agent as other kernels do. Each constant is
//! a chart value that chooses one.

use anyhow::Result;
use nix::libc;
use serde_json::json;

use crate::lab::Node;

/// As before Linux 5.15.
pub const NO_RELEASE: &str = "securityContext.seccompProfile.type=Localhost,\
    securityContext.seccompProfile.localhostProfile=no-release.json";
/// As with `CONFIG_RT_GROUP_SCHED`.
pub const NO_ROUND_ROBIN: &str = "securityContext.seccompProfile.type=Localhost,\
    securityContext.seccompProfile.localhostProfile=no-round-robin.json";

pub(super) fn put_profiles(node: &Node) -> Result<()> {
    let policy = libc::SCHED_RR | libc::SCHED_RESET_ON_FORK;
    let is_round_robin = json!([{"index": 1, "op": "SCMP_CMP_EQ", "value": policy}]);
    for (name, call, arguments, error) in [
        ("no-release", "process_mrelease", json!([]), libc::ENOSYS),
        ("no-round-robin", "sched_setscheduler", is_round_robin, libc::EPERM),
    ] {
        let rule = json!({"names": [call], "args": arguments, "action": "SCMP_ACT_ERRNO", "errnoRet": error});
        let profile = json!({"defaultAction": "SCMP_ACT_ALLOW", "syscalls": [rule]}).to_string();
        node.put(&format!("/var/lib/kubelet/seccomp/{name}.json"), profile.as_bytes())?;
    }
    Ok(())
}
