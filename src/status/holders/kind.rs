//! The kinds of thing that hold a terminating pod, and what to do about each.

use serde::{Deserialize, Serialize};

/// The most telling comes first. The names are a promise to users, in JSON and in a metric.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Kind {
    UninterruptibleSleep,
    Frozen,
    Runtime,
    IgnoredPeriod,
    PreStopSleep,
    PreStopHook,
    PreStopHttp,
    NoSignalHandler,
    Containers,
    Sandbox,
    Volumes,
    Finalizer,
    Kubelet,
}

impl Kind {
    pub const ALL: [Self; 13] = [
        Self::UninterruptibleSleep,
        Self::Frozen,
        Self::Runtime,
        Self::IgnoredPeriod,
        Self::PreStopSleep,
        Self::PreStopHook,
        Self::PreStopHttp,
        Self::NoSignalHandler,
        Self::Containers,
        Self::Sandbox,
        Self::Volumes,
        Self::Finalizer,
        Self::Kubelet,
    ];

    /// As in JSON.
    pub fn name(self) -> String {
        serde_json::to_value(self).unwrap_or_default().as_str().unwrap_or_default().into()
    }

    pub fn advice(self) -> &'static str {
        match self {
            Self::UninterruptibleSleep => {
                "If that lasts, no signal ends it. Repair the disk or network volume that it waits for, or reboot the node."
            }
            Self::Frozen => {
                "It cannot act on a signal. Resume it, and find what paused it, such as a checkpoint or a debugger."
            }
            Self::Runtime => {
                "Check that the kubelet, the runtime and the container's shim are running, and look in their logs."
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
            Self::PreStopHttp => {
                "Look in the log of the hook's server. The container gets SIGTERM only after the answer."
            }
            Self::NoSignalHandler => {
                "Unless its image names another STOPSIGNAL, it runs until it is killed. Handle the signal, or start the program with exec or under an init such as tini."
            }
            Self::Containers => "Wait, or look in their logs for why they do not exit on SIGTERM.",
            Self::Sandbox => {
                "If that lasts, look for a FailedKillPod Event and at the CNI plugin, and check that the kubelet and the runtime are running."
            }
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
