//! The four questions, asked of one shortage. This changes nothing, so `status` asks them too.

use std::time::Instant;

use super::blame::blame;
use super::choose::{Choice, choose};
use super::rank::statistic;
use super::shortage::State;
use super::{
    Blame, CapReason, Cause, Liveness, MeasuredPod, Policy, Rule, Shortage, Signal, SpareReason,
    Verdict, rank,
};

/// What one shortage means for each candidate that it has not dealt with yet.
pub struct Judgement<'a> {
    pub shortage: Shortage,
    pub blame: Blame,
    /// In the kubelet's order.
    pub verdicts: Vec<(&'a MeasuredPod, Verdict)>,
}

impl Judgement<'_> {
    pub fn of(&self, pod: &MeasuredPod) -> Option<Verdict> {
        self.verdicts.iter().find(|(it, _)| it.uid == pod.uid).map(|(_, verdict)| *verdict)
    }

    pub fn cap_reason(&self, pod: &MeasuredPod, rule: Rule) -> CapReason {
        let held = pod.holds(self.shortage.resource()).unwrap_or_default();
        CapReason::Pressure { rule, shortage: self.shortage, blame: self.blame.clone(), held }
    }
}

/// What the answers are worked out from.
pub(super) struct Situation<'p, 'a> {
    pub policy: &'p Policy,
    pub pods: &'a [MeasuredPod],
    /// The kubelet's order, without the pods whose deadline already answers this shortage.
    pub ranking: Vec<&'a MeasuredPod>,
    pub shortage: Shortage,
    pub blame: Blame,
    pub now: Instant,
}

impl Policy {
    /// `pods` is every pod of the node.
    pub fn judge<'a>(
        &self,
        shortage: &Shortage,
        pods: &'a [MeasuredPod],
        now: Instant,
    ) -> Judgement<'a> {
        let resource = shortage.resource();
        let undecided =
            pods.iter().filter(|pod| self.counted_deadline(pod, shortage, now).is_none());
        let ranking = rank(undecided, resource, now);
        // The kubelet gets past a pod without statistics, and does not rank a removed one.
        let first =
            ranking.iter().find(|pod| statistic(pod, resource).is_some() && !pod.is_removed());
        // Question 3 is answered first, since the margin and the page cache depend on it.
        let blame = blame(shortage, pods, first.copied(), &self.history, now);
        let shortage = shortage.with_share_stopped(blame.share_a_kill_stops(), &self.rules);
        let situation = Situation { policy: self, pods, ranking, shortage, blame, now };
        Judgement { verdicts: situation.verdicts(), shortage, blame: situation.blame }
    }

    /// The pod's deadline, if it answers this shortage. A hard threshold cannot wait for one.
    pub(super) fn counted_deadline(
        &self,
        pod: &MeasuredPod,
        shortage: &Shortage,
        now: Instant,
    ) -> Option<Instant> {
        let deadline = self.victims.get(&pod.uid)?.deadline;
        // A dry run's victim lives on. Counting it as ever about to go keeps the run from naming a
        // second victim that a real one would not have needed.
        let deadline = if self.rules.is_dry_run_for(pod) { deadline.max(now) } else { deadline };
        (deadline <= now || !shortage.threshold.is_hard()).then_some(deadline)
    }
}

impl<'a> Situation<'_, 'a> {
    fn verdicts(&self) -> Vec<(&'a MeasuredPod, Verdict)> {
        let mut choices = self.choices();
        choices.retain(|choice| self.objection(choice.pod).is_none());
        let (ended, mut otherwise) = choose(&choices, &self.blame.cause, self.need());
        if self.shortage.squeezable(self.pods) >= self.shortage.shortfall() {
            otherwise = SpareReason::Reclaimable;
        }
        let is_awaiting = self.is_awaiting_a_measurement();
        let verdict = |pod: &MeasuredPod| match self.objection(pod) {
            Some(reason) => Verdict::Spare(reason),
            None if !ended.iter().any(|it| it.pod.uid == pod.uid) => Verdict::Spare(otherwise),
            None if is_awaiting => Verdict::Spare(SpareReason::Awaiting),
            None => self.end(pod, self.rule_for(pod)),
        };
        let candidates = self.ranking.iter().filter(|pod| pod.is_candidate());
        candidates.map(|pod| (*pod, verdict(pod))).collect()
    }

    /// What keeps this shortage from ending the pod, whoever else is on the node.
    fn objection(&self, pod: &MeasuredPod) -> Option<SpareReason> {
        let (shortage, rule) = (&self.shortage, self.rule_for(pod));
        let must_be_met = !self.reclaim_wait().is_zero();
        if pod.uses(shortage.resource()).is_none() {
            Some(SpareReason::UsageUnknown)
        } else if !shortage.is_short() || (must_be_met && shortage.state == State::NotMet) {
            Some(SpareReason::NotMetYet)
        } else if !shortage.is_real() && !shortage.is_more_than_cache(&self.blame, rule) {
            Some(SpareReason::Reclaimable)
        } else if self.a_drain_may_hide_the_cause() {
            Some(SpareReason::Unexplained)
        } else if rule == Rule::Protect && !self.policy.rules.protect {
            Some(SpareReason::ProtectOff)
        } else {
            None
        }
    }

    /// What no pod accounts for on a disk may be one drain's deleted files, and must not cost another.
    fn a_drain_may_hide_the_cause(&self) -> bool {
        self.shortage.resource().is_disk()
            && self.blame.cause == Cause::Unexplained
            && self.ranking.iter().any(|pod| pod.is_candidate() && pod.deleted_files.is_none())
    }

    /// Unblock for the candidates ahead of every healthy pod, and Protect for the rest.
    fn rule_for(&self, pod: &MeasuredPod) -> Rule {
        let is_healthy = |pod: &MeasuredPod| !pod.is_drain() && pod.liveness() == Liveness::Running;
        let mut head = self.ranking.iter().take_while(|pod| !is_healthy(pod));
        let kubelet_skips_it = pod.is_removed() && self.ranking.iter().any(|pod| is_healthy(pod));
        if head.any(|it| it.uid == pod.uid) && !(kubelet_skips_it && self.policy.rules.protect) {
            Rule::Unblock
        } else {
            Rule::Protect
        }
    }

    fn choices(&self) -> Vec<Choice<'a>> {
        let (shortage, resource) = (&self.shortage, self.shortage.resource());
        let mut kubelet_gets_here = match shortage.state {
            _ if shortage.threshold.signal == Signal::MemAvailable => false,
            State::NotMet => false,
            // Under a soft threshold Unblock waits for the period in any case.
            State::Met { .. } => !shortage.threshold.is_hard(),
            State::Reclaiming { .. } => true,
        };
        let mut choices = Vec::new();
        for &pod in self.ranking.iter().filter(|pod| statistic(pod, resource).is_some()) {
            // No kill gets the kubelet past a `preStop.sleep`.
            kubelet_gets_here &= pod.is_removed() || (pod.is_drain() && !pod.is_sleeping(self.now));
            if pod.is_candidate() {
                let blocks_the_kubelet = kubelet_gets_here && !pod.is_removed();
                choices.push(Choice {
                    pod,
                    frees: pod.would_free(resource, self.now),
                    blocks_the_kubelet,
                });
            }
        }
        choices
    }

    /// A running pod of unknown usage may be the cause, unless drains visibly are.
    fn is_awaiting_a_measurement(&self) -> bool {
        let (Policy { rules, releases, .. }, resource) = (self.policy, self.shortage.resource());
        let is_awaited = |pod: &&MeasuredPod| {
            pod.liveness() == Liveness::Running
                && pod.uses(resource).is_none()
                && !releases.get(&pod.uid).is_some_and(|it| it.is_unmeasurable(resource, self.now))
        };
        !(self.blame.is_on_growing_drains() && rules.protect) && self.ranking.iter().any(is_awaited)
    }
}
