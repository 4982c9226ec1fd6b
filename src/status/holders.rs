//! Why a terminating pod is still there, and what to do about it.

use serde::{Deserialize, Serialize};

use crate::capping::killer::Snapshot;
use crate::capping::policy::MeasuredPod;
use crate::cluster::Pod;
use crate::host::Activity;

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Holder {
    pub kind: Kind,
    pub detail: String,
    pub next_step: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Kind {
    UninterruptibleSleep,
    IgnoredPeriod,
    PreStopSleep,
    PreStopHook,
    Containers,
    Volumes,
    Finalizer,
    Kubelet,
}

impl Kind {
    fn next_step(self) -> &'static str {
        match self {
            Self::UninterruptibleSleep => {
                "No signal ends it. Repair the disk or network volume that it waits for, or reboot the node."
            }
            Self::IgnoredPeriod => {
                "The kubelet keeps its first timer. Run the agent with --enforce-overdue, or end the processes by hand."
            }
            Self::PreStopSleep => {
                "Wait. The timer is the kubelet's, and no kill or second delete ends it."
            }
            Self::PreStopHook => {
                "Wait, or end the hook's process. The container gets SIGTERM only after it."
            }
            Self::Containers => "Wait, or look in their logs for why they do not exit on SIGTERM.",
            Self::Volumes => {
                "Look in the kubelet's log, and the CSI driver's, for why they cannot be unmounted or removed."
            }
            Self::Finalizer => {
                "Repair the controller that owns it. Remove it by hand only if that is gone for good."
            }
            Self::Kubelet => {
                "This takes seconds. If it lasts, check that the kubelet and the runtime are running."
            }
        }
    }
}

/// The most telling comes first.
pub fn holders(pod: &MeasuredPod, object: &Pod, snapshot: &Snapshot) -> Vec<Holder> {
    let activity = snapshot.cgroups.get(&pod.uid).and_then(|it| it.activity(&snapshot.root).ok());
    let activity = activity.unwrap_or_default();
    let mut found = of_processes(object, &activity);

    let termination = pod.termination.as_ref();
    if !activity.is_empty() && snapshot.policy.victim(&pod.uid).is_none() {
        let over = termination.and_then(|it| snapshot.at.checked_duration_since(it.shortened_to?));
        let detail = |over: std::time::Duration| {
            format!("its shortened grace period ended {} s ago", over.as_secs())
        };
        found.extend(over.map(|over| (Kind::IgnoredPeriod, detail(over))));
    }
    if let Some(left) =
        termination.and_then(|it| it.sleeps_until?.checked_duration_since(snapshot.at))
    {
        found.push((Kind::PreStopSleep, format!("a preStop sleep has {} s to go", left.as_secs())));
    }
    // The kubelet turns to the volumes only after all of the above.
    let volumes =
        snapshot.volumes.get(&pod.uid).filter(|names| found.is_empty() && !names.is_empty());
    found.extend(
        volumes
            .map(|names| (Kind::Volumes, format!("volumes not torn down: {}", names.join(", ")))),
    );
    found.extend(
        object
            .finalizers
            .iter()
            .filter(|_| object.deletion.is_some())
            .map(|name| (Kind::Finalizer, format!("the finalizer {name}"))),
    );
    if found.is_empty() {
        found.push((Kind::Kubelet, "the kubelet has not finished with it".into()));
    }
    found.sort_by_key(|(kind, _)| *kind as u8);
    found
        .into_iter()
        .map(|(kind, detail)| Holder { kind, detail, next_step: kind.next_step().into() })
        .collect()
}

fn of_processes(object: &Pod, activity: &[Activity]) -> Vec<(Kind, String)> {
    let (mut found, mut running) = (Vec::new(), Vec::new());
    for Activity { id, has_exec, blocked } in activity {
        if let Some((pid, name)) = blocked.first() {
            found.push((
                Kind::UninterruptibleSleep,
                format!("process {pid} ({name}) is in uninterruptible sleep"),
            ));
        }
        // One that the object does not name is the sandbox.
        let Some(container) = object.containers.iter().find(|it| it.id.as_ref() == Some(id)) else {
            continue;
        };
        if container.has_exec_hook && *has_exec {
            found.push((
                Kind::PreStopHook,
                format!("the preStop hook of {} is running", container.name),
            ));
        }
        running.push(&*container.name);
    }
    // In gVisor every process is the sandbox's, and a recovered pod's containers have no names.
    let has_nameless = object.has_runtime_class || object.containers.is_empty();
    if !running.is_empty() {
        found.push((Kind::Containers, format!("containers still running: {}", running.join(", "))));
    } else if has_nameless && !activity.is_empty() {
        found.push((Kind::Containers, "it still has processes".into()));
    }
    found
}
