//! The kubelet's eviction order.

use std::cmp::Reverse;

use super::{Liveness, MeasuredPod, Resource};

/// The pods that the kubelet could evict, first choice first.
pub fn rank<'a>(
    pods: impl IntoIterator<Item = &'a MeasuredPod>,
    resource: Resource,
) -> Vec<&'a MeasuredPod> {
    let mut ranking: Vec<_> =
        pods.into_iter().filter(|pod| !pod.is_exempt() && pod.life != Liveness::Exited).collect();
    ranking.sort_by_cached_key(|pod| key(pod, resource));
    ranking
}

fn key(pod: &MeasuredPod, resource: Resource) -> impl Ord + use<> {
    let usage = pod.holds(resource).filter(|_| pod.life == Liveness::Running);
    let usage = usage.map(|usage| if resource == Resource::Pids { pod.processes } else { usage });
    let exceeds_request = match resource {
        Resource::Pids => None,
        _ => usage.map(|usage| Reverse(usage > pod.request(resource))),
    };
    let subtracted = match resource {
        // Inodes cannot be requested, yet the kubelet subtracts the request in bytes.
        Resource::Inodes(_) => pod.storage_request,
        _ => pod.request(resource),
    };
    let excess = usage.map(|usage| Reverse(i128::from(usage) - i128::from(subtracted)));
    // `None` sorts first, and so does a pod without stats in the kubelet.
    (exceeds_request, pod.priority, excess)
}
