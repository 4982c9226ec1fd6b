//! A victim's way from its deadline to its end.

use std::time::{Duration, Instant};

use super::alarm::Alarms;
use super::release::patience;
use super::{Alarm, Life, Overrun, Pod, Resource, Rule};

/// What a container gets between a late SIGTERM and SIGKILL: the kubelet's own minimum.
const SIGTERM_COURTESY: Duration = Duration::from_secs(2);

/// Why a pod was capped.
#[derive(Clone, Debug, PartialEq)]
pub enum Cause {
    Pressure { rule: Rule, alarm: Alarm, usage: u64 },
    Limit(Overrun),
    Overdue,
}

impl Cause {
    pub fn rule(&self) -> Rule {
        match self {
            Self::Pressure { rule, .. } => *rule,
            Self::Limit(_) => Rule::Limit,
            Self::Overdue => Rule::Overdue,
        }
    }

    pub fn alarm(&self) -> Option<&Alarm> {
        match self {
            Self::Pressure { alarm, .. } => Some(alarm),
            Self::Limit(_) | Self::Overdue => None,
        }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Action {
    pub uid: String,
    pub step: Step,
    pub deadline: Instant,
    pub cause: Cause,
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
pub struct Sentence {
    pub deadline: Instant,
    pub cause: Cause,
    signalled_at: Option<Instant>,
    killed: bool,
    exited: bool,
    reported_stuck: bool,
}

impl Sentence {
    pub fn new(deadline: Instant, cause: Cause) -> Self {
        let (killed, exited, reported_stuck) = (false, false, false);
        Self { deadline, cause, signalled_at: None, killed, exited, reported_stuck }
    }

    pub fn action(&self, pod: &Pod, step: Step) -> Action {
        Action { uid: pod.uid.clone(), step, deadline: self.deadline, cause: self.cause.clone() }
    }

    /// Whether the pod is worth a close watch.
    pub fn is_dying(&self) -> bool {
        self.signalled_at.is_some() && !self.exited && !self.reported_stuck
    }

    /// The steps that have come due.
    pub fn advance(&mut self, pod: &Pod, alarms: &Alarms, now: Instant) -> Vec<Step> {
        let mut steps = Vec::new();
        if now >= self.deadline && pod.is_candidate() {
            steps.extend(self.signal(pod, alarms, now));
        }
        let Some(signalled_at) = self.signalled_at else { return steps };
        if pod.life != Life::Running && !self.exited {
            self.exited = true;
            steps.push(Step::Exited);
        }
        let waited_out = |resource| now >= signalled_at + patience(resource);
        let stuck = match &self.cause {
            _ if self.reported_stuck => None,
            _ if !self.exited => waited_out(Resource::Pids).then_some(Step::DidNotDie),
            Cause::Pressure { alarm, usage, .. } => {
                let resource = alarm.resource();
                let keeps_most = pod.holds(resource).is_some_and(|held| held > usage / 2);
                (keeps_most && alarms.concern(resource) && waited_out(resource))
                    .then_some(Step::DidNotRelease)
            }
            Cause::Limit(_) | Cause::Overdue => None,
        };
        self.reported_stuck |= stuck.is_some();
        steps.extend(stuck);
        steps
    }

    fn signal(&mut self, pod: &Pod, alarms: &Alarms, now: Instant) -> Option<Step> {
        let urgent = |alarm: &Alarm| alarm.is_hard_memory() && alarm.due_at(Rule::Unblock) <= now;
        let courteous = pod.may_lack_sigterm && !self.killed && !alarms.met().iter().any(urgent);
        let first_signal = self.signalled_at.is_none();
        let signalled_at = *self.signalled_at.get_or_insert(now);
        if courteous && now < signalled_at + SIGTERM_COURTESY {
            return first_signal.then_some(Step::Terminate);
        }
        self.killed = true;
        Some(Step::Kill { first: first_signal })
    }
}
