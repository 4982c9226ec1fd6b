//! The node's filesystems. Any call here may hang with the disk.

use std::collections::BTreeSet;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use rustix::fs::statfs;

use super::Root;
use super::busiest::Busiest;
use super::file::{Error, OrGone};
use super::mounts::{Overlay, read_only_devices, store_of};
use super::walk::{bytes_of, preallocates};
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
    pub(super) kubelet: PathBuf,
    pub(super) pod_logs: PathBuf,
    images: PathBuf,
    pub(super) containers: PathBuf,
    /// Or why the agent's own mounts could not be read, which leaves the last two paths in doubt.
    read_only: Result<Vec<u64>, String>,
    pub(super) busiest: Busiest,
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

impl Disks {
    /// The arguments are host paths.
    pub fn locate(root: &Root, kubelet: &Path, pod_logs: &Path, runtime: Option<&Path>) -> Self {
        let present = |path: &Path| Some(root.resolve(path)).filter(|path| path.exists());
        let mounts = Overlay::of(root, "self").and_then(|own| Ok((own, read_only_devices(root)?)));
        let (own, read_only) = match mounts.or_gone() {
            Ok((own, read_only)) => (own, Ok(read_only)),
            Err(cause) => (Overlay::default(), Err(cause.to_string())),
        };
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
            read_only,
            busiest: Busiest::default(),
        }
    }

    /// If not, every filesystem is unknown until they are located again.
    pub fn are_located(&self) -> bool {
        self.read_only.is_ok()
    }

    /// Each once.
    pub(super) fn devices(&self) -> Vec<u64> {
        let each = [&self.kubelet, &self.images, &self.containers].map(|it| it.metadata());
        Vec::from_iter(BTreeSet::from_iter(each.iter().flatten().map(MetadataExt::dev)))
    }

    pub fn space(&self, filesystem: Filesystem) -> Result<Space, Error> {
        let path = match filesystem {
            Filesystem::Node => &self.kubelet,
            Filesystem::Image => &self.images,
            Filesystem::Container => &self.containers,
        };
        let read_only = self.read_only.as_ref().map_err(|cause| Error::because(path, cause))?;
        let device = path.metadata().map_err(|cause| Error::new(path, cause))?.dev();
        let stat = statfs(path).map_err(|cause| Error::new(path, cause))?;
        if stat.f_blocks == 0 || read_only.contains(&device) {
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
}
