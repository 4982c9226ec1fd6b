//! What the killer hears, and what it says.

use std::sync::Arc;
use std::time::Instant;

use tokio::sync::oneshot;

use super::disks::DiskUpdate;
use super::{Outcome, Snapshot};
use crate::capping::policy::{Action, Impasse, Spared};
use crate::cluster::{Pod, Pods};
use crate::kubelet::{KubeletVersion, Settings};

pub enum Input {
    Pod(Arc<Pod>),
    /// An earlier run of the agent gave the pod with this UID this deadline.
    Recorded(String, Instant),
    Settings(Settings),
    KubeletVersion(KubeletVersion),
    Disk(Box<DiskUpdate>),
    /// How the latest squeeze went.
    Squeezed(Result<(), String>),
    /// Asks for the state, with the healthy pods measured too if `every_pod` is set.
    Look {
        every_pod: bool,
        answer: oneshot::Sender<Snapshot>,
    },
}

pub enum Notice {
    /// A step that has been taken. `blamed` is the pod that its reason names, if another.
    Step {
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
    /// With how sending it went.
    LastCall(Arc<Pod>, Result<(), String>),
    /// The pod asks for a last call, and names no signal.
    InvalidLastCall(Arc<Pod>),
    Outcome(Outcome),
    Squeezing(Arc<Pod>),
    /// Comes in place of the step of a first signal that did not reach every container.
    SignalFailed {
        pod: Arc<Pod>,
        action: Action,
        cause: String,
    },
    /// A named part began or ceased to fail.
    Problem(&'static str, Option<String>),
}
