//! A pod, cut down to what the agent needs.

mod cut_down;
mod deletion;
mod last_call;
mod resources;
mod stopping;
#[cfg(test)]
pub mod tests;
mod wire;

use std::time::{Duration, Instant};

use jiff::Timestamp;
use k8s_openapi::api::core::v1::Toleration;

use super::clock::ServerClock;
use super::{Controller, Exclusions};
pub(super) use cut_down::Parsed;
pub use deletion::{Deletion, StoredDeletion};
pub use last_call::Call;
pub use resources::Request;
pub use stopping::Stopping;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Pod {
    pub uid: String,
    pub namespace: String,
    pub name: String,
    pub created_at: Option<Timestamp>,
    pub deletion: Option<Deletion>,
    /// Not kept once its proof is gone: a kubelet that restarts may take the pod up again.
    pub stopping: Option<Stopping>,
    pub excluded: bool,
    /// `--enforce-namespace` leaves its namespace out.
    pub is_dry_run: bool,
    /// A StatefulSet owns or owned it or it mounts a claim, and the operator does not count it as stateless.
    pub is_stateful: bool,
    /// For a mirror pod, its static pod's config hash.
    pub mirror_of: Option<String>,
    pub finalizers: Vec<String>,
    pub controller: Option<Box<Controller>>,
    pub ready: bool,
    /// When `ready` last changed, by its node's clock.
    pub ready_since: Option<Timestamp>,
    /// Succeeded or Failed.
    pub finished: bool,
    /// A regular container has exited as SIGKILL makes it, whoever sent that.
    pub was_killed: bool,
    /// The kubelet has evicted it because the node was short.
    pub is_evicted: bool,
    /// Its containers may run in a sandbox or a virtual machine.
    pub has_runtime_class: bool,
    /// It is privileged, and has a pid namespace of its own, as Docker in Docker does.
    pub may_run_containers: bool,
    pub priority: i32,
    pub grace_period_seconds: i64,
    /// The period of its first delete, which the kubelet keeps. `None` unless the agent saw that.
    pub first_period: Option<i64>,
    /// The longest native `preStop.sleep`.
    pub pre_stop_sleep_seconds: u64,
    /// The signals that it asks for before a kill, or else what is wrong with its annotation.
    pub last_call: Option<Result<Vec<Call>, String>>,
    pub memory_request: Request,
    /// It can take no more memory than it has requested.
    pub has_reserved_memory: bool,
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
    /// In place of SIGTERM.
    pub stop_signal: Option<i32>,
    pub has_exec_hook: bool,
    pub has_http_hook: bool,
    pub is_init: bool,
    /// An init container that runs beside the others.
    pub is_sidecar: bool,
    /// It has a preStop hook, or is a sidecar, which the kubelet stops last.
    pub may_lack_sigterm: bool,
}

impl Pod {
    /// `known` is what was last seen under this UID.
    pub(super) fn new(
        parsed: Parsed,
        known: Option<&Self>,
        exclusions: &Exclusions,
        clock: Option<ServerClock>,
        now: Instant,
    ) -> Self {
        let Parsed { mut pod, stored, labels } = parsed;
        pod.excluded = exclusions.exclude(&pod.namespace, &labels);
        pod.is_dry_run = exclusions.is_dry_run_in(&pod.namespace);
        pod.is_stateful &= !exclusions.count_as_stateless(&labels);
        if let Some(stopping) = &mut pod.stopping {
            stopping.since = known.and_then(|it| it.stopping).map_or(now, |before| before.since);
        }
        pod.first_period = known.and_then(|known| match known.is_terminating() {
            true => known.first_period,
            false => stored.map(|it| it.period).filter(|period| *period > 0),
        });
        // A restore of etcd can take a deletion back, so none outlasts the object's own.
        pod.deletion = stored.map(|stored| {
            let unchanged = known.and_then(|it| it.deletion).filter(|it| it.stored == Some(stored));
            unchanged.unwrap_or_else(|| Deletion::new(stored, &pod, known, clock, now))
        });
        pod
    }

    /// The same pod once its object is gone. Its processes may well live on.
    pub fn removed(&self, now: Instant) -> Self {
        let first_at = self.deletion.map_or(now, |deletion| deletion.first_at);
        let deletion =
            Deletion { stored: None, first_at, ends_at: now, counted_from: None, shortened: true };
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

    /// When the kubelet's own timer runs out, at the latest. A second delete does not move it.
    pub fn kubelets_deadline(&self) -> Option<Instant> {
        let period = self.first_period.unwrap_or(self.grace_period_seconds).max(0);
        let period = Duration::from_secs(u32::try_from(period).unwrap_or(u32::MAX).into());
        let stored_end = self.deletion.filter(|it| it.stored.is_some()).map(|it| it.ends_at);
        Some(self.terminating_since()? + period).max(stored_end)
    }

    /// A static pod's cgroup is named for the hash that its mirror has.
    pub fn cgroup_uid(&self) -> &str {
        self.mirror_of.as_deref().unwrap_or(&self.uid)
    }

    pub fn path(&self) -> String {
        format!("{}/{}", self.namespace, self.name)
    }
}
