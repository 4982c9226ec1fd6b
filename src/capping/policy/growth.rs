//! Who has grown lately.
//!
//! Growth is how far something stands above its own earlier peak. A heap that rises and falls has
//! therefore not grown, however steep its rise, and a leak beside it stands out.

use std::collections::{BTreeMap, VecDeque};
use std::time::{Duration, Instant};

use super::{Liveness, MeasuredPod, Readings, Resource, Signal};

/// One peak is kept for each slot of this many seconds.
const SLOT_SECONDS: u64 = 5;
/// How many slots blame looks back over, nearest first. The last, two minutes, is longer than the
/// longest soft period that a distribution ships (Gardener's 90 s).
pub const LOOK_BACKS: [u32; 7] = [1, 2, 3, 5, 8, 13, SLOTS];
/// Older peaks are forgotten.
const SLOTS: u32 = 24;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Growth {
    pub amount: u64,
    pub over: Duration,
}

impl Growth {
    pub fn per_second(self) -> f64 {
        // A shorter time than this says too little to divide by.
        self.amount as f64 / self.over.as_secs_f64().max(0.1)
    }
}

#[derive(Clone, Debug)]
struct Series {
    began_at: Instant,
    /// The first value, and later the last peak to be forgotten.
    oldest: i64,
    latest: i64,
    peaks: VecDeque<(u32, i64)>,
}

impl Series {
    fn new(value: i64, now: Instant) -> Self {
        Self { began_at: now, oldest: value, latest: value, peaks: VecDeque::new() }
    }
}

/// A list and not a map, since most pods have one series and a map's least size is eleven.
#[derive(Clone, Debug)]
struct SeriesBy<K>(Vec<(K, Series)>);

impl<K> Default for SeriesBy<K> {
    fn default() -> Self {
        Self(Vec::new())
    }
}

impl<K: PartialEq> SeriesBy<K> {
    fn get(&self, key: K) -> Option<&Series> {
        self.0.iter().find(|(it, _)| *it == key).map(|(_, series)| series)
    }

    /// Adds `value` to the series of `key`, and returns by how much it has changed.
    fn record(&mut self, key: K, value: i64, slot: u32, now: Instant) -> i64 {
        let index = self.0.iter().position(|(it, _)| *it == key).unwrap_or_else(|| {
            self.0.reserve_exact(1);
            self.0.push((key, Series::new(value, now)));
            self.0.len() - 1
        });
        let series = &mut self.0[index].1;
        let change = value.saturating_sub(std::mem::replace(&mut series.latest, value));
        if series.peaks.back().is_some_and(|(last, _)| *last + SLOTS < slot) {
            *series = Series::new(value, now);
        }
        match series.peaks.back_mut() {
            Some((last, peak)) if *last == slot => *peak = value.max(*peak),
            _ => series.peaks.push_back((slot, value)),
        }
        while let Some((_, peak)) = series.peaks.pop_front_if(|(old, _)| *old + SLOTS < slot) {
            series.oldest = peak;
        }
        change
    }
}

fn signed(amount: u64) -> i64 {
    i64::try_from(amount).unwrap_or(i64::MAX)
}

/// What has been measured in the last two minutes.
#[derive(Clone, Debug, Default)]
pub struct History {
    epoch: Option<Instant>,
    /// What each pod holds, by UID.
    pods: BTreeMap<String, SeriesBy<Resource>>,
    /// All the changes in `pods`, added up.
    explained: BTreeMap<Resource, i64>,
    /// What a signal counts as used, less page cache and less `explained`.
    unexplained: SeriesBy<Signal>,
    page_cache: SeriesBy<Signal>,
}

impl History {
    /// `pods` is every pod of the node; any other is forgotten.
    pub fn note(&mut self, pods: &[MeasuredPod], readings: &Readings, now: Instant) {
        self.epoch.get_or_insert(now);
        let slot = self.slot(now);
        let mut explain = |resource, change: i64| {
            let sum = self.explained.entry(resource).or_default();
            *sum = sum.saturating_add(change);
        };
        let mut gone = std::mem::take(&mut self.pods);
        for pod in pods {
            let (uid, mut series) = gone
                .remove_entry(&pod.uid)
                .unwrap_or_else(|| (pod.uid.clone(), SeriesBy::default()));
            for resource in pod.usage.keys().copied() {
                let held = signed(pod.holds(resource).unwrap_or_default());
                explain(resource, series.record(resource, held, slot, now));
            }
            // With no processes and no cgroup it holds no memory, which is not the same as unknown.
            if pod.liveness() != Liveness::Running && pod.uses(Resource::Memory).is_none() {
                explain(Resource::Memory, series.record(Resource::Memory, 0, slot, now));
            }
            self.pods.insert(uid, series);
        }
        for (resource, series) in gone.into_values().flat_map(|all| all.0) {
            explain(resource, -series.latest);
        }
        for (signal, reading) in readings.iter() {
            let cache =
                if signal == Signal::MemAvailable { 0 } else { signed(reading.reclaimable) };
            let explained = self.explained.get(&signal.resource()).copied().unwrap_or_default();
            let used = signed(reading.capacity.saturating_sub(reading.available));
            let rest = used.saturating_sub(cache).saturating_sub(explained);
            self.unexplained.record(signal, rest, slot, now);
            self.page_cache.record(signal, cache, slot, now);
        }
    }

    /// When the pod's use of `resource` was first measured.
    pub fn known_since(&self, pod: &MeasuredPod, resource: Resource) -> Option<Instant> {
        Some(self.pods.get(&pod.uid)?.get(resource)?.began_at)
    }

    /// `slots` is one of [`LOOK_BACKS`].
    pub fn look_back(&self, slots: u32, now: Instant) -> LookBack<'_> {
        let from_slot = self.slot(now).saturating_sub(slots);
        let from = self.epoch.unwrap_or(now) + Duration::from_secs(SLOT_SECONDS) * from_slot;
        LookBack { history: self, from_slot, from, now }
    }

    fn slot(&self, now: Instant) -> u32 {
        ((now - self.epoch.unwrap_or(now)).as_secs() / SLOT_SECONDS) as u32
    }

    #[cfg(test)]
    pub fn remembered(&self) -> impl Iterator<Item = &String> {
        self.pods.keys()
    }
}

/// Growth from one moment until now. What was never measured has not grown.
pub struct LookBack<'a> {
    history: &'a History,
    from_slot: u32,
    from: Instant,
    now: Instant,
}

impl LookBack<'_> {
    pub fn of_pod(&self, pod: &MeasuredPod, resource: Resource) -> Growth {
        match pod.uses(resource) {
            Some(_) => self.of(self.history.pods.get(&pod.uid).and_then(|it| it.get(resource))),
            None => Growth::default(),
        }
    }

    pub fn unexplained(&self, signal: Signal) -> Growth {
        self.of(self.history.unexplained.get(signal))
    }

    /// Cache is measured from its trough. It comes and goes all the time, and an old peak would
    /// pass the blame for its return to a pod.
    pub fn of_page_cache(&self, signal: Signal) -> Growth {
        let Some(series) = self.history.page_cache.get(signal) else { return Growth::default() };
        let recent = series.peaks.iter().filter(|(slot, _)| *slot + 1 >= self.from_slot);
        let trough = recent.map(|(_, peak)| *peak).min().unwrap_or(series.latest);
        let from_trough = series.latest.saturating_sub(trough).try_into().unwrap_or_default();
        let from_peak = self.of(Some(series));
        Growth { amount: from_peak.amount.max(from_trough), ..from_peak }
    }

    fn of(&self, series: Option<&Series>) -> Growth {
        let Some(series) = series else { return Growth::default() };
        let earlier = series.peaks.iter().take_while(|(slot, _)| *slot < self.from_slot);
        let peak = earlier.map(|(_, peak)| *peak).fold(series.oldest, i64::max);
        Growth {
            amount: series.latest.saturating_sub(peak).try_into().unwrap_or_default(),
            over: self.now - self.from.max(series.began_at),
        }
    }
}
