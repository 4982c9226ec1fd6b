//! How fast a signal is falling.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use super::Resource;

/// Samples kept for one window. More would only cost time on each reading.
const SAMPLES: u32 = 32;

/// What ending a pod that is using `resource` up needs: to notice, to measure the pods and to
/// signal. The fall is measured over the same length of time.
pub fn lead(resource: Resource) -> Duration {
    match resource {
        // Five times the longest that `bench reaction` has measured from a threshold to SIGKILL.
        Resource::Memory => Duration::from_millis(300),
        // Pids are sampled ten times less often than memory.
        Resource::Pids => Duration::from_secs(1),
        // A writer is known only after two walks of its files, which may be a second apart. In the
        // simulator a longer lead prevents no more harm, and ends more drains.
        Resource::Bytes(_) | Resource::Inodes(_) => Duration::from_secs(2),
    }
}

/// One signal's recent values, oldest first.
#[derive(Clone, Debug, Default)]
pub struct Fall(VecDeque<(Instant, u64)>);

impl Fall {
    /// Takes a reading, and returns the fall per second, which is 0 for a signal that rises.
    pub fn note(&mut self, resource: Resource, available: Option<u64>, now: Instant) -> f64 {
        let (samples, window) = (&mut self.0, lead(resource));
        let Some(available) = available else {
            samples.clear();
            return 0.0;
        };
        if samples.iter().nth_back(1).is_some_and(|(at, _)| now < *at + window / SAMPLES) {
            samples.pop_back();
        }
        samples.push_back((now, available));
        while samples.get(1).is_some_and(|(at, _)| *at + window <= now) {
            samples.pop_front();
        }
        let is_disk = resource.is_disk();
        let rate_since = |&(since, earlier): &(Instant, u64)| {
            let fallen = earlier.saturating_sub(available);
            let jump = if is_disk && fallen > 0 { self.lone_jump() } else { 0 };
            fallen.saturating_sub(jump) as f64 / (now - since).max(window).as_secs_f64()
        };
        // The first sample may lie far before the window, which would water a new fall down.
        self.0.iter().take(2).map(rate_since).fold(0.0, f64::max)
    }

    /// By how much the largest step stands out. One `fallocate` is over as soon as it is seen, so
    /// it says nothing of the next second.
    fn lone_jump(&self) -> u64 {
        let (mut largest, mut second) = (0, 0);
        for (before, after) in self.0.iter().zip(self.0.iter().skip(1)) {
            let step = before.1.saturating_sub(after.1);
            second = second.max(step.min(largest));
            largest = largest.max(step);
        }
        largest - second
    }
}
