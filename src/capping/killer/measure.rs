//! Joins what the API says of a pod with what the host shows. It draws no conclusion.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use super::disks::Spaces;
use super::host::PodSample;
use super::tracked::TrackedPod;
use crate::capping::policy::{
    ContainerKind, ContainerStorage, MeasuredPod, Storage, Suspicion, Termination, Usage,
    VolumeStorage,
};
use crate::cluster::Pod;
use crate::cluster::pod::Request;
use crate::eviction::{Filesystem, Resource};
use crate::host::{PodDisk, Tally};
use crate::kubelet::Behaviour;

pub fn measure(
    tracked: &TrackedPod,
    sample: PodSample,
    spaces: &Spaces,
    kubelet: Behaviour,
    now: Instant,
) -> MeasuredPod {
    let pod = &*tracked.object;
    // Its files are no evidence against a pod that may not be running.
    let disk = if sample.has_processes.is_some() { tracked.disk(now) } else { None };
    let mut usage = disk.map(|disk| disk_usage(|| disk.parts(), spaces)).unwrap_or_default();
    usage.extend(sample.memory.map(|memory| (Resource::Memory, memory.working_set)));
    let outside_tasks = sample.outside.map_or(Some(0), |outside| outside.tasks);
    let tasks = sample.tasks.zip(outside_tasks).map(|(own, outside)| own.saturating_add(outside));
    usage.extend(tasks.map(|tasks| (Resource::Pids, tasks)));
    let memory = sample.memory.unwrap_or_default();
    let drains_disk = disk.filter(|_| pod.is_terminating());
    let is_hidden = pod.has_runtime_class
        && pod.is_terminating()
        && !pod.finished
        && !tracked.has_run
        && sample.has_processes == Some(false);
    MeasuredPod {
        uid: pod.uid.clone(),
        priority: pod.priority,
        memory_request: request(pod.memory_request, kubelet),
        storage_request: request(pod.storage_request, kubelet),
        has_reserved_memory: pod.has_reserved_memory,
        reserved_storage: pod.storage_limit.filter(|it| *it <= pod.storage_request.with_sidecars),
        is_stateful: pod.is_stateful,
        is_static: pod.mirror_of.is_some(),
        is_the_agent: sample.is_the_agent,
        is_excluded: pod.excluded,
        is_dry_run: pod.is_dry_run,
        is_out_of_reach: sample.holds_the_runtime || is_hidden,
        termination: termination(tracked),
        was_seen_starting: tracked.was_seen_starting,
        is_finished: pod.finished,
        will_be_torn_down: pod.deletion.is_some() || pod.is_evicted,
        has_processes: sample.has_processes,
        usage,
        unseen: (disk.filter(|disk| disk.unseen().next().is_some()))
            .map(|disk| disk_usage(|| disk.unseen(), spaces))
            .unwrap_or_default(),
        outside_memory: sample.outside.and_then(|outside| outside.memory),
        found: found(tracked, spaces),
        suspicions: drains_disk.map(|disk| suspicions(tracked, disk, spaces)).unwrap_or_default(),
        page_cache: memory.page_cache,
        tmpfs: memory.tmpfs,
        processes: sample.processes,
        next_steps: next_steps(tracked, spaces, now),
        storage: drains_disk.and_then(|_| storage_of(tracked, spaces, now)),
        written: (drains_disk.filter(|disk| disk.preallocated_file.is_some()))
            .map(|disk| storage(pod, disk, spaces, |it| it.bytes.saturating_sub(it.preallocated))),
        wants_a_last_call: matches!(pod.last_call, Some(Ok(_))),
        may_lack_sigterm: pod.containers.iter().any(|container| container.may_lack_sigterm),
    }
}

/// As the kubelet counts it, of a terminating pod.
pub fn storage_of(tracked: &TrackedPod, spaces: &Spaces, now: Instant) -> Option<Storage> {
    let disk = tracked.disk(now).filter(|_| tracked.object.is_terminating())?;
    Some(storage(&tracked.object, disk, spaces, |it| it.bytes))
}

fn request(request: Request, kubelet: Behaviour) -> u64 {
    match request.pod_level {
        Some(pod_level) if kubelet.counts_pod_level_requests => pod_level,
        _ if kubelet.counts_sidecar_requests => request.with_sidecars,
        _ => request.without_sidecars,
    }
}

/// Each part counts on the filesystems that it is really on.
fn disk_usage<'a, I: Iterator<Item = &'a Tally>>(all: impl Fn() -> I, spaces: &Spaces) -> Usage {
    let mut usage = Usage::new();
    for filesystem in Filesystem::ALL {
        let Some(space) = spaces.get(filesystem) else { continue };
        let parts = || all().filter(|part| part.device == space.device);
        usage.insert(Resource::Bytes(filesystem), parts().map(|part| part.bytes).sum());
        usage.insert(Resource::Inodes(filesystem), parts().map(|part| part.inodes).sum());
    }
    usage
}

fn found(tracked: &TrackedPod, spaces: &Spaces) -> Usage {
    let files = &tracked.writer.found;
    let mut found =
        if files.is_empty() { Usage::new() } else { disk_usage(|| files.iter(), spaces) };
    found.extend(&tracked.found_outside);
    found
}

fn suspicions(
    tracked: &TrackedPod,
    disk: &PodDisk,
    spaces: &Spaces,
) -> BTreeMap<Resource, Suspicion> {
    let on =
        |it| Some((Resource::Bytes(it), tracked.writer.suspicion(disk, spaces.get(it)?.device)?));
    Filesystem::ALL.into_iter().filter_map(on).collect()
}

fn next_steps(tracked: &TrackedPod, spaces: &Spaces, now: Instant) -> Usage {
    let step = |it| Some((Resource::Bytes(it), tracked.next_step(spaces.get(it)?, now)?.bytes));
    Filesystem::ALL.into_iter().filter_map(step).collect()
}

fn storage(pod: &Pod, disk: &PodDisk, spaces: &Spaces, count: fn(&Tally) -> u64) -> Storage {
    let bytes = |tally: Option<&Tally>| tally.map_or(0, count);
    let nodefs = spaces.get(Filesystem::Node).map(|space| space.device);
    let empty_dirs = pod.empty_dirs.iter().map(|dir| VolumeStorage {
        name: dir.name.clone(),
        used: bytes(disk.empty_dirs.get(&dir.name)),
        limit: dir.size_limit,
    });
    let containers = pod.containers.iter().map(|container| {
        let layer = container.id.as_ref().and_then(|id| disk.layers.get(id));
        ContainerStorage {
            name: container.name.clone(),
            kind: match (container.is_sidecar, container.is_init) {
                (true, _) => ContainerKind::Sidecar,
                (false, true) => ContainerKind::Init,
                (false, false) => ContainerKind::Regular,
            },
            is_running: container.id.as_ref().is_some_and(|id| disk.running.contains(id)),
            logs: bytes(disk.logs.get(&container.name)),
            layer: bytes(layer),
            layer_is_on_nodefs: layer.is_some_and(|layer| Some(layer.device) == nodefs),
            limit: container.storage_limit,
        }
    });
    Storage {
        limit: pod.storage_limit,
        empty_dirs: empty_dirs.collect(),
        config_maps: bytes(disk.config_maps.as_ref()),
        containers: containers.collect(),
    }
}

fn termination(tracked: &TrackedPod) -> Option<Termination> {
    let pod = &tracked.object;
    let began_at = pod.terminating_since()?;
    Some(Termination {
        began_at,
        shortened_to: pod.deletion.filter(|it| it.shortened).map(|it| it.ends_at),
        recorded_deadline: tracked.recorded_deadline,
        sleeps_until: match pod.pre_stop_sleep_seconds {
            0 => None,
            seconds => began_at.checked_add(Duration::from_secs(seconds)),
        },
        removed: pod.deletion.is_some_and(|it| it.stored.is_none()),
    })
}
