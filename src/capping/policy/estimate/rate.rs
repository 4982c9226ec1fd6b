//! How fast a signal is falling: for the pace, the last call and `status`, and as a ceiling on the margin.
//!
//! The window is as long as the signal took to fall by the distance that is left. Far from a threshold
//! that spans many steps, so steps and a smooth ramp of the same mean read alike. Close to one it is
//! short, so a sudden fill is not averaged away.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use super::Resource;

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
    /// The window is no shorter than `shortest`.
    pub fn per_second(&self, resource: Resource, distance: u64, shortest: Duration) -> f64 {
        let Some(&(now, available)) = self.0.back() else { return 0.0 };
        let start = available.saturating_add(distance);
        let (first, window) =
            match self.0.partition_point(|(_, then)| *then >= start).checked_sub(1) {
                Some(last_as_high) => {
                    let first =
                        last_as_high.min(self.0.partition_point(|(at, _)| *at + shortest < now));
                    (first, (now - self.0[first].0).max(shortest))
                }
                None => (0, LONGEST_WINDOW),
            };
        let pairs = self.0.iter().zip(self.0.iter().skip(1));
        let falls = pairs.map(|((_, before), (at, after))| (*at, (before - after).cast_signed()));
        let at_most = if resource.is_disk() { trend(falls) } else { u64::MAX };
        (self.0[first].1 - available).min(at_most) as f64 / window.as_secs_f64()
    }
}

/// The most of these changes on disk that can be a trend: twice what was taken outside the largest
/// jump. One `fallocate` is over as soon as it is seen, so it says nothing of the next second.
pub fn trend(changes: impl Iterator<Item = (Instant, i64)> + Clone) -> u64 {
    let mut oldest = changes.clone().peekable();
    let (mut total, mut jump, mut largest) = (0_i128, 0, 0);
    for (at, change) in changes {
        while let Some((_, over)) = oldest.next_if(|(then, _)| *then + JUMP_TAKES <= at) {
            jump -= i128::from(over);
        }
        (total, jump) = (total + i128::from(change), jump + i128::from(change));
        largest = largest.max(jump);
    }
    (2 * (total - largest)).try_into().unwrap_or_default()
}
