//! The node's filesystems, and what a pod keeps on them. Any call here may hang with the disk.

use std::collections::{BTreeMap, BTreeSet};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use rustix::fs::statfs;

use super::file::{Error, OrGone, name_of, subdirectories};
use super::mounts::{Overlay, read_only_devices, store_of};
use super::open_files::{DeletedFiles, add_deleted_files};
use super::walk::{PreallocatedFile, Tally, bytes_of, preallocates, walk};
use super::{PodCgroup, Root};
use crate::eviction::{Filesystem, Reading};

/// Tried in order when neither a flag nor the agent's own root filesystem shows the runtime's.
const USUAL_RUNTIME_ROOTS: [&str; 5] = [
    "/var/lib/rancher/k3s/agent/containerd",
    "/var/lib/rancher/rke2/agent/containerd",
    "/var/lib/containerd",
    "/var/lib/containers/storage",
    "/var/lib/docker",
];

/// The directories that decide which filesystem has which role, as the agent can open them.
#[derive(Clone, Debug)]
pub struct Disks {
    pub(super) root: Root,
    kubelet: PathBuf,
    pub(super) pod_logs: PathBuf,
    images: PathBuf,
    containers: PathBuf,
    read_only: Vec<u64>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Space {
    pub device: u64,
    pub bytes: Reading,
    /// Absent where inodes are unlimited, as on btrfs.
    pub inodes: Option<Reading>,
    /// It is XFS, which takes space ahead of a file that is appended to.
    pub preallocates: bool,
}

/// What a pod keeps on disk, in the parts that the kubelet sets limits on.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct PodDisk {
    pub empty_dirs: BTreeMap<String, Tally>,
    pub config_maps: Option<Tally>,
    /// By container name.
    pub logs: BTreeMap<String, Tally>,
    /// By container id.
    pub layers: BTreeMap<String, Tally>,
    /// The ids of the containers that have processes.
    pub running: BTreeSet<String>,
    /// The volumes that a terminating pod still has, of every kind.
    pub volumes: Vec<String>,
    /// Deleted files that it keeps open, by device. The kubelet does not count them. `None` unless
    /// they were asked for and could be seen.
    pub deleted: Option<Vec<Tally>>,
    /// The largest of its files that have space preallocated past their end.
    pub preallocated_file: Option<PreallocatedFile>,
}

impl PodDisk {
    pub fn parts(&self) -> impl Iterator<Item = &Tally> {
        let named = [&self.empty_dirs, &self.logs, &self.layers];
        named
            .into_iter()
            .flat_map(BTreeMap::values)
            .chain(&self.config_maps)
            .chain(self.deleted.iter().flatten())
    }
}

/// What to walk for one pod.
#[derive(Clone, Debug, PartialEq)]
pub struct PodFiles {
    pub uid: String,
    /// `<namespace>_<name>_<uid>`.
    pub log_dir: String,
    /// The disk-backed ones.
    pub empty_dirs: Vec<String>,
    pub cgroup: Option<PodCgroup>,
    /// Only then are its open files looked at, of which there may be very many.
    pub is_terminating: bool,
}

/// Writable layers by container id. They outlive the processes that show where they are.
pub type Layers = BTreeMap<String, PathBuf>;

impl Disks {
    /// The arguments are host paths.
    pub fn locate(root: &Root, kubelet: &Path, pod_logs: &Path, runtime: Option<&Path>) -> Self {
        let present = |path: &Path| Some(root.resolve(path)).filter(|path| path.exists());
        let own = Overlay::of(root, "self").unwrap_or_default();
        let store = |layer: &Option<PathBuf>| present(store_of(layer.as_deref()?)?);
        let find = |own_store: Option<PathBuf>| match runtime {
            Some(runtime) => root.resolve(runtime),
            None => own_store
                .or_else(|| USUAL_RUNTIME_ROOTS.iter().map(Path::new).find_map(present))
                .unwrap_or_else(|| root.resolve("/var/lib/containerd")),
        };
        Self {
            root: root.clone(),
            kubelet: root.resolve(kubelet),
            pod_logs: root.resolve(pod_logs),
            // containerd may mount an image's layers under /run, apart from its store.
            images: find(store(&own.image_layer).or_else(|| store(&own.writable_layer))),
            containers: find(store(&own.writable_layer)),
            read_only: read_only_devices(root).unwrap_or_default(),
        }
    }

    pub fn space(&self, filesystem: Filesystem) -> Result<Space, Error> {
        let path = match filesystem {
            Filesystem::Node => &self.kubelet,
            Filesystem::Image => &self.images,
            Filesystem::Container => &self.containers,
        };
        let device = path.metadata().map_err(|cause| Error::new(path, cause))?.dev();
        let stat = statfs(path).map_err(|cause| Error::new(path, cause))?;
        if stat.f_blocks == 0 || self.read_only.contains(&device) {
            return Err(Error::because(
                path,
                "is read-only or has no capacity, so no kill frees it",
            ));
        }
        let inodes = Reading::new(stat.f_ffree, stat.f_files);
        Ok(Space {
            device,
            bytes: bytes_of(&stat),
            inodes: Some(inodes).filter(|inodes| inodes.capacity > 0),
            preallocates: preallocates(&stat),
        })
    }

    /// Fails rather than count too little: a pod that looks small shifts blame to another.
    pub fn measure(&self, pod: &PodFiles, layers: &mut Layers) -> Result<PodDisk, Error> {
        for mounted in [&self.kubelet.join("pods"), &self.pod_logs] {
            mounted.metadata().map_err(|cause| Error::new(mounted, cause))?;
        }
        let mut largest = None;
        let mut walk_if_there = |path: &Path| walk(path, &mut largest).map(Some).or_gone();
        let mut disk = PodDisk::default();
        let volumes = self.volumes_of(&pod.uid);
        for name in &pod.empty_dirs {
            let tally = walk_if_there(&volumes.join("kubernetes.io~empty-dir").join(name))?;
            disk.empty_dirs.extend(tally.map(|tally| (name.clone(), tally)));
        }
        disk.config_maps = walk_if_there(&volumes.join("kubernetes.io~configmap"))?;
        for logs in subdirectories(&self.pod_logs.join(&pod.log_dir)).or_gone()? {
            disk.logs.extend(walk_if_there(&logs)?.map(|tally| (name_of(&logs).into(), tally)));
        }
        if let Some(cgroup) = &pod.cgroup {
            disk.running = self.find_layers(cgroup, layers)?;
        }
        for (id, layer) in layers.iter() {
            disk.layers.extend(walk_if_there(layer)?.map(|tally| (id.clone(), tally)));
        }
        disk.preallocated_file = largest;
        layers.retain(|id, _| disk.layers.contains_key(id));
        for kind in subdirectories(&volumes).or_gone()?.iter().filter(|_| pod.is_terminating) {
            disk.volumes
                .extend(subdirectories(kind).or_gone()?.iter().map(|it| name_of(it).into()));
        }
        if let Some(cgroup) = pod.cgroup.as_ref().filter(|_| pod.is_terminating) {
            disk.deleted = self.deleted_files(cgroup, &disk).ok();
        }
        Ok(disk)
    }

    fn volumes_of(&self, uid: &str) -> PathBuf {
        self.kubelet.join("pods").join(uid).join("volumes")
    }

    fn deleted_files(&self, cgroup: &PodCgroup, disk: &PodDisk) -> Result<Vec<Tally>, Error> {
        let mut files = DeletedFiles::new();
        for container in cgroup.containers()? {
            let layer_device = disk.layers.get(container.id()).map(|layer| layer.device);
            for pid in container.pids()? {
                add_deleted_files(&self.root, pid, layer_device, &mut files).or_gone()?;
            }
        }
        // Any others are in memory, or on a persistent volume.
        let devices: BTreeSet<_> = disk.parts().map(|part| part.device).collect();
        let sum = |device| {
            let own = || files.values().filter(|file| file.device == device);
            Tally {
                device,
                bytes: own().map(|file| file.bytes).sum(),
                inodes: own().count() as u64,
                preallocated: 0,
            }
        };
        Ok(devices.into_iter().map(sum).filter(|tally| tally.inodes > 0).collect())
    }

    /// Adds the layers of the containers that have processes, and returns their ids.
    fn find_layers(
        &self,
        cgroup: &PodCgroup,
        layers: &mut Layers,
    ) -> Result<BTreeSet<String>, Error> {
        let mut running = BTreeSet::new();
        for container in cgroup.containers()? {
            let Some(pid) = container.pids()?.into_iter().min() else { continue };
            running.insert(container.id().into());
            if !layers.contains_key(container.id())
                && let Some(layer) =
                    Overlay::of(&self.root, &pid.to_string()).or_gone()?.writable_layer
            {
                let layer = match layer.is_absolute() {
                    true => self.root.resolve(layer),
                    false => self.containers.join(layer),
                };
                layer.metadata().map_err(|cause| Error::new(&layer, cause))?;
                layers.insert(container.id().into(), layer);
            }
        }
        Ok(running)
    }
}
