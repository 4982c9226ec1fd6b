//! This node's CSINode object: the storage drivers that have registered with the kubelet.

use serde::Deserialize;
use tokio::sync::watch;

use super::owners::Owners;
use super::{Cluster, Collection, Seen};

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(from = "Wire")]
pub struct CsiNode {
    /// The UID of the Node that it was made for.
    pub owner: Option<String>,
    pub drivers: Vec<CsiDriver>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct CsiDriver {
    pub name: String,
    /// Whether `allocatable.count` is there.
    pub has_volume_limit: bool,
}

impl CsiNode {
    pub const COLLECTION: Collection = Collection {
        api: "/apis/storage.k8s.io/v1",
        resource: "csinodes",
        node_field: "metadata.name",
    };
}

impl Cluster {
    /// Starts the watch on this node's CSINode.
    pub fn watch_csi_node(&self) -> watch::Receiver<Seen<CsiNode>> {
        let (sender, receiver) = watch::channel(Seen::NotYet);
        tokio::spawn(self.clone().watch(CsiNode::COLLECTION, move |change| {
            sender.send_replace(change.into());
        }));
        receiver
    }
}

#[derive(Deserialize)]
struct Wire {
    metadata: Owners,
    spec: Spec,
}

#[derive(Deserialize)]
struct Spec {
    drivers: Option<Vec<Driver>>,
}

#[derive(Deserialize)]
struct Driver {
    name: String,
    allocatable: Option<Allocatable>,
}

#[derive(Deserialize)]
struct Allocatable {
    count: Option<i64>,
}

impl From<Wire> for CsiNode {
    fn from(Wire { metadata, spec }: Wire) -> Self {
        let drivers = spec.drivers.into_iter().flatten().map(|driver| CsiDriver {
            name: driver.name,
            has_volume_limit: driver.allocatable.is_some_and(|limit| limit.count.is_some()),
        });
        Self { owner: metadata.uid_of("Node"), drivers: drivers.collect() }
    }
}
