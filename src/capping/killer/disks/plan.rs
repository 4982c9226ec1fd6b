//! What the disk threads are to measure.

use std::path::PathBuf;
use std::time::Duration;

use crate::capping::Flags;
use crate::cluster::Pod;
use crate::host::{Disks, PodCgroup, PodFiles, Root};
use crate::kubelet::Settings;

#[derive(Clone, Debug, PartialEq)]
pub struct DiskPlan {
    pub directories: Directories,
    /// Between two readings of free space.
    pub interval: Duration,
    /// Between two rounds of walks.
    pub walk_interval: Duration,
    pub pods: Vec<PodFiles>,
}

/// Host paths.
#[derive(Clone, Debug, PartialEq)]
pub struct Directories {
    pub root: Root,
    kubelet: PathBuf,
    pod_logs: PathBuf,
    runtime: Option<PathBuf>,
}

impl Directories {
    pub fn new(flags: &Flags, settings: &Settings) -> Self {
        let choose = |flag: &Option<PathBuf>, kubelets: &Option<PathBuf>, usual: &str| {
            flag.clone().or_else(|| kubelets.clone()).unwrap_or_else(|| usual.into())
        };
        Self {
            root: Root::new(flags.host_root.clone()),
            kubelet: choose(
                &flags.kubelet_root_dir,
                &settings.kubelet_root_dir,
                "/var/lib/kubelet",
            ),
            pod_logs: choose(&flags.pod_logs_dir, &settings.pod_logs_dir, "/var/log/pods"),
            runtime: flags.runtime_root_dir.clone(),
        }
    }

    pub fn locate(&self) -> Disks {
        Disks::locate(&self.root, &self.kubelet, &self.pod_logs, self.runtime.as_deref())
    }
}

pub fn files_of(pod: &Pod, cgroup: Option<&PodCgroup>, is_disk_short: bool) -> PodFiles {
    PodFiles {
        uid: pod.uid.clone(),
        log_dir: format!("{}_{}_{}", pod.namespace, pod.name, pod.uid),
        empty_dirs: pod.empty_dirs.iter().map(|dir| dir.name.clone()).collect(),
        cgroup: cgroup.cloned(),
        is_terminating: pod.is_terminating(),
        may_fill_a_disk: pod.is_terminating() && is_disk_short,
    }
}
