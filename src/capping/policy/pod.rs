//! A pod, as far as a decision depends on it.

use std::collections::BTreeMap;
use std::time::Instant;

use super::Resource;

/// The kubelet never evicts a pod at or above this priority.
const SYSTEM_CRITICAL_PRIORITY: i32 = 2_000_000_000;

/// What a pod holds. A missing resource is unknown, which is not zero.
pub type Usage = BTreeMap<Resource, u64>;

#[derive(Clone, Debug)]
pub struct MeasuredPod {
    pub uid: String,
    pub priority: i32,
    pub memory_request: u64,
    pub storage_request: u64,
    pub exemption: Option<Exemption>,
    pub deletion: Option<Termination>,
    pub life: Liveness,
    pub usage: Usage,
    /// What the kubelet ranks by when pids are short, although every thread takes one.
    pub processes: u64,
    pub over_limit: Option<Overrun>,
    /// A preStop hook or the sidecar order may still be holding back a container's SIGTERM.
    pub may_lack_sigterm: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Exemption {
    /// A static pod or the agent itself: not even ranked.
    Exempt,
    /// The operator's choice. The kubelet still ranks the pod, so the agent does too.
    Excluded,
}

/// Judged by the pod's cgroup, since its status is frozen while it terminates.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Liveness {
    Starting,
    Running,
    Exited,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Termination {
    pub first_at: Instant,
    /// The `deletionTimestamp`, if someone shortened the period.
    pub shortened_to: Option<Instant>,
    /// When a native `preStop.sleep` ends. The kubelet tears nothing down before that.
    pub sleeps_until: Option<Instant>,
    /// The API object is gone, so the kubelet no longer ranks the pod.
    pub removed: bool,
}

/// A storage limit that the pod has passed.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Overrun {
    pub what: String,
    pub used: u64,
    pub limit: u64,
}

impl MeasuredPod {
    pub fn is_exempt(&self) -> bool {
        self.exemption == Some(Exemption::Exempt) || self.priority >= SYSTEM_CRITICAL_PRIORITY
    }

    /// The one test that stands between a pod and a signal.
    pub fn is_candidate(&self) -> bool {
        self.deletion.is_some()
            && self.life == Liveness::Running
            && self.exemption.is_none()
            && !self.is_exempt()
    }

    pub fn holds(&self, resource: Resource) -> Option<u64> {
        self.usage.get(&resource).copied()
    }

    pub fn request(&self, resource: Resource) -> u64 {
        match resource {
            Resource::Memory => self.memory_request,
            Resource::Bytes(_) => self.storage_request,
            Resource::Inodes(_) | Resource::Pids => 0,
        }
    }
}
