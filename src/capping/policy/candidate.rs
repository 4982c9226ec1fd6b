//! The one test that stands between a pod and a deadline, a last call, a squeeze or a signal.

use std::ops::Deref;

use super::{Liveness, MeasuredPod, Termination};

/// The kubelet never evicts a pod at or above this priority.
const SYSTEM_CRITICAL_PRIORITY: i32 = 2_000_000_000;

/// A pod that the agent may end: it is provably terminating, it is not exempt, and it has processes.
///
/// Everything that touches a pod takes one of these, and only [`Candidate::of`] makes one. It borrows
/// one round of measurements, so it cannot outlive the proof that it was made from.
#[derive(Clone, Copy, Debug)]
pub struct Candidate<'a> {
    pod: &'a MeasuredPod,
    termination: Termination,
}

impl<'a> Candidate<'a> {
    pub fn of(pod: &'a MeasuredPod) -> Option<Self> {
        let termination = pod.termination?;
        let may_be_ended = pod.exemption().is_none() && pod.liveness() == Liveness::Running;
        may_be_ended.then_some(Self { pod, termination })
    }

    pub fn termination(self) -> Termination {
        self.termination
    }
}

impl Deref for Candidate<'_> {
    type Target = MeasuredPod;

    fn deref(&self) -> &MeasuredPod {
        self.pod
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Exemption {
    /// A static or system-critical pod, or the agent itself. The kubelet does not rank it either.
    System,
    /// The operator's choice. The kubelet still ranks the pod, so the agent does too.
    Excluded,
    /// The agent cannot see into it, or cannot end it safely.
    OutOfReach,
}

impl MeasuredPod {
    pub fn exemption(&self) -> Option<Exemption> {
        if self.is_static || self.is_the_agent || self.priority >= SYSTEM_CRITICAL_PRIORITY {
            Some(Exemption::System)
        } else if self.is_excluded {
            Some(Exemption::Excluded)
        } else if self.is_out_of_reach {
            Some(Exemption::OutOfReach)
        } else {
            None
        }
    }
}
