//! The node's signals, and what keeps any of them from being read.

use std::collections::{BTreeMap, HashMap};
use std::fmt::Display;
use std::time::Instant;

use super::disk_watch::Spaces;
use crate::capping::policy::{Filesystem, Reading, Readings, Signal};
use crate::host::{self, Kubepods, Meminfo, PodCgroup, Root};

/// The two parts without which the agent is not ready.
pub const MEMORY: &str = "memory";
pub const KILL_PATH: &str = "kill-path";

/// The first kubelet that takes the hugepage pool out of `memory.available`.
const HUGEPAGE_AWARE_MINOR: u32 = 37;

/// The latest outcome of each named part.
#[derive(Default)]
pub struct Problems {
    current: BTreeMap<&'static str, Option<String>>,
    changes: Vec<(&'static str, Option<String>)>,
}

impl Problems {
    pub fn note<T>(&mut self, part: &'static str, outcome: Result<T, impl Display>) -> Option<T> {
        let problem = outcome.as_ref().err().map(ToString::to_string);
        if self.current.get(part) != Some(&problem) {
            self.changes.push((part, problem.clone()));
            self.current.insert(part, problem);
        }
        outcome.ok()
    }

    pub fn changes(&mut self) -> impl Iterator<Item = (&'static str, Option<String>)> {
        self.changes.drain(..)
    }

    pub fn list(&self) -> Vec<String> {
        let failing = self.current.iter().filter_map(|(part, it)| Some((part, it.as_ref()?)));
        failing.map(|(part, problem)| format!("{part}: {problem}")).collect()
    }
}

pub struct Sensors {
    pub root: Root,
    pub problems: Problems,
    pub own_pod: Option<String>,
    pub kill_path_works: bool,
    kubepods: Option<Kubepods>,
    subtracts_hugepages: bool,
}

impl Sensors {
    pub fn new(root: Root) -> Self {
        Self {
            root,
            problems: Problems::default(),
            own_pod: None,
            kill_path_works: false,
            kubepods: None,
            subtracts_hugepages: false,
        }
    }

    pub fn set_kubelet_version(&mut self, version: &str) {
        let minor = version.split('.').nth(1).and_then(|minor| minor.parse().ok());
        self.subtracts_hugepages = minor >= Some(HUGEPAGE_AWARE_MINOR);
    }

    /// Repeated until it passes: a mount or a cgroup may still be on its way.
    pub fn check_kill_path(&mut self) {
        if !self.kill_path_works {
            let checked = Kubepods::find(&self.root).and_then(|kubepods| {
                self.own_pod = kubepods.own_pod()?;
                host::check_kill_path(&self.root, self.kubepods.insert(kubepods))
            });
            self.kill_path_works = self.problems.note(KILL_PATH, checked).is_some();
        }
    }

    /// `None` if the tree cannot be read, which says nothing about any pod.
    pub fn pod_cgroups(&mut self) -> Option<HashMap<String, PodCgroup>> {
        self.problems.note("pod-cgroups", self.kubepods.as_ref()?.pods())
    }

    pub fn read(&mut self, spaces: &Spaces, now: Instant) -> Readings {
        let mut readings = Readings::new();
        let memory = Meminfo::read(&self.root).and_then(|meminfo| {
            readings.insert(Signal::MemAvailable, meminfo.kernel);
            let reserved = if self.subtracts_hugepages { meminfo.hugepage_pool } else { 0 };
            let capacity = meminfo.kernel.capacity;
            let used = host::node_working_set(&self.root)?.saturating_add(reserved);
            Ok(Reading { available: capacity.saturating_sub(used), capacity })
        });
        let mut record = |signal, reading: Option<Reading>| {
            readings.extend(reading.map(|reading| (signal, reading)));
        };
        record(Signal::Memory, self.problems.note(MEMORY, memory));
        if let Some(kubepods) = &self.kubepods {
            let allocatable =
                self.problems.note("allocatable-memory", kubepods.allocatable_memory());
            record(Signal::AllocatableMemory, allocatable.flatten());
        }
        record(Signal::Pids, self.problems.note("pids", host::available_pids(&self.root)));
        for (filesystem, part) in
            Filesystem::ALL.into_iter().zip(["nodefs", "imagefs", "containerfs"])
        {
            let space = spaces.outcome(filesystem, now);
            if let Some(space) = space.and_then(|space| self.problems.note(part, space)) {
                record(Signal::Bytes(filesystem), Some(space.bytes));
                record(Signal::Inodes(filesystem), space.inodes);
            }
        }
        readings
    }
}
