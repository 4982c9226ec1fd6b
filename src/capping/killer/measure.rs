//! Measuring pods: what the API says of each, joined with what the host shows.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use super::disk_watch::Spaces;
use super::limits::overrun;
use super::tracked::Entry;
use crate::capping::policy::{
    Exemption, Filesystem, Liveness, MeasuredPod, Resource, Termination, Usage,
};
use crate::cluster;
use crate::host::{PodCgroup, PodDisk};

pub struct Measurer<'a> {
    /// `None` if the cgroup tree cannot be read.
    pub cgroups: Option<&'a HashMap<String, PodCgroup>>,
    pub spaces: &'a Spaces,
    pub own_pod: Option<&'a str>,
    pub enforces_storage_limits: bool,
    pub counts_pids: bool,
    pub now: Instant,
}

impl Measurer<'_> {
    pub fn measure(&self, entry: &Entry) -> MeasuredPod {
        let pod = &*entry.pod;
        let cgroup = self.cgroups.and_then(|cgroups| cgroups.get(&pod.uid));
        let has_processes = match cgroup {
            Some(cgroup) => cgroup.has_processes().ok(),
            None => self.cgroups.map(|_| false),
        };
        let life = match has_processes {
            Some(false) if pod.deletion.is_some() || pod.finished => Liveness::Exited,
            Some(false) => Liveness::Starting,
            // A pod that may be running keeps its deadline, but has no usage to earn it one.
            Some(true) | None => Liveness::Running,
        };
        let walked = entry.walked.as_ref().filter(|walked| self.now < walked.good_until);
        let disk = walked.and_then(|it| it.disk.as_ref().ok()).filter(|_| has_processes.is_some());
        let mut usage = disk.map(|disk| self.disk_usage(disk)).unwrap_or_default();
        let mut processes = 0;
        if let Some(cgroup) = cgroup.filter(|_| has_processes.is_some()) {
            usage.extend(cgroup.working_set().ok().map(|bytes| (Resource::Memory, bytes)));
            if self.counts_pids {
                usage.extend(cgroup.tasks().ok().map(|tasks| (Resource::Pids, tasks)));
                processes = cgroup.pids().map_or(0, |pids| pids.len() as u64);
            }
        }
        let limited = disk.filter(|_| self.enforces_storage_limits && pod.deletion.is_some());
        let node_device = self.spaces.get(Filesystem::Node).map(|space| space.device);
        MeasuredPod {
            uid: pod.uid.clone(),
            priority: pod.priority,
            memory_request: pod.memory_request,
            storage_request: pod.storage_request,
            exemption: self.exemption(pod),
            deletion: deletion(pod),
            life,
            usage,
            processes,
            over_limit: limited.and_then(|disk| overrun(pod, disk, node_device)),
            may_lack_sigterm: pod.containers.iter().any(|container| container.may_lack_sigterm),
        }
    }

    fn exemption(&self, pod: &cluster::Pod) -> Option<Exemption> {
        if pod.mirror_of.is_some() || self.own_pod == Some(&pod.uid) {
            return Some(Exemption::Exempt);
        }
        pod.excluded.then_some(Exemption::Excluded)
    }

    /// Each part counts on the filesystems that it is really on.
    fn disk_usage(&self, disk: &PodDisk) -> Usage {
        let mut usage = Usage::new();
        for filesystem in Filesystem::ALL {
            let Some(space) = self.spaces.get(filesystem) else { continue };
            let parts = || disk.parts().filter(|part| part.device == space.device);
            usage.insert(Resource::Bytes(filesystem), parts().map(|part| part.bytes).sum());
            usage.insert(Resource::Inodes(filesystem), parts().map(|part| part.inodes).sum());
        }
        usage
    }
}

fn deletion(pod: &cluster::Pod) -> Option<Termination> {
    let deletion = pod.deletion.as_ref()?;
    let sleep = Some(Duration::from_secs(pod.pre_stop_sleep_seconds)).filter(|it| !it.is_zero());
    Some(Termination {
        first_at: deletion.first_at,
        shortened_to: deletion.shortened.then_some(deletion.ends_at),
        sleeps_until: sleep.and_then(|sleep| deletion.first_at.checked_add(sleep)),
        removed: deletion.stored.is_none(),
    })
}
