//! A deletion's times, on the agent's own monotonic clock.

use std::time::{Duration, Instant};

use jiff::{SignedDuration, Timestamp};

use super::Pod;
use crate::cluster::clock::ServerClock;

/// How far the clocks of two API servers may be apart before their timestamps count as wrong.
const SKEW: SignedDuration = SignedDuration::from_secs(60);

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Deletion {
    /// As the object has them. `None` once the object is gone.
    pub stored: Option<StoredDeletion>,
    /// No earlier than the first delete really was.
    pub first_at: Instant,
    /// No earlier than its period really ends.
    pub ends_at: Instant,
    /// What the server counts a new period from. `None` if its timestamps cannot be right.
    pub counted_from: Option<Instant>,
    /// The period is shorter than the pod asked for, or than it once was.
    pub shortened: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct StoredDeletion {
    pub timestamp: Timestamp,
    pub period: i64,
}

impl StoredDeletion {
    /// Where the `deletionTimestamp` would be with another period: each counts from the first delete.
    pub fn timestamp_with(self, period: i64) -> Option<Timestamp> {
        self.timestamp.checked_add(SignedDuration::from_secs(period.checked_sub(self.period)?)).ok()
    }

    /// The first delete, unless that would be before the pod was made or in the future. A period
    /// of over 292 years wraps round in the server, for one.
    fn first_at(self, pod: &Pod, clock: ServerClock, now: Instant) -> Option<Instant> {
        // The timestamp has lost its fraction, so the delete was up to 1 s after it says.
        let first = self.timestamp_with(1)?;
        let is_possible = pod.created_at.is_none_or(|created| created.duration_since(first) < SKEW)
            && first.duration_since(clock.earliest_time_at(now)?) < SKEW;
        Some(clock.instant_of(first).filter(|_| is_possible)?.min(now))
    }
}

impl Deletion {
    /// `known` is what was last seen under the pod's UID.
    pub(super) fn new(
        stored: StoredDeletion,
        pod: &Pod,
        known: Option<&Pod>,
        clock: Option<ServerClock>,
        now: Instant,
    ) -> Self {
        let before = known.and_then(|known| known.deletion);
        let by_the_server = clock.and_then(|clock| stored.first_at(pod, clock, now));
        // The server's clock may jump, so it is trusted only for what the agent did not see happen.
        let first_at = match (before, known) {
            (Some(before), _) => before.first_at,
            (None, Some(_)) => now,
            (None, None) => by_the_server.unwrap_or(now),
        };
        let period = u32::try_from(stored.period.max(0)).unwrap_or(u32::MAX);
        let was = before.and_then(|it| it.stored).map_or(0, |stored| stored.period);
        Self {
            stored: Some(stored),
            first_at,
            ends_at: first_at + Duration::from_secs(period.into()),
            // From 1.33, a shortening into the past overwrites the start.
            counted_from: before
                .and_then(|it| it.counted_from)
                .into_iter()
                .chain(by_the_server)
                .min(),
            shortened: stored.period < was.max(pod.grace_period_seconds),
        }
    }
}
