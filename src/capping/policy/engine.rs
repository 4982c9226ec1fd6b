//! The state between two decisions, and the decision itself.

use std::collections::{HashMap, HashSet};
use std::time::Instant;

use super::choose::choose;
use super::release::Release;
use super::shortage::Shortages;
use super::victim::Victim;
use super::{
    Action, CapReason, Liveness, MeasuredPod, Readings, Rule, Rules, Shortage, SpareReason, Step,
    Verdict, pace, rank,
};

/// Call [`observe`](Self::observe) at each wake-up, and [`decide`](Self::decide) when
/// [`wants_pods`](Self::wants_pods) says so or the pods have changed. Reading the node is cheap
/// and measuring pods is not, hence the two steps.
#[derive(Clone, Debug)]
pub struct Policy {
    rules: Rules,
    readings: Readings,
    shortages: Shortages,
    releases: HashMap<String, Release>,
    victims: HashMap<String, Victim>,
    /// The time of the last decision, if it had a deleted pod to watch.
    watching_since: Option<Instant>,
    has_candidate: bool,
}

impl Policy {
    pub fn new(rules: Rules) -> Self {
        Self {
            rules,
            readings: Readings::new(),
            shortages: Shortages::default(),
            releases: HashMap::new(),
            victims: HashMap::new(),
            watching_since: None,
            has_candidate: false,
        }
    }

    /// Deadlines stand, and so do the timers of thresholds that are unchanged.
    pub fn set_rules(&mut self, rules: Rules) {
        self.rules = rules;
    }

    pub fn rules(&self) -> &Rules {
        &self.rules
    }

    pub fn readings(&self) -> &Readings {
        &self.readings
    }

    pub fn shortages(&self) -> &[Shortage] {
        self.shortages.met()
    }

    pub fn victim(&self, uid: &str) -> Option<(Instant, &CapReason)> {
        self.victims.get(uid).map(|victim| (victim.deadline, &victim.cause))
    }

    pub fn observe(&mut self, readings: Readings, now: Instant) {
        self.shortages.observe(&self.rules, &readings, now);
        self.readings = readings;
        self.releases.values_mut().for_each(|releases| releases.forget_recovered(&self.shortages));
    }

    pub fn wants_pods(&self, now: Instant) -> bool {
        self.next_decision().is_some_and(|at| at <= now)
    }

    pub fn next_wake(&self, now: Instant) -> Instant {
        let sample = now + pace::sample_interval(&self.rules, &self.readings, self.has_candidate);
        self.next_decision().map_or(sample, |decision| decision.min(sample))
    }

    fn next_decision(&self) -> Option<Instant> {
        let last = self.watching_since?;
        let dying = self.victims.values().any(Victim::is_dying);
        let routine =
            last + pace::decision_interval(self.shortages(), self.has_candidate, dying, last);
        let timers = self.shortages().iter();
        let timers = timers.flat_map(|it| [it.due_at(Rule::Protect), it.due_at(Rule::Unblock)]);
        let deadlines = self.victims.values().map(|victim| victim.deadline);
        Some(timers.chain(deadlines).filter(|at| *at > last).fold(routine, Instant::min))
    }

    /// `pods` has every deleted pod and, while a shortage is met, all the others too. Whatever is
    /// known of a pod that is not among them is forgotten.
    pub fn decide(&mut self, pods: &[MeasuredPod], now: Instant) -> Vec<Action> {
        self.take_stock(pods, now);
        let mut actions = Vec::new();
        for pod in pods.iter().filter(|pod| pod.is_candidate()) {
            if let Some((_, cause)) = self.without_pressure(pod, now).filter(|(at, _)| *at <= now) {
                actions.extend(self.cap(pod, now, cause));
            }
        }
        for shortage in self.shortages().to_vec() {
            for (pod, verdict) in self.judge(&shortage, pods, now) {
                if let Verdict::Take(rule) = verdict
                    && shortage.due_at(rule) <= now
                {
                    let usage = pod.holds(shortage.resource()).unwrap_or_default();
                    let deadline = self.deadline(pod, rule, &shortage, now);
                    actions.extend(self.cap(
                        pod,
                        deadline,
                        CapReason::Pressure { rule, shortage, usage },
                    ));
                }
            }
        }
        for pod in pods.iter().filter(|_| !self.rules.dry_run) {
            if let Some(victim) = self.victims.get_mut(&pod.uid) {
                let steps = victim.advance(pod, &self.shortages, now);
                actions.extend(steps.into_iter().map(|step| victim.action(pod, step)));
            }
        }
        actions
    }

    /// When and why a candidate ends even if the node is short of nothing.
    pub fn without_pressure(
        &self,
        pod: &MeasuredPod,
        now: Instant,
    ) -> Option<(Instant, CapReason)> {
        let over_limit = pod.over_limit.clone().map(|overrun| (now, CapReason::Limit(overrun)));
        let overdue_at = pod.deletion?.shortened_to.filter(|_| self.rules.enforce_overdue);
        over_limit.or(overdue_at.map(|at| (at, CapReason::Overdue)))
    }

    /// What `shortage` means for each candidate that it has not dealt with, once it is due.
    pub fn judge<'a>(
        &self,
        shortage: &Shortage,
        pods: &'a [MeasuredPod],
        now: Instant,
    ) -> Vec<(&'a MeasuredPod, Verdict)> {
        let resource = shortage.resource();
        // A hard threshold cannot wait for a soft deadline.
        let deadline = |pod: &MeasuredPod| {
            let deadline = self.victims.get(&pod.uid)?.deadline;
            // A dry run's victim lives on. Counting it as ever about to go keeps the run from
            // naming a second victim that a real one would not have needed.
            let deadline = if self.rules.dry_run { deadline.max(now) } else { deadline };
            (deadline <= now || !shortage.threshold.is_hard()).then_some(deadline)
        };
        let shortfall = pods.iter().fold(shortage.shortfall(), |left, pod| {
            let Some(releases) = self.releases.get(&pod.uid) else { return left };
            left.saturating_sub(releases.about_to_release(pod, deadline(pod), resource, now))
        });
        let ranking = rank(pods.iter().filter(|pod| deadline(pod).is_none()), resource);
        let mut verdicts = choose(&ranking, resource, shortfall, self.rules.protect);

        let unmeasured = ranking.iter().find(|pod| {
            pod.life == Liveness::Running
                && pod.holds(resource).is_none()
                && !self.releases.get(&pod.uid).is_some_and(|it| it.is_unmeasurable(resource, now))
        });
        if let Some(unmeasured) = unmeasured {
            for (_, verdict) in verdicts.iter_mut().filter(|it| matches!(it.1, Verdict::Take(_))) {
                *verdict = Verdict::Spare(SpareReason::Awaiting(unmeasured.uid.clone()));
            }
        }
        verdicts
    }

    /// The deadline that `pod` gets if `rule` takes it at `now`.
    pub fn deadline(
        &self,
        pod: &MeasuredPod,
        rule: Rule,
        shortage: &Shortage,
        now: Instant,
    ) -> Instant {
        let cap = self.rules.cap.filter(|_| !shortage.threshold.is_hard());
        match (cap, pod.deletion) {
            (None, _) => now,
            (Some(cap), Some(deletion)) if rule == Rule::Protect => {
                (deletion.first_at + cap).max(now)
            }
            (Some(cap), _) => now + cap,
        }
    }

    /// Brings what is remembered of the pods up to date, and decides nothing.
    pub fn take_stock(&mut self, pods: &[MeasuredPod], now: Instant) {
        let present: HashSet<_> = pods.iter().map(|pod| pod.uid.as_str()).collect();
        self.releases.retain(|uid, _| present.contains(uid.as_str()));
        self.victims.retain(|uid, _| present.contains(uid.as_str()));
        for pod in pods {
            if pod.life == Liveness::Running && !self.releases.contains_key(&pod.uid) {
                self.releases.insert(pod.uid.clone(), Release::default());
            }
            if let Some(releases) = self.releases.get_mut(&pod.uid) {
                releases.note(pod, &self.shortages, now);
            }
        }
        self.watching_since = pods.iter().any(|pod| pod.deletion.is_some()).then_some(now);
        self.has_candidate = pods.iter().any(MeasuredPod::is_candidate);
    }

    /// The only place that sets a deadline, and it only ever moves one earlier.
    fn cap(&mut self, pod: &MeasuredPod, deadline: Instant, cause: CapReason) -> Option<Action> {
        if self.victims.get(&pod.uid).is_some_and(|victim| victim.deadline <= deadline) {
            return None;
        }
        let victim = Victim::new(deadline, cause);
        let action = victim.action(pod, Step::Cap);
        self.victims.insert(pod.uid.clone(), victim);
        Some(action)
    }

    #[cfg(test)]
    pub fn remembered(&self) -> impl Iterator<Item = &String> {
        self.releases.keys().chain(self.victims.keys())
    }
}
