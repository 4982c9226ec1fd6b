//! Whether a threshold is met, and how far ahead of it the agent may act.

use std::time::{Duration, Instant};

use super::low_timer::{KUBELET_PERIOD, LowTimer};
use super::rate::{LONGEST_WINDOW, Rate};
use super::{
    MeasuredPod, NextStep, Pressure, Reading, Readings, Resource, Rules, Signal, Threshold, noise,
};

/// What ending a pod needs: to notice, to measure the pods and to signal. For memory in real time that
/// is two samples of 10 ms and a signal that takes under 20 ms. Without real time a saturated node needs
/// far longer. Pids are sampled less often, and a disk's writer is known only after two walks of its files.
const REAL_TIME_MEMORY_LEAD: Duration = Duration::from_millis(40);
const MEMORY_LEAD: Duration = Duration::from_millis(300);
const PIDS_LEAD: Duration = Duration::from_secs(1);
const DISK_LEAD: Duration = Duration::from_secs(2);
/// A threshold is near when the fall would reach it this soon, and stays near for as long again.
/// Pods are then measured often enough to show who is growing.
const NEAR: Duration = Duration::from_secs(30);

fn lead(resource: Resource, rules: &Rules) -> Duration {
    match resource {
        Resource::Memory if rules.is_real_time => REAL_TIME_MEMORY_LEAD,
        Resource::Memory => MEMORY_LEAD,
        Resource::Pids => PIDS_LEAD,
        Resource::Bytes(_) | Resource::Inodes(_) => DISK_LEAD,
    }
}

/// One threshold at the latest reading, short or not.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Shortage {
    pub threshold: Threshold,
    pub reading: Reading,
    pub fall_per_second: f64,
    /// The time that ending a pod needs.
    pub lead: Duration,
    /// How far above the threshold the agent acts, if the whole fall is the drains' own.
    pub margin: u64,
    /// It has been met for one of the kubelet's looks.
    is_seen: bool,
    state: State,
}

/// The one definition of "met", for the policy, `status` and the metrics.
#[derive(Clone, Copy, Debug, PartialEq)]
enum State {
    NotMet,
    /// Below the level.
    Met {
        since: Instant,
    },
    /// Met for so long that the kubelet has acted. It stays met until the minimum reclaim is made.
    Reclaiming {
        since: Instant,
    },
}

impl Shortage {
    fn new(
        threshold: Threshold,
        reading: Reading,
        rate: &Rate,
        state: State,
        rules: &Rules,
        now: Instant,
    ) -> Self {
        let resource = threshold.signal.resource();
        let lead = lead(resource, rules);
        let mut new = Self {
            threshold,
            reading,
            fall_per_second: 0.0,
            lead,
            margin: 0,
            is_seen: false,
            state,
        };
        let distance = new.headroom().max(noise(resource, reading));
        new.fall_per_second = rate.per_second(resource, distance, lead);
        new.is_seen = new.met_since().is_some_and(|since| now >= since + KUBELET_PERIOD);
        if rules.act_ahead && threshold.is_hard() {
            new.margin = new.fall_in(lead).saturating_sub(new.leeway());
        }
        new
    }

    pub fn resource(&self) -> Resource {
        self.threshold.signal.resource()
    }

    pub fn level(&self) -> u64 {
        self.threshold.level.of(self.reading.capacity)
    }

    pub fn headroom(&self) -> u64 {
        self.reading.available.saturating_sub(self.level())
    }

    pub fn below_level(&self) -> u64 {
        self.level().saturating_sub(self.reading.available)
    }

    /// At the present rate, and with any step that is due by then.
    pub fn fall_in(&self, time: Duration) -> u64 {
        let steady = (self.fall_per_second * time.as_secs_f64()) as u64;
        steady.saturating_add(self.step_within(time).unwrap_or_default())
    }

    fn step_within(&self, time: Duration) -> Option<u64> {
        self.reading.next_step.filter(|step| step.due_in <= time).map(|step| step.bytes)
    }

    /// The step that is part of the margin, if it is this pod's.
    pub fn next_step_of(&self, pod: &MeasuredPod) -> Option<u64> {
        let step = self.step_within(self.lead);
        step.filter(|step| pod.next_steps.get(&self.resource()) == Some(step))
    }

    /// At the present rate. `None` if that is over ten times the longest window that the rate is
    /// measured in, since an idle node's drift would do for that.
    pub fn time_to_fall(&self, distance: u64) -> Option<Duration> {
        let seconds = if distance == 0 { 0.0 } else { distance as f64 / self.fall_per_second };
        let by_step = self.reading.next_step.filter(|step| step.bytes >= distance);
        let times = Duration::try_from_secs_f64(seconds).into_iter();
        let time = times.chain(by_step.map(|step| step.due_in.saturating_sub(DISK_LEAD))).min();
        time.filter(|time| *time <= 10 * LONGEST_WINDOW)
    }

    pub fn time_to_go(&self) -> Option<Duration> {
        self.time_to_fall(self.headroom())
    }

    /// The same threshold, as it will be when the kubelet has seen it met. If it is not met yet, that
    /// is from `since`, and its cache is not counted on.
    pub fn as_it_will_be(&self, since: Instant) -> Self {
        if self.state != State::NotMet {
            return Self { is_seen: true, ..*self };
        }
        let next_step = (self.reading.next_step.filter(|step| step.bytes >= self.headroom()))
            .map(|step| NextStep { due_in: Duration::ZERO, ..step });
        let reading = Reading::new(self.level().saturating_sub(1), self.reading.capacity);
        let reading = Reading { next_step, error: self.reading.error, ..reading };
        Self { reading, state: State::Met { since }, is_seen: true, ..*self }
    }

    pub fn with_margin(&self, margin: u64) -> Self {
        Self { margin, ..*self }
    }

    pub fn pressure(&self) -> Pressure {
        match self.state {
            State::NotMet => Pressure::NotMet,
            State::Met { .. } | State::Reclaiming { .. } if !self.is_watched() => {
                Pressure::Unwatched
            }
            State::Met { .. } | State::Reclaiming { .. } if self.is_seen => Pressure::Seen,
            State::Met { .. } | State::Reclaiming { .. } => Pressure::Met,
        }
    }

    /// By the kubelet.
    fn is_watched(&self) -> bool {
        self.threshold.signal != Signal::MemAvailable
    }

    pub fn met_since(&self) -> Option<Instant> {
        match self.state {
            State::NotMet => None,
            State::Met { since } | State::Reclaiming { since } => Some(since),
        }
    }

    /// Whether the signal is met, or within the margin.
    fn is_short(&self) -> bool {
        self.shortfall() > 0
    }

    /// What must come back for the kubelet to be content. It is 0 until the threshold is met.
    pub fn kubelet_shortfall(&self) -> u64 {
        if self.state == State::NotMet {
            return 0;
        }
        reclaim_target(&self.threshold, self.reading).saturating_sub(self.reading.available)
    }

    /// What must come back to clear the level and the margin. Only this is worth a kill: a node that
    /// lacks nothing but the kubelet's minimum reclaim starves nobody.
    fn deficit(&self) -> u64 {
        self.level().saturating_add(self.margin).saturating_sub(self.reading.available)
    }

    /// What must come back for both.
    pub fn shortfall(&self) -> u64 {
        self.deficit().max(self.kubelet_shortfall())
    }

    /// Whether it would still be short with all that the kernel can reclaim given back.
    pub fn is_real(&self) -> bool {
        self.reading.cache.saturating_add(self.reading.swap) < self.shortfall()
    }

    /// Whether the kubelet would have to evict a pod for it now.
    pub fn calls_for_an_eviction(&self) -> bool {
        let is_due = self.threshold.is_hard() || matches!(self.state, State::Reclaiming { .. });
        self.is_watched() && is_due && self.state != State::NotMet && self.is_real()
    }

    pub fn counts_cache(&self) -> bool {
        self.threshold.signal.counts_cache()
    }

    /// Whether a pod that ends at `deadline` answers this shortage. A hard threshold cannot wait.
    pub fn can_wait_for(&self, deadline: Instant, now: Instant) -> bool {
        deadline <= now || !self.threshold.is_hard()
    }

    /// Whether the threshold is met, or the fall will reach it within `time`.
    pub fn is_reached_within(&self, time: Duration) -> bool {
        self.state != State::NotMet || self.headroom() < self.fall_in(time)
    }

    /// The margin against drains that take this much in the lead.
    pub fn margin_for(&self, taken: u64) -> u64 {
        self.margin.min(taken.saturating_sub(self.leeway()))
    }

    /// No kubelet watches `MemAvailable`, so there what must not be reached is the OOM killer, at 0.
    fn leeway(&self) -> u64 {
        if self.is_watched() { 0 } else { self.level() }
    }
}

fn reclaim_target(threshold: &Threshold, reading: Reading) -> u64 {
    let reclaim = threshold.minimum_reclaim.of(reading.capacity);
    threshold.level.of(reading.capacity).saturating_add(reclaim)
}

/// One threshold, followed from reading to reading.
#[derive(Clone, Debug)]
struct Watched {
    threshold: Threshold,
    timer: LowTimer,
    /// With no sample above it since.
    low_since: Option<Instant>,
    near_until: Option<Instant>,
    /// `None` while the signal is unknown.
    latest: Option<Shortage>,
}

impl Watched {
    fn state(&mut self, reading: Option<Reading>, now: Instant) -> State {
        let was_reclaiming =
            matches!(self.latest, Some(Shortage { state: State::Reclaiming { .. }, .. }));
        let is_low = reading.is_some_and(|reading| match was_reclaiming {
            true => reading.available < reclaim_target(&self.threshold, reading),
            false => reading.available < self.threshold.level.of(reading.capacity),
        });
        self.low_since = is_low.then(|| self.low_since.unwrap_or(now));
        match if self.threshold.is_hard() { self.low_since } else { self.timer.note(is_low, now) } {
            None => State::NotMet,
            Some(since) if now < since + self.threshold.grace_period + KUBELET_PERIOD / 2 => {
                State::Met { since }
            }
            Some(since) => State::Reclaiming { since },
        }
    }
}

/// Every threshold's state.
#[derive(Clone, Debug, Default)]
pub struct Shortages {
    rates: [Rate; Signal::ALL.len()],
    watched: Vec<Watched>,
    /// Hard before soft, then memory before the rest: the order in which they are answered.
    current: Vec<Shortage>,
}

impl Shortages {
    pub fn observe(&mut self, rules: &Rules, readings: &Readings, now: Instant) {
        if !self.watched.iter().map(|it| &it.threshold).eq(&rules.thresholds) {
            self.watch(&rules.thresholds, now);
        }
        for signal in Signal::ALL {
            // Cache that comes or goes is no fall, and while the kernel makes room out of it, it hides one.
            // A preallocation is no fall either, until it is written to.
            let slack = |it: Reading| it.cache.saturating_add(it.preallocated);
            let left = readings.get(signal).map(|it| it.available.saturating_add(slack(it)));
            self.rates[signal.index()].note(left, now);
        }
        self.current.clear();
        for watched in &mut self.watched {
            let (threshold, reading) = (watched.threshold, readings.get(watched.threshold.signal));
            let state = watched.state(reading, now);
            let rate = &self.rates[threshold.signal.index()];
            watched.latest =
                reading.map(|it| Shortage::new(threshold, it, rate, state, rules, now));
            if let Some(latest) = watched.latest
                && rules.acts_on(&threshold)
            {
                if latest.is_short() {
                    self.current.push(latest);
                }
                if latest.is_short() || latest.is_reached_within(NEAR) {
                    watched.near_until = Some(now + NEAR);
                }
            }
        }
        self.current.sort_by_key(|it| (!it.threshold.is_hard(), it.threshold.signal));
    }

    /// A threshold that is unchanged keeps its timer.
    fn watch(&mut self, thresholds: &[Threshold], now: Instant) {
        let old = std::mem::take(&mut self.watched);
        self.watched.extend(thresholds.iter().map(|&threshold| {
            let new = Watched {
                threshold,
                timer: LowTimer::new(now),
                low_since: None,
                near_until: None,
                latest: None,
            };
            old.iter().find(|it| it.threshold == threshold).cloned().unwrap_or(new)
        }));
    }

    pub fn current(&self) -> &[Shortage] {
        &self.current
    }

    /// Each threshold whose signal is known, short or not.
    pub fn all(&self) -> impl Iterator<Item = &Shortage> {
        self.watched.iter().filter_map(|watched| watched.latest.as_ref())
    }

    /// Towards the signal's nearest threshold. With none, it is over the longest window.
    pub fn fall_per_second(&self, signal: Signal) -> f64 {
        let nearest =
            self.all().filter(|it| it.threshold.signal == signal).min_by_key(|it| it.headroom());
        let overall =
            || self.rates[signal.index()].per_second(signal.resource(), u64::MAX, LONGEST_WINDOW);
        nearest.map_or_else(overall, |it| it.fall_per_second)
    }

    pub fn concern(&self, resource: Resource) -> bool {
        self.current.iter().any(|shortage| shortage.resource() == resource)
    }

    /// The resources that are short, or were lately falling fast enough to be so soon.
    pub fn near(&self, now: Instant) -> impl Iterator<Item = Resource> {
        let near = self.watched.iter().filter(move |it| it.near_until.is_some_and(|at| now < at));
        near.map(|watched| watched.threshold.signal.resource())
    }
}
