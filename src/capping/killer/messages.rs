//! What the killer hears, and what it says.

use std::sync::Arc;
use std::time::{Duration, Instant};

use tokio::sync::oneshot;

use super::disks::DiskUpdate;
use super::runners::Searched;
use super::{Delivery, Outcome, Snapshot};
use crate::capping::policy::{Action, CapReason, Impasse, Spared};
use crate::cluster::{Pod, Pods};
use crate::kubelet::{KubeletVersion, Settings};

pub enum Input {
    Pod(Arc<Pod>),
    /// An earlier run of the agent gave the pod with this UID this deadline.
    Recorded(String, Instant),
    Settings(Settings),
    KubeletVersion(KubeletVersion),
    Disk(Box<DiskUpdate>),
    Searched(Searched),
    /// The squeeze of the pod with this UID is over, and this much cache had to stay.
    Squeezed(String, Result<u64, String>),
    /// Asks for the state, with the healthy pods measured too if `every_pod` is set.
    Look {
        every_pod: bool,
        answer: oneshot::Sender<Snapshot>,
    },
}

pub enum Notice {
    /// An action that has been taken. `blamed` is the pod that its reason names, if another.
    Acted {
        pod: Arc<Pod>,
        action: Action,
        blamed: Option<Arc<Pod>>,
        at: Instant,
    },
    Spared {
        pod: Arc<Pod>,
        spared: Spared,
        blamed: Option<Arc<Pod>>,
    },
    /// `pods` has those that the impasse names, by UID.
    CannotHelp {
        impasse: Impasse,
        pods: Pods,
    },
    /// `reason` is that of the end which is foreseen.
    LastCall {
        pod: Arc<Pod>,
        deliveries: Vec<Delivery>,
        reason: CapReason,
        blamed: Option<Arc<Pod>>,
    },
    /// A pod that asks for a last call is being ended. `notice` is the time since a call reached it,
    /// and `lead` what that should be.
    LastCallOver {
        pod: Arc<Pod>,
        notice: Option<Duration>,
        lead: Duration,
    },
    /// The pod's annotation has a mistake.
    InvalidLastCall(Arc<Pod>),
    Outcome(Outcome),
    Squeezing(Arc<Pod>),
    /// Comes in place of the action of a first signal that did not reach every container.
    SignalFailed {
        pod: Arc<Pod>,
        action: Action,
        cause: String,
    },
    /// A named part began or ceased to fail.
    Problem(&'static str, Option<String>),
}
