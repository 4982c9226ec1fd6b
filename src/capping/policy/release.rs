//! What a pod is about to give back, so that one shortfall never takes two pods.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use super::shortage::Shortages;
use super::{Liveness, MeasuredPod, Resource};

/// How long a pod may take to give a resource back before the agent stops counting on it.
pub fn patience(resource: Resource) -> Duration {
    // Memory returns as processes die; disk only when the kubelet tears the pod down. Each is ten
    // times what that takes on the lab's node.
    Duration::from_secs(if resource.is_disk() { 60 } else { 15 })
}

/// How long the node's signal may trail behind what a pod has given back.
fn signal_lag(resource: Resource) -> Duration {
    // The kernel batches memory counters for a moment, and frees a removed file's blocks later.
    Duration::from_millis(if resource.is_disk() { 4_000 } else { 500 })
}

/// What is remembered of a pod that was seen running.
#[derive(Clone, Debug, Default)]
pub struct Release {
    exited_at: Option<Instant>,
    peaks: BTreeMap<Resource, Peak>,
}

/// The highest usage of the last one to two `signal_lag`s.
#[derive(Clone, Debug)]
struct Peak {
    older: u64,
    newer: u64,
    turned_at: Instant,
    /// When the usage was last known, or else first asked for.
    known_at: Instant,
}

impl Release {
    pub fn note(&mut self, pod: &MeasuredPod, shortages: &Shortages, now: Instant) {
        self.exited_at =
            (pod.liveness() != Liveness::Running).then(|| self.exited_at.unwrap_or(now));
        for resource in shortages.current().iter().map(|shortage| shortage.resource()) {
            let fresh = Peak { older: 0, newer: 0, turned_at: now, known_at: now };
            let peak = self.peaks.entry(resource).or_insert(fresh);
            if now >= peak.turned_at + signal_lag(resource) {
                *peak = Peak { older: peak.newer, newer: 0, turned_at: now, ..*peak };
            }
            if let Some(held) = pod.holds(resource) {
                peak.newer = peak.newer.max(held);
                peak.known_at = now;
            }
        }
    }

    /// Whether the wait for a measurement has gone on too long to hold up a decision.
    pub fn is_unmeasurable(&self, resource: Resource, now: Instant) -> bool {
        self.peaks.get(&resource).is_some_and(|peak| now >= peak.known_at + patience(resource))
    }

    /// A signal that has recovered shows the release; to count it again would hide new pressure.
    pub fn forget_recovered(&mut self, shortages: &Shortages) {
        self.peaks.retain(|resource, _| shortages.concern(*resource));
    }

    /// What will come back without another victim. `deadline` is the pod's, if it counts.
    pub fn about_to_return(
        &self,
        pod: &MeasuredPod,
        deadline: Option<Instant>,
        resource: Resource,
        now: Instant,
    ) -> u64 {
        let Some(left_at) = self.exited_at.into_iter().chain(deadline).min() else { return 0 };
        let held = pod.holds(resource).unwrap_or_default();
        let peak = self.peaks.get(&resource).map_or(0, |peak| peak.older.max(peak.newer));
        let just_released = peak.saturating_sub(held);
        // Memory that outlives the processes is a tmpfs, which goes with the volumes.
        let needs_teardown = resource.is_disk() || self.exited_at.is_some();
        let from = match pod.termination.and_then(|it| it.sleeps_until) {
            Some(until) if needs_teardown => until.max(left_at),
            _ => left_at,
        };
        let is_on_its_way =
            now < from + patience(resource) && !(needs_teardown && pod.is_sleeping(now));
        if is_on_its_way {
            pod.would_free(resource, now).saturating_add(just_released)
        } else {
            just_released
        }
    }
}
