//! The state between two decisions, and the decision itself.

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, Instant};

use super::credit::{Ledger, SQUEEZE_TAKES};
use super::growth::History;
use super::shortage::Shortages;
use super::victim::Victim;
use super::{
    Act, Action, Candidate, CapReason, Impasse, MeasuredPod, Readings, Rules, Shortage, Signal,
    SpareReason, Spared, Verdict,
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
    pub(super) readings: Readings,
    pub(super) shortages: Shortages,
    pub(super) history: History,
    pub(super) ledger: Ledger,
    /// These two are by UID.
    pub(super) victims: BTreeMap<String, Victim>,
    reported: BTreeMap<String, Vec<(Signal, SpareReason)>>,
    /// The UIDs of the pods that have had their last call.
    pub(super) called: BTreeSet<String>,
    pub(super) has_terminating: bool,
    pub(super) has_candidate: bool,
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
        self.shortages.observe(&self.rules, &readings, now);
        self.readings = readings;
        self.cannot_help &= !self.shortages.current().is_empty();
        self.severity_at_decision = self.severity_at_decision.min(self.severity());
        self.ledger.spend(|resource| self.shortages.concern(resource));
    }

    pub fn wants_pods(&self, now: Instant) -> bool {
        self.next_decision(now).is_some_and(|at| at <= now)
    }

    pub fn next_wake(&self, now: Instant) -> Instant {
        let sample = now + self.sample_interval(now);
        self.next_decision(now).map_or(sample, |decision| decision.min(sample))
    }

    fn next_decision(&self, now: Instant) -> Option<Instant> {
        let interval = self.decision_interval(now)?;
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

    /// One for each threshold that is short, one more if it is met, and one more if that is real.
    fn severity(&self) -> usize {
        let each = self.shortages.current().iter();
        each.map(|it| 1 + usize::from(it.met_since().is_some()) + usize::from(it.is_real())).sum()
    }

    /// `pods` is every pod of the node, measured just before the last reading.
    pub fn decide<'a>(&mut self, pods: &'a [MeasuredPod], now: Instant) -> Decision<'a> {
        self.take_stock(pods, now);
        let mut decision = Decision { squeezes: self.squeezes(pods, now), ..Decision::default() };
        let mut later = Vec::new();
        for pod in pods.iter().filter_map(Candidate::of) {
            if let Some(deadline) = pod.termination().recorded_deadline {
                self.cap(pod, deadline, CapReason::Recorded, now, &mut decision);
            }
            match self.without_pressure(&pod, now) {
                Some((due, _)) if now < due => later.push(due),
                Some((_, reason)) => self.cap(pod, now, reason, now, &mut decision),
                None => {}
            }
        }
        let shortages =
            if self.has_candidate { self.shortages.current().to_vec() } else { Vec::new() };
        for shortage in &shortages {
            let judgement = self.judge(shortage, pods, now);
            for &(pod, verdict) in &judgement.verdicts {
                match verdict {
                    Verdict::End { due, .. } if now < due => later.push(due),
                    Verdict::End { rule, deadline, .. } => {
                        self.cap(
                            pod,
                            deadline,
                            judgement.cap_reason(&pod, rule),
                            now,
                            &mut decision,
                        );
                    }
                    Verdict::Spare(reason) if self.is_news(pod, shortage, reason) => {
                        decision.spared.push(judgement.spared(&pod, reason));
                    }
                    Verdict::Spare(_) => {}
                }
            }
        }
        for pod in pods.iter().filter(|pod| !self.rules.is_dry_run_for(pod)) {
            if let Some(victim) = self.victims.get_mut(&pod.uid)
                && let Some(act) = victim.advance(pod, &self.shortages, now)
            {
                decision.actions.push((victim.action(pod, act), Candidate::of(pod)));
            }
        }
        // Judging again must not hold up a first signal.
        if !decision.actions.iter().any(|(it, _)| matches!(it.act, Act::Signal { first: true, .. }))
        {
            let next_call;
            (decision.last_calls, next_call) = self.last_calls(pods, now);
            later.extend(next_call);
            if !self.cannot_help {
                decision.impasse = self.impasse(pods, now);
                self.cannot_help = decision.impasse.is_some();
            }
        }
        self.next_due = later.into_iter().min();
        self.decided_at = Some(now);
        self.severity_at_decision = self.severity();
        decision
    }

    /// How a [`Act::Signal`] went. A victim that cannot be signalled is not counted on.
    pub fn note_signal(&mut self, uid: &str, has_failed: bool, now: Instant) {
        if self.victims.get_mut(uid).is_some_and(|victim| victim.note_signal(has_failed, now)) {
            self.ledger.cancel(uid);
        }
    }

    /// A squeeze is over, and `stays` bytes of the pod's cache could not be taken.
    pub fn note_squeeze(&mut self, uid: &str, stays: u64, now: Instant) {
        self.ledger.note_squeeze(uid, stays, now);
    }

    /// The rules Limit and Overdue: when and why a candidate ends even if nothing is short.
    pub fn without_pressure(
        &self,
        pod: &MeasuredPod,
        now: Instant,
    ) -> Option<(Instant, CapReason)> {
        // A kubelet that hangs over a mere reservation is left to hang until it has other work.
        let is_kubelet_needed = self.shortages.all().any(Shortage::calls_for_an_eviction);
        let storage = pod.written.as_ref().filter(|_| !is_kubelet_needed).or(pod.storage.as_ref());
        if let Some(overrun) = storage.and_then(|it| it.overrun(self.rules.storage_limits)) {
            return Some((now, CapReason::Limit(overrun)));
        }
        match pod.termination?.shortened_to {
            Some(at) if self.rules.enforce_overdue => Some((at, CapReason::Overdue)),
            _ => None,
        }
    }

    /// The only place that sets a deadline, and it only ever moves one earlier.
    fn cap<'a>(
        &mut self,
        pod: Candidate<'a>,
        deadline: Instant,
        reason: CapReason,
        now: Instant,
        decision: &mut Decision<'a>,
    ) {
        if self.victims.get(&pod.uid).is_some_and(|victim| victim.deadline <= deadline) {
            return;
        }
        let victim = Victim::new(deadline, reason, now);
        decision.actions.push((victim.action(&pod, Act::Cap), Some(pod)));
        self.victims.insert(pod.uid.clone(), victim);
        if !self.rules.is_dry_run_for(&pod) {
            self.ledger.enter_victim(pod, deadline.max(now));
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

    /// Candidates lose their page cache before anyone is ended, starting early enough to be done in time.
    fn squeezes<'a>(&mut self, pods: &'a [MeasuredPod], now: Instant) -> Vec<Candidate<'a>> {
        let is_wanted = self.shortages.all().any(|it| {
            let is_coming = self.rules.act_ahead && it.is_reached_within(SQUEEZE_TAKES);
            self.rules.acts_on(&it.threshold) && it.counts_cache() && (it.is_short() || is_coming)
        });
        (pods.iter().filter_map(Candidate::of))
            .filter(|pod| is_wanted && !self.rules.is_dry_run_for(pod))
            .filter(|pod| self.ledger.enter_squeeze(*pod, now))
            .collect()
    }

    /// Brings what is remembered of the pods up to date, and decides nothing.
    pub fn take_stock(&mut self, pods: &[MeasuredPod], now: Instant) {
        let find = |uid: &String| pods.iter().find(|pod| pod.uid == *uid);
        let is_terminating = |uid: &String| find(uid).is_some_and(|pod| pod.termination.is_some());
        let is_calm = self.shortages.near(now).next().is_none();
        let has_ended =
            |uid: &String, it: &mut Victim| !find(uid).is_some_and(|pod| it.still_stands(pod));
        self.victims.extract_if(.., has_ended).for_each(|(uid, _)| self.ledger.cancel(&uid));
        self.called.retain(is_terminating);
        self.reported.retain(|uid, _| !is_calm && is_terminating(uid));
        self.history.note(pods, &self.readings, now);
        self.ledger.note(pods, now);
        self.has_terminating = pods.iter().any(|pod| pod.termination.is_some());
        self.has_candidate = pods.iter().any(|pod| Candidate::of(pod).is_some());
    }
}

/// What `status` and the metrics read.
impl Policy {
    pub fn rules(&self) -> &Rules {
        &self.rules
    }

    pub fn cannot_help(&self) -> bool {
        self.cannot_help
    }

    pub fn readings(&self) -> &Readings {
        &self.readings
    }

    /// In the order in which they are answered.
    pub fn shortages(&self) -> &[Shortage] {
        self.shortages.current()
    }

    /// The state of each threshold whose signal is known, short or not.
    pub fn thresholds(&self) -> impl Iterator<Item = &Shortage> {
        self.shortages.all()
    }

    pub fn fall_per_second(&self, signal: Signal) -> f64 {
        self.shortages.fall_per_second(signal)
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
        self.shortages.all().filter(|it| self.rules.acts_on(&it.threshold)).min_by_key(distance)
    }

    #[cfg(test)]
    pub fn remembered(&self) -> impl Iterator<Item = &String> {
        let by_uid =
            self.ledger.remembered().chain(self.victims.keys()).chain(self.reported.keys());
        by_uid.chain(&self.called).chain(self.history.remembered())
    }
}
