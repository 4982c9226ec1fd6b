//! When a chosen pod is capped, and the deadline that it gets.

use std::time::{Duration, Instant};

use super::judge::Situation;
use super::{Basis, Cause, MeasuredPod, Rule, Verdict};

/// How far ahead of the end of a soft period Protect acts: long enough for the resource to come
/// back, which for disk takes the kubelet's teardown and then its next statistics.
const SOFT_MEMORY_LEAD: Duration = Duration::from_secs(3);
const SOFT_DISK_LEAD: Duration = Duration::from_secs(15);
/// Two walks of a healthy pod's files, which is the least that can show who is growing.
const LEAST_HISTORY: Duration = Duration::from_secs(2);

impl Situation<'_, '_> {
    pub(super) fn end(&self, pod: &MeasuredPod, rule: Rule) -> Verdict {
        let period = self.shortage.threshold.grace_period;
        let lead =
            if self.shortage.resource().is_disk() { SOFT_DISK_LEAD } else { SOFT_MEMORY_LEAD };
        let wait = if rule == Rule::Protect {
            period.saturating_sub(lead).max(period / 2)
        } else {
            period
        };
        let waited_at =
            self.shortage.met_since().unwrap_or(self.now) + wait.max(self.reclaim_wait());
        let due = waited_at.max(self.blame_is_sound_at()).max(self.now);
        let (due, deadline) = match (self.policy.rules.cap, pod.termination) {
            _ if self.shortage.threshold.is_hard() => (due, due),
            // Protect counts the cap from the first delete, and waits it out before it commits.
            (Some(cap), Some(termination)) if rule == Rule::Protect => {
                let served = due.max(termination.began_at + cap);
                (served, served)
            }
            (cap, _) => (due, due + cap.unwrap_or_default()),
        };
        Verdict::End { rule, due, deadline }
    }

    /// Image collection may cure a disk, but merely delays a drain that is writing.
    pub(super) fn reclaim_wait(&self) -> Duration {
        if self.shortage.resource().is_disk() && !self.blame.is_on_growing_drains() {
            self.policy.rules.disk_reclaim_wait
        } else {
            Duration::ZERO
        }
    }

    /// Until healthy pods have been measured twice, their growth looks like nobody's.
    fn blame_is_sound_at(&self) -> Instant {
        let is_a_guess = self.blame.basis == Basis::Size || self.blame.cause == Cause::Unexplained;
        let healthy = self.ranking.iter().filter(|pod| !pod.is_drain());
        let known = healthy
            .filter_map(|pod| self.policy.history.known_since(pod, self.shortage.resource()));
        match known.min() {
            Some(since) if is_a_guess => since + LEAST_HISTORY,
            _ => self.now,
        }
    }
}
