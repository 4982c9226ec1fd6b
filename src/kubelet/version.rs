//! What the kubelet does differently from one version to the next. Nothing else goes by its version.

use std::collections::BTreeMap;

/// The kubelet's `featureGates`, as far as someone has set them.
pub type FeatureGates = BTreeMap<String, bool>;

/// How this node's kubelet measures and ranks.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Behaviour {
    /// A pod's request includes its sidecars'.
    pub counts_sidecar_requests: bool,
    /// Pod-level resources replace every request of the pod's containers.
    pub counts_pod_level_requests: bool,
    /// `memory.available` and its capacity leave out the hugepage pool.
    pub subtracts_hugepages: bool,
    /// A sidecar's own `ephemeral-storage` limit is enforced.
    pub limits_sidecar_storage: bool,
}

/// An unknown version counts as the oldest.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct KubeletVersion {
    minor: Option<u32>,
}

impl KubeletVersion {
    /// From the Node's status, as in `v1.34.3-eks-1`.
    pub fn parse(text: &str) -> Self {
        Self { minor: text.split('.').nth(1).and_then(|minor| minor.parse().ok()) }
    }

    /// Each row has the first minor version, and its source in kubernetes/kubernetes.
    pub fn behaviour(self, gates: &FeatureGates) -> Behaviour {
        let since = |minor| self.minor >= Some(minor);
        let is_on = |gate| gates.get(gate) != Some(&false);
        Behaviour {
            // These two are `GetResourceRequestQuantity` in pkg/api/v1/resource/helpers.go.
            counts_sidecar_requests: since(34),
            counts_pod_level_requests: since(34) && is_on("PodLevelResources"),
            // `adjustForHugePages` in pkg/kubelet/server/stats/summary.go.
            subtracts_hugepages: since(37) && is_on("HugepageAwareEviction"),
            // pkg/kubelet/eviction/eviction_manager.go, since pull request 138462.
            limits_sidecar_storage: since(37),
        }
    }
}
