//! Finding pods and containers in the cgroup tree. The tree is probed, since settings may lie.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use procfs::FromRead;
use procfs::process::Stat;

use super::Root;
use super::file::{Error, OrGone, Text, name_of, subdirectories};

/// How deep `cgroupRoot` may put the pods. Deeper ones belong to a cluster inside a container.
const KUBEPODS_DEPTH: usize = 3;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Version {
    V1,
    V2,
}

/// The hierarchy that holds the memory controller.
#[derive(Clone, Debug, PartialEq)]
pub(super) struct Hierarchy {
    pub version: Version,
    pub top: PathBuf,
}

impl Hierarchy {
    pub fn of(root: &Root) -> Self {
        let (unified, memory) = (root.cgroup(), root.cgroup().join("memory"));
        if memory.join("memory.stat").exists() && !unified.join("cgroup.controllers").exists() {
            Self { version: Version::V1, top: memory }
        } else {
            Self { version: Version::V2, top: unified }
        }
    }
}

/// The cgroup under which the kubelet puts every pod.
#[derive(Clone, Debug)]
pub struct Kubepods {
    pub(super) hierarchy: Hierarchy,
    pub(super) path: PathBuf,
}

impl Kubepods {
    pub fn find(root: &Root) -> Result<Self, Error> {
        let hierarchy = Hierarchy::of(root);
        let mut level = subdirectories(&hierarchy.top)?;
        for _ in 0..KUBEPODS_DEPTH {
            let found = level
                .iter()
                .filter(|it| name_of(it) == "kubepods" || name_of(it).ends_with("kubepods.slice"))
                .map(|path| Self { hierarchy: hierarchy.clone(), path: path.clone() })
                // A change of driver leaves the other driver's tree behind.
                .max_by_key(|it| it.pods().map_or(0, |pods| pods.len()));
            if let Some(kubepods) = found {
                return Ok(kubepods);
            }
            level = level.iter().flat_map(|it| subdirectories(it).unwrap_or_default()).collect();
        }
        Err(Error::because(&hierarchy.top, "has no kubepods cgroup; mount the host's cgroups here"))
    }

    /// Every pod's cgroup, by the UID in its name.
    pub fn pods(&self) -> Result<HashMap<String, PodCgroup>, Error> {
        let mut pods = HashMap::new();
        for child in subdirectories(&self.path)? {
            // Guaranteed pods have no QoS level.
            let paths = if uid_in(&child).is_some() {
                vec![child]
            } else {
                subdirectories(&child).or_gone()?
            };
            pods.extend(paths.into_iter().filter_map(|path| {
                Some((uid_in(&path)?, PodCgroup { hierarchy: self.hierarchy.clone(), path }))
            }));
        }
        Ok(pods)
    }

    /// The pod that this process runs in, if any.
    pub fn own_pod(&self) -> Result<Option<String>, Error> {
        let own = i32::try_from(std::process::id()).unwrap_or_default();
        let is_own = |pod: &PodCgroup| pod.pids().is_ok_and(|pids| pids.contains(&own));
        Ok(self.pods()?.into_iter().find(|(_, pod)| is_own(pod)).map(|(uid, _)| uid))
    }
}

fn uid_in(path: &Path) -> Option<String> {
    match name_of(path).strip_suffix(".slice") {
        Some(unit) => Some(unit.rsplit_once("-pod")?.1.replace('_', "-")),
        None => name_of(path).strip_prefix("pod").map(str::to_owned),
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct PodCgroup {
    pub(super) hierarchy: Hierarchy,
    pub(super) path: PathBuf,
}

impl PodCgroup {
    /// The sandbox is among them. CRI-O's conmon is not: it must live to report each exit.
    pub fn containers(&self) -> Result<Vec<ContainerCgroup>, Error> {
        let paths = subdirectories(&self.path).or_gone()?.into_iter();
        Ok(paths
            .filter(|it| !name_of(it).starts_with("crio-conmon-"))
            .map(ContainerCgroup)
            .collect())
    }

    pub fn has_processes(&self) -> Result<bool, Error> {
        for container in self.containers()? {
            if !container.pids()?.is_empty() {
                return Ok(true);
            }
        }
        Ok(false)
    }

    pub fn pids(&self) -> Result<Vec<i32>, Error> {
        let each: Result<Vec<_>, _> =
            self.containers()?.iter().map(ContainerCgroup::pids).collect();
        Ok(each?.concat())
    }
}

#[derive(Clone, Debug)]
pub struct ContainerCgroup(pub(super) PathBuf);

impl ContainerCgroup {
    /// The runtime's id, without the runtime's prefix or systemd's suffix.
    pub fn id(&self) -> &str {
        let name = name_of(&self.0).trim_end_matches(".scope");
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

    /// Includes the cgroups that the runtime or the container made below this one.
    pub(super) fn pids(&self) -> Result<Vec<i32>, Error> {
        let mut pids = Vec::new();
        let mut pending = vec![self.0.clone()];
        while let Some(cgroup) = pending.pop() {
            match listed_pids(&cgroup).or_gone() {
                Ok(listed) => pids.extend(listed),
                Err(error) if cgroup == self.0 => return Err(error),
                // A threaded cgroup refuses the read; its processes are listed above it.
                Err(_) => {}
            }
            pending.extend(subdirectories(&cgroup).or_gone()?);
        }
        Ok(pids)
    }
}

fn listed_pids(cgroup: &Path) -> Result<Vec<i32>, Error> {
    let procs = Text::read(cgroup.join("cgroup.procs"))?;
    procs.content().lines().map(|pid| pid.parse().map_err(|_| procs.lacks("process ids"))).collect()
}
