//! Finding pods in the cgroup tree. The tree is probed, since settings may lie.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use super::file::{Error, OrGone, name_of, subdirectories};
use super::{PodCgroup, Root};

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
        let mut outcome = Ok(None);
        for (uid, pod) in self.pods()? {
            match pod.pids() {
                Ok(pids) if pids.contains(&own) => return Ok(Some(uid)),
                Ok(_) => {}
                Err(unread) => outcome = Err(unread),
            }
        }
        outcome
    }
}

fn uid_in(path: &Path) -> Option<String> {
    match name_of(path).strip_suffix(".slice") {
        Some(unit) => Some(unit.rsplit_once("-pod")?.1.replace('_', "-")),
        None => name_of(path).strip_prefix("pod").map(str::to_owned),
    }
}
