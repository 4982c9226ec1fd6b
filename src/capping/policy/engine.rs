//! The state between two decisions, and the order of one: estimate, squeeze, decide, cap, signal, warn.

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, Instant};

use super::decide::Pressure;
use super::estimate::Estimates;
use super::schedule::{Pace, Victim, Victims, last_calls};
use super::{
    Act, Action, Candidate, CapReason, End, Forecast, Impasse, MeasuredPod, Readings, Rules,
    Shortage, Signal, SpareReason, Spared, Verdict, by_uid,
};

/// Decides which terminating pods end, and when.
///
/// The caller loops: it gives each reading of the node to [`observe`](Self::observe), calls
/// [`decide`](Self::decide) with every pod when [`wants_pods`](Self::wants_pods) says so or a
/// terminating pod has changed, takes the actions that come back, and sleeps until
/// [`next_wake`](Self::next_wake). Reading the node is cheap and measuring pods is not, hence the
/// two calls. Time is an argument, and must not go backwards.
///
/// In return:
/// - Only a [`Candidate`] is capped, called, signalled or squeezed, and in a dry run it is only capped.
/// - No deadline is set unless a threshold is met or within its margin, a storage limit is passed,
///   a shortened period is over, or an earlier run set it. An unknown reading or usage sets none.
/// - A deadline only moves earlier, and ends with the proof that the pod is terminating. No
///   signal but a last call comes before it.
/// - Under a soft threshold no pod gets less than the cap.
/// - What is known of a pod is forgotten at the first decision that it is missing from.
#[derive(Clone, Debug, Default)]
pub struct Policy {
    pub(super) rules: Rules,
    estimates: Estimates,
    victims: Victims,
    /// By UID: the reasons to spare each pod that have been given, and the pods that have had their last call.
    reported: BTreeMap<String, Vec<(Signal, SpareReason)>>,
    called: BTreeSet<String>,
    has_terminating: bool,
    has_candidate: bool,
    /// Since the last decision, a walk has found a terminating pod over a storage limit.
    has_overrun: bool,
    decided_at: Option<Instant>,
    /// The severity at that decision. A higher one calls for another at once.
    severity_at_decision: usize,
    /// The earliest time at which a verdict or a shortened period comes due.
    next_due: Option<Instant>,
    /// An impasse has been reported, and a threshold has been short ever since.
    cannot_help: bool,
}

#[derive(Debug, Default)]
pub struct Decision<'a> {
    /// In order. A signal comes with the candidate that it is for.
    pub actions: Vec<(Action, Option<Candidate<'a>>)>,
    /// The kernel is to take back their page cache.
    pub squeezes: Vec<Candidate<'a>>,
    /// With the reason for the end that is foreseen.
    pub last_calls: Vec<(Candidate<'a>, CapReason)>,
    /// Each is given once for as long as the pressure lasts.
    pub spared: Vec<Spared>,
    /// So is this.
    pub impasse: Option<Impasse>,
}

impl Policy {
    pub fn new(rules: Rules) -> Self {
        Self { rules, ..Self::default() }
    }

    /// Deadlines stand, and so do the timers of thresholds that are unchanged.
    pub fn set_rules(&mut self, rules: Rules) {
        self.rules = rules;
    }

    pub fn observe(&mut self, readings: Readings, now: Instant) {
        self.estimates.note_readings(&self.rules, readings, now);
        self.cannot_help &= !self.shortages().is_empty();
        self.severity_at_decision = self.severity_at_decision.min(self.severity());
    }

    pub fn wants_pods(&self, now: Instant) -> bool {
        self.next_decision(now).is_some_and(|at| at <= now)
    }

    pub fn next_wake(&self, now: Instant) -> Instant {
        let sample = now + self.pace().sample_interval(now);
        self.next_decision(now).map_or(sample, |decision| decision.min(sample))
    }

    fn next_decision(&self, now: Instant) -> Option<Instant> {
        let interval = self.pace().decision_interval(now)?;
        let is_news = self.has_candidate && self.severity() > self.severity_at_decision;
        match self.decided_at {
            Some(last) if !is_news => {
                let deadlines = self.victims.values().map(|victim| victim.deadline);
                let timers = deadlines.chain(self.next_due).filter(|at| *at > last);
                Some(timers.fold(last + interval, Instant::min))
            }
            _ => Some(now),
        }
    }

    /// One for each threshold that is short, and one more each if it is met, seen and real.
    fn severity(&self) -> usize {
        let of_one = |it: &Shortage| {
            let is_seen = it.pressure() == Pressure::Seen;
            [true, it.met_since().is_some(), is_seen, it.is_real()].map(usize::from)
        };
        self.shortages().iter().flat_map(of_one).sum()
    }

    /// `pods` is every pod of the node, measured just before the last reading.
    pub fn decide<'a>(&mut self, pods: &'a [MeasuredPod], now: Instant) -> Decision<'a> {
        self.take_stock(pods, now);
        (self.next_due, self.has_overrun) = (None, false);
        let squeezes = self.estimates.start_squeezes(&self.rules, pods, now);
        let mut decision = Decision { squeezes, ..Decision::default() };
        for pod in pods.iter().filter_map(Candidate::of) {
            for end in self.forecast(pods, now).without_pressure(pod) {
                self.cap_when_due(pod, end, now, &mut decision);
            }
        }
        // One after the other, so that each counts on the victims of those before it.
        let shortages = if self.has_candidate { self.shortages().to_vec() } else { Vec::new() };
        for shortage in &shortages {
            self.answer(shortage, pods, now, &mut decision);
        }
        self.advance_victims(pods, now, &mut decision);
        // Judging again must not hold up a first signal.
        let is_first_signal = |it: &Action| matches!(it.act, Act::Signal { first: true, .. });
        if !decision.actions.iter().any(|(action, _)| is_first_signal(action)) {
            self.warn(pods, now, &mut decision);
        }
        self.decided_at = Some(now);
        self.severity_at_decision = self.severity();
        decision
    }

    fn answer<'a>(
        &mut self,
        shortage: &Shortage,
        pods: &'a [MeasuredPod],
        now: Instant,
        decision: &mut Decision<'a>,
    ) {
        let judgement = self.forecast(pods, now).judge(shortage);
        for (pod, verdict) in &judgement.verdicts {
            match verdict {
                Verdict::End(end) => self.cap_when_due(*pod, end.clone(), now, decision),
                Verdict::Spare(reason) if self.is_news(*pod, shortage, *reason) => {
                    decision.spared.push(judgement.spared(pod, *reason));
                }
                Verdict::Spare(_) => {}
            }
        }
    }

    fn advance_victims<'a>(
        &mut self,
        pods: &'a [MeasuredPod],
        now: Instant,
        decision: &mut Decision<'a>,
    ) {
        for pod in pods.iter().filter(|pod| !self.rules.is_dry_run_for(pod)) {
            if let Some(victim) = self.victims.get_mut(&pod.uid)
                && let Some(act) = victim.advance(pod, &self.estimates.shortages, now)
            {
                decision.actions.push((victim.action(pod, act), Candidate::of(pod)));
            }
        }
    }

    /// Gives the last calls that are due, and says if the agent cannot help.
    fn warn<'a>(&mut self, pods: &'a [MeasuredPod], now: Instant, decision: &mut Decision<'a>) {
        let (calls, next_call) = last_calls(&self.forecast(pods, now), &self.called);
        self.called.extend(calls.iter().map(|(pod, _)| pod.uid.clone()));
        self.next_due = self.next_due.into_iter().chain(next_call).min();
        decision.last_calls = calls;
        if !self.cannot_help {
            decision.impasse = Impasse::find(&self.forecast(pods, now));
            self.cannot_help = decision.impasse.is_some();
        }
    }

    /// How an [`Act::Signal`] went. A victim that cannot be signalled is not counted on.
    pub fn note_signal(&mut self, uid: &str, has_failed: bool, now: Instant) {
        if self.victims.get_mut(uid).is_some_and(|victim| victim.note_signal(has_failed, now)) {
            self.estimates.ledger.cancel(uid);
        }
    }

    /// A walk has found a terminating pod over a storage limit. This only brings the next decision nearer.
    pub fn note_overrun(&mut self) {
        self.has_overrun = true;
    }

    /// A squeeze is over, and `stays` bytes of the pod's cache could not be taken.
    pub fn note_squeeze(&mut self, uid: &str, stays: u64, now: Instant) {
        self.estimates.ledger.note_squeeze(uid, stays, now);
    }

    /// The only place that sets a deadline, and it only ever moves one earlier.
    fn cap_when_due<'a>(
        &mut self,
        pod: Candidate<'a>,
        End { due, deadline, reason }: End,
        now: Instant,
        decision: &mut Decision<'a>,
    ) {
        if now < due {
            self.next_due = Some(self.next_due.map_or(due, |it| it.min(due)));
            return;
        }
        if self.victims.get(&pod.uid).is_some_and(|victim| victim.deadline <= deadline) {
            return;
        }
        let victim = Victim::new(deadline, reason, now);
        decision.actions.push((victim.action(&pod, Act::Cap), Some(pod)));
        self.victims.insert(pod.uid.clone(), victim);
        if !self.rules.is_dry_run_for(&pod) {
            self.estimates.ledger.enter_victim(pod, deadline.max(now));
        }
    }

    /// Whether this reason to spare the pod is still to be reported. It is then taken as reported.
    fn is_news(&mut self, pod: Candidate, shortage: &Shortage, reason: SpareReason) -> bool {
        let reported = self.reported.entry(pod.uid.clone()).or_default();
        let verdict = (shortage.threshold.signal, reason);
        let is_news = reason != SpareReason::NotMetYet && !reported.contains(&verdict);
        reported.extend(is_news.then_some(verdict));
        is_news
    }

    /// Brings what is remembered of the pods up to date, and decides nothing.
    pub fn take_stock(&mut self, pods: &[MeasuredPod], now: Instant) {
        let known = by_uid(pods);
        let find = |uid: &String| known.get(&**uid);
        let is_terminating = |uid: &String| find(uid).is_some_and(|pod| pod.termination.is_some());
        let is_calm = self.estimates.shortages.near(now).next().is_none();
        let has_ended =
            |uid: &String, it: &mut Victim| !find(uid).is_some_and(|pod| it.still_stands(pod));
        self.victims
            .extract_if(.., has_ended)
            .for_each(|(uid, _)| self.estimates.ledger.cancel(&uid));
        self.called.retain(is_terminating);
        self.reported.retain(|uid, _| !is_calm && is_terminating(uid));
        self.estimates.note_pods(pods, &known, now);
        self.has_terminating = pods.iter().any(|pod| pod.termination.is_some());
        self.has_candidate = pods.iter().any(|pod| Candidate::of(pod).is_some());
    }
}

/// What the killer, `status` and the metrics read.
impl Policy {
    /// `pods` is every pod of the node.
    pub fn forecast<'a>(&self, pods: &'a [MeasuredPod], now: Instant) -> Forecast<'_, 'a> {
        let Self { rules, estimates, victims, .. } = self;
        Forecast { rules, estimates, victims, pods, now }
    }

    pub fn pace(&self) -> Pace<'_> {
        Pace {
            shortages: &self.estimates.shortages,
            has_terminating: self.has_terminating,
            has_candidate: self.has_candidate,
            has_an_end_in_sight: self.has_overrun || !self.victims.is_empty(),
            has_dying: self.victims.values().any(Victim::is_dying),
        }
    }

    pub fn rules(&self) -> &Rules {
        &self.rules
    }

    pub fn cannot_help(&self) -> bool {
        self.cannot_help
    }

    pub fn readings(&self) -> &Readings {
        &self.estimates.readings
    }

    /// In the order in which they are answered.
    pub fn shortages(&self) -> &[Shortage] {
        self.estimates.shortages.current()
    }

    /// The state of each threshold whose signal is known, short or not.
    pub fn thresholds(&self) -> impl Iterator<Item = &Shortage> {
        self.estimates.shortages.all()
    }

    pub fn fall_per_second(&self, signal: Signal) -> f64 {
        self.estimates.shortages.fall_per_second(signal)
    }

    pub fn victim(&self, uid: &str) -> Option<(Instant, &CapReason)> {
        self.victims.get(uid).map(|victim| (victim.deadline, &victim.reason))
    }

    /// The threshold that will be met soonest at the present fall. Where none is in sight,
    /// the one with the least room for its capacity.
    pub fn nearest(&self) -> Option<&Shortage> {
        let distance = |it: &&Shortage| {
            let share = it.headroom() as f64 / it.reading.capacity.max(1) as f64;
            (it.time_to_go().unwrap_or(Duration::MAX), (share * 1e6) as u64)
        };
        self.estimates
            .shortages
            .all()
            .filter(|it| self.rules.acts_on(&it.threshold))
            .min_by_key(distance)
    }

    #[cfg(test)]
    pub fn remembered(&self) -> impl Iterator<Item = &String> {
        let by_uid = self.victims.keys().chain(self.reported.keys()).chain(&self.called);
        by_uid.chain(self.estimates.remembered())
    }
}
