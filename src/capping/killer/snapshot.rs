//! A copy of all that the killer knows, to be explained on another thread.

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;
use std::time::Instant;

use super::host::Host;
use super::rules::thresholds;
use super::turn::Killer;
use crate::capping::policy::{MeasuredPod, Policy};
use crate::cluster::Pod;
use crate::eviction::Threshold;
use crate::host::{PodCgroup, RealTime, Root};
use crate::kubelet::Settings;

pub struct Snapshot {
    pub at: Instant,
    pub policy: Policy,
    pub settings: Settings,
    /// What the kernel grants. With none, it has refused if `wants_real_time` is set.
    pub real_time: Option<RealTime>,
    pub wants_real_time: bool,
    pub thresholds: Vec<(Threshold, String)>,
    pub pods: Vec<MeasuredPod>,
    pub root: Root,
    /// These are by UID. The last three are of terminating pods.
    pub objects: BTreeMap<String, Arc<Pod>>,
    pub disk_bytes: BTreeMap<String, u64>,
    pub volumes: BTreeMap<String, Vec<String>>,
    pub cgroups: BTreeMap<String, PodCgroup>,
    pub unknown_cgroups: usize,
    pub problems: Vec<String>,
}

impl Killer {
    pub(super) fn snapshot(&mut self, every_pod: bool, host: &mut impl Host) -> Snapshot {
        let pods = self.measure(every_pod, host);
        let at = self.observe(host);
        let mut policy = self.policy.clone();
        if every_pod {
            policy.take_stock(&pods, at);
        }
        let objects =
            pods.iter().filter_map(|pod| Some((pod.uid.clone(), self.pods.object(&pod.uid)?)));
        let terminating = || self.pods.iter().filter(|it| it.object.is_terminating());
        let volumes = terminating()
            .filter_map(|it| Some((it.object.uid.clone(), it.disk(at)?.volumes.clone())));
        let cgroups = terminating()
            .filter_map(|it| Some((it.object.uid.clone(), host.cgroup(&it.object.uid)?.clone())));
        let disk_bytes = terminating().filter_map(|it| {
            Some((it.object.uid.clone(), it.disk(at)?.parts().map(|part| part.bytes).sum()))
        });
        let known: HashSet<_> = self.pods.iter().map(|it| it.object.cgroup_uid()).collect();
        Snapshot {
            at,
            policy,
            settings: self.settings.clone(),
            real_time: self.real_time,
            wants_real_time: self.flags.real_time,
            thresholds: thresholds(&self.settings, &self.spaces),
            objects: objects.collect(),
            disk_bytes: disk_bytes.collect(),
            volumes: volumes.collect(),
            cgroups: cgroups.collect(),
            root: Root::new(self.flags.host_root.clone()),
            unknown_cgroups: host.cgroup_uids().iter().filter(|uid| !known.contains(*uid)).count(),
            problems: self.problems.list(),
            pods,
        }
    }
}
