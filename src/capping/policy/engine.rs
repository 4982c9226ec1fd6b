//! The state between two decisions, and the decision itself.

use std::collections::{HashMap, HashSet};
use std::time::Instant;

use super::alarm::Alarms;
use super::choose::choose;
use super::release::Holdings;
use super::sentence::Sentence;
use super::{
    Action, Alarm, Cause, Life, Mercy, Pod, Readings, Rule, Rules, Step, Verdict, pace, rank,
};

/// Call [`observe`](Self::observe) at each wake-up, and [`decide`](Self::decide) when
/// [`wants_pods`](Self::wants_pods) says so or the pods have changed. Reading the node is cheap
/// and measuring pods is not, hence the two steps.
#[derive(Clone, Debug)]
pub struct Policy {
    rules: Rules,
    readings: Readings,
    alarms: Alarms,
    holdings: HashMap<String, Holdings>,
    sentences: HashMap<String, Sentence>,
    /// The time of the last decision, if it had a deleted pod to watch.
    watching_since: Option<Instant>,
    has_candidate: bool,
}

impl Policy {
    pub fn new(rules: Rules) -> Self {
        Self {
            rules,
            readings: Readings::new(),
            alarms: Alarms::default(),
            holdings: HashMap::new(),
            sentences: HashMap::new(),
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

    pub fn alarms(&self) -> &[Alarm] {
        self.alarms.met()
    }

    pub fn sentence(&self, uid: &str) -> Option<(Instant, &Cause)> {
        self.sentences.get(uid).map(|sentence| (sentence.deadline, &sentence.cause))
    }

    pub fn observe(&mut self, readings: Readings, now: Instant) {
        self.alarms.observe(&self.rules, &readings, now);
        self.readings = readings;
        self.holdings.values_mut().for_each(|holdings| holdings.forget_recovered(&self.alarms));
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
        let dying = self.sentences.values().any(Sentence::is_dying);
        let routine =
            last + pace::decision_interval(self.alarms(), self.has_candidate, dying, last);
        let timers = self.alarms().iter();
        let timers = timers.flat_map(|it| [it.due_at(Rule::Protect), it.due_at(Rule::Unblock)]);
        let deadlines = self.sentences.values().map(|sentence| sentence.deadline);
        Some(timers.chain(deadlines).filter(|at| *at > last).fold(routine, Instant::min))
    }

    /// `pods` has every deleted pod and, while an alarm is met, all the others too. Whatever is
    /// known of a pod that is not among them is forgotten.
    pub fn decide(&mut self, pods: &[Pod], now: Instant) -> Vec<Action> {
        self.take_stock(pods, now);
        let mut actions = Vec::new();
        for pod in pods.iter().filter(|pod| pod.is_candidate()) {
            if let Some((_, cause)) = self.without_pressure(pod, now).filter(|(at, _)| *at <= now) {
                actions.extend(self.cap(pod, now, cause));
            }
        }
        for alarm in self.alarms().to_vec() {
            for (pod, verdict) in self.judge(&alarm, pods, now) {
                if let Verdict::Take(rule) = verdict
                    && alarm.due_at(rule) <= now
                {
                    let usage = pod.holds(alarm.resource()).unwrap_or_default();
                    let deadline = self.deadline(pod, rule, &alarm, now);
                    actions.extend(self.cap(pod, deadline, Cause::Pressure { rule, alarm, usage }));
                }
            }
        }
        for pod in pods.iter().filter(|_| !self.rules.dry_run) {
            if let Some(sentence) = self.sentences.get_mut(&pod.uid) {
                let steps = sentence.advance(pod, &self.alarms, now);
                actions.extend(steps.into_iter().map(|step| sentence.action(pod, step)));
            }
        }
        actions
    }

    /// When and why a candidate ends even if the node is short of nothing.
    pub fn without_pressure(&self, pod: &Pod, now: Instant) -> Option<(Instant, Cause)> {
        let over_limit = pod.over_limit.clone().map(|overrun| (now, Cause::Limit(overrun)));
        let overdue_at = pod.deletion?.shortened_to.filter(|_| self.rules.enforce_overdue);
        over_limit.or(overdue_at.map(|at| (at, Cause::Overdue)))
    }

    /// What `alarm` means for each candidate that it has not dealt with, once it is due.
    pub fn judge<'a>(
        &self,
        alarm: &Alarm,
        pods: &'a [Pod],
        now: Instant,
    ) -> Vec<(&'a Pod, Verdict)> {
        let resource = alarm.resource();
        // A hard threshold cannot wait for a soft deadline.
        let deadline = |pod: &Pod| {
            let deadline = self.sentences.get(&pod.uid)?.deadline;
            // A dry run's victim lives on. Counting it as ever about to go keeps the run from
            // naming a second victim that a real one would not have needed.
            let deadline = if self.rules.dry_run { deadline.max(now) } else { deadline };
            (deadline <= now || !alarm.threshold.is_hard()).then_some(deadline)
        };
        let shortfall = pods.iter().fold(alarm.shortfall(), |left, pod| {
            let Some(holdings) = self.holdings.get(&pod.uid) else { return left };
            left.saturating_sub(holdings.about_to_release(pod, deadline(pod), resource, now))
        });
        let ranking = rank(pods.iter().filter(|pod| deadline(pod).is_none()), resource);
        let mut verdicts = choose(&ranking, resource, shortfall, self.rules.protect);

        let unmeasured = ranking.iter().find(|pod| {
            pod.life == Life::Running
                && pod.holds(resource).is_none()
                && !self.holdings.get(&pod.uid).is_some_and(|it| it.is_unmeasurable(resource, now))
        });
        if let Some(unmeasured) = unmeasured {
            for (_, verdict) in verdicts.iter_mut().filter(|it| matches!(it.1, Verdict::Take(_))) {
                *verdict = Verdict::Spare(Mercy::Awaiting(unmeasured.uid.clone()));
            }
        }
        verdicts
    }

    /// The deadline that `pod` gets if `rule` takes it at `now`.
    pub fn deadline(&self, pod: &Pod, rule: Rule, alarm: &Alarm, now: Instant) -> Instant {
        let cap = self.rules.cap.filter(|_| !alarm.threshold.is_hard());
        match (cap, pod.deletion) {
            (None, _) => now,
            (Some(cap), Some(deletion)) if rule == Rule::Protect => {
                (deletion.first_at + cap).max(now)
            }
            (Some(cap), _) => now + cap,
        }
    }

    /// Brings what is remembered of the pods up to date, and decides nothing.
    pub fn take_stock(&mut self, pods: &[Pod], now: Instant) {
        let present: HashSet<_> = pods.iter().map(|pod| pod.uid.as_str()).collect();
        self.holdings.retain(|uid, _| present.contains(uid.as_str()));
        self.sentences.retain(|uid, _| present.contains(uid.as_str()));
        for pod in pods {
            if pod.life == Life::Running && !self.holdings.contains_key(&pod.uid) {
                self.holdings.insert(pod.uid.clone(), Holdings::default());
            }
            if let Some(holdings) = self.holdings.get_mut(&pod.uid) {
                holdings.note(pod, &self.alarms, now);
            }
        }
        self.watching_since = pods.iter().any(|pod| pod.deletion.is_some()).then_some(now);
        self.has_candidate = pods.iter().any(Pod::is_candidate);
    }

    /// The only place that sets a deadline, and it only ever moves one earlier.
    fn cap(&mut self, pod: &Pod, deadline: Instant, cause: Cause) -> Option<Action> {
        if self.sentences.get(&pod.uid).is_some_and(|sentence| sentence.deadline <= deadline) {
            return None;
        }
        let sentence = Sentence::new(deadline, cause);
        let action = sentence.action(pod, Step::Cap);
        self.sentences.insert(pod.uid.clone(), sentence);
        Some(action)
    }

    #[cfg(test)]
    pub fn remembered(&self) -> impl Iterator<Item = &String> {
        self.holdings.keys().chain(self.sentences.keys())
    }
}
