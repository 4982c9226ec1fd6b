//! Files that a pod has deleted and may still write to. They fill a disk, and no walk finds them.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::time::Duration;

use rustix::fs::{AtFlags, CWD, FileType, Mode, Statx, StatxFlags, statx};

use super::file::{Error, OrGone};
use super::walk::{birth, device_of, file_time, is_newborn};
use super::{PodCgroup, Root, Tally};

/// Each has a tally for each device.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Deleted {
    pub all: Vec<Tally>,
    /// The part that has come into sight since the last look, and is older than that.
    pub found: Vec<Tally>,
}

/// By device and inode, so that a file which is open twice counts once. Each has its time of birth.
type Files = BTreeMap<(u64, u64), (Tally, Option<Duration>)>;

/// What one look leaves for the next.
#[derive(Default)]
pub(super) struct OpenFiles {
    seen: BTreeSet<(u64, u64)>,
    looked_at: Option<Duration>,
}

impl OpenFiles {
    /// `layers` are the containers' writable layers, by id. Files on other devices than `devices` are in
    /// memory, or on a persistent volume. Linux shows a process's files only to one with `CAP_SYS_PTRACE`, or
    /// with the same user and no fewer capabilities.
    pub fn look(
        &mut self,
        root: &Root,
        pod: &PodCgroup,
        layers: &BTreeMap<String, Tally>,
        devices: &[u64],
    ) -> Result<Deleted, Error> {
        let (Self { seen, looked_at }, now) = (std::mem::take(self), file_time());
        let mut files = Files::new();
        for container in pod.containers()? {
            let layer_device = layers.get(container.id()).map(|layer| layer.device);
            for pid in container.pids()? {
                add_files_of(root, pid, layer_device, &mut files).or_gone()?;
            }
        }
        *self = Self { seen: files.keys().copied().collect(), looked_at: now };

        let all = files.values().map(|(tally, _)| *tally);
        let found = files.iter().filter_map(|(id, (tally, born_at))| {
            (!seen.contains(id) && !is_newborn(*born_at, looked_at)).then_some(*tally)
        });
        let [mut all, mut found] = [Tally::by_device(all), Tally::by_device(found)];
        all.retain(|it| devices.contains(&it.device));
        found.retain(|it| devices.contains(&it.device));
        Ok(Deleted { all, found })
    }
}

/// A file in the process's root filesystem counts for `layer_device`. One that it only reads, as a log
/// shipper does, is somebody else's.
fn add_files_of(
    root: &Root,
    pid: i32,
    layer_device: Option<u64>,
    files: &mut Files,
) -> Result<(), Error> {
    let process = root.proc().join(pid.to_string());
    let overlay = device_of(&follow(&process.join("root"))?);
    let descriptors = process.join("fd");
    for entry in fs::read_dir(&descriptors).map_err(|it| Error::new(&descriptors, it))? {
        let link = entry.map_err(|it| Error::new(&descriptors, it))?.path();
        let Some(file) = follow(&link).map(Some).or_gone()? else { continue };
        let is_deleted =
            file.stx_nlink == 0 && FileType::from_raw_mode(file.stx_mode.into()).is_file();
        if is_deleted && is_open_for_writing(&link).or_gone()? {
            let device =
                layer_device.filter(|_| device_of(&file) == overlay).unwrap_or(device_of(&file));
            let bytes = file.stx_blocks.saturating_mul(512);
            let tally = Tally { device, bytes, inodes: 1, preallocated: 0 };
            files.insert((device_of(&file), file.stx_ino), (tally, birth(&file)));
        }
    }
    Ok(())
}

/// The link's own mode says how its descriptor was opened.
fn is_open_for_writing(link: &Path) -> Result<bool, Error> {
    let status = link.symlink_metadata().map_err(|cause| Error::new(link, cause))?;
    Ok(Mode::from_raw_mode(status.mode()).contains(Mode::WUSR))
}

/// Cached attributes only, so that a dead network mount is not even asked.
fn follow(link: &Path) -> Result<Statx, Error> {
    statx(CWD, link, AtFlags::STATX_DONT_SYNC, StatxFlags::BASIC_STATS | StatxFlags::BTIME)
        .map_err(|cause| Error::new(link, cause))
}
