//! Jittered delays between attempts, which never run out.

use std::time::Duration;

use backon::{BackoffBuilder, ExponentialBackoff, ExponentialBuilder};

use super::ApiError;

pub struct Backoff {
    schedule: ExponentialBuilder,
    delays: ExponentialBackoff,
    longest: Duration,
}

impl Backoff {
    /// For a request that failed: 250–500 ms at first, 15–30 s at last.
    pub fn for_failures() -> Self {
        Self::new(Duration::from_millis(250), Duration::from_secs(30))
    }

    /// For a server that is not there, and so is none the worse for being asked: 4–8 s at last.
    fn for_outages() -> Self {
        Self::new(Duration::from_millis(250), Duration::from_secs(8))
    }

    /// For a question whose answer seldom changes: 1–2 s at first, and half to all of `longest` at last.
    pub fn for_polling(longest: Duration) -> Self {
        Self::new(Duration::from_secs(1), longest)
    }

    /// For a write that another writer beat: 10–20 ms at first, 0.5–1 s at last.
    pub fn for_races() -> Self {
        Self::new(Duration::from_millis(10), Duration::from_secs(1))
    }

    fn new(shortest: Duration, longest: Duration) -> Self {
        // backon's jitter adds up to as much again, after it has applied the maximum.
        let schedule = ExponentialBuilder::new()
            .with_min_delay(shortest)
            .with_max_delay(longest / 2)
            .with_jitter()
            .without_max_times();
        Self { schedule, delays: schedule.build(), longest }
    }

    pub fn next_delay(&mut self) -> Duration {
        self.delays.next().unwrap_or(self.longest)
    }

    pub async fn wait(&mut self) {
        tokio::time::sleep(self.next_delay()).await;
    }

    pub fn reset(&mut self) {
        self.delays = self.schedule.build();
    }
}

/// For requests that a node's readiness waits on. An outage does not lengthen the pause after a
/// refusal, since a server that is just back refuses everything for a moment.
pub struct Retries {
    outages: Backoff,
    refusals: Backoff,
}

impl Default for Retries {
    fn default() -> Self {
        Self { outages: Backoff::for_outages(), refusals: Backoff::for_failures() }
    }
}

impl Retries {
    pub fn delay_after(&mut self, error: &ApiError) -> Duration {
        if error.is_outage { self.outages.next_delay() } else { self.refusals.next_delay() }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn delays_grow_to_the_limit_stay_jittered_and_reset() {
        let mut backoff = Backoff::for_failures();
        let delays: Vec<_> = (0..1000).map(|_| backoff.next_delay().as_millis()).collect();
        assert!((250..=500).contains(&delays[0]));
        assert!(delays[6..].iter().all(|delay| (15_000..=30_000).contains(delay)));
        assert!(delays[6..].iter().any(|delay| *delay != delays[6]));
        backoff.reset();
        assert!(backoff.next_delay().as_millis() <= 500);
    }
}
