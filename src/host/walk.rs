//! `du` for a tree that its owner may change, or build to do harm.

use std::ffi::CStr;
use std::os::fd::{AsFd, OwnedFd};
use std::path::Path;

use rustix::fs::{
    AtFlags, CWD, Dir, FileType, Mode, OFlags, StatFs, Statx, StatxAttributes, StatxFlags, fstatfs,
    makedev, openat, statx,
};
use rustix::io::{self, Errno};
use rustix::path::Arg;

use super::file::Error;
use crate::eviction::Reading;

/// Directories kept open. Those further up are found again through `..`.
const OPEN_LEVELS: usize = 16;
/// Bounds the memory of a walk at about half a MiB. Anything deeper is not counted.
const MAX_DEPTH: usize = 16_384;
/// Less than this past a file's end is rounding to blocks, or the file's own map.
const LEAST_PREALLOCATION: u64 = 64 << 10;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Tally {
    pub device: u64,
    pub bytes: u64,
    pub inodes: u64,
    /// The part of `bytes` that XFS has preallocated past the ends of files.
    pub preallocated: u64,
}

/// A file on XFS that has space preallocated past its end.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct PreallocatedFile {
    /// Its device and its inode.
    pub id: (u64, u64),
    pub allocated: u64,
    pub unused: u64,
    /// The filesystem's free space when the file was seen.
    pub available: u64,
}

impl PreallocatedFile {
    pub fn device(&self) -> u64 {
        self.id.0
    }

    pub fn written(&self) -> u64 {
        self.allocated - self.unused
    }
}

struct Level {
    dir: Option<Box<Dir>>,
    inode: u64,
    resume_at: i64,
}

/// Counts allocated blocks. Follows no symbolic link and enters no mount. `largest` is replaced by
/// any larger file that has a preallocation.
pub(super) fn walk(path: &Path, largest: &mut Option<PreallocatedFile>) -> Result<Tally, Error> {
    count(path, largest).map_err(|cause| Error::new(path, cause))
}

fn count(path: &Path, largest: &mut Option<PreallocatedFile>) -> io::Result<Tally> {
    let (top, stat) = open_directory(CWD, path)?;
    let device = device_of(&stat);
    let (mut bytes, mut inodes) = (stat.stx_blocks as f64 * 512.0, 1.0);
    let (is_xfs, mut preallocated) = (preallocates(&fstatfs(&top)?), 0.0);
    let level = |fd, stat: &Statx| -> io::Result<_> {
        Ok(Level { dir: Some(Box::new(Dir::new(fd)?)), inode: stat.stx_ino, resume_at: 0 })
    };
    let mut stack = vec![level(top, &stat)?];
    loop {
        let depth = stack.len();
        let Some(Level { dir: Some(dir), resume_at, .. }) = stack.last_mut() else { break };
        let Some(entry) = dir.read().transpose()? else {
            climb(&mut stack)?;
            continue;
        };
        *resume_at = entry.offset();
        let Some((stat, child)) = inspect(dir, entry.file_name())? else { continue };
        let is_mount = stat.stx_attributes.contains(StatxAttributes::MOUNT_ROOT);
        if is_mount || device_of(&stat) != device {
            continue;
        }
        // A hard link cannot leave its volume, so a share for each name counts the file once,
        // and takes no memory.
        let names = if child.is_some() { 1.0 } else { f64::from(stat.stx_nlink.max(1)) };
        let allocated = stat.stx_blocks.saturating_mul(512);
        bytes += allocated as f64 / names;
        inodes += 1.0 / names;
        let unused = allocated.saturating_sub(stat.stx_size);
        if is_xfs && child.is_none() && unused >= LEAST_PREALLOCATION {
            preallocated += unused as f64 / names;
            if largest.is_none_or(|it| it.allocated < allocated) {
                let available = bytes_of(&fstatfs(dir.fd()?)?).available;
                let id = (device, stat.stx_ino);
                *largest = Some(PreallocatedFile { id, allocated, unused, available });
            }
        }
        if depth < MAX_DEPTH
            && let Some(child) = child
        {
            stack.push(level(child, &stat)?);
            if let Some(far) = depth.checked_sub(OPEN_LEVELS) {
                stack[far].dir = None;
            }
        }
    }
    let [bytes, inodes, preallocated] = [bytes, inodes, preallocated].map(|it| it.round() as u64);
    Ok(Tally { device, bytes, inodes, preallocated })
}

pub(super) fn bytes_of(filesystem: &StatFs) -> Reading {
    let bytes = |blocks: u64| blocks.saturating_mul(filesystem.f_frsize as u64);
    Reading::new(bytes(filesystem.f_bavail), bytes(filesystem.f_blocks))
}

pub(super) fn preallocates(filesystem: &StatFs) -> bool {
    const XFS: u64 = 0x5846_5342;
    filesystem.f_type as u64 == XFS
}

/// An entry's status and, for a directory, the directory itself. `None` if it is gone.
fn inspect(dir: &Dir, name: &CStr) -> io::Result<Option<(Statx, Option<OwnedFd>)>> {
    if name == c"." || name == c".." {
        return Ok(None);
    }
    // Cached attributes only, so that a dead network mount is not even asked.
    let flags = AtFlags::SYMLINK_NOFOLLOW | AtFlags::NO_AUTOMOUNT | AtFlags::STATX_DONT_SYNC;
    let parent = dir.fd()?;
    let inspected = statx(parent, name, flags, StatxFlags::BASIC_STATS).and_then(|stat| {
        let is_directory = FileType::from_raw_mode(stat.stx_mode.into()).is_dir();
        if !is_directory || stat.stx_attributes.contains(StatxAttributes::MOUNT_ROOT) {
            return Ok((stat, None));
        }
        open_directory(parent, name).map(|(child, stat)| (stat, Some(child)))
    });
    match inspected {
        Ok(found) => Ok(Some(found)),
        Err(Errno::NOENT | Errno::NOTDIR | Errno::LOOP | Errno::NOTCONN | Errno::STALE) => Ok(None),
        Err(other) => Err(other),
    }
}

/// Leaves the deepest directory. If it has been moved, `..` leads somewhere else, the level above
/// stays closed, and the walk ends with what it has counted.
fn climb(stack: &mut Vec<Level>) -> io::Result<()> {
    let Some(Level { dir: Some(child), .. }) = stack.pop() else { return Ok(()) };
    if let Some(parent) = stack.last_mut().filter(|parent| parent.dir.is_none())
        && let Ok((fd, stat)) = open_directory(child.fd()?, c"..")
        && stat.stx_ino == parent.inode
    {
        parent.dir.insert(Box::new(Dir::new(fd)?)).seek(parent.resume_at)?;
    }
    Ok(())
}

fn open_directory(parent: impl AsFd, name: impl Arg) -> io::Result<(OwnedFd, Statx)> {
    let flags = OFlags::RDONLY | OFlags::DIRECTORY | OFlags::NOFOLLOW | OFlags::CLOEXEC;
    let fd = openat(parent, name, flags, Mode::empty())?;
    let stat = statx(&fd, c"", AtFlags::EMPTY_PATH, StatxFlags::BASIC_STATS)?;
    Ok((fd, stat))
}

pub(super) fn device_of(stat: &Statx) -> u64 {
    makedev(stat.stx_dev_major, stat.stx_dev_minor)
}
