//! What the policy decides of a candidate, and why.

use std::time::Instant;

use super::{Candidate, Ground, Growth, MeasuredPod, Overrun, Rule, Shortage, SpareReason, Table};

/// What one threshold means for each candidate that it has not dealt with yet. At most one is to end.
pub struct Judgement<'a> {
    pub shortage: Shortage,
    pub blame: Blame,
    pub verdicts: Vec<(Candidate<'a>, Verdict)>,
}

impl Judgement<'_> {
    pub fn of(&self, pod: &MeasuredPod) -> Option<&Verdict> {
        self.verdicts.iter().find(|(it, _)| it.uid == pod.uid).map(|(_, verdict)| verdict)
    }

    pub fn spared(&self, pod: &MeasuredPod, reason: SpareReason) -> Spared {
        Spared { uid: pod.uid.clone(), shortage: self.shortage, blame: self.blame.clone(), reason }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub enum Verdict {
    End(End),
    Spare(SpareReason),
}

/// If nothing changes, the pod is capped at `due`, to end at `deadline`.
#[derive(Clone, Debug, PartialEq)]
pub struct End {
    pub due: Instant,
    pub deadline: Instant,
    pub reason: CapReason,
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
    /// Nothing has lately grown by enough to explain the shortage.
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

/// Why a threshold ends a pod.
#[derive(Clone, Debug, PartialEq)]
pub struct Grounds {
    pub rule: Rule,
    pub ground: Ground,
    pub shortage: Shortage,
    pub blame: Blame,
    /// These two are the pod's own.
    pub held: u64,
    pub own_growth: u64,
    pub excerpt: Excerpt,
}

/// The rows that decided.
#[derive(Clone, Debug, PartialEq)]
pub struct Excerpt {
    pub table: Table,
    /// For each row; `None` for the daemons.
    pub uids: Vec<Option<String>>,
}

/// Why a pod was given a deadline.
#[derive(Clone, Debug, PartialEq)]
pub enum CapReason {
    Pressure(Box<Grounds>),
    Limit(Overrun),
    Overdue,
    /// An earlier run of the agent set it, for a reason that is not known any more.
    Recorded,
}

impl CapReason {
    pub fn rule(&self) -> Rule {
        match self {
            Self::Pressure(grounds) => grounds.rule,
            Self::Limit(_) => Rule::Limit,
            Self::Overdue | Self::Recorded => Rule::Overdue,
        }
    }

    pub fn grounds(&self) -> Option<&Grounds> {
        match self {
            Self::Pressure(grounds) => Some(grounds),
            Self::Limit(_) | Self::Overdue | Self::Recorded => None,
        }
    }

    pub fn blame(&self) -> Option<&Blame> {
        self.grounds().map(|it| &it.blame)
    }

    pub fn shortage(&self) -> Option<&Shortage> {
        self.grounds().map(|it| &it.shortage)
    }
}
