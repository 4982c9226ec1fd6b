//! Who has grown.
//!
//! Growth over a window is the rise above the peak of the time before that window. A heap that rises
//! and falls has therefore not grown, however steep its rise, and a leak beside it stands out.

use std::collections::{BTreeMap, VecDeque};
use std::time::{Duration, Instant};

use super::part::{Part, parts, signed};
use super::{Liveness, MeasuredPod, Readings, Resource, Shortage, Signal, noise};

/// One peak is kept for each slot of this many seconds.
const SLOT_SECONDS: u64 = 5;
/// The longest window. Two minutes is more than any distribution's soft period (Gardener's is 90 s).
const WINDOW_SLOTS: u32 = 24;
/// The time before a window. It spans a slow heap's cycle, and an older peak hides nothing.
const SLOTS_BEFORE: u32 = 4;
/// After a longer pause between two measurements, nobody knows when a change happened. With a terminating
/// pod the pause is long only while the node is nearly still.
const LONGEST_PAUSE: Duration = Duration::from_secs(3 * SLOT_SECONDS);
const LONGEST_PAUSE_WITH_A_DRAIN: Duration = Duration::from_secs(45);
/// Two measurements of a healthy pod, which is the least that can show whether it grows. It matters
/// to an agent that starts under pressure.
const LEAST_HISTORY: Duration = Duration::from_secs(2);

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Growth {
    pub amount: u64,
    /// Most of it is page cache.
    pub is_cache: bool,
    /// The part that XFS is only about to preallocate.
    pub next_step: Option<u64>,
    pub over: Duration,
}

/// What has been measured lately.
#[derive(Clone, Debug, Default)]
pub struct History {
    epoch: Option<Instant>,
    unbroken_until: Option<Instant>,
    /// By UID.
    pods: BTreeMap<String, Parts>,
    /// Every change in `pods`, added up.
    in_pods: BTreeMap<Part, i64>,
    /// What each signal counts as used, less `in_pods`.
    daemons: BTreeMap<Signal, Parts>,
}

impl History {
    /// Gives the growth of a pod, or for `None` of the node's own daemons, which are whatever no pod
    /// accounts for. A pod that has exited counts too: what it still holds is no other pod's doing.
    ///
    /// The window is the shortest that began before the threshold was met, and in which something has
    /// grown by enough to have brought that about. A fixed long one would blame a slow leak on whoever grew before it.
    ///
    /// If all growth together is less than half of what is missing, none of it is the cause.
    pub fn growth(
        &self,
        shortage: &Shortage,
        pods: &[MeasuredPod],
        now: Instant,
    ) -> impl Fn(Option<&MeasuredPod>) -> Growth {
        let half = shortage.below_level() / 2;
        let enough = half.max(2 * noise(shortage.resource(), shortage.reading));
        let each = |from_slot| {
            let all = pods.iter().map(Some).chain([None]);
            all.map(move |pod| self.growth_since(from_slot, pod, shortage, now).amount)
        };
        let longest = self.slot(now).saturating_sub(WINDOW_SLOTS);
        let met_at = shortage.met_since().map_or(now, |since| since.min(now));
        let mut windows = (longest..self.slot(met_at)).rev();
        let from_slot = windows.find(|it| each(*it).any(|it| it >= enough)).unwrap_or(longest);
        let explains_it = each(from_slot).fold(0, u64::saturating_add) >= half;
        move |pod| match explains_it {
            true => self.growth_since(from_slot, pod, shortage, now),
            false => Growth::default(),
        }
    }

    fn growth_since(
        &self,
        from_slot: u32,
        pod: Option<&MeasuredPod>,
        shortage: &Shortage,
        now: Instant,
    ) -> Growth {
        let parts = match pod {
            Some(pod) => self.pods.get(&pod.uid),
            None => self.daemons.get(&shortage.threshold.signal),
        };
        let from = self.epoch.unwrap_or(now) + Duration::from_secs(SLOT_SECONDS) * from_slot;
        // Cache that a drain reads again, after a squeeze or the kernel took it, is no evidence against it.
        let is_drain = pod.is_some_and(|pod| pod.termination.is_some());
        let cache_slots = if is_drain { WINDOW_SLOTS + SLOTS_BEFORE } else { SLOTS_BEFORE };
        let so_far = parts
            .map(|it| it.growth(shortage, from_slot, cache_slots, now - from, now))
            .unwrap_or_default();
        let next_step = pod.and_then(|pod| shortage.next_step_of(pod));
        match so_far.amount.saturating_add(next_step.unwrap_or_default()) {
            amount if amount < noise(shortage.resource(), shortage.reading) => Growth::default(),
            amount => Growth { amount, next_step, ..so_far },
        }
    }

    /// Whether it is too soon to say if the pod grows.
    pub fn is_new(&self, pod: &MeasuredPod, resource: Resource, now: Instant) -> bool {
        let series = self.pods.get(&pod.uid).and_then(|it| it.get(Part::Held(resource)));
        series.is_none_or(|series| now < series.began_at + LEAST_HISTORY)
    }

    /// `pods` is every pod of the node; any other is forgotten.
    pub fn note(&mut self, pods: &[MeasuredPod], readings: &Readings, now: Instant) {
        let is_unbroken = self.unbroken_until.is_some_and(|until| now <= until);
        if !is_unbroken {
            *self = Self { epoch: Some(now), ..Self::default() };
        }
        let has_a_drain = pods.iter().any(|pod| pod.termination.is_some());
        self.unbroken_until =
            Some(now + if has_a_drain { LONGEST_PAUSE_WITH_A_DRAIN } else { LONGEST_PAUSE });
        let slot = self.slot(now);
        let mut add = |part, change: i64| {
            let sum = self.in_pods.entry(part).or_default();
            *sum = sum.saturating_add(change);
        };
        let mut gone = std::mem::take(&mut self.pods);
        for pod in pods {
            let known = gone.remove_entry(&pod.uid);
            // All that a pod holds which has started since the last measurement is its own growth.
            let has_just_started = known.is_none() && is_unbroken && pod.was_seen_starting;
            let (uid, mut series) = known.unwrap_or_else(|| (pod.uid.clone(), Parts::default()));
            let mut record = |part, amount| {
                if has_just_started {
                    series.record(part, 0, slot, now);
                }
                add(part, series.record(part, amount, slot, now));
            };
            parts(pod).for_each(|(part, amount)| record(part, amount));
            if pod.uses(Resource::Memory).is_some() {
                record(Part::Cache, signed(pod.page_cache));
            } else if pod.liveness() != Liveness::Running {
                // With no processes and no cgroup it holds no memory, which is not the same as unknown.
                record(Part::Held(Resource::Memory), 0);
                record(Part::Cache, 0);
            }
            self.pods.insert(uid, series);
        }
        for (part, series) in gone.into_values().flat_map(|parts| parts.0) {
            add(part, -series.latest);
        }
        for (signal, reading) in readings.iter() {
            let cache = reading.cache;
            let held = reading.capacity.saturating_sub(reading.available).saturating_sub(cache);
            let in_pods = |part| self.in_pods.get(&part).copied().unwrap_or_default();
            let held =
                Part::counted_by(signal).map(in_pods).fold(signed(held), i64::saturating_sub);
            let daemons = self.daemons.entry(signal).or_default();
            daemons.record(Part::Held(signal.resource()), held, slot, now);
            daemons.record(
                Part::Cache,
                signed(cache).saturating_sub(in_pods(Part::Cache)),
                slot,
                now,
            );
        }
    }

    fn slot(&self, now: Instant) -> u32 {
        ((now - self.epoch.unwrap_or(now)).as_secs() / SLOT_SECONDS) as u32
    }

    #[cfg(test)]
    pub fn remembered(&self) -> impl Iterator<Item = &String> {
        self.pods.keys()
    }
}

/// A list and not a map, since most pods have two series and a map's least size is eleven.
#[derive(Clone, Debug, Default)]
struct Parts(Vec<(Part, Series)>);

impl Parts {
    fn get(&self, part: Part) -> Option<&Series> {
        self.0.iter().find(|(it, _)| *it == part).map(|(_, series)| series)
    }

    fn growth(
        &self,
        shortage: &Shortage,
        from_slot: u32,
        cache_slots: u32,
        window: Duration,
        now: Instant,
    ) -> Growth {
        let Some(held) = self.get(Part::Held(shortage.resource())) else {
            return Growth::default();
        };
        let cache = self.get(Part::Cache).filter(|_| shortage.counts_cache());
        let cache = cache.map_or(0, |cache| cache.rise(from_slot, cache_slots));
        let counted = Part::counted_by(shortage.threshold.signal).filter_map(|part| self.get(part));
        let amount =
            counted.map(|it| it.rise(from_slot, SLOTS_BEFORE)).fold(cache, u64::saturating_add);
        let over = (window + held.gap_before(from_slot)).min(now - held.began_at);
        Growth { amount, is_cache: cache > amount / 2, over, next_step: None }
    }

    /// Returns by how much the part has changed.
    fn record(&mut self, part: Part, value: i64, slot: u32, now: Instant) -> i64 {
        let new = || Series { began_at: now, first: value, latest: value, peaks: VecDeque::new() };
        let index = self.0.iter().position(|(it, _)| *it == part).unwrap_or_else(|| {
            self.0.reserve_exact(1);
            self.0.push((part, new()));
            self.0.len() - 1
        });
        let series = &mut self.0[index].1;
        let change = value.saturating_sub(std::mem::replace(&mut series.latest, value));
        while let Some((_, peak)) =
            series.peaks.pop_front_if(|(old, _)| *old + WINDOW_SLOTS + SLOTS_BEFORE < slot)
        {
            series.first = peak;
        }
        if series.peaks.is_empty() {
            *series = new();
        }
        match series.peaks.back_mut() {
            Some((last, peak)) if *last == slot => *peak = value.max(*peak),
            _ => series.peaks.push_back((slot, value)),
        }
        change
    }
}

#[derive(Clone, Debug)]
struct Series {
    began_at: Instant,
    /// The value before the oldest peak.
    first: i64,
    latest: i64,
    peaks: VecDeque<(u32, i64)>,
}

impl Series {
    /// Above the peak of this many slots before `from_slot`. Far from a threshold all of those may be
    /// empty, so the last measurement before it always counts.
    fn rise(&self, from_slot: u32, slots: u32) -> u64 {
        let mut earlier = self.before(from_slot);
        let last = earlier.next();
        let lately = earlier.take_while(|(slot, _)| *slot + slots >= from_slot).chain(last);
        let peak = lately.map(|(_, peak)| *peak).max();
        self.latest.saturating_sub(peak.unwrap_or(self.first)).try_into().unwrap_or_default()
    }

    /// How long before `from_slot` a rise may have begun unseen.
    fn gap_before(&self, from_slot: u32) -> Duration {
        let empty_slots = self.before(from_slot).next().map_or(0, |(slot, _)| from_slot - slot - 1);
        Duration::from_secs(SLOT_SECONDS) * empty_slots
    }

    /// Latest first.
    fn before(&self, from_slot: u32) -> impl Iterator<Item = &(u32, i64)> {
        self.peaks.iter().rev().skip_while(move |(slot, _)| *slot >= from_slot)
    }
}
