//! What the policy decides of a candidate, and why.

use std::time::{Duration, Instant};

use super::{Candidate, MeasuredPod, Overrun, Rule, Shortage};

/// What one shortage means for each candidate that it has not dealt with yet. At most one is to end.
pub struct Judgement<'a> {
    pub shortage: Shortage,
    pub blame: Blame,
    pub verdicts: Vec<(Candidate<'a>, Verdict)>,
}

impl Judgement<'_> {
    pub fn of(&self, pod: &MeasuredPod) -> Option<Verdict> {
        self.verdicts.iter().find(|(it, _)| it.uid == pod.uid).map(|(_, verdict)| *verdict)
    }

    pub fn cap_reason(&self, pod: &MeasuredPod, rule: Rule) -> CapReason {
        let held = pod.holds(self.shortage.resource()).unwrap_or_default();
        CapReason::Pressure {
            rule,
            shortage: Box::new(self.shortage),
            blame: self.blame.clone(),
            held,
        }
    }

    pub fn spared(&self, pod: &MeasuredPod, reason: SpareReason) -> Spared {
        Spared { uid: pod.uid.clone(), shortage: self.shortage, blame: self.blame.clone(), reason }
    }
}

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
    /// The threshold is not met, and the pod may not go ahead of it.
    NotMetYet,
    /// The kernel can make the room, out of page cache or swap.
    KernelMakesRoom,
    /// The signal is back above the level, and short of the kubelet's minimum reclaim.
    OnlyTheReclaimIsMissing,
    NotNeeded,
    /// The kubelet will evict the cause itself.
    CauseGoesFirst,
    /// The pod is stateful, and the kubelet would not evict it.
    Stateful,
    ProtectOff,
    StandInsOff,
    /// The disk is short, and the pod is not what fills it.
    NotTheWriter,
    /// The pod that it would save has a lower priority.
    HigherPriority,
    /// It would not give back enough in time.
    TooSmall,
}

#[derive(Clone, Debug)]
pub struct Spared {
    pub uid: String,
    pub shortage: Shortage,
    pub blame: Blame,
    pub reason: SpareReason,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Blame {
    pub cause: Cause,
    pub growth: Growth,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub enum Cause {
    /// By UID.
    Pod(String),
    /// Whatever no pod accounts for.
    Daemons,
    /// Nothing has grown lately.
    #[default]
    Nothing,
}

impl Cause {
    pub fn pod(&self) -> Option<&str> {
        match self {
            Self::Pod(uid) => Some(uid),
            Self::Daemons | Self::Nothing => None,
        }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Growth {
    pub amount: u64,
    /// Most of it is page cache.
    pub is_cache: bool,
    /// The part that XFS is only about to reserve.
    pub next_step: Option<u64>,
    pub over: Duration,
}

/// Why a pod was given a deadline.
#[derive(Clone, Debug, PartialEq)]
pub enum CapReason {
    Pressure {
        rule: Rule,
        shortage: Box<Shortage>,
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
