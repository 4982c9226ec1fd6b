//! The node's pods, including those whose object has gone before their processes.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::appending::Appending;
use super::disks::{Spaces, Walked};
use super::writers::Writer;
use crate::capping::policy::{MeasuredPod, Usage};
use crate::cluster::Pod;
use crate::eviction::{Filesystem, NextStep, Reading, Readings, Resource, Signal};
use crate::host::{Outside, PodDisk, Space};

/// How long a removed pod without processes is kept, so that what it gives back is accounted for:
/// longer than the kubelet's teardown, and for a victim as long as the policy waits for its disk.
const LINGER: Duration = Duration::from_secs(10);
const VICTIM_LINGER: Duration = Duration::from_secs(60);
/// And one whose cgroup cannot be read, which may be so for every pod and for good.
const UNREADABLE_LINGER: Duration = Duration::from_secs(600);

#[derive(Default)]
pub struct TrackedPod {
    pub object: Arc<Pod>,
    pub walked: Option<Walked>,
    appending: Appending,
    pub writer: Writer,
    /// `None` unless the last search has covered it.
    pub outside: Option<Outside>,
    /// All the memory and tasks that searches have found there, which are no growth.
    pub found_outside: Usage,
    /// The deadline that an earlier run of the agent gave it.
    pub recorded_deadline: Option<Instant>,
    /// When a last call reached one of its processes.
    called_at: Option<Instant>,
    /// None of its containers had started when it was first seen.
    pub was_seen_starting: bool,
    /// Processes have been seen in its cgroup.
    pub has_run: bool,
    empty_since: Option<Instant>,
}

impl TrackedPod {
    /// `None` unless its last walk succeeded and is recent.
    pub fn disk(&self, now: Instant) -> Option<&PodDisk> {
        self.walked.as_ref().filter(|walked| now < walked.good_until)?.disk.as_ref().ok()
    }

    pub fn next_step(&self, space: &Space, now: Instant) -> Option<NextStep> {
        self.appending.next_step(space, now)
    }
}

/// By UID, so that a new pod with an old name inherits nothing.
#[derive(Default)]
pub struct TrackedPods(BTreeMap<String, TrackedPod>);

impl TrackedPods {
    pub fn apply(&mut self, object: Arc<Pod>) {
        let was_seen_starting = object.containers.iter().all(|it| it.id.is_none());
        let new = || TrackedPod { was_seen_starting, ..TrackedPod::default() };
        let tracked = self.0.entry(object.uid.clone()).or_insert_with(new);
        // A deadline ends with the deletion that it was recorded in.
        tracked.recorded_deadline.take_if(|_| object.deletion.is_none());
        tracked.object = object;
    }

    pub fn record_deadline(&mut self, uid: &str, deadline: Instant) {
        if let Some(tracked) = self.0.get_mut(uid) {
            tracked.recorded_deadline = Some(deadline);
        }
    }

    pub fn record_call(&mut self, uid: &str, now: Instant) {
        if let Some(tracked) = self.0.get_mut(uid) {
            tracked.called_at = Some(now);
        }
    }

    pub fn called_at(&self, uid: &str) -> Option<Instant> {
        self.0.get(uid)?.called_at
    }

    pub fn record_walk(&mut self, uid: &str, mut walked: Walked, now: Instant) {
        if let Some(tracked) = self.0.get_mut(uid) {
            if let Ok(disk) = &mut walked.disk {
                tracked.writer.note(disk);
            }
            let disk = walked.disk.as_ref().ok().filter(|_| tracked.object.is_terminating());
            tracked.appending.note(disk.and_then(|it| it.preallocated_file), now);
            tracked.walked = Some(walked);
        }
    }

    pub fn record_search(&mut self, mut found: BTreeMap<String, Outside>) {
        for (uid, tracked) in &mut self.0 {
            tracked.outside = found.remove(uid);
            let Some(outside) = &tracked.outside else { continue };
            *tracked.found_outside.entry(Resource::Memory).or_default() +=
                outside.memory_when_found;
            *tracked.found_outside.entry(Resource::Pids).or_default() += outside.tasks_when_found;
        }
    }

    /// Adds what XFS has preallocated for the terminating pods, and the largest step that it will take next.
    pub fn add_preallocations(&self, readings: &mut Readings, spaces: &Spaces, now: Instant) {
        for filesystem in Filesystem::ALL {
            let signal = Signal::Bytes(filesystem);
            let space = spaces.get(filesystem).filter(|space| space.preallocates);
            let (Some(space), Some(reading)) = (space, readings.get(signal)) else { continue };
            let drains = || self.iter().filter(|it| it.object.is_terminating());
            let parts = drains().filter_map(|it| it.disk(now)).flat_map(PodDisk::parts);
            let preallocated =
                parts.filter(|it| it.device == space.device).map(|it| it.preallocated).sum();
            let steps = drains().filter_map(|it| it.next_step(space, now));
            let next_step = steps.max_by_key(|step| step.bytes);
            readings.set(signal, Some(Reading { preallocated, next_step, ..reading }));
        }
    }

    pub fn get(&self, uid: &str) -> Option<&TrackedPod> {
        self.0.get(uid)
    }

    pub fn object(&self, uid: &str) -> Option<Arc<Pod>> {
        Some(self.0.get(uid)?.object.clone())
    }

    pub fn iter(&self) -> impl Iterator<Item = &TrackedPod> {
        self.0.values()
    }

    /// Drops `measured` once both its object and its processes have been gone for a while.
    pub fn retire(&mut self, measured: &MeasuredPod, is_victim: bool, now: Instant) {
        let Some(tracked) = self.0.get_mut(&measured.uid) else { return };
        tracked.has_run |= measured.has_processes == Some(true);
        let is_gone = measured.is_removed() && measured.has_processes != Some(true);
        tracked.empty_since = is_gone.then(|| tracked.empty_since.unwrap_or(now));
        let linger = match measured.has_processes {
            None => UNREADABLE_LINGER,
            _ if is_victim => VICTIM_LINGER,
            _ => LINGER,
        };
        if tracked.empty_since.is_some_and(|since| now >= since + linger) {
            self.0.remove(&measured.uid);
        }
    }
}
