//! The processes under a pod's cgroup.

use std::collections::VecDeque;
use std::path::{Path, PathBuf};

use procfs::FromRead;
use procfs::process::{Stat, Status};
use rustix::io::Errno;

use super::Root;
use super::cgroup::Hierarchy;
use super::file::{Error, OrGone, Text, first_subdirectories, name_of};

/// The most cgroups that are read under one pod, or under one container. A pod that may make
/// cgroups could otherwise hold up the kill of another. Reading this many takes about 5 ms.
const MOST_CGROUPS: usize = 256;
/// A shim starts before everything that it runs, so it is among a pod's first processes.
const SHIM_AMONG: usize = 16;

#[derive(Clone, Debug, PartialEq)]
pub struct PodCgroup {
    pub(super) hierarchy: Hierarchy,
    pub(super) path: PathBuf,
}

impl PodCgroup {
    /// The sandbox is among them. CRI-O's conmon is not: it must live to report each exit.
    pub fn containers(&self) -> Result<Vec<ContainerCgroup>, Error> {
        let paths = first_subdirectories(&self.path, MOST_CGROUPS).or_gone()?.into_iter();
        let paths = paths.filter(|it| !name_of(it).starts_with("crio-conmon-"));
        Ok(paths.map(|path| ContainerCgroup { path, is_the_pods: false }).collect())
    }

    /// The containers, and last the pod's own cgroup, which gVisor joins on cgroup v1.
    pub fn parts(&self) -> Result<Vec<ContainerCgroup>, Error> {
        let mut parts = self.containers()?;
        parts.push(ContainerCgroup { path: self.path.clone(), is_the_pods: true });
        Ok(parts)
    }

    pub fn has_processes(&self) -> Result<bool, Error> {
        Ok(self.part_with_processes(None)?.is_some())
    }

    /// `last` is what this gave the last time. If that still has some, the others need not be listed.
    pub fn part_with_processes(
        &self,
        last: Option<ContainerCgroup>,
    ) -> Result<Option<ContainerCgroup>, Error> {
        if last.as_ref().is_some_and(|it| matches!(it.has_processes(), Ok(true))) {
            return Ok(last);
        }
        for part in self.parts()? {
            if part.has_processes()? {
                return Ok(Some(part));
            }
        }
        Ok(None)
    }

    pub fn pids(&self) -> Result<Vec<i32>, Error> {
        let each: Result<Vec<_>, _> = self.parts()?.iter().map(ContainerCgroup::pids).collect();
        Ok(each?.concat())
    }

    /// Unlike the length of [`Self::pids`], this is never too low.
    pub fn count_processes(&self) -> Result<u64, Error> {
        let each = self.parts()?.into_iter().map(|part| Ok(part.every_pid()?.len() as u64));
        each.sum()
    }

    /// Whether the runtime has put its own machinery in here, as Kata does. A kill would end the
    /// shim that has to report it, or a part of a virtual machine.
    pub fn holds_the_runtime(&self, root: &Root) -> Result<bool, Error> {
        // A workload can take the name, but not leave its pid namespace.
        let is_shim = |pid: &i32| {
            Status::from_file(root.proc().join(format!("{pid}/status"))).is_ok_and(|status| {
                status.name.starts_with("containerd-shim")
                    && status.nspid.is_none_or(|pids| pids.len() == 1)
            })
        };
        Ok(self.containers()?.iter().any(|it| name_of(&it.path).starts_with("kata_"))
            || self.pids()?.iter().take(SHIM_AMONG).any(is_shim))
    }
}

#[derive(Clone, Debug)]
pub struct ContainerCgroup {
    pub(super) path: PathBuf,
    /// It is the pod's own cgroup, and stands for none of those below it.
    pub(super) is_the_pods: bool,
}

impl ContainerCgroup {
    /// The runtime's id, without the runtime's prefix or systemd's suffix.
    pub fn id(&self) -> &str {
        let name = name_of(&self.path).trim_end_matches(".scope");
        name.rsplit(['-', ':']).next().unwrap_or(name)
    }

    /// The oldest process: every other one was forked from it or exec'd in later.
    pub(super) fn main_process(&self, root: &Root) -> Result<Option<i32>, Error> {
        let started = |pid: i32| {
            let stat = Stat::from_file(root.proc().join(format!("{pid}/stat"))).ok()?;
            Some((stat.starttime, pid))
        };
        Ok(self.pids()?.into_iter().filter_map(started).min().map(|(_, pid)| pid))
    }

    /// One that shows the container's mounts. It is cheaper to find than the oldest.
    pub(super) fn first_pid(&self) -> Result<Option<i32>, Error> {
        Ok(self.pids()?.into_iter().min())
    }

    pub(super) fn has_processes(&self) -> Result<bool, Error> {
        if self.is_the_pods {
            return Ok(!self.pids()?.is_empty());
        }
        // Cgroup v2 answers for a whole subtree in one read.
        match Text::read(self.path.join("cgroup.events")) {
            Ok(events) => Ok(events.field("populated")? == 1),
            Err(_) => self
                .search(|pids| !pids.is_empty())
                .map(|(pids, is_whole)| !pids.is_empty() || !is_whole),
        }
    }

    /// Includes the cgroups that the runtime or the container made below this one.
    pub(super) fn pids(&self) -> Result<Vec<i32>, Error> {
        self.search(|_| false).map(|(pids, _)| pids)
    }

    /// The same, and an error if any may be missing.
    pub(super) fn every_pid(&self) -> Result<Vec<i32>, Error> {
        match self.search(|_| false)? {
            (pids, true) => Ok(pids),
            (_, false) => Err(Error::because(&self.path, "has cgroups that were not read")),
        }
    }

    /// Gathers processes, nearest first, until they are `enough` or [`MOST_CGROUPS`] are read. Also
    /// returns whether every cgroup was read.
    fn search(&self, enough: fn(&[i32]) -> bool) -> Result<(Vec<i32>, bool), Error> {
        if self.is_the_pods {
            return Ok((listed_pids(&self.path).or_gone()?, true));
        }
        let (mut pids, mut pending) = (Vec::new(), VecDeque::from([self.path.clone()]));
        let (mut allowance, mut is_whole) = (MOST_CGROUPS, true);
        while let Some(cgroup) = pending.pop_front() {
            match listed_pids(&cgroup).or_gone() {
                Ok(listed) => pids.extend(listed),
                Err(error) if cgroup == self.path => return Err(error),
                // A threaded cgroup refuses the read; its processes are listed above it.
                Err(error) => is_whole &= error.is(Errno::OPNOTSUPP),
            }
            if enough(&pids) {
                return Ok((pids, false));
            }
            let children = first_subdirectories(&cgroup, allowance).or_gone()?;
            allowance -= children.len();
            pending.extend(children);
        }
        Ok((pids, is_whole && allowance > 0))
    }
}

pub(super) fn listed_pids(cgroup: &Path) -> Result<Vec<i32>, Error> {
    let procs = Text::read(cgroup.join("cgroup.procs"))?;
    procs.content().lines().map(|pid| pid.parse().map_err(|_| procs.lacks("process ids"))).collect()
}
