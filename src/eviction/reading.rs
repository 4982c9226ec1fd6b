//! What is left of a resource.

use std::time::Duration;

use super::Signal;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Reading {
    pub available: u64,
    pub capacity: u64,
    /// Page cache that the signal counts as used, although the kernel can take it back.
    pub cache: u64,
    /// Free swap that pods may use. Only `MemAvailable` has any, since the kubelet ignores it.
    pub swap: u64,
    /// How far the kernel's counters of it may be out, for the whole node or for one pod.
    pub error: u64,
    /// What XFS has preallocated for terminating pods, and they have yet to write. It counts as used.
    pub preallocated: u64,
    pub next_step: Option<NextStep>,
}

/// Space that XFS will take all at once, if a terminating pod goes on writing as it does.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct NextStep {
    pub bytes: u64,
    pub due_in: Duration,
}

impl Reading {
    pub fn new(available: u64, capacity: u64) -> Self {
        Self { available, capacity, cache: 0, swap: 0, error: 0, preallocated: 0, next_step: None }
    }
}

/// One look at the node. A missing signal is unknown, and meets no threshold.
#[derive(Clone, Copy, Debug, Default)]
pub struct Readings([Option<Reading>; Signal::ALL.len()]);

impl Readings {
    pub fn get(&self, signal: Signal) -> Option<Reading> {
        self.0[signal.index()]
    }

    pub fn set(&mut self, signal: Signal, reading: Option<Reading>) {
        self.0[signal.index()] = reading;
    }

    pub fn iter(&self) -> impl Iterator<Item = (Signal, Reading)> {
        Signal::ALL.into_iter().filter_map(|signal| Some((signal, self.get(signal)?)))
    }
}
