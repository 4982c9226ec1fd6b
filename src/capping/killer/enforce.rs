//! From a step of the policy to signals.

use crate::capping::policy::Step;
use crate::cluster::Pod;
use crate::host::{self, ContainerCgroup, PodCgroup, Root};

/// Tries every container, and returns the first failure.
pub fn enforce(step: Step, pod: &Pod, cgroup: &PodCgroup, root: &Root) -> Result<(), host::Error> {
    let signal = |cgroup: &ContainerCgroup| {
        let known = pod.containers.iter().find(|it| it.id.as_deref() == Some(cgroup.id()));
        match (step, known) {
            (Step::Terminate, Some(container)) if container.may_lack_sigterm => {
                cgroup.terminate(root)
            }
            // The sandbox, most likely. In a shared pid namespace its end is everyone's.
            (Step::Terminate, None) => Ok(()),
            _ => cgroup.kill(),
        }
    };
    cgroup.containers()?.iter().map(signal).fold(Ok(()), Result::and)
}
