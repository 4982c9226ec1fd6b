//! The decision: which drain, if any, answers for one shortage. It changes nothing, so `status` and
//! the last call ask it too.

use std::time::{Duration, Instant};

use super::credit::patience;
use super::growth::Grower;
use super::rank::{is_over_request, statistic};
use super::{
    Blame, Candidate, Cause, Growth, Judgement, Liveness, MeasuredPod, Policy, Resource, Rule,
    Shortage, Signal, SpareReason, Verdict, noise, rank,
};

/// A stand-in must buy this long at the present rate.
const WORTHWHILE: Duration = Duration::from_secs(60);
/// Two measurements of a healthy pod, which is the least that can show whether it grows.
const LEAST_HISTORY: Duration = Duration::from_secs(2);
/// How far ahead of the end of a soft period Protect acts: long enough for the resource to come
/// back, which for disk takes the kubelet's teardown and then its next statistics.
const SOFT_MEMORY_LEAD: Duration = Duration::from_secs(3);
const SOFT_DISK_LEAD: Duration = Duration::from_secs(15);

#[derive(Clone, Copy)]
enum Choice<'a> {
    /// Nobody, since enough is on its way back.
    Wait,
    /// Nobody, since the kubelet's own first choice is right.
    LeaveToKubelet(&'a MeasuredPod),
    Cause(Candidate<'a>),
    Head(Candidate<'a>),
    StandIn(Candidate<'a>),
    /// Each candidate has an objection of its own.
    Nobody,
}

/// What the decision is made from.
struct Situation<'p, 'a> {
    policy: &'p Policy,
    pods: &'a [MeasuredPod],
    shortage: Shortage,
    /// The pods that the kubelet has statistics for, its first choice first.
    ranking: Vec<&'a MeasuredPod>,
    /// Those with no deadline that answers this shortage, in the same order.
    candidates: Vec<Candidate<'a>>,
    growers: Vec<Grower<'a>>,
    credit: u64,
    now: Instant,
}

impl<'a> Situation<'_, 'a> {
    /// docs/behaviour.md opens with these same lines.
    fn choose(&self) -> Choice<'a> {
        let deficit = self.shortage.shortfall().saturating_sub(self.credit);
        if deficit == 0 || self.policy.ledger.awaits_a_victim(&self.shortage, self.now) {
            return Choice::Wait;
        }
        let (resource, candidates) = (self.shortage.resource(), || self.candidates.iter().copied());

        if let Some(head) = self.head()
            && head.termination.is_none()
            && is_over_request(head, resource)
            && self.growth_of(head).is_some()
        {
            Choice::LeaveToKubelet(head)
        } else if self.drains_are_most_of_the_growth()
            && let Some(drain) = candidates()
                .filter(|drain| self.may_go_early(*drain))
                .max_by_key(|drain| drain.would_free(resource, self.now))
        {
            Choice::Cause(drain)
        } else if let Some(head) = self.head()
            && let Some(drain) = candidates().find(|drain| drain.uid == head.uid)
            && self.objection_to_the_head(drain).is_none()
        {
            Choice::Head(drain)
        } else if let Some(drain) =
            candidates().find(|it| self.objection_to_standing_in(*it).is_none())
        {
            Choice::StandIn(drain)
        } else {
            Choice::Nobody
        }
    }

    /// The kubelet's first choice. It does not watch `MemAvailable`, or rank a force-deleted pod.
    fn head(&self) -> Option<&'a MeasuredPod> {
        let is_watched = self.shortage.threshold.signal != Signal::MemAvailable;
        self.ranking.iter().copied().find(|pod| is_watched && !pod.is_removed())
    }

    /// The healthy pod that the kubelet would evict first.
    fn first_healthy(&self) -> Option<&'a MeasuredPod> {
        self.ranking.iter().copied().find(|pod| pod.termination.is_none())
    }

    /// `None` unless the pod grows.
    fn growth_of(&self, pod: &MeasuredPod) -> Option<Growth> {
        let is_the_pod = |it: &&Grower| it.pod.is_some_and(|it| it.uid == pod.uid);
        self.growers.iter().find(is_the_pod).map(|it| it.growth)
    }

    /// Of all growth, from 0 to 1.
    fn share_of(&self, is_counted: impl Fn(&MeasuredPod) -> bool) -> f64 {
        let amount = |it: &Grower| it.growth.amount as f64;
        let counted = self.growers.iter().filter(|it| it.pod.is_some_and(&is_counted));
        counted.map(amount).sum::<f64>() / self.growers.iter().map(amount).sum::<f64>().max(1.0)
    }

    fn drains_are_most_of_the_growth(&self) -> bool {
        self.share_of(|pod| pod.termination.is_some()) > 0.5
    }

    fn may_go_early(&self, drain: Candidate) -> bool {
        let kubelet_hangs_on_it = self.rule_for(drain) == Rule::Unblock;
        self.growth_of(&drain).is_some()
            && !drain.is_stateful
            && self.shortage_for(drain).shortfall() > self.credit
            && if kubelet_hangs_on_it { !self.is_cache_alone() } else { self.policy.rules.protect }
    }

    /// The shortage, with the margin that ending this drain needs. That is never more than the growth
    /// that has been seen, since cache that returns after a squeeze is a fall too.
    fn shortage_for(&self, drain: Candidate) -> Shortage {
        let share = self.share_of(|pod| pod.uid == drain.uid);
        let shortage = self.shortage.with_share_stopped(share, &self.policy.rules);
        let grown = self.growers.iter().map(|it| it.growth.amount).fold(0, u64::saturating_add);
        let is_stopped_short = self.room_under_limit(&drain) < shortage.headroom();
        Shortage {
            margin: if is_stopped_short { 0 } else { shortage.margin.min(grown) },
            ..shortage
        }
    }

    fn room_under_limit(&self, pod: &MeasuredPod) -> u64 {
        let limit = pod.memory_limit.filter(|_| self.shortage.resource() == Resource::Memory);
        limit.map_or(u64::MAX, |it| {
            it.saturating_sub(pod.holds(Resource::Memory).unwrap_or_default())
        })
    }

    /// The kernel can make the room out of page cache, and nothing but cache has taken it.
    fn is_cache_alone(&self) -> bool {
        !self.shortage.is_real() && self.growers.first().is_none_or(|it| it.growth.is_cache)
    }

    /// Why a drain that is not the cause cannot go yet.
    fn objection_to_any(&self) -> Option<SpareReason> {
        let resource = self.shortage.resource();
        let is_unmeasured =
            |pod: &MeasuredPod| pod.liveness() == Liveness::Running && pod.uses(resource).is_none();
        let Some(met_since) = self.shortage.met_since() else {
            return Some(SpareReason::NotMetYet);
        };
        if self.shortage.kubelet_shortfall() <= self.credit {
            Some(SpareReason::NotNeeded)
        } else if self.now < met_since + patience(resource)
            && rank(self.pods, resource, self.now).into_iter().any(is_unmeasured)
        {
            Some(SpareReason::Awaiting)
        } else {
            None
        }
    }

    fn objection_to_the_head(&self, drain: Candidate) -> Option<SpareReason> {
        let frees = drain.would_free(self.shortage.resource(), self.now);
        if self.is_cache_alone() {
            Some(SpareReason::Reclaimable)
        } else if drain.is_sleeping(self.now) && frees < self.shortage.kubelet_shortfall() {
            // No kill gets the kubelet past a `preStop.sleep`.
            Some(SpareReason::TooSmall)
        } else {
            self.objection_to_any()
        }
    }

    fn objection_to_standing_in(&self, drain: Candidate) -> Option<SpareReason> {
        let (resource, rules) = (self.shortage.resource(), &self.policy.rules);
        let missing = self.shortage.kubelet_shortfall().saturating_sub(self.credit);
        let reason = if self.is_cache_alone() {
            SpareReason::Reclaimable
        } else if drain.is_stateful {
            SpareReason::Stateful
        } else if self.rule_for(drain) == Rule::Protect && !rules.protect {
            SpareReason::ProtectOff
        } else if let Some(reason) = self.objection_to_any() {
            reason
        } else if resource.is_disk() {
            SpareReason::NotTheWriter
        } else if !rules.stand_ins {
            SpareReason::StandInsOff
        } else if self.first_healthy().is_some_and(|it| it.priority < drain.priority) {
            SpareReason::HigherPriority
        } else if drain.would_free(resource, self.now)
            < missing.saturating_add(self.yet_to_be_taken())
        {
            SpareReason::TooSmall
        } else {
            return None;
        };
        Some(reason)
    }

    /// What the cause is likely to take yet.
    fn yet_to_be_taken(&self) -> u64 {
        let Some(cause) = self.growers.first() else { return 0 };
        let resource = self.shortage.resource();
        let at_this_rate = self.shortage.fall_in(WORTHWHILE);
        let Some(pod) = cause.pod else { return at_this_rate };
        let likely = match pod.request(resource).checked_sub(pod.uses(resource).unwrap_or_default())
        {
            // A pod within its request is taken to be filling it.
            Some(room) => room.min(at_this_rate),
            // One that is still growing beyond it is taken to leak without end.
            None if at_this_rate >= 4 * noise(resource) => u64::MAX,
            None => at_this_rate,
        };
        likely.min(self.room_under_limit(pod))
    }

    /// Unblock for a drain ahead of every healthy pod, on which the kubelet would hang. Otherwise Protect.
    fn rule_for(&self, drain: Candidate) -> Rule {
        let mut ahead = self.ranking.iter().take_while(|pod| pod.termination.is_some());
        let is_passed_over = drain.is_removed() && self.first_healthy().is_some();
        if ahead.any(|it| it.uid == drain.uid) && !(is_passed_over && self.policy.rules.protect) {
            Rule::Unblock
        } else {
            Rule::Protect
        }
    }

    /// When the chosen drain is capped, and the deadline that it gets.
    fn end(&self, drain: Candidate, not_before: Instant) -> Verdict {
        let (rule, period) = (self.rule_for(drain), self.shortage.threshold.grace_period);
        let lead =
            if self.shortage.resource().is_disk() { SOFT_DISK_LEAD } else { SOFT_MEMORY_LEAD };
        let wait = match rule {
            Rule::Protect => period.saturating_sub(lead).max(period / 2),
            _ => period,
        };
        let due = (self.met_since() + wait).max(not_before).max(self.now);
        let cap = self.policy.rules.cap.filter(|_| !period.is_zero()).unwrap_or_default();
        if rule == Rule::Protect {
            // Protect counts the cap from the first delete, and waits it out before it commits.
            let served = due.max(drain.termination().began_at + cap);
            Verdict::End { rule, due: served, deadline: served }
        } else {
            Verdict::End { rule, due, deadline: due + cap }
        }
    }

    fn met_since(&self) -> Instant {
        self.shortage.met_since().unwrap_or(self.now)
    }

    fn verdict(&self, choice: Choice, pod: Candidate) -> Verdict {
        let (resource, period) = (self.shortage.resource(), self.shortage.threshold.grace_period);
        match choice {
            Choice::Cause(drain) if drain.uid == pod.uid => self.end(drain, self.now),
            // Before it evicts anyone for disk, the kubelet removes unused images.
            Choice::Head(drain) if drain.uid == pod.uid && resource.is_disk() => {
                let wait = self.policy.rules.disk_reclaim_wait;
                let wait = if drain.is_stateful { period + wait } else { wait };
                self.end(drain, self.met_since() + wait)
            }
            Choice::Head(drain) if drain.uid == pod.uid => self.end(drain, self.now),
            // The pod that it would save may yet turn out to be the cause.
            Choice::StandIn(drain) if drain.uid == pod.uid => {
                let known = self
                    .first_healthy()
                    .and_then(|it| self.policy.history.known_since(it, resource));
                self.end(drain, known.map_or(self.now, |since| since + LEAST_HISTORY))
            }
            Choice::LeaveToKubelet(_) => Verdict::Spare(SpareReason::CauseGoesFirst),
            Choice::Wait if !self.shortage.is_real() => Verdict::Spare(SpareReason::Reclaimable),
            Choice::Nobody => {
                let is_head = self.head().is_some_and(|head| head.uid == pod.uid);
                let reason = match is_head {
                    true => self.objection_to_the_head(pod),
                    false => self.objection_to_standing_in(pod),
                };
                Verdict::Spare(reason.unwrap_or(SpareReason::NotNeeded))
            }
            _ => Verdict::Spare(SpareReason::NotNeeded),
        }
    }

    fn blame(&self, choice: Choice) -> Blame {
        let named = match &choice {
            Choice::LeaveToKubelet(head) => Some(&head.uid),
            Choice::Cause(drain) => Some(&drain.uid),
            _ => None,
        };
        let is_named =
            |it: &&Grower| named.is_none_or(|uid| it.pod.is_some_and(|it| it.uid == *uid));
        match self.growers.iter().find(is_named) {
            Some(Grower { pod: Some(pod), growth }) => {
                Blame { cause: Cause::Pod(pod.uid.clone()), growth: *growth }
            }
            Some(Grower { pod: None, growth }) => Blame { cause: Cause::Daemons, growth: *growth },
            None => Blame { cause: Cause::Nothing, growth: Growth::default() },
        }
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
        let (ranking, unmeasured): (Vec<_>, Vec<_>) =
            rank(pods, resource, now).into_iter().partition(|it| statistic(it, resource).is_some());
        let is_open = |pod: &Candidate| {
            self.victim(&pod.uid).is_none_or(|(deadline, _)| !shortage.can_wait_for(deadline, now))
        };
        let open = |pods: &[&'a MeasuredPod]| {
            Vec::from_iter(pods.iter().filter_map(|pod| Candidate::of(pod)).filter(is_open))
        };
        let is_covered = self.a_real_run_would_be_covered(shortage, pods, now);
        let (covered, candidates): (Vec<_>, Vec<_>) = open(&ranking)
            .into_iter()
            .partition(|pod| is_covered && self.rules.is_dry_run_for(pod));
        let situation = Situation {
            policy: self,
            pods,
            shortage: *shortage,
            ranking,
            candidates,
            growers: self.history.growers(shortage, pods, now),
            credit: self.ledger.credit(shortage, now).saturating_add(shortage.swap()),
            now,
        };
        let choice = situation.choose();
        let spare =
            |pods: Vec<_>, reason| pods.into_iter().map(move |it| (it, Verdict::Spare(reason)));
        let verdicts =
            (situation.candidates.iter().map(|pod| (*pod, situation.verdict(choice, *pod))))
                .chain(spare(covered, SpareReason::NotNeeded))
                .chain(spare(open(&unmeasured), SpareReason::UsageUnknown));
        let shortage = match choice {
            Choice::Cause(drain) => situation.shortage_for(drain),
            _ => *shortage,
        };
        Judgement { shortage, blame: situation.blame(choice), verdicts: verdicts.collect() }
    }

    /// A dry run's victims and its cache stay, and earn no credit. It must still name no pod that a
    /// real run would not have needed.
    fn a_real_run_would_be_covered(
        &self,
        shortage: &Shortage,
        pods: &[MeasuredPod],
        now: Instant,
    ) -> bool {
        let dry =
            pods.iter().filter_map(Candidate::of).filter(|pod| self.rules.is_dry_run_for(pod));
        let each = dry.map(|pod| match self.victim(&pod.uid) {
            Some((deadline, _)) if shortage.can_wait_for(deadline, now) => {
                pod.would_free(shortage.resource(), now)
            }
            _ if shortage.counts_cache() => self.ledger.squeezable(pod),
            _ => 0,
        });
        each.fold(0, u64::saturating_add) > shortage.kubelet_shortfall()
    }
}
