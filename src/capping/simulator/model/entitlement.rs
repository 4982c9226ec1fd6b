//! When the kubelet would have evicted a drain, had it been a running pod.
//!
//! The real kubelet looks at one moment in ten seconds. This follows a hundred kubelets, each with
//! another moment, and ranks by what pods really hold, so that the answer does not rest on luck.

use super::{Gauge, History, Node, Phase};

const PHASES: usize = 100;
const PER_SECOND: f64 = 10.0;
/// A hard threshold counts if this many of them found it met at their last look. The rest allow for
/// noise in the counters. A spike that a few kubelets saw entitles the agent to nothing.
const NEARLY_ALL: usize = 90;

/// For each threshold and each phase of the kubelet's look: since when it has been found met.
pub struct Looks {
    met_since: Vec<[Option<f64>; PHASES]>,
    last: usize,
}

impl Looks {
    pub fn new(history: &History) -> Self {
        Self { met_since: vec![[None; PHASES]; history.kubelet.levels.len()], last: 0 }
    }
}

impl Node<'_> {
    pub(super) fn note_who_is_evictable(&mut self) {
        let (history, time) = (self.history, self.time);
        let look = (time * PER_SECOND) as usize;
        let passed = std::mem::replace(&mut self.looks.last, look) + 1..=look;
        for (index, level) in history.kubelet.levels.iter().enumerate() {
            let is_met = self.is_met(index);
            let timers = &mut self.looks.met_since[index];
            for look in passed.clone() {
                let since = &mut timers[look % PHASES];
                *since = is_met.then(|| since.unwrap_or(time - 1.0 / PER_SECOND));
            }
            // A kubelet may also look between two of these moments, and noise may show it met only then.
            if is_met && level.period > 0.0 {
                timers[look % PHASES].get_or_insert(time);
            }
            let has_lasted = |since: &f64| time - since >= level.period;
            let counts = is_met
                && match level.period {
                    0.0 => timers.iter().flatten().count() >= NEARLY_ALL,
                    _ => timers.iter().flatten().any(has_lasted),
                };
            let images_cure_it = level.gauge == Gauge::Disk
                && self.unused_images > 0.0
                && self.available(Gauge::Disk) + self.unused_images
                    >= level.level + level.minimum_reclaim;
            if counts
                && !images_cure_it
                && self.pods.iter().any(|it| it.is_deleted && it.phase == Phase::Running)
                && let Some(first) = self.first_in_ranking(level.gauge, |it| self.pods[it].disk)
            {
                let ends_at = time + self.grace(level);
                self.pods[first].evictable_from = self.pods[first].evictable_from.min(ends_at);
            }
        }
    }
}
