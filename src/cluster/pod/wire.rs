//! The fields of a Pod object that are read at all. serde skips the rest without keeping it.

use std::collections::BTreeMap;

use jiff::Timestamp;
use k8s_openapi::api::core::v1::Toleration;
use serde::Deserialize;

use super::resources::{Amounts, Request, Resources, WireQuantity};
use super::{Container, EmptyDir, Pod, StoredDeletion};
use crate::cluster::Exclusions;

#[derive(Deserialize)]
pub struct Wire {
    metadata: Metadata,
    #[serde(default)]
    spec: Spec,
    #[serde(default)]
    status: Status,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Metadata {
    uid: String,
    namespace: String,
    name: String,
    labels: BTreeMap<String, String>,
    annotations: Annotations,
    owner_references: Vec<Owner>,
    deletion_timestamp: Option<Timestamp>,
    deletion_grace_period_seconds: Option<i64>,
}

#[derive(Default, Deserialize)]
struct Annotations {
    #[serde(rename = "kubernetes.io/config.mirror")]
    mirror: Option<String>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Owner {
    api_version: String,
    kind: String,
    name: String,
    controller: bool,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Spec {
    priority: i32,
    termination_grace_period_seconds: i64,
    init_containers: Vec<ContainerSpec>,
    containers: Vec<ContainerSpec>,
    resources: Resources,
    overhead: Amounts,
    volumes: Vec<Volume>,
    tolerations: Vec<Toleration>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct ContainerSpec {
    name: String,
    restart_policy: String,
    resources: Resources,
    lifecycle: Lifecycle,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Lifecycle {
    pre_stop: Option<Hook>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Hook {
    sleep: Sleep,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Sleep {
    seconds: i64,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Volume {
    name: String,
    empty_dir: Option<EmptyDirSource>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct EmptyDirSource {
    medium: String,
    size_limit: Option<WireQuantity>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Status {
    phase: String,
    conditions: Vec<Condition>,
    init_container_statuses: Vec<ContainerStatus>,
    container_statuses: Vec<ContainerStatus>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Condition {
    r#type: String,
    status: String,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct ContainerStatus {
    name: String,
    /// As in `containerd://<id>`.
    #[serde(rename = "containerID")]
    container_id: String,
    /// These two have what the kubelet has granted, which lags the spec while a resize waits.
    allocated_resources: Option<Amounts>,
    resources: Option<Resources>,
}

impl Wire {
    pub fn uid(&self) -> &str {
        &self.metadata.uid
    }

    pub fn stored_deletion(&self) -> Option<StoredDeletion> {
        let period = self.metadata.deletion_grace_period_seconds.unwrap_or_default();
        Some(StoredDeletion { timestamp: self.metadata.deletion_timestamp?, period })
    }

    pub(super) fn into_pod(self, exclusions: &Exclusions) -> (Pod, Option<StoredDeletion>) {
        let stored = self.stored_deletion();
        let Self { metadata, spec, status } = self;
        let is_daemonset = |it: &Owner| {
            it.controller && it.kind == "DaemonSet" && it.api_version.starts_with("apps/")
        };
        let hooks = spec.all_containers().filter_map(|it| it.lifecycle.pre_stop.as_ref());
        let sleep = hooks.map(|hook| hook.sleep.seconds).max().unwrap_or_default();
        let pod = Pod {
            deletion: None,
            excluded: exclusions.exclude(&metadata.namespace, &metadata.labels),
            mirror_of: metadata.annotations.mirror,
            daemonset: metadata.owner_references.into_iter().find(is_daemonset).map(|it| it.name),
            ready: status.conditions.iter().any(|it| it.r#type == "Ready" && it.status == "True"),
            finished: matches!(status.phase.as_str(), "Succeeded" | "Failed"),
            priority: spec.priority,
            grace_period_seconds: spec.termination_grace_period_seconds,
            pre_stop_sleep_seconds: sleep.try_into().unwrap_or_default(),
            memory_request: spec.total(|it| it.memory, |it| it.allocated(&status)),
            storage_request: spec.total(|it| it.storage, |it| &it.resources.requests),
            storage_limit: Some(
                spec.total(|it| it.storage, |it| &it.resources.limits).with_sidecars,
            )
            .filter(|limit| *limit > 0),
            containers: (spec.init_containers.iter().map(|it| it.with_status(true, &status)))
                .chain(spec.containers.iter().map(|it| it.with_status(false, &status)))
                .collect(),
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
        (pod, stored)
    }
}

impl Spec {
    fn all_containers(&self) -> impl Iterator<Item = &ContainerSpec> {
        self.init_containers.iter().chain(&self.containers)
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
    /// A name is unique among all of a pod's containers.
    fn of(&self, container: &ContainerSpec) -> Option<&ContainerStatus> {
        let mut all = self.init_container_statuses.iter().chain(&self.container_statuses);
        all.find(|it| it.name == container.name)
    }
}

impl ContainerSpec {
    fn is_sidecar(&self) -> bool {
        self.restart_policy == "Always"
    }

    fn allocated<'a>(&'a self, status: &'a Status) -> &'a Amounts {
        let granted = status.of(self).and_then(|own| {
            own.allocated_resources.as_ref().or(own.resources.as_ref().map(|it| &it.requests))
        });
        granted.unwrap_or(&self.resources.requests)
    }

    fn with_status(&self, is_init: bool, status: &Status) -> Container {
        let (own, is_sidecar) = (status.of(self), is_init && self.is_sidecar());
        Container {
            name: self.name.clone(),
            id: own.and_then(|own| Some(own.container_id.split_once("://")?.1.to_owned())),
            storage_limit: self.resources.limits.storage.map(|limit| limit.0),
            is_init,
            is_sidecar,
            may_lack_sigterm: self.lifecycle.pre_stop.is_some() || is_sidecar,
        }
    }
}

impl Volume {
    fn on_disk(&self) -> Option<EmptyDir> {
        let source = self.empty_dir.as_ref().filter(|source| source.medium.is_empty())?;
        Some(EmptyDir { name: self.name.clone(), size_limit: source.size_limit.map(|it| it.0) })
    }
}
