//! The fields of a Pod object that are read at all. serde skips the rest without keeping it.

use std::collections::BTreeMap;

use jiff::Timestamp;
use k8s_openapi::api::core::v1::Toleration;
use serde::Deserialize;
use serde::de::IgnoredAny;

use super::resources::{Amounts, Resources, WireQuantity};

#[derive(Deserialize)]
pub struct Wire {
    pub metadata: Metadata,
    #[serde(default)]
    pub spec: Spec,
    #[serde(default)]
    pub status: Status,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Metadata {
    pub uid: String,
    pub namespace: String,
    pub name: String,
    pub labels: BTreeMap<String, String>,
    pub annotations: Annotations,
    pub owner_references: Vec<Owner>,
    pub finalizers: Vec<String>,
    pub creation_timestamp: Option<Timestamp>,
    pub deletion_timestamp: Option<Timestamp>,
    pub deletion_grace_period_seconds: Option<i64>,
}

#[derive(Default, Deserialize)]
pub struct Annotations {
    #[serde(rename = "kubernetes.io/config.mirror")]
    pub mirror: Option<String>,
    #[serde(rename = "gracecap/last-call")]
    pub last_call: Option<String>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Owner {
    pub api_version: String,
    pub kind: String,
    pub name: String,
    pub uid: String,
    pub controller: bool,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Spec {
    pub priority: i32,
    pub restart_policy: String,
    #[serde(rename = "hostPID")]
    pub host_pid: bool,
    pub runtime_class_name: Option<String>,
    pub termination_grace_period_seconds: i64,
    pub init_containers: Vec<ContainerSpec>,
    pub containers: Vec<ContainerSpec>,
    pub resources: Resources,
    pub overhead: Amounts,
    pub volumes: Vec<Volume>,
    pub tolerations: Vec<Toleration>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ContainerSpec {
    pub name: String,
    pub restart_policy: String,
    pub restart_policy_rules: Vec<IgnoredAny>,
    pub resources: Resources,
    pub lifecycle: Lifecycle,
    pub security_context: SecurityContext,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct SecurityContext {
    pub privileged: bool,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Lifecycle {
    pub pre_stop: Option<Hook>,
    pub stop_signal: String,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Hook {
    pub sleep: Sleep,
    pub exec: Option<IgnoredAny>,
    pub http_get: Option<IgnoredAny>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Sleep {
    pub seconds: i64,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Volume {
    pub name: String,
    pub empty_dir: Option<EmptyDirSource>,
    /// A generic ephemeral volume has a claim too, but under another key, and it goes with its pod.
    pub persistent_volume_claim: Option<IgnoredAny>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct EmptyDirSource {
    pub medium: String,
    pub size_limit: Option<WireQuantity>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Status {
    pub phase: String,
    pub conditions: Vec<Condition>,
    pub init_container_statuses: Vec<ContainerStatus>,
    pub container_statuses: Vec<ContainerStatus>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Condition {
    pub r#type: String,
    pub status: String,
    pub reason: String,
    pub message: String,
    pub last_transition_time: Option<Timestamp>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ContainerStatus {
    pub name: String,
    /// As in `containerd://<id>`.
    #[serde(rename = "containerID")]
    pub container_id: String,
    pub state: ContainerState,
    /// These two have what the kubelet has granted, which lags the spec while a resize waits.
    pub allocated_resources: Option<Amounts>,
    pub resources: Option<Resources>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct ContainerState {
    pub terminated: Option<Exit>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Exit {
    pub exit_code: i32,
    #[serde(rename = "containerID")]
    pub container_id: String,
}
