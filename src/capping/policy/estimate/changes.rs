//! What each candidate is taking just now, by its own measurements. The margin comes from this.

use std::collections::{BTreeMap, VecDeque};
use std::time::{Duration, Instant};

use super::rate::{LONGEST_WINDOW, trend};
use super::{Candidate, MeasuredPod, Resource, SQUEEZE_TAKES, Shortage};

/// By UID and resource.
#[derive(Clone, Debug, Default)]
pub struct Changes(BTreeMap<String, BTreeMap<Resource, Series>>);

#[derive(Clone, Debug)]
struct Series {
    latest: u64,
    /// It was higher at the last measurement than at the one before.
    is_rising: bool,
    /// Each with the time of the measurement that showed it.
    changes: VecDeque<(Instant, i64)>,
}

impl Changes {
    /// `pods` is every pod of the node; any other is forgotten.
    pub fn note(&mut self, pods: &[MeasuredPod], now: Instant) {
        let mut earlier = std::mem::take(&mut self.0);
        for pod in pods.iter().filter_map(Candidate::of) {
            let mut all = earlier.remove(&pod.uid).unwrap_or_default();
            all.retain(|resource, _| pod.usage.contains_key(resource));
            for &resource in pod.usage.keys() {
                let held = pod.holds(resource).unwrap_or_default();
                let new = Series { latest: held, is_rising: false, changes: VecDeque::new() };
                all.entry(resource).or_insert(new).note(held, resource, now);
            }
            self.0.insert(pod.uid.clone(), all);
        }
    }

    /// In the next `time`: as much as in the last, unless that was a burst which is over.
    pub fn will_take(
        &self,
        pod: &MeasuredPod,
        shortage: &Shortage,
        time: Duration,
        now: Instant,
    ) -> u64 {
        let resource = shortage.resource();
        let Some(series) = self.0.get(&pod.uid).and_then(|it| it.get(&resource)) else { return 0 };
        let lately = series.changes.iter().filter(|(at, _)| now < *at + time);
        let taken = lately.fold(0_i64, |sum, (_, change)| sum.saturating_add(*change));
        let taken = taken.try_into().unwrap_or_default();
        // Files are measured far less often than pods, so on disk a pause proves nothing.
        let goes_on = match resource.is_disk() {
            true => trend(series.changes.iter().copied()).min(taken),
            false if series.is_rising => taken,
            false => 0,
        };
        goes_on.saturating_add(shortage.next_step_of(pod).unwrap_or_default())
    }

    #[cfg(test)]
    pub fn remembered(&self) -> impl Iterator<Item = &String> {
        self.0.keys()
    }
}

impl Series {
    fn note(&mut self, held: u64, resource: Resource, now: Instant) {
        let change = held.wrapping_sub(std::mem::replace(&mut self.latest, held)).cast_signed();
        let kept = if resource.is_disk() { LONGEST_WINDOW } else { SQUEEZE_TAKES };
        while self.changes.pop_front_if(|(at, _)| *at + kept < now).is_some() {}
        self.changes.extend((change != 0).then_some((now, change)));
        self.is_rising = change > 0;
    }
}
