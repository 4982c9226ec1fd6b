//! From the fields of a Pod object to the [`Pod`] that is kept.

use std::time::Instant;

use serde::Deserialize;

use super::resources::{Amounts, Request, WireQuantity};
use super::stopping::{Stopping, proof};
use super::wire::{Condition, ContainerSpec, ContainerStatus, Owner, Spec, Status, Volume, Wire};
use super::{Container, EmptyDir, Pod, StoredDeletion, last_call};
use crate::cluster::Controller;
use crate::syntax::parse_catchable_signal;

/// The exit code of a container that SIGKILL ended.
const KILLED: i32 = 128 + 9;
/// A StatefulSet gives its pods this, and it stays when `--cascade=orphan` takes the owner away.
const STATEFUL_SET_LABEL: &str = "statefulset.kubernetes.io/pod-name";

/// A pod by its object alone. Each item of a list is cut down to this as soon as it is read.
#[derive(Deserialize)]
#[serde(from = "Wire")]
pub struct Parsed {
    pub pod: Pod,
    pub stored: Option<StoredDeletion>,
    /// As `key=value,key=value`, which takes a tenth of a map's room.
    pub labels: String,
}

impl From<Wire> for Parsed {
    fn from(Wire { metadata, spec, status }: Wire) -> Self {
        let period = metadata.deletion_grace_period_seconds.unwrap_or_default();
        let stored =
            metadata.deletion_timestamp.map(|timestamp| StoredDeletion { timestamp, period });
        // Of any API group: OpenKruise and TiDB have StatefulSets of their own, for the same pods.
        let is_stateful = metadata.owner_references.iter().any(|it| it.kind == "StatefulSet")
            || metadata.labels.contains_key(STATEFUL_SET_LABEL)
            || spec.volumes.iter().any(|it| it.persistent_volume_claim.is_some());
        let template_hash = metadata.labels.get("pod-template-hash");
        let controller =
            metadata.owner_references.into_iter().find(|it| it.controller).map(|owner| {
                let Owner { api_version, kind, name, uid, .. } = owner;
                let is_of_a_deployment = kind == "ReplicaSet"
                    && template_hash.is_some_and(|hash| name.ends_with(&format!("-{hash}")));
                Box::new(Controller { api_version, kind, name, uid, is_of_a_deployment })
            });
        let hooks = spec.all_containers().filter_map(|it| it.lifecycle.pre_stop.as_ref());
        let sleep = hooks.map(|hook| hook.sleep.seconds).max().unwrap_or_default();
        let containers: Vec<_> =
            (spec.init_containers.iter().map(|it| it.with_status(true, &status)))
                .chain(spec.containers.iter().map(|it| it.with_status(false, &status)))
                .collect();
        let pod = Pod {
            first_period: None,
            deletion: None,
            stopping: proof(&spec, &status).map(|proof| Stopping { proof, since: Instant::now() }),
            excluded: false,
            is_dry_run: false,
            is_stateful,
            created_at: metadata.creation_timestamp,
            ready_since: status.ready_condition().and_then(|it| it.last_transition_time),
            mirror_of: metadata.annotations.mirror,
            finalizers: metadata.finalizers,
            controller,
            ready: status.ready_condition().is_some_and(|it| it.status == "True"),
            finished: status.is_finished(),
            was_killed: (status.container_statuses.iter())
                .any(|it| it.state.terminated.as_ref().is_some_and(|it| it.exit_code == KILLED)),
            // `status.reason` will not do: the kubelet drops it if the containers exit with 0. The
            // message tells this from a preemption or a shutdown.
            is_evicted: status.conditions.iter().any(|it| {
                it.reason == "TerminationByKubelet" && it.message.starts_with("The node was low on")
            }),
            has_runtime_class: spec.runtime_class_name.is_some(),
            may_run_containers: !spec.host_pid
                && spec.all_containers().any(|it| it.security_context.privileged),
            priority: spec.priority,
            grace_period_seconds: spec.termination_grace_period_seconds,
            pre_stop_sleep_seconds: sleep.try_into().unwrap_or_default(),
            last_call: metadata.annotations.last_call.map(|it| last_call::parse(&it, &containers)),
            memory_request: spec.total(|it| it.memory, |it| it.allocated(&status)),
            has_reserved_memory: spec.has_reserved_memory(&status),
            storage_request: spec.total(|it| it.storage, |it| &it.resources.requests),
            storage_limit: Some(
                spec.total(|it| it.storage, |it| &it.resources.limits).with_sidecars,
            )
            .filter(|limit| *limit > 0),
            containers,
            empty_dirs: spec.volumes.iter().filter_map(Volume::on_disk).collect(),
            tolerations: (spec.tolerations.iter())
                .filter(|it| matches!(it.effect.as_deref(), None | Some("" | "NoExecute")))
                .cloned()
                .collect::<Box<[_]>>()
                .into(),
            uid: metadata.uid,
            namespace: metadata.namespace,
            name: metadata.name,
        };
        let labels = metadata.labels.iter().map(|(key, value)| format!("{key}={value}"));
        Self { pod, stored, labels: Vec::from_iter(labels).join(",") }
    }
}

impl Spec {
    pub(super) fn all_containers(&self) -> impl Iterator<Item = &ContainerSpec> {
        self.init_containers.iter().chain(&self.containers)
    }

    /// A plain init container that has done its work needs no limit. A resize counts once it is granted.
    fn has_reserved_memory(&self, status: &Status) -> bool {
        let memory = |amounts: &Amounts| amounts.memory.map(|it| it.0).filter(|it| *it > 0);
        let is_reserved =
            |limits, requests| memory(limits).is_some_and(|limit| Some(limit) <= memory(requests));
        let is_done = |container: &&ContainerSpec| {
            let exit = status.of(container).and_then(|it| it.state.terminated.as_ref());
            !container.is_sidecar() && exit.is_some_and(|it| it.exit_code == 0)
        };
        let mut running =
            self.init_containers.iter().filter(|it| !is_done(it)).chain(&self.containers);
        is_reserved(&self.resources.limits, &self.resources.requests)
            || (!self.containers.is_empty()
                && running.all(|it| is_reserved(it.limits(status), it.allocated(status))))
    }

    fn total<'a>(
        &'a self,
        resource: fn(&Amounts) -> Option<WireQuantity>,
        of_container: impl Fn(&'a ContainerSpec) -> &'a Amounts,
    ) -> Request {
        let bytes = |amounts| resource(amounts).map_or(0, |it| it.0);
        Request::add_up(
            self.resources.is_set().then(|| bytes(&self.resources.requests)),
            self.init_containers.iter().map(|it| (bytes(of_container(it)), it.is_sidecar())),
            self.containers.iter().map(|it| bytes(of_container(it))),
            resource(&self.overhead),
        )
    }
}

impl Status {
    pub(super) fn is_finished(&self) -> bool {
        matches!(self.phase.as_str(), "Succeeded" | "Failed")
    }

    pub(super) fn ready_condition(&self) -> Option<&Condition> {
        self.conditions.iter().find(|it| it.r#type == "Ready")
    }

    /// A name is unique among all of a pod's containers.
    pub(super) fn of(&self, container: &ContainerSpec) -> Option<&ContainerStatus> {
        let mut all = self.init_container_statuses.iter().chain(&self.container_statuses);
        all.find(|it| it.name == container.name)
    }
}

impl ContainerSpec {
    pub(super) fn is_sidecar(&self) -> bool {
        self.restart_policy == "Always"
    }

    fn allocated<'a>(&'a self, status: &'a Status) -> &'a Amounts {
        let granted = status.of(self).and_then(|own| {
            own.allocated_resources.as_ref().or(own.resources.as_ref().map(|it| &it.requests))
        });
        granted.unwrap_or(&self.resources.requests)
    }

    fn limits<'a>(&'a self, status: &'a Status) -> &'a Amounts {
        &status.of(self).and_then(|own| own.resources.as_ref()).unwrap_or(&self.resources).limits
    }

    fn with_status(&self, is_init: bool, status: &Status) -> Container {
        let (own, is_sidecar) = (status.of(self), is_init && self.is_sidecar());
        let hook = self.lifecycle.pre_stop.as_ref();
        Container {
            name: self.name.clone(),
            id: own.and_then(|own| Some(own.container_id.split_once("://")?.1.to_owned())),
            storage_limit: self.resources.limits.storage.map(|limit| limit.0),
            stop_signal: parse_catchable_signal(&self.lifecycle.stop_signal),
            has_exec_hook: hook.is_some_and(|hook| hook.exec.is_some()),
            has_http_hook: hook.is_some_and(|hook| hook.http_get.is_some()),
            is_init,
            is_sidecar,
            may_lack_sigterm: hook.is_some() || is_sidecar,
        }
    }
}

impl Volume {
    fn on_disk(&self) -> Option<EmptyDir> {
        let source = self.empty_dir.as_ref().filter(|source| source.medium.is_empty())?;
        Some(EmptyDir { name: self.name.clone(), size_limit: source.size_limit.map(|it| it.0) })
    }
}
