//! A victim's way from its deadline to its end.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use super::{
    Candidate, CapReason, Grounds, Liveness, MeasuredPod, Resource, Shortage, Shortages, patience,
};

/// What a container gets between a late SIGTERM and SIGKILL: the kubelet's own minimum.
const SIGTERM_WAIT: Duration = Duration::from_secs(2);
/// The containers that a failed signal did reach get this long to give back what they hold.
const FAILED_SIGNAL_WAIT: Duration = Duration::from_secs(1);

#[derive(Clone, Debug, PartialEq)]
pub struct Action {
    pub uid: String,
    pub act: Act,
    pub deadline: Instant,
    pub reason: CapReason,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Act {
    /// The pod has a new deadline, to be recorded.
    Cap,
    /// The pod is to be signalled, for the first time or again.
    Signal {
        stop: Stop,
        first: bool,
    },
    /// The last process of a signalled pod is gone.
    Exited,
    DidNotDie,
    DidNotRelease,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stop {
    /// SIGTERM to the containers that may not have had it, SIGKILL to those that have.
    Terminate,
    /// SIGKILL to every container. Repeated for as long as there are processes.
    Kill,
}

/// Each `at` is the time of the first signal.
#[derive(Clone, Copy, Debug)]
enum Progress {
    Waiting,
    Terminated {
        at: Instant,
    },
    Killed {
        at: Instant,
    },
    /// Reported as stuck, and still signalled.
    Surviving,
    Releasing {
        at: Instant,
    },
    Done,
}

/// By UID.
pub type Victims = BTreeMap<String, Victim>;

/// A pod with a deadline. It is signalled from that deadline on, and only while it is a candidate.
#[derive(Clone, Debug)]
pub struct Victim {
    pub deadline: Instant,
    pub reason: CapReason,
    capped_at: Instant,
    progress: Progress,
    /// Since when every signal has failed, for one container at least.
    failing_since: Option<Instant>,
}

impl Victim {
    pub fn new(deadline: Instant, reason: CapReason, now: Instant) -> Self {
        Self { deadline, reason, capped_at: now, progress: Progress::Waiting, failing_since: None }
    }

    /// A deadline ends with the proof that the pod is terminating. A later proof inherits nothing.
    pub fn still_stands(&self, pod: &MeasuredPod) -> bool {
        pod.liveness() == Liveness::Exited
            || pod.termination.is_some_and(|termination| termination.began_at <= self.capped_at)
    }

    pub fn action(&self, pod: &MeasuredPod, act: Act) -> Action {
        Action { uid: pod.uid.clone(), act, deadline: self.deadline, reason: self.reason.clone() }
    }

    /// Returns whether signals have failed for so long that the pod is not to be counted on.
    pub fn note_signal(&mut self, has_failed: bool, now: Instant) -> bool {
        self.failing_since = has_failed.then(|| self.failing_since.unwrap_or(now));
        self.failing_since.is_some_and(|since| now >= since + FAILED_SIGNAL_WAIT)
    }

    /// Whether the pod is worth a close watch.
    pub fn is_dying(&self) -> bool {
        matches!(self.progress, Progress::Terminated { .. } | Progress::Killed { .. })
    }

    /// The act that has come due.
    pub fn advance(
        &mut self,
        pod: &MeasuredPod,
        shortages: &Shortages,
        now: Instant,
    ) -> Option<Act> {
        use Progress::{Done, Killed, Releasing, Surviving, Terminated, Waiting};
        let has_exited = pod.liveness() != Liveness::Running;
        let can_wait = pod.may_lack_sigterm && !shortages.current().iter().any(is_urgent);
        let signal = |stop, first| Act::Signal { stop, first };
        let (progress, act) = match self.progress {
            Terminated { at } | Killed { at } if has_exited => (Releasing { at }, Act::Exited),
            Surviving if has_exited => (Done, Act::Exited),
            Releasing { at } if self.keeps_most(pod, shortages, now - at) => {
                (Done, Act::DidNotRelease)
            }
            Releasing { .. } | Done => return None,

            _ if now < self.deadline || Candidate::of(pod).is_none() => return None,
            Waiting if can_wait => (Terminated { at: now }, signal(Stop::Terminate, true)),
            Waiting => (Killed { at: now }, signal(Stop::Kill, true)),
            Terminated { at } if can_wait && now < at + SIGTERM_WAIT => return None,
            Killed { at } if now >= at + patience(Resource::Pids) => (Surviving, Act::DidNotDie),
            Terminated { at } | Killed { at } => (Killed { at }, signal(Stop::Kill, false)),
            Surviving => (Surviving, signal(Stop::Kill, false)),
        };
        self.progress = progress;
        Some(act)
    }

    fn keeps_most(&self, pod: &MeasuredPod, shortages: &Shortages, waited: Duration) -> bool {
        let Some(Grounds { shortage, held, .. }) = self.reason.grounds() else { return false };
        let resource = shortage.resource();
        waited >= patience(resource)
            && shortages.concern(resource)
            && pod.holds(shortage.threshold.signal).is_some_and(|still| still > held / 2)
    }
}

/// Whether the node cannot afford [`SIGTERM_WAIT`].
fn is_urgent(shortage: &Shortage) -> bool {
    let is_falling_through =
        shortage.fall_per_second > 0.0 && shortage.is_reached_within(SIGTERM_WAIT);
    shortage.threshold.is_hard() && (shortage.resource() == Resource::Memory || is_falling_through)
}
