//! A pod, cut down to what the agent needs.

mod cut_down;
mod resources;
mod stopping;
#[cfg(test)]
pub mod tests;
mod wire;

use std::time::{Duration, Instant};

use jiff::{SignedDuration, Timestamp};
use k8s_openapi::api::core::v1::Toleration;

use super::Exclusions;
use super::clock::ServerClock;
pub use resources::Request;
pub use stopping::Stopping;
pub(super) use wire::Wire;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Pod {
    pub uid: String,
    pub namespace: String,
    pub name: String,
    pub deletion: Option<Deletion>,
    /// Not kept once its proof is gone: a kubelet that restarts may take the pod up again.
    pub stopping: Option<Stopping>,
    pub excluded: bool,
    /// For a mirror pod, its static pod's config hash.
    pub mirror_of: Option<String>,
    /// The name of the DaemonSet that controls the pod.
    pub daemonset: Option<String>,
    pub ready: bool,
    /// Succeeded or Failed.
    pub finished: bool,
    /// Its containers may run in a sandbox or a virtual machine.
    pub has_runtime_class: bool,
    pub priority: i32,
    pub grace_period_seconds: i64,
    /// The longest native `preStop.sleep`.
    pub pre_stop_sleep_seconds: u64,
    pub memory_request: Request,
    pub storage_request: Request,
    pub storage_limit: Option<u64>,
    /// The disk-backed ones.
    pub empty_dirs: Vec<EmptyDir>,
    pub containers: Vec<Container>,
    /// Those that can match a `NoExecute` taint.
    pub tolerations: Vec<Toleration>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct EmptyDir {
    pub name: String,
    pub size_limit: Option<u64>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Container {
    pub name: String,
    /// The runtime's id, once the pod's status shows it.
    pub id: Option<String>,
    pub storage_limit: Option<u64>,
    pub is_init: bool,
    /// An init container that runs beside the others.
    pub is_sidecar: bool,
    /// It has a preStop hook, or is a sidecar, which the kubelet stops last.
    pub may_lack_sigterm: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Deletion {
    /// As the object has them. `None` once the object is gone.
    pub stored: Option<StoredDeletion>,
    /// No earlier than the first delete really was.
    pub first_at: Instant,
    /// No earlier than the server's clock reaches the `deletionTimestamp`.
    pub ends_at: Instant,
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
}

impl Pod {
    /// `known` is what was last seen under this UID.
    pub(super) fn new(
        wire: Wire,
        known: Option<&Self>,
        exclusions: &Exclusions,
        clock: Option<ServerClock>,
        now: Instant,
    ) -> Self {
        let (mut pod, stored) = wire.into_pod(exclusions, now);
        if let Some((stopping, before)) =
            pod.stopping.as_mut().zip(known.and_then(|it| it.stopping))
        {
            stopping.since = before.since;
        }
        let known = known.and_then(|known| known.deletion);
        pod.deletion = match stored {
            Some(stored) if known.is_none_or(|known| known.stored != Some(stored)) => {
                let instant_of = |time| clock?.instant_of(time?);
                // The timestamp has lost its fraction, so the delete was up to 1 s after it says.
                let first_at = instant_of(stored.timestamp_with(1)).map_or(now, |at| at.min(now));
                let was = known.and_then(|known| known.stored).map(|stored| stored.period);
                let ends_at = instant_of(Some(stored.timestamp));
                Some(Deletion {
                    stored: Some(stored),
                    // From 1.33, a shortening into the past overwrites the start.
                    first_at: known.map_or(first_at, |known| known.first_at.min(first_at)),
                    ends_at: ends_at.unwrap_or(now),
                    shortened: ends_at.is_some()
                        && stored.period < was.unwrap_or(0).max(pod.grace_period_seconds),
                })
            }
            _ => known,
        };
        pod
    }

    /// The same pod once its object is gone. Its processes may well live on.
    pub fn removed(&self, now: Instant) -> Self {
        let first_at = self.deletion.map_or(now, |deletion| deletion.first_at);
        let deletion = Deletion { stored: None, first_at, ends_at: now, shortened: true };
        Self { deletion: Some(deletion), ..self.clone() }
    }

    pub fn is_terminating(&self) -> bool {
        self.deletion.is_some() || self.stopping.is_some()
    }

    /// No earlier than the kubelet began to stop it.
    pub fn terminating_since(&self) -> Option<Instant> {
        self.stopping
            .map(|it| it.since)
            .into_iter()
            .chain(self.deletion.map(|it| it.first_at))
            .min()
    }

    /// When its grace period is over, as its object shows it. No earlier than that really is.
    pub fn own_deadline(&self) -> Option<Instant> {
        let period = Duration::from_secs(self.grace_period_seconds.try_into().unwrap_or_default());
        self.deletion.map(|it| it.ends_at).or_else(|| self.stopping?.since.checked_add(period))
    }

    pub fn path(&self) -> String {
        format!("{}/{}", self.namespace, self.name)
    }
}
