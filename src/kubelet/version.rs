//! What the kubelet does differently from one version to the next.

/// The first minor version of 1.x with each behaviour. Its source is `pkg/kubelet/eviction` of
/// kubernetes/kubernetes.
mod since {
    /// `memory.available` leaves out the hugepage pool (the feature `HugepageAwareEviction`).
    pub const SUBTRACTS_HUGEPAGES: u32 = 37;
    /// A sidecar's own `ephemeral-storage` limit is enforced (pull request 138462).
    pub const LIMITS_SIDECAR_STORAGE: u32 = 37;
}

/// An unknown version has none of the newer behaviours, each of which can only end more pods.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct KubeletVersion {
    minor: Option<u32>,
}

impl KubeletVersion {
    /// From the Node's status, as in `v1.34.3-eks-1`.
    pub fn parse(text: &str) -> Self {
        Self { minor: text.split('.').nth(1).and_then(|minor| minor.parse().ok()) }
    }

    pub fn subtracts_hugepages(self) -> bool {
        self.minor >= Some(since::SUBTRACTS_HUGEPAGES)
    }

    pub fn limits_sidecar_storage(self) -> bool {
        self.minor >= Some(since::LIMITS_SIDECAR_STORAGE)
    }
}
