//! The rule Limit: the storage limits for which the kubelet evicts a pod, pressure or not. It
//! would hang on a terminating pod that has passed one.

/// Which limits this node's kubelet enforces.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum StorageLimits {
    /// `localStorageCapacityIsolation` is off.
    #[default]
    None,
    /// Those of emptyDirs, of the whole pod and of its regular containers.
    WithoutSidecars,
    WithSidecars,
}

/// A pod's disk usage in bytes, in the parts that limits are set on.
#[derive(Clone, Debug, Default)]
pub struct Storage {
    pub limit: Option<u64>,
    pub empty_dirs: Vec<VolumeStorage>,
    pub config_maps: u64,
    pub containers: Vec<ContainerStorage>,
}

#[derive(Clone, Debug)]
pub struct VolumeStorage {
    pub name: String,
    pub used: u64,
    pub limit: Option<u64>,
}

#[derive(Clone, Debug)]
pub struct ContainerStorage {
    pub name: String,
    pub kind: ContainerKind,
    pub is_running: bool,
    pub logs: u64,
    pub layer: u64,
    pub layer_is_on_nodefs: bool,
    pub limit: Option<u64>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ContainerKind {
    Regular,
    Sidecar,
    Init,
}

/// A storage limit that a pod has passed.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Overrun {
    pub what: String,
    pub used: u64,
    pub limit: u64,
}

impl Storage {
    /// The first limit passed, in the kubelet's order.
    pub fn overrun(&self, enforced: StorageLimits) -> Option<Overrun> {
        if enforced == StorageLimits::None {
            return None;
        }
        // The kubelet has no statistics for a container that has exited.
        let running = || self.containers.iter().filter(|container| container.is_running);
        let empty_dirs = self.empty_dirs.iter();
        let total = (empty_dirs.clone().map(|dir| dir.used))
            .chain(running().flat_map(|container| [container.logs, container.layer]))
            .fold(self.config_maps, u64::saturating_add);
        let containers = running().filter(|container| match container.kind {
            ContainerKind::Regular => true,
            ContainerKind::Sidecar => enforced == StorageLimits::WithSidecars,
            ContainerKind::Init => false,
        });
        let containers = containers.filter_map(|container| {
            // With images on a disk of their own, the kubelet leaves the writable layer out.
            let layer = if container.layer_is_on_nodefs { container.layer } else { 0 };
            let used = container.logs.saturating_add(layer);
            over(format!("container {}", container.name), used, container.limit)
        });
        empty_dirs
            .filter_map(|dir| over(format!("emptyDir {}", dir.name), dir.used, dir.limit))
            .chain(over("ephemeral storage".into(), total, self.limit))
            .chain(containers)
            .next()
    }
}

fn over(what: String, used: u64, limit: Option<u64>) -> Option<Overrun> {
    match limit {
        Some(limit) if limit > 0 && used > limit => Some(Overrun { what, used, limit }),
        _ => None,
    }
}
