//! The state between two decisions, and the decision itself.

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, Instant};

use super::growth::History;
use super::page_cache::is_worth_squeezing;
use super::release::Release;
use super::shortage::Shortages;
use super::victim::Victim;
use super::{
    Action, Blame, CapReason, Impasse, Judgement, Liveness, MeasuredPod, Readings, Rules, Shortage,
    Signal, SpareReason, Step, Verdict,
};

/// A squeeze is asked for again this often while the cache keeps coming back.
const SQUEEZE_SPACING: Duration = Duration::from_secs(1);

/// Decides which terminating pods end, and when.
///
/// The caller loops: it gives each reading of the node to [`observe`](Self::observe), calls
/// [`decide`](Self::decide) with every pod when [`wants_pods`](Self::wants_pods) says so or a
/// terminating pod has changed, takes the steps that come back, and sleeps until
/// [`next_wake`](Self::next_wake). Reading the node is cheap and measuring pods is not, hence the
/// two calls. Time is an argument, and must not go backwards.
///
/// In return:
/// - Only a [candidate](MeasuredPod::is_candidate) is capped, signalled or squeezed, and in a dry
///   run none is signalled or squeezed.
/// - No deadline is set unless a threshold is met or within its margin, a storage limit is passed,
///   a shortened period is over, or an earlier run set it. An unknown reading or usage sets none.
/// - A deadline only moves earlier, and no signal but a last call comes before it.
/// - Under a soft threshold no pod gets less than the cap.
/// - What is known of a pod is forgotten at the first decision that it is missing from.
#[derive(Clone, Debug)]
pub struct Policy {
    pub(super) rules: Rules,
    pub(super) readings: Readings,
    pub(super) shortages: Shortages,
    pub(super) history: History,
    /// These three are by UID.
    pub(super) releases: BTreeMap<String, Release>,
    pub(super) victims: BTreeMap<String, Victim>,
    said: BTreeMap<String, Vec<(Signal, SpareReason)>>,
    /// The UIDs of the pods that have had their last call.
    pub(super) called: BTreeSet<String>,
    pub(super) has_terminating: bool,
    pub(super) has_candidate: bool,
    decided_at: Option<Instant>,
    /// The severity at that decision. A higher one calls for another at once.
    answered: usize,
    /// The earliest time at which a verdict or a shortened period comes due.
    next_due: Option<Instant>,
    squeezed_at: Option<Instant>,
    /// An impasse has been reported, and a threshold has been short ever since.
    cannot_help: bool,
}

#[derive(Debug, Default)]
pub struct Decision {
    pub actions: Vec<Action>,
    /// The UIDs of candidates whose page cache the kernel is to take back.
    pub squeezes: Vec<String>,
    /// The UIDs of candidates that are to get their last call.
    pub last_calls: Vec<String>,
    /// Each is given once for as long as the pressure lasts.
    pub spared: Vec<Spared>,
    /// So is this.
    pub impasse: Option<Impasse>,
}

#[derive(Clone, Debug)]
pub struct Spared {
    pub uid: String,
    pub shortage: Shortage,
    pub blame: Blame,
    pub reason: SpareReason,
}

impl Policy {
    pub fn new(rules: Rules) -> Self {
        Self {
            rules,
            readings: Readings::default(),
            shortages: Shortages::default(),
            history: History::default(),
            releases: BTreeMap::new(),
            victims: BTreeMap::new(),
            said: BTreeMap::new(),
            called: BTreeSet::new(),
            has_terminating: false,
            has_candidate: false,
            decided_at: None,
            answered: 0,
            next_due: None,
            squeezed_at: None,
            cannot_help: false,
        }
    }

    /// Deadlines stand, and so do the timers of thresholds that are unchanged.
    pub fn set_rules(&mut self, rules: Rules) {
        self.rules = rules;
    }

    pub fn observe(&mut self, readings: Readings, now: Instant) {
        self.shortages.observe(&self.rules, &readings, now);
        self.readings = readings;
        self.cannot_help &= !self.shortages.current().is_empty();
        self.answered = self.answered.min(self.severity());
        self.releases.values_mut().for_each(|release| release.forget_recovered(&self.shortages));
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
        let is_news = self.has_candidate && self.severity() > self.answered;
        match self.decided_at {
            Some(last) if !is_news => {
                let deadlines = self.victims.values().map(|victim| victim.deadline);
                let timers = deadlines.chain(self.next_due).filter(|at| *at > last);
                Some(timers.fold(last + interval, Instant::min))
            }
            _ => Some(now),
        }
    }

    /// One for each threshold that is short, and one more if that shortage is real.
    fn severity(&self) -> usize {
        self.shortages.current().iter().map(|it| 1 + usize::from(it.is_real())).sum()
    }

    /// `pods` is every pod of the node, measured just before the last reading.
    pub fn decide(&mut self, pods: &[MeasuredPod], now: Instant) -> Decision {
        self.take_stock(pods, now);
        let mut decision = Decision::default();
        let mut later = Vec::new();
        for pod in pods.iter().filter(|pod| pod.is_candidate()) {
            if let Some(deadline) = pod.termination.and_then(|it| it.recorded_deadline) {
                decision.actions.extend(self.cap(pod, deadline, CapReason::Recorded));
            }
            match self.without_pressure(pod, now) {
                Some((due, _)) if now < due => later.push(due),
                Some((_, reason)) => decision.actions.extend(self.cap(pod, now, reason)),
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
                        let reason = judgement.cap_reason(pod, rule);
                        decision.actions.extend(self.cap(pod, deadline, reason));
                    }
                    Verdict::Spare(reason) => {
                        decision.spared.extend(self.spare(pod, &judgement, reason))
                    }
                }
            }
        }
        if !self.rules.dry_run {
            for pod in pods.iter().filter(|pod| !pod.is_dry_run) {
                let Some(victim) = self.victims.get_mut(&pod.uid) else { continue };
                let step = victim.advance(pod, &self.shortages, now);
                decision.actions.extend(step.map(|step| victim.action(pod, step)));
            }
            decision.squeezes = self.squeezes(pods, now);
        }
        // Judging again must not hold up a first signal.
        if !decision.actions.iter().any(|it| matches!(it.step, Step::Signal { first: true, .. })) {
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
        self.answered = self.severity();
        decision
    }

    /// How a [`Step::Signal`] went. A victim that cannot be signalled is not counted on.
    pub fn note_signal(&mut self, uid: &str, has_failed: bool, now: Instant) {
        if let Some(victim) = self.victims.get_mut(uid) {
            victim.note_signal(has_failed, now);
        }
    }

    /// The rules Limit and Overdue: when and why a candidate ends even if nothing is short.
    pub fn without_pressure(
        &self,
        pod: &MeasuredPod,
        now: Instant,
    ) -> Option<(Instant, CapReason)> {
        if let Some(overrun) =
            pod.storage.as_ref().and_then(|it| it.overrun(self.rules.storage_limits))
        {
            return Some((now, CapReason::Limit(overrun)));
        }
        match pod.termination?.shortened_to {
            Some(at) if self.rules.enforce_overdue => Some((at, CapReason::Overdue)),
            _ => None,
        }
    }

    /// The only place that sets a deadline, and it only ever moves one earlier.
    fn cap(&mut self, pod: &MeasuredPod, deadline: Instant, reason: CapReason) -> Option<Action> {
        if self.victims.get(&pod.uid).is_some_and(|victim| victim.deadline <= deadline) {
            return None;
        }
        let victim = Victim::new(deadline, reason);
        let action = victim.action(pod, Step::Cap);
        self.victims.insert(pod.uid.clone(), victim);
        Some(action)
    }

    /// `None` if this has been said already, or is no verdict yet.
    fn spare(
        &mut self,
        pod: &MeasuredPod,
        judgement: &Judgement,
        reason: SpareReason,
    ) -> Option<Spared> {
        let Judgement { shortage, blame, .. } = judgement;
        let said = self.said.entry(pod.uid.clone()).or_default();
        let verdict = (shortage.threshold.signal, reason);
        if reason == SpareReason::NotMetYet || said.contains(&verdict) {
            return None;
        }
        said.push(verdict);
        Some(Spared { uid: pod.uid.clone(), shortage: *shortage, blame: blame.clone(), reason })
    }

    fn squeezes(&mut self, pods: &[MeasuredPod], now: Instant) -> Vec<String> {
        let is_wanted =
            |it: &Shortage| self.rules.acts_on(&it.threshold) && it.calls_for_a_squeeze();
        if self.squeezed_at.is_some_and(|at| now < at + SQUEEZE_SPACING)
            || !self.shortages.all().any(is_wanted)
        {
            return Vec::new();
        }
        self.squeezed_at = Some(now);
        pods.iter()
            .filter(|pod| is_worth_squeezing(pod) && !pod.is_dry_run)
            .map(|pod| pod.uid.clone())
            .collect()
    }

    /// Brings what is remembered of the pods up to date, and decides nothing.
    pub fn take_stock(&mut self, pods: &[MeasuredPod], now: Instant) {
        let present: BTreeSet<_> = pods.iter().map(|pod| pod.uid.as_str()).collect();
        let is_calm = self.shortages.near(now).next().is_none();
        self.releases.retain(|uid, _| present.contains(uid.as_str()));
        self.victims.retain(|uid, _| present.contains(uid.as_str()));
        // A victim that lives on must not stand in for a real one under the next pressure.
        for pod in pods.iter().filter(|pod| is_calm && pod.is_dry_run && !self.rules.dry_run) {
            if self.victims.get(&pod.uid).is_some_and(|it| it.reason.shortage().is_some()) {
                self.victims.remove(&pod.uid);
            }
        }
        self.called.retain(|uid| present.contains(uid.as_str()));
        self.said.retain(|uid, _| !is_calm && present.contains(uid.as_str()));
        self.history.note(pods, &self.readings, now);
        for pod in pods {
            if pod.liveness() == Liveness::Running && !self.releases.contains_key(&pod.uid) {
                self.releases.insert(pod.uid.clone(), Release::default());
            }
            if let Some(release) = self.releases.get_mut(&pod.uid) {
                release.note(pod, &self.shortages, now);
            }
        }
        self.has_terminating = pods.iter().any(|pod| pod.termination.is_some());
        self.has_candidate = pods.iter().any(MeasuredPod::is_candidate);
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

    /// The threshold that will be met soonest at the present fall. Where that is over an hour away
    /// for each, the one with the least room for its capacity.
    pub fn nearest(&self) -> Option<&Shortage> {
        let distance = |it: &&Shortage| {
            let share = it.headroom() as f64 / it.reading.capacity.max(1) as f64;
            (it.time_to_go().unwrap_or(Duration::MAX), (share * 1e6) as u64)
        };
        self.shortages.all().filter(|it| self.rules.acts_on(&it.threshold)).min_by_key(distance)
    }

    #[cfg(test)]
    pub fn remembered(&self) -> impl Iterator<Item = &String> {
        let by_uid = self.releases.keys().chain(self.victims.keys()).chain(self.said.keys());
        by_uid.chain(&self.called).chain(self.history.remembered())
    }
}
