//! For how long the kubelet has seen nothing but low samples.
//!
//! The kubelet looks every 10 s, and forgets its timer on one sample above the threshold. The agent
//! does not know at which second it looks, so it keeps a timer for each of the ten, and goes by the
//! majority. Brief dips then do not add up, and a brief rise does not start the count again.

use std::time::{Duration, Instant};

/// The kubelet's `evictionMonitoringPeriod`, which no setting changes.
pub const KUBELET_PERIOD: Duration = Duration::from_secs(PHASES as u64);
const PHASES: usize = 10;

#[derive(Clone, Debug)]
pub struct LowTimer {
    started: Instant,
    /// Whole seconds from `started` to the last sample.
    last_second: u64,
    low_since: [Option<Instant>; PHASES],
}

impl LowTimer {
    pub fn new(now: Instant) -> Self {
        Self { started: now, last_second: 0, low_since: [None; PHASES] }
    }

    /// Takes a sample. If it is low, returns since when most kubelets would have found it so.
    pub fn note(&mut self, is_low: bool, now: Instant) -> Option<Instant> {
        let second = (now - self.started).as_secs();
        let passed = std::mem::replace(&mut self.last_second, second) + 1..=second;
        if !is_low {
            for look in passed.take(PHASES) {
                self.low_since[look as usize % PHASES] = None;
            }
            return None;
        }
        let mut timers = self.low_since.each_mut().map(|since| *since.get_or_insert(now));
        timers.sort_unstable();
        Some(timers[PHASES / 2])
    }
}
