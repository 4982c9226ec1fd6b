//! The kubelet's eviction order.

use std::cmp::Reverse;
use std::time::Instant;

use super::{Exemption, Liveness, MeasuredPod, Resource};

/// The pods that the kubelet could evict, first choice first. A pod with no processes is still
/// among them while its `preStop.sleep` runs.
pub fn rank(pods: &[MeasuredPod], resource: Resource, now: Instant) -> Vec<&MeasuredPod> {
    ranking_and_rest(pods, resource, now).0
}

pub fn ranking_and_rest(
    pods: &[MeasuredPod],
    resource: Resource,
    now: Instant,
) -> (Vec<&MeasuredPod>, Vec<&MeasuredPod>) {
    let (mut ranking, rest): (Vec<_>, Vec<_>) = pods.iter().partition(|pod| {
        pod.exemption() != Some(Exemption::System)
            && (pod.liveness() != Liveness::Exited || pod.is_sleeping(now))
    });
    ranking.sort_by_cached_key(|pod| key(pod, resource));
    (ranking, rest)
}

/// What the kubelet's statistics show for the pod, if they have it.
pub fn statistic(pod: &MeasuredPod, resource: Resource) -> Option<u64> {
    match pod.uses(resource)? {
        // A pod between two containers still has its volumes.
        _ if pod.liveness() == Liveness::Starting && !resource.is_disk() => None,
        _ if resource == Resource::Pids => pod.processes,
        usage => Some(usage.saturating_sub(pod.unseen.get(&resource).copied().unwrap_or_default())),
    }
}

fn is_over_request(pod: &MeasuredPod, resource: Resource) -> bool {
    statistic(pod, resource) > Some(pod.request(resource))
}

fn key(pod: &MeasuredPod, resource: Resource) -> impl Ord + use<> {
    let usage = statistic(pod, resource);
    let exceeds_request = match resource {
        Resource::Pids => None,
        Resource::Memory | Resource::Bytes(_) | Resource::Inodes(_) => {
            usage.map(|_| Reverse(is_over_request(pod, resource)))
        }
    };
    let subtracted = match resource {
        // Inodes cannot be requested, yet the kubelet subtracts the request in bytes.
        Resource::Inodes(_) => pod.storage_request,
        Resource::Memory | Resource::Bytes(_) | Resource::Pids => pod.request(resource),
    };
    let excess = usage.map(|usage| Reverse(i128::from(usage) - i128::from(subtracted)));
    // `None` sorts first, and so does a pod without stats in the kubelet.
    (exceeds_request, pod.priority, excess)
}
