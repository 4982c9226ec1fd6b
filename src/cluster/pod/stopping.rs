//! Proof that the kubelet is stopping a whole pod which nobody has deleted.
//!
//! It rests on the pod's status alone, which only the kubelet and the cluster's controllers may
//! write. Events prove nothing, since whoever may edit a namespace can make them. A pod that the
//! kubelet is evicting or preempting shows no change until it is dead, so there is no proof of it.

use std::time::Instant;

use super::wire::{ContainerSpec, Spec, Status};

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Stopping {
    pub proof: Proof,
    /// When the agent first saw the proof, which is no earlier than the kubelet began.
    pub since: Instant,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Proof {
    /// The kubelet has failed the pod, as it does at `activeDeadlineSeconds`. It holds the phase
    /// back until the containers are dead, but not the reason of the Ready condition.
    Failed,
    /// Every regular container has exited for good, and sidecars are left.
    OnlySidecarsLeft,
}

pub(super) fn proof(spec: &Spec, status: &Status) -> Option<Proof> {
    if status.is_finished() {
        None
    } else if status.ready_condition().is_some_and(|it| it.reason == "PodFailed") {
        Some(Proof::Failed)
    } else {
        has_only_sidecars_left(spec, status).then_some(Proof::OnlySidecarsLeft)
    }
}

fn has_only_sidecars_left(spec: &Spec, status: &Status) -> bool {
    let is_over = |container: &ContainerSpec| {
        let exit = status.of(container).and_then(|it| it.state.terminated.as_ref());
        // The kubelet invents an exit, with no id, for a container that it cannot find. That one
        // may still be running.
        let exit = exit.filter(|exit| !exit.container_id.is_empty());
        let is_final = exit.is_some_and(|exit| match spec.restart_policy.as_str() {
            "Never" => true,
            "OnFailure" => exit.exit_code == 0,
            _ => false,
        });
        is_final && container.restart_policy.is_empty()
    };
    // A rule on any container may start the others again.
    spec.all_containers().all(|it| it.restart_policy_rules.is_empty())
        && spec.init_containers.iter().any(ContainerSpec::is_sidecar)
        && spec.containers.iter().all(is_over)
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::cluster::pod::tests::{container, pod_from};

    fn proof_of(object: &Value) -> Option<Proof> {
        pod_from(object.clone()).stopping.map(|it| it.proof)
    }

    #[test]
    fn only_the_kubelets_own_verdict_proves_that_a_pod_has_failed() {
        for (phase, kind, reason, expected) in [
            ("Running", "Ready", "PodFailed", Some(Proof::Failed)),
            ("Pending", "Ready", "PodFailed", Some(Proof::Failed)),
            ("Failed", "Ready", "PodFailed", None),
            ("Running", "Ready", "ContainersNotReady", None),
            ("Running", "example.com/gate", "PodFailed", None),
            ("Running", "DisruptionTarget", "EvictionByEvictionAPI", None),
        ] {
            let conditions = json!([{"type": kind, "status": "False", "reason": reason}]);
            let object =
                json!({"metadata": {}, "status": {"phase": phase, "conditions": conditions}});
            assert_eq!(proof_of(&object), expected, "{object}");
        }
    }

    #[test]
    fn sidecars_are_stopping_only_if_no_container_can_start_again() {
        let job = |policy: &str, exit_code: i32| {
            let exit = json!({"exitCode": exit_code, "containerID": "containerd://c0ffee"});
            let main = json!({"name": "main", "state": {"terminated": exit}});
            json!({
                "metadata": {},
                "spec": {
                    "restartPolicy": policy,
                    "initContainers": [container("sidecar", "1", true)],
                    "containers": [{"name": "main"}],
                },
                "status": {"phase": "Running", "containerStatuses": [main]},
            })
        };
        for object in [job("Never", 1), job("OnFailure", 0)] {
            assert_eq!(proof_of(&object), Some(Proof::OnlySidecarsLeft), "{object}");
        }
        let with = |pointer: &str, field: &str, value: Value| {
            let mut object = job("Never", 0);
            object.pointer_mut(pointer).unwrap()[field] = value;
            object
        };
        let invented = json!({"terminated": {"exitCode": 137, "reason": "ContainerStatusUnknown"}});
        for object in [
            with("/status/containerStatuses/0", "state", invented),
            job("OnFailure", 1),
            job("Always", 0),
            with("/spec/containers/0", "restartPolicy", json!("Always")),
            with("/spec/initContainers/0", "restartPolicyRules", json!([{}])),
            with("/spec", "containers", json!([{"name": "main"}, {"name": "second"}])),
            with("/spec", "initContainers", json!([])),
            with("/status/containerStatuses/0", "state", json!({"running": {}})),
        ] {
            assert_eq!(proof_of(&object), None, "{object}");
        }
    }
}
