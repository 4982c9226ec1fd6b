//! Real-time priority for the threads that stand between a shortage and the memory's return.

use std::io;
use std::time::{Duration, Instant};

use super::releasers::Releasers;
use crate::host::{Place, RealTime, Thread};

/// The kernel's answer can change: the CPU manager narrows and widens the agent's processors as pods
/// come and go. So it is asked again this often while no drain is at risk, and after a refusal while one is.
const CHECK_EVERY: Duration = Duration::from_secs(60);
const RETRY_AFTER: Duration = Duration::from_secs(1);

/// What the kernel grants, or why it grants nothing.
pub type Grant = Result<RealTime, String>;

/// That of the thread which holds it, and of the releasers.
pub struct Priority {
    releasers: Option<Releasers>,
    asked_at: Option<Instant>,
    is_refused: bool,
    is_raised: bool,
}

impl Priority {
    pub fn new(releasers: Option<Releasers>) -> Self {
        Self { releasers, asked_at: None, is_refused: false, is_raised: false }
    }

    /// Returns the kernel's answer, if it was asked.
    pub fn follow(&mut self, is_urgent: bool, now: Instant) -> Option<Grant> {
        let pause = match is_urgent {
            true if self.is_refused => RETRY_AFTER,
            true => Duration::ZERO,
            false => CHECK_EVERY,
        };
        let is_due = !self.is_raised && self.asked_at.is_none_or(|at| now >= at + pause);
        let answer = is_due.then(|| self.ask(now));
        if self.is_raised && (self.is_refused || !is_urgent) {
            self.releasers.iter().for_each(Releasers::lower);
            Thread::step_down();
            self.is_raised = false;
        }
        answer
    }

    fn ask(&mut self, now: Instant) -> Grant {
        (self.asked_at, self.is_refused) = (Some(now), false);
        let mut refusals = Vec::new();
        for policy in RealTime::ALL {
            match self.raise(policy) {
                Ok(()) => return Ok(policy),
                Err(cause) => refusals.push(format!("{}: {cause}", policy.name())),
            }
        }
        self.is_refused = true;
        Err(format!(
            "the kernel refuses real-time priority ({}), so a kill is slower while every processor is \
             busy, and the margin is wider",
            refusals.join("; ")
        ))
    }

    fn raise(&mut self, policy: RealTime) -> io::Result<()> {
        Thread::current().raise(policy, Place::First)?;
        self.is_raised = true;
        self.releasers.iter().try_for_each(|it| it.raise(policy))
    }
}
