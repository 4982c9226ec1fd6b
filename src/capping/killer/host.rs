//! What the killer reads from the machine. None of it touches a disk.

use std::collections::HashMap;
use std::time::Instant;

use super::problems::{KILL_PATH, MEMORY, Problems};
use crate::cluster::Pod;
use crate::eviction::{Reading, Readings, Signal};
use crate::host::{
    self, ContainerCgroup, Held, Kubepods, Meminfo, MemoryUse, NodeFiles, Outside, PodCgroup, Root,
};
use crate::kubelet::Behaviour;

pub trait Host {
    fn now(&self) -> Instant;
    /// The signals for memory and pids.
    fn read_node(&mut self, kubelet: Behaviour, problems: &mut Problems) -> Readings;
    /// Finds the pods' cgroups again, for the calls below.
    fn find_pods(&mut self, problems: &mut Problems);
    fn read_pod(&mut self, pod: &Pod, outside: Option<&Outside>, counts_pids: bool) -> PodSample;
    /// The kernel's count, since the node booted.
    fn oom_kills(&self) -> Option<u64>;
    fn cgroup(&self, uid: &str) -> Option<&PodCgroup>;
    /// The UIDs in the names of all pod cgroups.
    fn cgroup_uids(&self) -> Vec<&str>;
}

/// What a pod's cgroup shows. `None` is unknown.
#[derive(Clone, Copy, Debug, Default)]
pub struct PodSample {
    pub is_the_agent: bool,
    pub has_processes: Option<bool>,
    pub holds_the_runtime: bool,
    pub memory: Option<MemoryUse>,
    pub tasks: Option<u64>,
    pub processes: Option<u64>,
    /// In the cgroups that are not its own and die with it, if those have been searched for.
    pub outside: Option<Held>,
}

pub struct RealHost {
    root: Root,
    node: NodeFiles,
    kubepods: Option<Kubepods>,
    kill_path_works: bool,
    own_pod: Option<String>,
    /// `None` if the tree cannot be read, which says nothing about any pod.
    cgroups: Option<HashMap<String, PodCgroup>>,
    /// By UID: where each pod was last seen to have processes.
    populated: HashMap<String, ContainerCgroup>,
    /// How much more swap the pods may use. It is measured only on a node that has some free.
    swap_room: Option<u64>,
    /// Until it has been read, the policy's own floor applies.
    memory_error: Option<u64>,
}

impl RealHost {
    pub fn new(root: Root) -> Self {
        Self {
            memory_error: None,
            node: NodeFiles::new(&root),
            root,
            kubepods: None,
            kill_path_works: false,
            own_pod: None,
            cgroups: None,
            populated: HashMap::new(),
            swap_room: None,
        }
    }

    pub fn kill_path_works(&self) -> bool {
        self.kill_path_works
    }

    /// Repeated until it passes: a mount or a cgroup may still be on its way.
    fn check_kill_path(&mut self) -> Result<(), host::Error> {
        let kubepods = self.kubepods.insert(Kubepods::find(&self.root)?);
        self.own_pod = kubepods.own_pod()?;
        host::check_kill_path(&self.root, kubepods)
    }

    fn read_memory(
        &mut self,
        kubelet: Behaviour,
        readings: &mut Readings,
    ) -> Result<(), host::Error> {
        let Meminfo { kernel, hugepage_pool, swap_free } = self.node.meminfo()?;
        // Until the pods are measured, all of it may be theirs to use.
        self.swap_room = (swap_free > 0).then(|| self.swap_room.unwrap_or(swap_free));
        let swap = swap_free.min(self.swap_room.unwrap_or_default());
        readings.set(Signal::MemAvailable, Some(Reading { swap, ..kernel }));

        let used = self.node.memory()?;
        let reserved = if kubelet.subtracts_hugepages { hugepage_pool } else { 0 };
        let capacity = kernel.capacity.saturating_sub(reserved);
        let available = capacity.saturating_sub(used.working_set);
        // This signal misses kernel memory, so its cache is spare only as far as the kernel agrees.
        let cache = used.page_cache.min(kernel.available.saturating_sub(available));
        readings.set(Signal::Memory, Some(Reading { cache, ..Reading::new(available, capacity) }));
        Ok(())
    }
}

impl Host for RealHost {
    fn now(&self) -> Instant {
        Instant::now()
    }

    fn read_node(&mut self, kubelet: Behaviour, problems: &mut Problems) -> Readings {
        if !self.kill_path_works {
            let outcome = self.check_kill_path().map_err(|cause| {
                let advice = host::selinux_advice(&self.root);
                advice.map_or_else(|| cause.to_string(), |advice| format!("{cause}; {advice}"))
            });
            self.kill_path_works = problems.note(KILL_PATH, outcome).is_some();
        }
        let mut readings = Readings::default();
        problems.note(MEMORY, self.read_memory(kubelet, &mut readings));
        if let Some(kubepods) = &self.kubepods {
            let allocatable =
                problems.note("allocatable-memory", self.node.allocatable_memory(kubepods));
            readings.set(Signal::AllocatableMemory, allocatable.flatten());
        }
        self.memory_error = self.memory_error.or_else(|| host::memory_error(&self.root).ok());
        if let Some(error) = self.memory_error {
            for signal in [Signal::Memory, Signal::AllocatableMemory, Signal::MemAvailable] {
                readings.set(signal, readings.get(signal).map(|it| Reading { error, ..it }));
            }
        }
        readings.set(Signal::Pids, problems.note("pids", self.node.pids()));
        readings
    }

    fn find_pods(&mut self, problems: &mut Problems) {
        self.cgroups =
            self.kubepods.as_ref().and_then(|it| problems.note("pod-cgroups", it.pods()));
        self.populated
            .retain(|uid, _| self.cgroups.as_ref().is_some_and(|it| it.contains_key(uid)));
        if let (Some(room), Some(cgroups)) = (&mut self.swap_room, &self.cgroups) {
            // A pod whose limits cannot be read may be free to use all of it.
            let each = cgroups.values().map(|cgroup| cgroup.swap_room().unwrap_or(u64::MAX));
            *room = each.fold(0, u64::saturating_add);
        }
    }

    fn read_pod(&mut self, pod: &Pod, outside: Option<&Outside>, counts_pids: bool) -> PodSample {
        let uid = &*pod.uid;
        let unknown = PodSample {
            is_the_agent: self.own_pod.as_deref() == Some(uid),
            outside: outside.map(|it| it.read(counts_pids)),
            ..PodSample::default()
        };
        let Some(cgroups) = &self.cgroups else { return unknown };
        let Some(cgroup) = cgroups.get(uid) else {
            return PodSample { has_processes: Some(false), ..unknown };
        };
        let Ok(part) = cgroup.part_with_processes(self.populated.remove(uid)) else {
            return unknown;
        };
        let has_processes = part.is_some();
        self.populated.extend(part.map(|part| (uid.to_owned(), part)));
        let mut sample = PodSample {
            has_processes: Some(has_processes),
            memory: cgroup.memory().ok(),
            ..unknown
        };
        if pod.has_runtime_class && pod.is_terminating() {
            let Ok(holds_it) = cgroup.holds_the_runtime(&self.root) else { return unknown };
            sample.holds_the_runtime = holds_it;
        }
        if counts_pids {
            sample.tasks = cgroup.tasks().ok();
            sample.processes = cgroup.count_processes().ok();
        }
        sample
    }

    fn oom_kills(&self) -> Option<u64> {
        host::oom_kills(&self.root).ok()
    }

    fn cgroup(&self, uid: &str) -> Option<&PodCgroup> {
        self.cgroups.as_ref()?.get(uid)
    }

    fn cgroup_uids(&self) -> Vec<&str> {
        self.cgroups.iter().flat_map(HashMap::keys).map(String::as_str).collect()
    }
}
