//! What each candidate is taking just now, by its own measurements. The margin comes from this.

use std::collections::{BTreeMap, VecDeque};
use std::time::{Duration, Instant};

use super::part::{Part, parts};
use super::rate::{LONGEST_WINDOW, trend};
use super::{Candidate, MeasuredPod, SQUEEZE_TAKES, Shortage};

/// By UID and part.
#[derive(Clone, Debug, Default)]
pub struct Changes(BTreeMap<String, BTreeMap<Part, Series>>);

#[derive(Clone, Debug)]
struct Series {
    latest: i64,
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
            let mut known = earlier.remove(&pod.uid).unwrap_or_default();
            let each = parts(&pod).map(|(part, held)| {
                let new = Series { latest: held, is_rising: false, changes: VecDeque::new() };
                let mut series = known.remove(&part).unwrap_or(new);
                series.note(held, part, now);
                (part, series)
            });
            self.0.insert(pod.uid.clone(), each.collect());
        }
    }

    /// In the next `time`.
    pub fn will_take(
        &self,
        pod: &MeasuredPod,
        shortage: &Shortage,
        time: Duration,
        now: Instant,
    ) -> u64 {
        let each = Part::counted_by(shortage.threshold.signal)
            .filter_map(|part| Some(self.0.get(&pod.uid)?.get(&part)?.will_take(part, time, now)));
        each.chain(shortage.next_step_of(pod)).fold(0, u64::saturating_add)
    }

    #[cfg(test)]
    pub fn remembered(&self) -> impl Iterator<Item = &String> {
        self.0.keys()
    }
}

impl Series {
    /// As much as in the last `time`, unless that was a burst which is over.
    fn will_take(&self, part: Part, time: Duration, now: Instant) -> u64 {
        let lately = self.changes.iter().filter(|(at, _)| now < *at + time);
        let taken = lately.fold(0_i64, |sum, (_, change)| sum.saturating_add(*change));
        let taken = taken.try_into().unwrap_or_default();
        // Files are measured far less often than pods, so on disk a pause proves nothing.
        match part.is_disk() {
            true => trend(self.changes.iter().copied()).min(taken),
            false if self.is_rising => taken,
            false => 0,
        }
    }

    fn note(&mut self, held: i64, part: Part, now: Instant) {
        let change = held.saturating_sub(std::mem::replace(&mut self.latest, held));
        let kept = if part.is_disk() { LONGEST_WINDOW } else { SQUEEZE_TAKES };
        while self.changes.pop_front_if(|(at, _)| *at + kept < now).is_some() {}
        self.changes.extend((change != 0).then_some((now, change)));
        self.is_rising = change > 0;
    }
}
