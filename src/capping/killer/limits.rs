//! The storage limits for which the kubelet evicts a pod, pressure or not.

use crate::capping::policy::Overrun;
use crate::cluster::Pod;
use crate::host::PodDisk;

/// The first limit passed, in the kubelet's order. `node_device` is that of nodefs.
pub fn overrun(pod: &Pod, disk: &PodDisk, node_device: Option<u64>) -> Option<Overrun> {
    let over = |what: String, used: u64, limit: Option<u64>| {
        limit.filter(|limit| *limit > 0 && used > *limit).map(|limit| Overrun { what, used, limit })
    };
    let empty_dirs = pod.empty_dirs.iter().filter_map(|dir| {
        over(
            format!("emptyDir {}", dir.name),
            disk.empty_dirs.get(&dir.name)?.bytes,
            dir.size_limit,
        )
    });
    let total = disk.parts().map(|part| part.bytes).sum();
    let whole_pod = over("ephemeral storage".into(), total, pod.storage_limit);
    let containers = pod.containers.iter().filter_map(|container| {
        // With images on a disk of their own, the kubelet leaves the writable layer out.
        let layer = container.id.as_ref().and_then(|id| disk.layers.get(id));
        let layer = layer.filter(|layer| Some(layer.device) == node_device);
        let used = layer.into_iter().chain(disk.logs.get(&container.name)).map(|it| it.bytes).sum();
        over(format!("container {}", container.name), used, container.storage_limit)
    });
    empty_dirs.chain(whole_pod).chain(containers).next()
}
