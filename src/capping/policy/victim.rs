//! A victim's way from its deadline to its end.

use std::time::{Duration, Instant};

use super::release::patience;
use super::shortage::Shortages;
use super::{Liveness, MeasuredPod, Overrun, Resource, Rule, Shortage};

/// What a container gets between a late SIGTERM and SIGKILL: the kubelet's own minimum.
const SIGTERM_WAIT: Duration = Duration::from_secs(2);

/// Why a pod was capped.
#[derive(Clone, Debug, PartialEq)]
pub enum CapReason {
    Pressure { rule: Rule, shortage: Shortage, usage: u64 },
    Limit(Overrun),
    Overdue,
}

impl CapReason {
    pub fn rule(&self) -> Rule {
        match self {
            Self::Pressure { rule, .. } => *rule,
            Self::Limit(_) => Rule::Limit,
            Self::Overdue => Rule::Overdue,
        }
    }

    pub fn shortage(&self) -> Option<&Shortage> {
        match self {
            Self::Pressure { shortage, .. } => Some(shortage),
            Self::Limit(_) | Self::Overdue => None,
        }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Action {
    pub uid: String,
    pub step: Step,
    pub deadline: Instant,
    pub cause: CapReason,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Step {
    /// The pod has a new deadline, to be recorded.
    Cap,
    /// SIGTERM to the containers that may not have had it, SIGKILL to those that have.
    Terminate,
    /// SIGKILL to every container. Repeated for as long as there are processes.
    Kill {
        first: bool,
    },
    /// The last process of a signalled pod is gone.
    Exited,
    DidNotDie,
    DidNotRelease,
}

#[derive(Clone, Debug)]
pub struct Victim {
    pub deadline: Instant,
    pub cause: CapReason,
    signalled_at: Option<Instant>,
    killed: bool,
    exited: bool,
    reported_stuck: bool,
}

impl Victim {
    pub fn new(deadline: Instant, cause: CapReason) -> Self {
        let (killed, exited, reported_stuck) = (false, false, false);
        Self { deadline, cause, signalled_at: None, killed, exited, reported_stuck }
    }

    pub fn action(&self, pod: &MeasuredPod, step: Step) -> Action {
        Action { uid: pod.uid.clone(), step, deadline: self.deadline, cause: self.cause.clone() }
    }

    /// Whether the pod is worth a close watch.
    pub fn is_dying(&self) -> bool {
        self.signalled_at.is_some() && !self.exited && !self.reported_stuck
    }

    /// The steps that have come due.
    pub fn advance(&mut self, pod: &MeasuredPod, shortages: &Shortages, now: Instant) -> Vec<Step> {
        let mut steps = Vec::new();
        if now >= self.deadline && pod.is_candidate() {
            steps.extend(self.signal(pod, shortages, now));
        }
        let Some(signalled_at) = self.signalled_at else { return steps };
        if pod.life != Liveness::Running && !self.exited {
            self.exited = true;
            steps.push(Step::Exited);
        }
        let waited_out = |resource| now >= signalled_at + patience(resource);
        let stuck = match &self.cause {
            _ if self.reported_stuck => None,
            _ if !self.exited => waited_out(Resource::Pids).then_some(Step::DidNotDie),
            CapReason::Pressure { shortage, usage, .. } => {
                let resource = shortage.resource();
                let keeps_most = pod.holds(resource).is_some_and(|held| held > usage / 2);
                (keeps_most && shortages.concern(resource) && waited_out(resource))
                    .then_some(Step::DidNotRelease)
            }
            CapReason::Limit(_) | CapReason::Overdue => None,
        };
        self.reported_stuck |= stuck.is_some();
        steps.extend(stuck);
        steps
    }

    fn signal(&mut self, pod: &MeasuredPod, shortages: &Shortages, now: Instant) -> Option<Step> {
        let urgent = |shortage: &Shortage| {
            shortage.is_hard_memory() && shortage.due_at(Rule::Unblock) <= now
        };
        let gets_sigterm_first =
            pod.may_lack_sigterm && !self.killed && !shortages.met().iter().any(urgent);
        let first_signal = self.signalled_at.is_none();
        let signalled_at = *self.signalled_at.get_or_insert(now);
        if gets_sigterm_first && now < signalled_at + SIGTERM_WAIT {
            return first_signal.then_some(Step::Terminate);
        }
        self.killed = true;
        Some(Step::Kill { first: first_signal })
    }
}
