//! The host's folders that a pod may write to, as others may: a hostPath or a local volume.
//!
//! Nothing there says who wrote a file. So this gathers, from one look to the next, what the files
//! gained, what the pod wrote, and what everyone else wrote who can reach them. It draws no conclusion.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::path::PathBuf;

use super::enlarged::{Enlarged, Sizes};
use super::file::Error;
use super::folders::{Folder, is_empty_dir, is_image_volume};
use super::mounts::{Mount, overlap};
use super::written::NodeWrites;
use super::{Disks, PodCgroup, Root, Task};

/// A pod that has written less than this is taken for a rival, without a look at its mounts.
const LEAST_WRITE: u64 = 64 << 10;

/// One disk between two looks, in bytes.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Writing {
    pub device: u64,
    pub enlarged: Enlarged,
    /// These two are negative if pages that waited to be written were dropped, or went to another disk.
    pub by_the_pod: i64,
    /// The node's daemons, and the pods that may write to the same folders.
    pub by_rivals: i64,
    /// The host paths of the pod's folders that the agent has not mounted.
    pub unmounted: Vec<PathBuf>,
}

#[derive(Default)]
pub(super) struct SharedFolders {
    /// The ids of the containers that `folders` are of.
    containers: BTreeSet<String>,
    folders: Vec<Folder>,
    by_device: BTreeMap<u64, LastLook>,
}

#[derive(Default)]
struct LastLook {
    sizes: Sizes,
    /// Until then there is nothing to prove, and the other pods are not read.
    has_grown: bool,
    node: u64,
    /// By UID.
    pods: HashMap<String, u64>,
}

impl SharedFolders {
    /// `running` has the ids of the pod's containers.
    pub fn look(
        &mut self,
        disks: &Disks,
        (uid, cgroup): (&str, &PodCgroup),
        running: &BTreeSet<String>,
    ) -> Result<Vec<Writing>, Error> {
        let devices = disks.devices();
        if self.containers != *running {
            let mut mounts = mounts_of(&disks.root, &first_pids(cgroup)?, &devices)?;
            mounts.retain(|it| {
                !is_empty_dir(it) && !running.iter().any(|id| is_image_volume(it, id))
            });
            (self.folders, self.containers) =
                (Folder::locate(&disks.root, mounts)?, running.clone());
            // Every pod writes to the runtime's store of layers, with no mount that shows it.
            self.folders
                .retain(|it| it.path.as_ref().is_none_or(|it| !overlap(it, &disks.containers)));
        }
        let each = devices.into_iter().map(|device| {
            let folders =
                Vec::from_iter(self.folders.iter().filter(|it| it.mount.device == device));
            let last = self.by_device.entry(device).or_default();
            last.advance(disks, device, &folders, (uid, cgroup))
        });
        each.collect()
    }
}

impl LastLook {
    fn advance(
        &mut self,
        Disks { root, busiest, .. }: &Disks,
        device: u64,
        folders: &[&Folder],
        (uid, cgroup): (&str, &PodCgroup),
    ) -> Result<Writing, Error> {
        let enlarged =
            self.sizes.look(&Vec::from_iter(folders.iter().filter_map(|it| it.path.as_deref())))?;
        self.has_grown |= enlarged.bytes > 0;
        let mut others = if self.has_grown { busiest.on(root, device)? } else { HashMap::new() };
        others.remove(uid);

        let node = NodeWrites::read(root, device)?;
        // A pod that cannot be read stays among the rivals.
        let readable = others
            .iter()
            .filter_map(|(uid, pod)| Some((uid.clone(), node.of_pod(pod).ok()?.bytes)));
        let counters =
            HashMap::from_iter(readable.chain([(uid.into(), node.of_pod(cgroup)?.bytes)]));
        let rise = |from: u64, to: u64| to.wrapping_sub(from).cast_signed();
        let wrote = |uid: &str| Some(rise(*self.pods.get(uid)?, *counters.get(uid)?));

        let unmounted =
            folders.iter().filter(|it| it.path.is_none()).map(|it| it.host_path.clone());
        let mut writing = Writing { device, unmounted: unmounted.collect(), ..Writing::default() };
        if let Some(by_the_pod) = wrote(uid) {
            let strangers = others.iter().filter_map(|(uid, pod)| {
                wrote(uid).filter(|it| {
                    it.unsigned_abs() >= LEAST_WRITE && is_kept_out(root, pod, device, folders)
                })
            });
            let by_rivals = rise(self.node, node.bytes)
                .saturating_sub(strangers.fold(by_the_pod, i64::saturating_add));
            writing = Writing { enlarged, by_the_pod, by_rivals, ..writing };
        }
        (self.node, self.pods) = (node.bytes, counters);
        Ok(writing)
    }
}

/// Whether the pod is seen to have no way into these folders. One that shares the node's pids has a
/// way into any, through `/proc/1/root`.
fn is_kept_out(root: &Root, pod: &PodCgroup, device: u64, folders: &[&Folder]) -> bool {
    let is_contained = |pid: &i32| Task::of_process(root, *pid).is_some_and(|it| it.is_contained);
    let is_apart = |mount: &Mount| folders.iter().all(|it| !it.mount.overlaps(mount));
    let Ok(pids) = first_pids(pod) else { return false };
    !pids.is_empty()
        && pids.iter().all(is_contained)
        && mounts_of(root, &pids, &[device]).is_ok_and(|mounts| mounts.iter().all(is_apart))
}

fn mounts_of(root: &Root, pids: &[i32], devices: &[u64]) -> Result<Vec<Mount>, Error> {
    let mut mounts = Vec::new();
    for &pid in pids {
        mounts.extend(Mount::writable(root, pid, devices)?);
    }
    mounts.sort_by(|one, other| (one.device, &one.root).cmp(&(other.device, &other.root)));
    mounts.dedup_by(|later, kept| later.overlaps(kept));
    Ok(mounts)
}

fn first_pids(pod: &PodCgroup) -> Result<Vec<i32>, Error> {
    pod.containers()?.iter().filter_map(|it| it.first_pid().transpose()).collect()
}
