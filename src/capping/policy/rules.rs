//! The settings that decisions follow, and the names of the rules.

use std::time::Duration;

use super::Threshold;

#[derive(Clone, Debug, PartialEq)]
pub struct Rules {
    pub thresholds: Vec<Threshold>,
    /// `evictionMaxPodGracePeriod`, unless it is negative.
    pub cap: Option<Duration>,
    pub protect: bool,
    pub enforce_overdue: bool,
    pub disk_reclaim_wait: Duration,
    pub dry_run: bool,
}

impl Rules {
    /// Without a cap, a soft threshold leaves every pod its own grace period.
    pub fn effective_thresholds(&self) -> impl Iterator<Item = &Threshold> {
        self.thresholds.iter().filter(|threshold| threshold.is_hard() || self.cap.is_some())
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Rule {
    Unblock,
    Protect,
    Limit,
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
