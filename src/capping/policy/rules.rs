//! The settings that decisions follow, and the names of the rules.

use std::time::Duration;

use super::{MeasuredPod, StorageLimits, Threshold};

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Rules {
    pub thresholds: Vec<Threshold>,
    /// `evictionMaxPodGracePeriod`, unless it is negative.
    pub cap: Option<Duration>,
    pub storage_limits: StorageLimits,
    pub act_ahead: bool,
    /// The kernel grants real-time priority, so a kill is quick however busy the node is.
    pub is_real_time: bool,
    pub protect: bool,
    pub stand_ins: bool,
    pub enforce_overdue: bool,
    pub disk_reclaim_wait: Duration,
    pub last_call_lead: Duration,
    pub dry_run: bool,
}

impl Rules {
    pub fn is_dry_run_for(&self, pod: &MeasuredPod) -> bool {
        self.dry_run || pod.is_dry_run
    }

    /// Without a cap, a soft threshold leaves every pod its own grace period.
    pub fn acts_on(&self, threshold: &Threshold) -> bool {
        threshold.is_hard() || self.cap.is_some()
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Rule {
    /// The kubelet would pick this pod, and hang on it.
    Unblock,
    /// The kubelet would evict a healthy pod in its place.
    Protect,
    /// The pod has passed a storage limit that the kubelet enforces.
    Limit,
    /// Someone shortened the pod's period, and that period is over.
    Overdue,
}

impl Rule {
    pub fn name(self) -> &'static str {
        match self {
            Self::Unblock => "unblock",
            Self::Protect => "protect",
            Self::Limit => "limit",
            Self::Overdue => "overdue",
        }
    }
}
