//! The decision: which drain, if any, answers for one shortage. It changes nothing, so `status` and
//! the last call ask it too.

use std::time::{Duration, Instant};

use super::credit::patience;
use super::growth::Grower;
use super::rank::{is_over_request, statistic};
use super::{
    Blame, Candidate, Judgement, Liveness, MeasuredPod, Policy, Resource, Rule, Shortage, Signal,
    SpareReason, Verdict, rank,
};

/// A stand-in must buy this long at the present rate.
const WORTHWHILE: Duration = Duration::from_secs(60);
/// How far ahead of the end of a soft period Protect acts: long enough for the resource to come
/// back, which for disk takes the kubelet's teardown and then its next statistics.
const SOFT_MEMORY_LEAD: Duration = Duration::from_secs(3);
const SOFT_DISK_LEAD: Duration = Duration::from_secs(15);

#[derive(Clone, Copy)]
enum Choice<'a> {
    /// With the least time for which the threshold must have been met.
    End(Candidate<'a>, Duration),
    /// With the reason, unless each candidate has its own.
    Nobody(Option<SpareReason>),
}

/// What the decision is made from.
struct Situation<'p, 'a> {
    policy: &'p Policy,
    shortage: Shortage,
    resource: Resource,
    /// The pods that the kubelet has statistics for, its first choice first.
    ranking: Vec<&'a MeasuredPod>,
    /// Those of them that this shortage may still end, in the same order.
    candidates: Vec<Candidate<'a>>,
    /// Whether a running pod is missing from the ranking.
    is_incomplete: bool,
    growers: Vec<Grower<'a>>,
    credit: u64,
    now: Instant,
}

impl<'a> Situation<'_, 'a> {
    /// docs/behaviour.md opens with these same lines.
    fn choose(&self) -> Choice<'a> {
        let deficit = self.shortage.deficit().saturating_sub(self.credit);
        if deficit == 0 || self.policy.ledger.awaits_a_victim(&self.shortage, self.now) {
            return Choice::Nobody(Some(self.why_no_victim_is_needed()));
        }
        let drains = || self.candidates.iter().copied();

        if let Some(head) = self.head()
            && head.termination.is_none()
            && is_over_request(head, self.resource)
            && self.grower(head).is_some()
        {
            Choice::Nobody(Some(SpareReason::CauseGoesFirst))
        } else if self.drains_are_most_of_the_growth()
            && let Some(cause) = (drains().filter(|drain| self.may_go_early(*drain)))
                .max_by_key(|drain| drain.would_free(self.resource, self.now))
        {
            Choice::End(cause, Duration::ZERO)
        } else if let Some(head) = drains().find(|drain| self.is_head(drain))
            && self.why_the_threshold_does_not_count().is_none()
        {
            Choice::End(head, self.wait_for_images(head))
        } else if let Some(stand_in) = drains().find(|it| self.why_no_stand_in(*it).is_none()) {
            Choice::End(stand_in, Duration::ZERO)
        } else {
            Choice::Nobody(None)
        }
    }

    fn why_no_victim_is_needed(&self) -> SpareReason {
        if !self.shortage.is_real() {
            SpareReason::KernelMakesRoom
        } else if self.shortage.deficit() == 0 {
            SpareReason::OnlyTheReclaimIsMissing
        } else {
            SpareReason::NotNeeded
        }
    }

    /// The kubelet's first choice. It does not watch `MemAvailable`, or rank a force-deleted pod.
    fn head(&self) -> Option<&'a MeasuredPod> {
        let is_watched = self.shortage.threshold.signal != Signal::MemAvailable;
        self.ranking.iter().copied().find(|pod| is_watched && !pod.is_removed())
    }

    /// No kill gets the kubelet past a `preStop.sleep`, so a sleeping drain can only stand in.
    fn is_head(&self, drain: &MeasuredPod) -> bool {
        self.head().is_some_and(|head| head.uid == drain.uid) && !drain.is_sleeping(self.now)
    }

    /// The healthy pod that the kubelet would evict first.
    fn first_healthy(&self) -> Option<&'a MeasuredPod> {
        self.ranking.iter().copied().find(|pod| pod.termination.is_none())
    }

    fn grower(&self, pod: &MeasuredPod) -> Option<&Grower<'a>> {
        self.growers.iter().find(|it| it.pod.is_some_and(|it| it.uid == pod.uid))
    }

    fn drains_are_most_of_the_growth(&self) -> bool {
        let amount = |it: &Grower| u128::from(it.growth.amount);
        let is_drain = |it: &&Grower| it.pod.is_some_and(|pod| pod.termination.is_some());
        let of_drains: u128 = self.growers.iter().filter(is_drain).map(amount).sum();
        2 * of_drains > self.growers.iter().map(amount).sum()
    }

    fn may_go_early(&self, drain: Candidate) -> bool {
        let kubelet_hangs_on_it = self.rule_for(drain) == Rule::Unblock;
        self.grower(&drain).is_some()
            && !drain.is_stateful
            && self.with_margin_for(drain).deficit() > self.credit
            && if kubelet_hangs_on_it { !self.is_cache_alone() } else { self.policy.rules.protect }
    }

    /// A drain that its own memory limit stops short of the threshold needs no margin.
    fn with_margin_for(&self, drain: Candidate) -> Shortage {
        let stops_short = self.resource == Resource::Memory
            && drain.room_under_limit() < self.shortage.headroom();
        if stops_short { Shortage { margin: 0, ..self.shortage } } else { self.shortage }
    }

    /// The kernel can make the room out of page cache, and nothing but cache has taken it.
    fn is_cache_alone(&self) -> bool {
        !self.shortage.is_real() && self.growers.first().is_none_or(|it| it.growth.is_cache)
    }

    /// `None` if it counts, or will when its period is over.
    fn why_the_threshold_does_not_count(&self) -> Option<SpareReason> {
        match self.shortage.met_since() {
            _ if self.is_cache_alone() => Some(SpareReason::KernelMakesRoom),
            None => Some(SpareReason::NotMetYet),
            _ if self.shortage.kubelet_shortfall() <= self.credit => Some(SpareReason::NotNeeded),
            Some(since) if self.is_incomplete && self.now < since + patience(self.resource) => {
                Some(SpareReason::Awaiting)
            }
            Some(_) => None,
        }
    }

    fn why_no_stand_in(&self, drain: Candidate) -> Option<SpareReason> {
        let (Policy { rules, history, .. }, saved) = (self.policy, self.first_healthy());
        let missing = self.shortage.kubelet_shortfall().saturating_sub(self.credit);
        let needed = missing.saturating_add(self.yet_to_be_taken());
        Some(match self.why_the_threshold_does_not_count() {
            Some(reason) => reason,
            _ if drain.is_stateful => SpareReason::Stateful,
            _ if !rules.protect && self.rule_for(drain) == Rule::Protect => SpareReason::ProtectOff,
            _ if self.resource.is_disk() => SpareReason::NotTheWriter,
            _ if !rules.stand_ins => SpareReason::StandInsOff,
            _ if saved.is_some_and(|it| it.priority < drain.priority) => {
                SpareReason::HigherPriority
            }
            _ if drain.would_free(self.resource, self.now) < needed => SpareReason::TooSmall,
            // The pod that it would save may yet turn out to be the cause.
            _ if saved.is_some_and(|it| history.is_new(it, self.resource, self.now)) => {
                SpareReason::Awaiting
            }
            _ => return None,
        })
    }

    /// What the cause is likely to take yet. A pod within its request is taken to be filling it.
    fn yet_to_be_taken(&self) -> u64 {
        let Some(cause) = self.growers.first() else { return 0 };
        let room =
            |pod: &MeasuredPod| pod.request(self.resource).checked_sub(pod.uses(self.resource)?);
        self.shortage.fall_in(WORTHWHILE).min(cause.pod.and_then(room).unwrap_or(u64::MAX))
    }

    /// Before it evicts anyone for disk, the kubelet removes unused images. Under a soft threshold it
    /// begins that only when the period is over, and a stateful drain must not go sooner.
    fn wait_for_images(&self, head: Candidate) -> Duration {
        match self.policy.rules.disk_reclaim_wait {
            _ if !self.resource.is_disk() => Duration::ZERO,
            wait if head.is_stateful => self.shortage.threshold.grace_period + wait,
            wait => wait,
        }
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
    fn end(&self, drain: Candidate, least_wait: Duration) -> Verdict {
        let (rule, period) = (self.rule_for(drain), self.shortage.threshold.grace_period);
        let cap = self.policy.rules.cap.filter(|_| !period.is_zero()).unwrap_or_default();
        let met_since = self.shortage.met_since().unwrap_or(self.now);
        let after = |wait: Duration| (met_since + wait.max(least_wait)).max(self.now);
        if rule == Rule::Unblock {
            return Verdict::End { rule, due: after(period), deadline: after(period) + cap };
        }
        // Protect must be done before the kubelet acts, so it counts the cap from the first delete.
        let lead = if self.resource.is_disk() { SOFT_DISK_LEAD } else { SOFT_MEMORY_LEAD };
        let due = after(period.saturating_sub(lead).max(period / 2));
        let due = due.max(drain.termination().began_at + cap);
        Verdict::End { rule, due, deadline: due }
    }

    fn verdict(&self, choice: Choice, pod: Candidate) -> Verdict {
        Verdict::Spare(match choice {
            Choice::End(drain, wait) if drain.uid == pod.uid => return self.end(drain, wait),
            _ if pod.uses(self.resource).is_none() => SpareReason::UsageUnknown,
            Choice::End(..) => SpareReason::NotNeeded,
            Choice::Nobody(reason) => {
                reason.or_else(|| self.why_no_stand_in(pod)).unwrap_or(SpareReason::NotNeeded)
            }
        })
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
        let is_doomed = |pod: &Candidate| {
            self.victim(&pod.uid).is_some_and(|(deadline, _)| shortage.can_wait_for(deadline, now))
        };
        // A dry run's victims and cache stay, and earn no credit. Yet it must name no second pod
        // that a real run would not have needed.
        let dry = pods.iter().filter_map(Candidate::of).filter(|it| self.rules.is_dry_run_for(it));
        let imagined = dry.map(|pod| match is_doomed(&pod) {
            true => pod.would_free(resource, now),
            false => self.ledger.squeezable(pod, shortage),
        });
        let is_covered = imagined.fold(0, u64::saturating_add) > shortage.kubelet_shortfall();
        let is_open =
            |it: &Candidate| !(is_doomed(it) || is_covered && self.rules.is_dry_run_for(it));

        let (ranking, unranked): (Vec<_>, Vec<_>) =
            rank(pods, resource, now).into_iter().partition(|it| statistic(it, resource).is_some());
        let situation = Situation {
            policy: self,
            shortage: *shortage,
            resource,
            candidates: ranking.iter().copied().filter_map(Candidate::of).filter(is_open).collect(),
            ranking,
            is_incomplete: unranked.iter().any(|pod| pod.liveness() == Liveness::Running),
            growers: self.history.growers(shortage, pods, now),
            credit: self.ledger.credit(shortage, now).saturating_add(shortage.reading.swap),
            now,
        };
        let choice = situation.choose();
        let (shortage, named) = match &choice {
            Choice::End(drain, _) => (situation.with_margin_for(*drain), Some(&**drain)),
            Choice::Nobody(_) => (*shortage, situation.head()),
        };
        let cause = named.and_then(|pod| situation.grower(pod)).or(situation.growers.first());
        let undecided = pods.iter().filter_map(Candidate::of).filter(|pod| !is_doomed(pod));
        let verdicts = undecided.map(|pod| (pod, situation.verdict(choice, pod))).collect();
        Judgement { shortage, blame: cause.map_or_else(Blame::default, Grower::blame), verdicts }
    }
}
