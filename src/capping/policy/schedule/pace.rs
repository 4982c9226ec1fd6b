//! How often to look. Every look costs the node something, so each is as late as is safe.

use std::time::{Duration, Instant};

use super::{MIB, Resource, Shortage, Shortages};

/// The fastest fill that samples must keep up with, per second. Ten is a few cores faulting pages
/// in at once. With no candidate there is nobody to end, and samples only start the timers.
const FILL_WITH_CANDIDATE: f64 = (10 * 1024 * MIB) as f64;
const FILL_WITHOUT: f64 = (1024 * MIB) as f64;
/// The first sample of the fastest fill comes this long before the threshold, so that a kill is in time.
const HEAD_START: Duration = Duration::from_millis(50);
/// A disk with less room than this could be at its threshold within four slow samples at 1 GB/s.
const LITTLE_DISK: u64 = 4 * 1024 * MIB;
/// With less memory than this, samples come ten times a second or more.
const LITTLE_MEMORY: u64 = 1536 * MIB;

/// A quarter of memory's lead in real time. Reading the node takes about 0.1 ms.
const FASTEST: Duration = Duration::from_millis(10);
/// Measuring 110 pods takes about 10 ms, so this is a tenth of a core.
const FAST: Duration = Duration::from_millis(100);
/// The resolution of soft timers and of `deletionTimestamp`.
const NORMAL: Duration = Duration::from_secs(1);
/// Half of the kubelet's period, and one slot of growth history.
const SLOW: Duration = Duration::from_secs(5);
/// Far from every threshold, a measurement of the pods is only what later growth is counted from.
const RARE: Duration = Duration::from_secs(30);
/// Several walks fit into a disk's lead, so a writer is known well within it.
const FAST_WALKS: Duration = Duration::from_millis(400);

/// What the threads that touch disks are to do.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct DiskPace {
    /// Between two readings of free space.
    pub interval: Duration,
    /// Between two rounds of walks.
    pub walk_interval: Duration,
    /// Terminating pods are always walked; the others only when their growth may be needed.
    pub walks_every_pod: bool,
    /// Proof of who fills a hostPath takes some MiB, which a slow writer does not add while a threshold is near.
    pub looks_for_writers: bool,
}

/// What the pace depends on.
pub struct Pace<'a> {
    pub shortages: &'a Shortages,
    pub has_terminating: bool,
    pub has_candidate: bool,
    /// A pod has a deadline, or has passed a storage limit.
    pub has_an_end_in_sight: bool,
    /// A victim has been signalled, and still has processes.
    pub has_dying: bool,
}

impl Pace<'_> {
    /// Between two readings of the node: the least time in which a threshold could be reached.
    pub fn sample_interval(&self, now: Instant) -> Duration {
        let (fill, longest) =
            if self.has_candidate { (FILL_WITH_CANDIDATE, NORMAL) } else { (FILL_WITHOUT, SLOW) };
        let each = self.shortages.all().filter_map(|it| {
            let is_racing =
                self.has_candidate && it.threshold.is_hard() && it.met_since().is_none();
            let shortest = match it.resource() {
                Resource::Memory if is_racing => FASTEST,
                Resource::Memory if self.has_candidate => FAST,
                Resource::Memory => NORMAL,
                Resource::Pids if is_racing && self.is_near(Resource::Pids, now) => {
                    return Some(FAST);
                }
                Resource::Pids if !it.threshold.is_hard() => return Some(NORMAL),
                // A disk's readings wake the killer when they matter.
                Resource::Pids | Resource::Bytes(_) | Resource::Inodes(_) => return None,
            };
            let time = Duration::from_secs_f64(it.headroom() as f64 / fill);
            Some(time.saturating_sub(HEAD_START).max(shortest))
        });
        each.fold(longest, Duration::min)
    }

    /// Between two measurements of the pods. `None` while nothing could come of one.
    pub fn decision_interval(&self, now: Instant) -> Option<Duration> {
        let is_closing_in = |it: &Shortage| {
            it.threshold.is_hard()
                && it.fall_per_second > 0.0
                && it.is_reached_within(it.lead.max(NORMAL))
        };
        let is_acute = self.has_candidate && self.shortages.all().any(is_closing_in);
        let is_near = self.shortages.near(now).next().is_some();
        if is_acute || self.has_dying {
            Some(FAST)
        } else if self.has_terminating && is_near {
            Some(NORMAL)
        } else if self.has_terminating && !self.has_an_end_in_sight && self.is_far(|_| true, now) {
            Some(RARE)
        } else if self.has_terminating || is_near {
            // Near a threshold, a pod that is deleted later finds the others' growth known.
            Some(SLOW)
        } else {
            None
        }
    }

    pub fn on_disk(&self, now: Instant) -> DiskPace {
        let is_near = self.shortages.near(now).any(Resource::is_disk);
        let is_close = |it: &Shortage| match it.resource() {
            Resource::Bytes(_) => it.threshold.is_hard() && it.headroom() < LITTLE_DISK,
            Resource::Memory | Resource::Inodes(_) | Resource::Pids => false,
        };
        let interval = match self.has_candidate {
            true if is_near || self.shortages.all().any(is_close) => FAST,
            false if !self.has_terminating => SLOW,
            _ => NORMAL,
        };
        let walk_interval = match self.has_candidate {
            true if is_near => FAST_WALKS,
            _ if !self.has_terminating || self.is_far(Resource::is_disk, now) => SLOW,
            _ => NORMAL,
        };
        let walks_every_pod = self.has_terminating && is_near;
        DiskPace {
            interval,
            walk_interval,
            walks_every_pod,
            looks_for_writers: walks_every_pod || interval == FAST,
        }
    }

    /// Whether a drain is at risk, so that a late look could be a late kill.
    pub fn is_urgent(&self, now: Instant) -> bool {
        let is_close =
            self.sample_interval(now) <= FAST || self.shortages.near(now).next().is_some();
        (self.has_candidate && is_close) || self.has_dying
    }

    /// Whether each threshold on these resources has much room left, and no fall that is heading for it.
    fn is_far(&self, is_meant: fn(Resource) -> bool, now: Instant) -> bool {
        let has_room = |it: &Shortage| match it.resource() {
            Resource::Memory => it.headroom() >= LITTLE_MEMORY,
            Resource::Bytes(_) => it.headroom() >= LITTLE_DISK,
            Resource::Inodes(_) | Resource::Pids => true,
        };
        let mut meant = self.shortages.all().filter(|it| is_meant(it.resource()));
        meant.all(|it| has_room(it) && it.time_to_go().is_none())
            && !self.shortages.near(now).any(is_meant)
    }

    pub fn is_near(&self, resource: Resource, now: Instant) -> bool {
        self.shortages.near(now).any(|near| near == resource)
    }
}
