//! Who has grown.
//!
//! Growth over a window is the rise above the peak of the time before that window. A heap that rises
//! and falls has therefore not grown, however steep its rise, and a leak beside it stands out.

use std::cmp::Reverse;
use std::collections::{BTreeMap, VecDeque};
use std::time::{Duration, Instant};

use super::shortage::lead;
use super::{Liveness, MeasuredPod, Readings, Resource, Shortage, Signal, noise};

/// One peak is kept for each slot of this many seconds.
const SLOT_SECONDS: u64 = 5;
/// The longest window. Two minutes is more than any distribution's soft period (Gardener's is 90 s).
const WINDOW_SLOTS: u32 = 24;
/// The time before a window. An older peak hides nothing.
const SLOTS_BEFORE: u32 = 4;
/// Two measurements of a healthy pod, which is the least that can show whether it grows.
const LEAST_HISTORY: Duration = Duration::from_secs(2);

#[derive(Clone, Copy, Debug)]
pub struct Grower<'a> {
    /// `None` for the node's own daemons, which are whatever no pod accounts for.
    pub pod: Option<&'a MeasuredPod>,
    pub growth: Growth,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Growth {
    pub amount: u64,
    /// Most of it is page cache.
    pub is_cache: bool,
    /// The part that XFS is only about to reserve.
    pub next_step: Option<u64>,
    pub over: Duration,
}

/// Page cache is followed apart from the rest, so that a squeeze leaves no peak to hide a leak.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Part {
    Held(Resource),
    Cache,
}

/// What has been measured lately.
#[derive(Clone, Debug, Default)]
pub struct History {
    epoch: Option<Instant>,
    /// By UID.
    pods: BTreeMap<String, Parts>,
    /// Every change in `pods`, added up.
    in_pods: BTreeMap<Part, i64>,
    /// What each signal counts as used, less `in_pods`.
    daemons: BTreeMap<Signal, Parts>,
}

impl History {
    /// Those that have grown, the largest first. The window is the shortest in which something has grown by
    /// enough to have brought the shortage about.
    pub fn growers<'a>(
        &self,
        shortage: &Shortage,
        pods: &'a [MeasuredPod],
        now: Instant,
    ) -> Vec<Grower<'a>> {
        let noise = noise(shortage.resource(), shortage.reading);
        let enough = (shortage.below_level() / 2).max(2 * noise);
        let daemons = self.daemons.get(&shortage.threshold.signal).map(|parts| (None, parts));
        // A pod that has exited counts too. What it still holds is no other pod's doing.
        let of_pods = pods.iter().filter_map(|pod| Some((Some(pod), self.pods.get(&pod.uid)?)));
        let all: Vec<_> = of_pods.chain(daemons).collect();

        let mut growers = Vec::new();
        for slots in 1..=WINDOW_SLOTS {
            let from_slot = self.slot(now).saturating_sub(slots);
            let from = self.epoch.unwrap_or(now) + Duration::from_secs(SLOT_SECONDS) * from_slot;
            let each = all.iter().map(|&(pod, parts)| {
                let so_far = parts.growth(shortage, from_slot, now - from, now);
                let next_step = pod.and_then(|pod| next_step(pod, shortage));
                let amount = so_far.amount.saturating_add(next_step.unwrap_or_default());
                Grower { pod, growth: Growth { amount, next_step, ..so_far } }
            });
            growers = each.filter(|it| it.growth.amount >= noise).collect();
            if from_slot == 0 || growers.iter().any(|it| it.growth.amount >= enough) {
                break;
            }
        }
        growers.sort_by_key(|it| Reverse(it.growth.amount));
        growers
    }

    /// Whether it is too soon to say if the pod grows.
    pub fn is_new(&self, pod: &MeasuredPod, resource: Resource, now: Instant) -> bool {
        let series = self.pods.get(&pod.uid).and_then(|it| it.get(Part::Held(resource)));
        series.is_none_or(|series| now < series.began_at + LEAST_HISTORY)
    }

    /// `pods` is every pod of the node; any other is forgotten.
    pub fn note(&mut self, pods: &[MeasuredPod], readings: &Readings, now: Instant) {
        self.epoch.get_or_insert(now);
        let slot = self.slot(now);
        let mut add = |part, change: i64| {
            let sum = self.in_pods.entry(part).or_default();
            *sum = sum.saturating_add(change);
        };
        let mut gone = std::mem::take(&mut self.pods);
        for pod in pods {
            let (uid, mut parts) =
                gone.remove_entry(&pod.uid).unwrap_or_else(|| (pod.uid.clone(), Parts::default()));
            let mut record =
                |part, amount| add(part, parts.record(part, signed(amount), slot, now));
            for resource in pod.usage.keys().copied().filter(|it| *it != Resource::Memory) {
                record(Part::Held(resource), pod.holds(resource).unwrap_or_default());
            }
            // With no processes and no cgroup it holds no memory, which is not the same as unknown.
            if pod.uses(Resource::Memory).is_some() || pod.liveness() != Liveness::Running {
                record(
                    Part::Held(Resource::Memory),
                    pod.holds(Resource::Memory).unwrap_or_default(),
                );
                record(Part::Cache, pod.page_cache);
            }
            self.pods.insert(uid, parts);
        }
        for (part, series) in gone.into_values().flat_map(|parts| parts.0) {
            add(part, -series.latest);
        }
        for (signal, reading) in readings.iter() {
            let cache = reading.cache;
            let held = reading.capacity.saturating_sub(reading.available).saturating_sub(cache);
            for (part, used) in [(Part::Held(signal.resource()), held), (Part::Cache, cache)] {
                let rest = signed(used).saturating_sub(*self.in_pods.get(&part).unwrap_or(&0));
                self.daemons.entry(signal).or_default().record(part, rest, slot, now);
            }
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

/// The step that is part of the margin counts as its pod's growth.
fn next_step(pod: &MeasuredPod, shortage: &Shortage) -> Option<u64> {
    let step = shortage.step_within(lead(shortage.resource()));
    step.filter(|step| pod.next_steps.get(&shortage.resource()) == Some(step))
}

fn signed(amount: u64) -> i64 {
    i64::try_from(amount).unwrap_or(i64::MAX)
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
        window: Duration,
        now: Instant,
    ) -> Growth {
        let Some(held) = self.get(Part::Held(shortage.resource())) else {
            return Growth::default();
        };
        let cache = self.get(Part::Cache).filter(|_| shortage.counts_cache());
        let cache = cache.map_or(0, |cache| cache.rise(from_slot));
        let amount = held.rise(from_slot).saturating_add(cache);
        let over = window.min(now - held.began_at);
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
    fn rise(&self, from_slot: u32) -> u64 {
        let earlier = self.peaks.iter().rev().skip_while(|(slot, _)| *slot >= from_slot);
        let peak = earlier.take(SLOTS_BEFORE as usize).map(|(_, peak)| *peak).max();
        self.latest.saturating_sub(peak.unwrap_or(self.first)).try_into().unwrap_or_default()
    }
}
