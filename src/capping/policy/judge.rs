//! The four questions, asked of one shortage. This changes nothing, so `status` asks them too.

use std::time::{Duration, Instant};

use super::blame::blame;
use super::choose::{Choice, Need, choose};
use super::rank::statistic;
use super::shortage::State;
use super::{
    Basis, Blame, CapReason, Cause, Liveness, MeasuredPod, Policy, Resource, Rule, Shortage,
    Signal, SpareReason, Verdict, rank,
};

/// How far ahead of the end of a soft period Protect acts: long enough for the resource to come
/// back, which for disk takes the kubelet's teardown and then its next statistics.
const SOFT_MEMORY_LEAD: Duration = Duration::from_secs(3);
const SOFT_DISK_LEAD: Duration = Duration::from_secs(15);
/// A drain goes in another's place only if that buys this long at the present rate of growth.
const WORTHWHILE: Duration = Duration::from_secs(30);
/// Two walks of a pod's files, which is the least that can show who is growing.
const LEAST_HISTORY: Duration = Duration::from_secs(2);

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
        let blame = blame(shortage, pods, first.copied(), &self.history, now);
        let share = match blame.basis {
            Basis::Growth { drains_share, .. } if blame.is_on_growing_drains() => drains_share,
            _ => 0.0,
        };
        let shortage = shortage.with_share_stopped(share, &self.rules);

        let mut choices = self.choices(&shortage, &ranking, now);
        choices.retain(|it| self.objection(&shortage, &blame, it.rule).is_none());
        let (ended, otherwise) =
            choose(&choices, &blame.cause, self.need(&shortage, &blame, pods, now));
        let is_squeezed = shortage.squeezable(pods) >= shortage.shortfall();
        let otherwise = if is_squeezed { SpareReason::Reclaimable } else { otherwise };
        let awaited = self.awaited(&blame, &ranking, resource, now);

        let verdict = |pod: &MeasuredPod| {
            let rule = self.rule_for(pod, &ranking);
            if pod.uses(resource).is_none() {
                return Verdict::Spare(SpareReason::UsageUnknown);
            }
            if let Some(reason) = self.objection(&shortage, &blame, rule) {
                return Verdict::Spare(reason);
            }
            if !ended.iter().any(|it| it.pod.uid == pod.uid) {
                return Verdict::Spare(otherwise);
            }
            if awaited.is_some() {
                return Verdict::Spare(SpareReason::Awaiting);
            }
            let due = self
                .due(pod, rule, &shortage, &blame, now)
                .max(self.blame_is_sound_at(&blame, &ranking, resource, now));
            let deadline = match self.rules.cap {
                Some(cap) if rule == Rule::Unblock && !shortage.threshold.is_hard() => due + cap,
                _ => due,
            };
            Verdict::End { rule, due, deadline }
        };
        let candidates = ranking.iter().filter(|pod| pod.is_candidate());
        let verdicts = candidates.map(|pod| (*pod, verdict(pod))).collect();
        Judgement { shortage, blame, verdicts }
    }

    /// What keeps `rule` from ending anyone for this shortage: questions 1 and 2.
    fn objection(&self, shortage: &Shortage, blame: &Blame, rule: Rule) -> Option<SpareReason> {
        let waits_to_be_met = !self.reclaim_wait(shortage, blame).is_zero();
        if !shortage.is_short() || (waits_to_be_met && shortage.state == State::NotMet) {
            Some(SpareReason::NotMetYet)
        } else if !shortage.is_real() && !shortage.is_more_than_cache(blame, rule) {
            Some(SpareReason::Reclaimable)
        } else if rule == Rule::Protect && !self.rules.protect {
            Some(SpareReason::ProtectOff)
        } else {
            None
        }
    }

    /// Image collection may cure a disk, but merely delays a drain that is writing.
    fn reclaim_wait(&self, shortage: &Shortage, blame: &Blame) -> Duration {
        if shortage.resource().is_disk() && !blame.is_on_growing_drains() {
            self.rules.disk_reclaim_wait
        } else {
            Duration::ZERO
        }
    }

    /// Unblock for the candidates ahead of every other pod, and Protect for the rest.
    fn rule_for(&self, pod: &MeasuredPod, ranking: &[&MeasuredPod]) -> Rule {
        let is_healthy =
            |pod: &&&MeasuredPod| !pod.is_drain() && pod.liveness() == Liveness::Running;
        let mut head = ranking.iter().take_while(|pod| !is_healthy(pod));
        let kubelet_skips_it = pod.is_removed() && ranking.iter().any(|pod| is_healthy(&pod));
        if head.any(|it| it.uid == pod.uid) && !(kubelet_skips_it && self.rules.protect) {
            Rule::Unblock
        } else {
            Rule::Protect
        }
    }

    fn choices<'a>(
        &self,
        shortage: &Shortage,
        ranking: &[&'a MeasuredPod],
        now: Instant,
    ) -> Vec<Choice<'a>> {
        let resource = shortage.resource();
        let is_kubelets = shortage.threshold.signal != Signal::MemAvailable;
        let mut kubelet_gets_here = is_kubelets
            && match shortage.state {
                State::NotMet => false,
                State::Met { .. } => !shortage.threshold.is_hard(),
                State::Reclaiming { .. } => true,
            };
        let mut choices = Vec::new();
        for &pod in ranking.iter().filter(|pod| statistic(pod, resource).is_some()) {
            // No kill gets the kubelet past a `preStop.sleep`.
            kubelet_gets_here &= pod.is_removed() || (pod.is_drain() && !pod.is_sleeping(now));
            if pod.is_candidate() {
                let (rule, frees) = (self.rule_for(pod, ranking), pod.would_free(resource, now));
                let blocks_the_kubelet = kubelet_gets_here && !pod.is_removed();
                choices.push(Choice { pod, rule, frees, blocks_the_kubelet });
            }
        }
        choices
    }

    fn need(&self, shortage: &Shortage, blame: &Blame, pods: &[MeasuredPod], now: Instant) -> Need {
        let resource = shortage.resource();
        let on_its_way = pods.iter().fold(shortage.squeezable(pods), |sum, pod| {
            let Some(release) = self.releases.get(&pod.uid) else { return sum };
            let deadline = self.counted_deadline(pod, shortage, now);
            sum.saturating_add(release.about_to_return(pod, deadline, resource, now))
        });
        let from_causes = shortage.shortfall().saturating_sub(on_its_way);
        let from_anyone = match &blame.cause {
            Cause::Drains(_) => shortage.kubelet_shortfall().saturating_sub(on_its_way),
            _ if from_causes == 0 => 0,
            _ => from_causes.saturating_add(self.further_growth(shortage, blame, pods, now)),
        };
        Need { from_causes, from_anyone }
    }

    /// What a cause that the agent may not end is likely to take yet.
    fn further_growth(
        &self,
        shortage: &Shortage,
        blame: &Blame,
        pods: &[MeasuredPod],
        now: Instant,
    ) -> u64 {
        let (resource, past) = (shortage.resource(), self.history.look_back(1, now));
        let pod = match &blame.cause {
            Cause::OtherPod(uid) => pods.iter().find(|pod| pod.uid == *uid),
            _ => None,
        };
        let growth = match pod {
            Some(pod) => past.of_pod(pod, resource),
            None => past.unexplained(shortage.threshold.signal),
        };
        let at_this_rate =
            (growth.per_second().min(shortage.fall_per_second) * WORTHWHILE.as_secs_f64()) as u64;
        // A pod within its request is taken to be filling it.
        let room = pod.and_then(|pod| pod.request(resource).checked_sub(pod.uses(resource)?));
        room.map_or(at_this_rate, |room| room.min(at_this_rate))
    }

    /// A running pod of unknown usage may be the cause, unless drains visibly are.
    fn awaited<'a>(
        &self,
        blame: &Blame,
        ranking: &[&'a MeasuredPod],
        resource: Resource,
        now: Instant,
    ) -> Option<&'a MeasuredPod> {
        if blame.is_on_growing_drains() && self.rules.protect {
            return None;
        }
        ranking.iter().copied().find(|pod| {
            pod.liveness() == Liveness::Running
                && pod.uses(resource).is_none()
                && !self.releases.get(&pod.uid).is_some_and(|it| it.is_unmeasurable(resource, now))
        })
    }

    /// Until healthy pods have been measured twice, their growth looks like nobody's.
    fn blame_is_sound_at(
        &self,
        blame: &Blame,
        ranking: &[&MeasuredPod],
        resource: Resource,
        now: Instant,
    ) -> Instant {
        let healthy = ranking.iter().filter(|pod| !pod.is_drain());
        match healthy.filter_map(|pod| self.history.known_since(pod, resource)).min() {
            Some(since) if blame.basis == Basis::Size || blame.cause == Cause::Unexplained => {
                since + LEAST_HISTORY
            }
            _ => now,
        }
    }

    /// When `rule` may cap `pod`.
    fn due(
        &self,
        pod: &MeasuredPod,
        rule: Rule,
        shortage: &Shortage,
        blame: &Blame,
        now: Instant,
    ) -> Instant {
        let period = shortage.threshold.grace_period;
        let lead = if shortage.resource().is_disk() { SOFT_DISK_LEAD } else { SOFT_MEMORY_LEAD };
        let wait = match rule {
            Rule::Protect => period.saturating_sub(lead).max(period / 2),
            _ => period,
        };
        let due =
            shortage.met_since().unwrap_or(now) + wait.max(self.reclaim_wait(shortage, blame));
        // Protect counts the cap from the first delete, and waits it out before it commits.
        match (self.rules.cap, pod.termination) {
            (Some(cap), Some(termination)) if rule == Rule::Protect && !period.is_zero() => {
                due.max(termination.first_delete_at + cap).max(now)
            }
            _ => due.max(now),
        }
    }

    /// The pod's deadline, if it answers this shortage. A hard threshold cannot wait for one.
    fn counted_deadline(
        &self,
        pod: &MeasuredPod,
        shortage: &Shortage,
        now: Instant,
    ) -> Option<Instant> {
        let deadline = self.victims.get(&pod.uid)?.deadline;
        // A dry run's victim lives on. Counting it as ever about to go keeps the run from naming a
        // second victim that a real one would not have needed.
        let deadline = if self.rules.dry_run { deadline.max(now) } else { deadline };
        (deadline <= now || !shortage.threshold.is_hard()).then_some(deadline)
    }
}
