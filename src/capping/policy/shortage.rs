//! Question 1: is it short, or about to be?

use std::time::{Duration, Instant};

use super::fall::{Fall, lead};
use super::low_timer::{KUBELET_PERIOD, LowTimer};
use super::{MIB, Reading, Readings, Resource, Rules, Signal, Threshold};

/// From a kill until the kubelet has removed the pod's volumes: 4 to 6 s on the lab's node.
pub const TEARDOWN: Duration = Duration::from_secs(6);
/// Covers what daemons take between two samples, which matters beside a slow fall. A disk that is not
/// falling has no use for it.
const NOISE_MARGIN: u64 = 16 * MIB;
/// The margin is at most a twentieth of capacity, so that a burst on a roomy node ends nobody.
const CAPACITY_PER_MARGIN: u64 = 20;
/// A threshold is near when the fall would reach it this soon, and stays near for as long again.
/// Pods are then measured often enough to show who is growing.
const NEAR: Duration = Duration::from_secs(30);

/// A threshold that is met, or a hard one that the signal is falling towards.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Shortage {
    pub threshold: Threshold,
    pub reading: Reading,
    pub fall_per_second: f64,
    /// How far above the threshold the agent acts.
    pub margin: u64,
    pub(super) state: State,
}

/// The one definition of "met", for the policy, `status` and the metrics.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum State {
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

impl State {
    fn met_since(self) -> Option<Instant> {
        match self {
            Self::NotMet => None,
            Self::Met { since } | Self::Reclaiming { since } => Some(since),
        }
    }
}

impl Shortage {
    pub fn resource(&self) -> Resource {
        self.threshold.signal.resource()
    }

    pub fn level(&self) -> u64 {
        self.threshold.level.of(self.reading.capacity)
    }

    pub fn headroom(&self) -> u64 {
        self.reading.available.saturating_sub(self.level())
    }

    /// At the present fall. `None` if that is over an hour, which says little.
    pub fn time_to_go(&self) -> Option<Duration> {
        let time = Duration::try_from_secs_f64(self.headroom() as f64 / self.fall_per_second).ok();
        let time = if self.headroom() == 0 { Some(Duration::ZERO) } else { time };
        time.filter(|time| *time <= Duration::from_secs(3600))
    }

    /// The same threshold, as it would be if it had just been met. Its cache is not counted on.
    pub fn as_if_just_met(&self, now: Instant) -> Self {
        let reading = Reading::new(self.level().saturating_sub(1), self.reading.capacity);
        Self { reading, state: State::Met { since: now }, ..*self }
    }

    pub fn met_since(&self) -> Option<Instant> {
        self.state.met_since()
    }

    /// Whether the signal is met, or within the margin.
    pub(super) fn is_short(&self) -> bool {
        self.shortfall() > 0
    }

    /// What must come back for the kubelet to be content. It is 0 until the threshold is met.
    pub(super) fn kubelet_shortfall(&self) -> u64 {
        if self.state == State::NotMet {
            return 0;
        }
        reclaim_target(&self.threshold, self.reading).saturating_sub(self.reading.available)
    }

    /// What must come back to clear the margin too.
    pub fn shortfall(&self) -> u64 {
        let clear = self.level().saturating_add(self.margin);
        clear.saturating_sub(self.reading.available).max(self.kubelet_shortfall())
    }

    /// Whether the threshold is met, or the fall will reach it within `time`.
    pub(super) fn is_reached_within(&self, time: Duration) -> bool {
        self.state != State::NotMet
            || (self.headroom() as f64) < self.fall_per_second * time.as_secs_f64()
    }

    /// The same shortage once it is known that a kill stops this share of the fall at once. On
    /// disk the rest goes on until the kubelet has torn the victim down.
    pub(super) fn with_share_stopped(self, share: f64, rules: &Rules) -> Self {
        if !rules.act_ahead || !self.threshold.is_hard() {
            return Self { margin: 0, ..self };
        }
        let resource = self.resource();
        let teardown =
            if resource.is_disk() { TEARDOWN.as_secs_f64() * (1.0 - share) } else { 0.0 };
        let falls_in = |seconds: f64| (self.fall_per_second * seconds) as u64;
        let by_fall = falls_in(lead(resource).as_secs_f64() + teardown);
        let margin = match self.threshold.signal {
            // No kubelet watches this one, so what must not be reached is the OOM killer, at 0.
            Signal::MemAvailable => by_fall.saturating_sub(self.level()),
            Signal::Memory | Signal::AllocatableMemory => by_fall.max(NOISE_MARGIN),
            Signal::Bytes(_) => {
                by_fall.max(NOISE_MARGIN.min(falls_in(KUBELET_PERIOD.as_secs_f64())))
            }
            Signal::Inodes(_) | Signal::Pids => by_fall,
        };
        let margin = margin.min(self.reading.capacity / CAPACITY_PER_MARGIN);
        Self { margin, ..self }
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
        match self.timer.note(is_low, now) {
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
    /// Of each signal, and of that signal with all that is reclaimable given back.
    falls: [[Fall; 2]; Signal::ALL.len()],
    falls_per_second: [f64; Signal::ALL.len()],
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
            // While the kernel makes room out of page cache, the signal itself stands still.
            let (reading, [plain, real]) = (readings.get(signal), &mut self.falls[signal.index()]);
            let mut fall = plain.note(signal.resource(), reading.map(|it| it.available), now);
            if matches!(signal, Signal::Memory | Signal::AllocatableMemory) {
                let left = reading.map(|it| it.available.saturating_add(it.reclaimable));
                fall = fall.max(real.note(Resource::Memory, left, now));
            }
            self.falls_per_second[signal.index()] = fall;
        }
        self.current.clear();
        for watched in &mut self.watched {
            let (threshold, reading) = (watched.threshold, readings.get(watched.threshold.signal));
            let state = watched.state(reading, now);
            let fall_per_second = self.falls_per_second[threshold.signal.index()];
            // The widest margin, until the cause is known.
            watched.latest = reading.map(|reading| {
                Shortage { threshold, reading, fall_per_second, margin: 0, state }
                    .with_share_stopped(0.0, rules)
            });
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
            let new =
                Watched { threshold, timer: LowTimer::new(now), near_until: None, latest: None };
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

    pub fn fall_per_second(&self, signal: Signal) -> f64 {
        self.falls_per_second[signal.index()]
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
