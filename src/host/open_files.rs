//! Files that a pod has deleted but keeps open. They fill a disk, and no walk finds them.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;

use rustix::fs::{AtFlags, CWD, FileType, Statx, StatxFlags, statx};

use super::file::{Error, OrGone};
use super::walk::device_of;
use super::{Root, Tally};

/// One tally for each file, by device and inode, so that a file which is open twice counts once.
pub(super) type DeletedFiles = BTreeMap<(u64, u64), Tally>;

/// Adds those of one process. A file in its root filesystem counts for `layer_device`. Linux shows
/// them only to a process with `CAP_SYS_PTRACE`, or with the same user and no fewer capabilities.
pub(super) fn add_deleted_files(
    root: &Root,
    pid: i32,
    layer_device: Option<u64>,
    files: &mut DeletedFiles,
) -> Result<(), Error> {
    let process = root.proc().join(pid.to_string());
    let overlay = device_of(&follow(&process.join("root"))?);
    let descriptors = process.join("fd");
    for entry in fs::read_dir(&descriptors).map_err(|it| Error::new(&descriptors, it))?.flatten() {
        let Some(file) = follow(&entry.path()).map(Some).or_gone()? else { continue };
        if file.stx_nlink == 0 && FileType::from_raw_mode(file.stx_mode.into()).is_file() {
            let device =
                layer_device.filter(|_| device_of(&file) == overlay).unwrap_or(device_of(&file));
            let tally = Tally {
                device,
                bytes: file.stx_blocks.saturating_mul(512),
                inodes: 1,
                preallocated: 0,
            };
            files.insert((device_of(&file), file.stx_ino), tally);
        }
    }
    Ok(())
}

/// Cached attributes only, so that a dead network mount is not even asked.
fn follow(link: &Path) -> Result<Statx, Error> {
    statx(CWD, link, AtFlags::STATX_DONT_SYNC, StatxFlags::BASIC_STATS)
        .map_err(|cause| Error::new(link, cause))
}
