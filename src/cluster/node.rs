//! This node's Node object, cut down to what the agent needs.

use std::collections::BTreeMap;
use std::fmt;
use std::net::{IpAddr, SocketAddr};

use jiff::Timestamp;
use k8s_openapi::api::core::v1::Toleration;
use kube::api::{GetParams, Patch, PatchParams};
use serde::Deserialize;
use tokio::sync::watch;

use super::{ApiError, Cluster, Collection, Seen};

const MISSING: &str = "node";

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(from = "Wire")]
pub struct Node {
    pub uid: String,
    pub name: String,
    pub resource_version: String,
    pub created_at: Option<Timestamp>,
    pub labels: BTreeMap<String, String>,
    /// In the server's order, which a patch's indexes rely on.
    pub taints: Vec<Taint>,
    /// Each condition's status, by type.
    pub conditions: BTreeMap<String, String>,
    pub kubelet_address: Option<SocketAddr>,
    pub kubelet_version: String,
    pub boot_id: String,
    /// The arguments that k3s runs with, as a JSON list.
    pub k3s_args: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Taint {
    pub key: String,
    pub value: String,
    pub effect: String,
    pub time_added: Option<String>,
}

impl Node {
    pub const COLLECTION: Collection =
        Collection { api: "/api/v1", resource: "nodes", node_field: "metadata.name" };
}

pub fn tolerates(toleration: &Toleration, taint: &Taint) -> bool {
    let Toleration { key, effect, operator, value, .. } = toleration;
    let [key, effect, operator, value] =
        [key, effect, operator, value].map(|field| field.as_deref().unwrap_or_default());
    let numbers = || taint.value.parse::<i64>().ok().zip(value.parse::<i64>().ok());
    (key.is_empty() || key == taint.key)
        && (effect.is_empty() || effect == taint.effect)
        && match operator {
            "" | "Equal" => value == taint.value,
            "Gt" => numbers().is_some_and(|(actual, bound)| actual > bound),
            "Lt" => numbers().is_some_and(|(actual, bound)| actual < bound),
            // `Exists`, or an operator newer than the agent, which must not cost a pod.
            _ => true,
        }
}

impl fmt::Display for Taint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.key, self.effect)
    }
}

impl Cluster {
    /// Starts the watch on this node.
    pub fn watch_node(&self) -> watch::Receiver<Seen<Node>> {
        let (sender, receiver) = watch::channel(Seen::NotYet);
        let cluster = self.clone();
        tokio::spawn(self.clone().watch(Node::COLLECTION, move |change| {
            let (node, name) = (Seen::from(change), cluster.node_name());
            match node.get() {
                Some(_) => cluster.health().clear(MISSING),
                None => cluster.health().warn(
                    MISSING,
                    format_args!("there is no Node {name}; waiting for it (is --node-name right?)"),
                ),
            }
            sender.send_replace(node);
        }));
        receiver
    }

    /// A consistent read. `None` if there is no such Node.
    pub async fn get_node(&self) -> Result<Option<Node>, ApiError> {
        let request = Node::COLLECTION.request().get(self.node_name(), &GetParams::default());
        match self.call("get_nodes", request).await {
            Err(error) if error.code == Some(404) => Ok(None),
            answer => answer.map(Some),
        }
    }

    /// A failure is not counted, since only the caller can tell whether it was a lost race.
    pub async fn patch_node(&self, patch: json_patch::Patch) -> Result<Node, ApiError> {
        let (params, patch) = (PatchParams::default(), Patch::<()>::Json(patch));
        self.call_uncounted(Node::COLLECTION.request().patch(self.node_name(), &params, &patch))
            .await
    }
}

#[derive(Deserialize)]
struct Wire {
    metadata: Metadata,
    #[serde(default)]
    spec: Spec,
    #[serde(default)]
    status: Status,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Metadata {
    uid: String,
    resource_version: String,
    #[serde(default)]
    name: String,
    creation_timestamp: Option<Timestamp>,
    #[serde(default)]
    labels: BTreeMap<String, String>,
    #[serde(default)]
    annotations: Annotations,
}

#[derive(Default, Deserialize)]
struct Annotations {
    #[serde(rename = "k3s.io/node-args")]
    k3s_args: Option<String>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Spec {
    taints: Vec<Taint>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Status {
    conditions: Vec<Typed>,
    addresses: Vec<Typed>,
    daemon_endpoints: BTreeMap<String, Endpoint>,
    node_info: NodeInfo,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct NodeInfo {
    kubelet_version: String,
    #[serde(rename = "bootID")]
    boot_id: String,
}

/// A condition or an address.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Typed {
    r#type: String,
    #[serde(alias = "status", alias = "address")]
    value: String,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
struct Endpoint {
    port: i64,
}

impl From<Wire> for Node {
    fn from(Wire { metadata, spec, status }: Wire) -> Self {
        let mut internal = status.addresses.iter().filter(|address| address.r#type == "InternalIP");
        let port = status.daemon_endpoints.get("kubeletEndpoint").map(|endpoint| endpoint.port);
        let port = port.and_then(|port| u16::try_from(port).ok()).filter(|port| *port != 0);
        let ip: Option<IpAddr> = internal.find_map(|address| address.value.parse().ok());
        Self {
            uid: metadata.uid,
            name: metadata.name,
            created_at: metadata.creation_timestamp,
            labels: metadata.labels,
            boot_id: status.node_info.boot_id,
            resource_version: metadata.resource_version,
            taints: spec.taints,
            conditions: status.conditions.into_iter().map(|c| (c.r#type, c.value)).collect(),
            kubelet_address: ip.zip(port).map(SocketAddr::from),
            kubelet_version: status.node_info.kubelet_version,
            k3s_args: metadata.annotations.k3s_args,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_the_kubelet_address_and_conditions() {
        let node: Node = serde_json::from_str(
            r#"{"metadata": {"uid": "u", "resourceVersion": "7"}, "spec": {}, "status": {
                "addresses": [{"type": "ExternalIP", "address": "192.0.2.1"},
                              {"type": "InternalIP", "address": "fd00::2"}],
                "conditions": [{"type": "Ready", "status": "True", "lastHeartbeatTime": null}],
                "daemonEndpoints": {"kubeletEndpoint": {"Port": 10250}}}}"#,
        )
        .unwrap();
        assert_eq!(node.kubelet_address, "[fd00::2]:10250".parse().ok());
        assert_eq!(node.conditions["Ready"], "True");
    }
}
