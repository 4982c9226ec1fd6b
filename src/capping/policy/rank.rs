//! The kubelet's eviction order.

use std::cmp::Reverse;
use std::time::Instant;

use super::{Exemption, Liveness, MeasuredPod, Resource};

/// The pods that the kubelet could evict, first choice first. A pod with no processes is still
/// among them while its `preStop.sleep` runs.
pub fn rank<'a>(
    pods: impl IntoIterator<Item = &'a MeasuredPod>,
    resource: Resource,
    now: Instant,
) -> Vec<&'a MeasuredPod> {
    let is_ranked = |pod: &&MeasuredPod| {
        pod.exemption() != Some(Exemption::System)
            && (pod.liveness() != Liveness::Exited || pod.is_sleeping(now))
    };
    let mut ranking: Vec<_> = pods.into_iter().filter(is_ranked).collect();
    ranking.sort_by_cached_key(|pod| key(pod, resource));
    ranking
}

/// What the kubelet's statistics show for the pod, if they have it.
pub fn statistic(pod: &MeasuredPod, resource: Resource) -> Option<u64> {
    match pod.uses(resource)? {
        _ if pod.liveness() == Liveness::Starting => None,
        _ if resource == Resource::Pids => Some(pod.processes),
        usage => {
            let unseen = pod.deleted_files.as_ref().and_then(|files| files.get(&resource));
            Some(usage.saturating_sub(unseen.copied().unwrap_or_default()))
        }
    }
}

fn key(pod: &MeasuredPod, resource: Resource) -> impl Ord + use<> {
    let usage = statistic(pod, resource);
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
