//! What a pod keeps on the node's disks. Any call here may hang with the disk.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use rustix::io::Errno;

use super::file::{Error, OrGone, name_of, subdirectories};
use super::folders::{Folder, is_image_volume};
use super::mounts::{Mount, Overlay};
use super::open_files::{Deleted, OpenFiles};
use super::shared::{SharedFolders, Writing};
use super::walk::{PreallocatedFile, Tally, walk};
use super::{Disks, PodCgroup};

/// What a pod keeps on disk, in the parts that the kubelet sets limits on.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct PodDisk {
    pub empty_dirs: BTreeMap<String, Tally>,
    pub config_maps: Option<Tally>,
    /// By container name.
    pub logs: BTreeMap<String, Tally>,
    /// By container id.
    pub layers: BTreeMap<String, Tally>,
    /// The folders that the runtime has made for its images' `VOLUME`s. The kubelet does not count them.
    pub image_volumes: Vec<Tally>,
    /// The ids of the containers that have processes.
    pub running: BTreeSet<String>,
    /// The volumes that a terminating pod still has, of every kind.
    pub volumes: Vec<String>,
    /// Deleted files that it keeps open for writing. The kubelet does not count them. `None` unless
    /// they were asked for and could be seen.
    pub deleted: Option<Deleted>,
    /// The largest of its files that have space preallocated past their end.
    pub preallocated_file: Option<PreallocatedFile>,
    /// For each disk: what has been written since the last walk, if that was asked for.
    pub writing: Option<Result<Vec<Writing>, String>>,
    /// What it is proved to have added to the host's folders. A walk leaves this empty.
    pub appended: Vec<Tally>,
}

impl PodDisk {
    pub fn parts(&self) -> impl Iterator<Item = &Tally> {
        let named = [&self.empty_dirs, &self.logs, &self.layers];
        named.into_iter().flat_map(BTreeMap::values).chain(&self.config_maps).chain(self.unseen())
    }

    /// The parts that the kubelet does not count.
    pub fn unseen(&self) -> impl Iterator<Item = &Tally> {
        let deleted = self.deleted.iter().flat_map(|it| &it.all);
        self.image_volumes.iter().chain(deleted).chain(&self.appended)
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
    /// Its writes are counted, and the host's folders that it mounts are walked too.
    pub may_fill_a_disk: bool,
}

/// What one walk of a pod leaves for the next.
#[derive(Default)]
pub struct Trail {
    /// These two are by container id. They outlive the processes that show where they are.
    layers: BTreeMap<String, PathBuf>,
    image_volumes: BTreeMap<String, Vec<PathBuf>>,
    open_files: OpenFiles,
    shared: SharedFolders,
}

impl Disks {
    /// Fails rather than count too little: a pod that looks small shifts blame to another.
    pub fn measure(&self, pod: &PodFiles, trail: &mut Trail) -> Result<PodDisk, Error> {
        for mounted in [&self.kubelet.join("pods"), &self.pod_logs] {
            mounted.metadata().map_err(|cause| Error::new(mounted, cause))?;
        }
        let mut largest = None;
        let mut walk_if_there = |path: &Path| walk(path, &mut largest).map(Some).or_gone();
        let mut disk = PodDisk::default();
        let volumes = self.kubelet.join("pods").join(&pod.uid).join("volumes");
        for name in &pod.empty_dirs {
            let tally = walk_if_there(&volumes.join("kubernetes.io~empty-dir").join(name))?;
            disk.empty_dirs.extend(tally.map(|tally| (name.clone(), tally)));
        }
        disk.config_maps = walk_if_there(&volumes.join("kubernetes.io~configmap"))?;
        for logs in subdirectories(&self.pod_logs.join(&pod.log_dir)).or_gone()? {
            disk.logs.extend(walk_if_there(&logs)?.map(|tally| (name_of(&logs).into(), tally)));
        }
        if let Some(cgroup) = &pod.cgroup {
            disk.running = self.follow_containers(cgroup, trail)?;
        }
        for (id, layer) in &trail.layers {
            disk.layers.extend(walk_if_there(layer)?.map(|tally| (id.clone(), tally)));
        }
        for volume in trail.image_volumes.values().flatten() {
            disk.image_volumes.extend(walk_if_there(volume)?);
        }
        disk.preallocated_file = largest;
        trail.layers.retain(|id, _| disk.layers.contains_key(id));
        trail.image_volumes.retain(|_, volumes| volumes.iter().any(|it| it.exists()));
        if pod.is_terminating {
            for kind in subdirectories(&volumes).or_gone()? {
                disk.volumes
                    .extend(subdirectories(&kind).or_gone()?.iter().map(|it| name_of(it).into()));
            }
            self.look_beyond_its_folders(pod, trail, &mut disk);
        }
        Ok(disk)
    }

    /// What fails here is unknown by itself, and leaves the rest of the walk good.
    fn look_beyond_its_folders(&self, pod: &PodFiles, trail: &mut Trail, disk: &mut PodDisk) {
        let Some(cgroup) = &pod.cgroup else { return };
        let devices = Vec::from_iter(disk.parts().map(|part| part.device));
        disk.deleted = trail.open_files.look(&self.root, cgroup, &disk.layers, &devices).ok();

        let mut shared = std::mem::take(&mut trail.shared);
        if pod.may_fill_a_disk && !disk.running.is_empty() {
            match shared.look(self, (&pod.uid, cgroup), &disk.running) {
                Ok(writing) => (disk.writing, trail.shared) = (Some(Ok(writing)), shared),
                // A process that is exiting has no mounts any more.
                Err(cause) if cause.is_gone() || cause.is(Errno::INVAL) => {}
                Err(cause) => disk.writing = Some(Err(cause.to_string())),
            }
        }
    }

    /// Adds the layers and volumes of the containers that have processes, and returns their ids.
    fn follow_containers(
        &self,
        cgroup: &PodCgroup,
        trail: &mut Trail,
    ) -> Result<BTreeSet<String>, Error> {
        let mut running = BTreeSet::new();
        for container in cgroup.containers()? {
            let (id, Some(pid)) = (container.id(), container.first_pid()?) else { continue };
            running.insert(id.into());
            // Until the runtime has started the container, its first process shows the host's mounts.
            if !trail.layers.contains_key(id) {
                trail.layers.extend(self.layer_of(pid)?.map(|layer| (id.into(), layer)));
                let mut mounts = Mount::writable(&self.root, pid, &self.devices())?;
                mounts.retain(|mount| is_image_volume(mount, id));
                let folders = Folder::locate(&self.root, mounts)?.into_iter();
                trail.image_volumes.insert(id.into(), folders.filter_map(|it| it.path).collect());
            }
        }
        Ok(running)
    }

    fn layer_of(&self, pid: i32) -> Result<Option<PathBuf>, Error> {
        let layer = match Overlay::of(&self.root, &pid.to_string())?.writable_layer {
            Some(layer) if layer.is_absolute() => self.root.resolve(layer),
            Some(layer) => self.containers.join(layer),
            None => return Ok(None),
        };
        layer.metadata().map_err(|cause| Error::new(&layer, cause))?;
        Ok(Some(layer))
    }
}
