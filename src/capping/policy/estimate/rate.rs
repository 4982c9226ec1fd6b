//! How fast a signal is falling: the one estimate behind the margin, the last call and `status`.
//!
//! The window is as long as the signal took to fall by the distance that is left. Far from a threshold
//! that spans many steps, so steps and a smooth ramp of the same mean read alike. Close to one it is
//! short, so a sudden fill is not averaged away.

use std::collections::VecDeque;
use std::ops::Range;
use std::time::{Duration, Instant};

use super::Resource;
use super::shortage::lead;

/// The longest window, which a signal gets if it has not fallen that far.
pub const LONGEST_WINDOW: Duration = Duration::from_secs(20);

/// What a disk loses within this time is one jump. A reading taken during a `fallocate` shows only a
/// part of it, and far from a threshold the next one comes a second later.
const JUMP_TAKES: Duration = Duration::from_millis(1200);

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

    /// By how much the largest jump stands out from every other, as far as it came after the reading
    /// `first`. One `fallocate` is over as soon as it is seen, so it says nothing of the next second.
    fn lone_jump(&self, first: usize) -> u64 {
        let last = self.0.len() - 1;
        let (largest, Range { start, end }) = self.largest_jump(0..last);
        let (before, after) = (self.largest_jump(0..start).0, self.largest_jump(end..last).0);
        let in_window = self.0[start.max(first)].1 - self.0[end.max(first)].1;
        in_window.min(largest - before.max(after))
    }

    /// Its size and its steps, among these. Step `n` leads from reading `n` to the next.
    fn largest_jump(&self, steps: Range<usize>) -> (u64, Range<usize>) {
        let jumps = steps.clone().map(|start| {
            let over_by = self.0[start].0 + JUMP_TAKES;
            let end = self.0.partition_point(|(at, _)| *at < over_by).min(steps.end);
            (self.0[start].1 - self.0[end].1, start..end)
        });
        jumps.max_by_key(|(size, _)| *size).unwrap_or((0, steps))
    }
}
