//! How fast a signal is falling: the one estimate behind the margin, the last call and `status`.
//!
//! The window is as long as the signal took to fall by the distance that is left. Far from a threshold
//! that spans many steps, so steps and a smooth ramp of the same mean read alike. Close to one it is
//! short, so a sudden fill is not averaged away.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use super::Resource;
use super::shortage::lead;

/// The longest window, which a signal gets if it has not fallen that far.
pub const LONGEST_WINDOW: Duration = Duration::from_secs(20);

/// The readings that are higher than every later one, oldest and highest first.
#[derive(Clone, Debug, Default)]
pub struct Rate(VecDeque<(Instant, u64)>);

impl Rate {
    pub fn note(&mut self, available: Option<u64>, now: Instant) {
        let Some(available) = available else { return self.0.clear() };
        while self.0.pop_back_if(|(_, earlier)| *earlier <= available).is_some() {}
        while self.0.pop_front_if(|(at, _)| *at + LONGEST_WINDOW < now).is_some() {}
        self.0.push_back((now, available));
    }

    /// The fall per second of a signal that has `distance` left to go. It is 0 for one that rises.
    pub fn per_second(&self, resource: Resource, distance: u64) -> f64 {
        let Some(&(now, available)) = self.0.back() else { return 0.0 };
        let start = available.saturating_add(distance);
        let shortest = lead(resource);
        let (first, window) =
            match self.0.partition_point(|(_, then)| *then >= start).checked_sub(1) {
                Some(last_as_high) => {
                    let first =
                        last_as_high.min(self.0.partition_point(|(at, _)| *at + shortest < now));
                    (first, (now - self.0[first].0).max(shortest))
                }
                None => (0, LONGEST_WINDOW),
            };
        let jump = if resource.is_disk() { self.lone_jump(first) } else { 0 };
        (self.0[first].1 - available - jump) as f64 / window.as_secs_f64()
    }

    /// By how much the largest step stands out from the others, if it came after the reading `first`.
    /// One `fallocate` is over as soon as it is seen, so it says nothing of the next second.
    fn lone_jump(&self, first: usize) -> u64 {
        let steps = || (1..self.0.len()).map(|it| (self.0[it - 1].1 - self.0[it].1, it));
        let Some((largest, index)) = steps().max().filter(|(_, index)| *index > first) else {
            return 0;
        };
        let others = steps().filter(|(_, other)| *other != index);
        largest - others.map(|(step, _)| step).max().unwrap_or_default()
    }
}
