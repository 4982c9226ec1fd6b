//! What the policy decides of a candidate, and why.

use std::time::Instant;

use super::{Blame, Overrun, Rule, Shortage};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verdict {
    /// If nothing changes, the pod is capped at `due`, to end at `deadline`.
    End {
        rule: Rule,
        due: Instant,
        deadline: Instant,
    },
    Spare(SpareReason),
}

/// Why a candidate keeps its grace period.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SpareReason {
    UsageUnknown,
    /// A running pod has not been measured, and may be the cause.
    Awaiting,
    /// The threshold is not met, and this cause calls for no head start.
    NotMetYet,
    /// The kernel can make the room, out of page cache or swap.
    Reclaimable,
    /// The kubelet will evict the cause itself.
    CauseGoesFirst,
    /// No pod accounts for the disk that is gone, and a drain may be hiding it.
    Unexplained,
    NotNeeded,
    /// No set of candidates gives back enough in time.
    CannotHelp,
    ProtectOff,
}

/// Why a pod was given a deadline.
#[derive(Clone, Debug, PartialEq)]
pub enum CapReason {
    Pressure {
        rule: Rule,
        shortage: Shortage,
        blame: Blame,
        held: u64,
    },
    Limit(Overrun),
    Overdue,
    /// An earlier run of the agent set it, for a reason that is not known any more.
    Recorded,
}

impl CapReason {
    pub fn rule(&self) -> Rule {
        match self {
            Self::Pressure { rule, .. } => *rule,
            Self::Limit(_) => Rule::Limit,
            Self::Overdue | Self::Recorded => Rule::Overdue,
        }
    }

    pub fn blame(&self) -> Option<&Blame> {
        match self {
            Self::Pressure { blame, .. } => Some(blame),
            Self::Limit(_) | Self::Overdue | Self::Recorded => None,
        }
    }

    pub fn shortage(&self) -> Option<&Shortage> {
        match self {
            Self::Pressure { shortage, .. } => Some(shortage),
            Self::Limit(_) | Self::Overdue | Self::Recorded => None,
        }
    }
}
