//! The node's pods, including those whose object has gone before their processes.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::disk_watch::Walked;
use crate::capping::policy::{self, Liveness};
use crate::cluster::Pod;

/// How long a removed pod without processes is kept, so that what it gives back is accounted for.
const LINGER: Duration = Duration::from_secs(10);
const VICTIM_LINGER: Duration = Duration::from_secs(60);

pub struct Entry {
    pub pod: Arc<Pod>,
    pub walked: Option<Walked>,
    empty_since: Option<Instant>,
}

/// By UID.
#[derive(Default)]
pub struct TrackedPods(BTreeMap<String, Entry>);

impl TrackedPods {
    pub fn apply(&mut self, pod: Arc<Pod>) {
        match self.0.get_mut(&pod.uid) {
            Some(entry) => entry.pod = pod,
            None => {
                drop(self.0.insert(pod.uid.clone(), Entry { pod, walked: None, empty_since: None }))
            }
        }
    }

    pub fn record_walk(&mut self, uid: &str, walked: Walked) {
        if let Some(entry) = self.0.get_mut(uid) {
            entry.walked = Some(walked);
        }
    }

    pub fn get(&self, uid: &str) -> Option<&Entry> {
        self.0.get(uid)
    }

    pub fn entries(&self) -> impl Iterator<Item = &Entry> {
        self.0.values()
    }

    pub fn has_deleted(&self) -> bool {
        self.entries().any(|entry| entry.pod.deletion.is_some())
    }

    /// Drops `measured` once both its object and its processes have been gone for a while.
    pub fn retire(&mut self, measured: &policy::MeasuredPod, is_victim: bool, now: Instant) {
        let Some(entry) = self.0.get_mut(&measured.uid) else { return };
        let gone =
            measured.deletion.is_some_and(|it| it.removed) && measured.life != Liveness::Running;
        entry.empty_since = gone.then(|| entry.empty_since.unwrap_or(now));
        let linger = if is_victim { VICTIM_LINGER } else { LINGER };
        if entry.empty_since.is_some_and(|since| now >= since + linger) {
            self.0.remove(&measured.uid);
        }
    }
}
