//! `du` for a tree that its owner may change, or build to do harm.

use std::ffi::CStr;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::path::Path;
use std::time::{Duration, SystemTime};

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

impl Tally {
    /// Adds them up, to one for each device.
    pub fn by_device(all: impl Iterator<Item = Self>) -> Vec<Self> {
        let mut sums: Vec<Self> = Vec::new();
        for tally in all {
            match sums.iter_mut().find(|sum| sum.device == tally.device) {
                Some(sum) => {
                    sum.bytes = sum.bytes.saturating_add(tally.bytes);
                    sum.inodes = sum.inodes.saturating_add(tally.inodes);
                    sum.preallocated = sum.preallocated.saturating_add(tally.preallocated);
                }
                None => sums.push(tally),
            }
        }
        sums
    }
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

/// A name in a tree.
pub(super) struct Entry<'a> {
    pub parent: BorrowedFd<'a>,
    pub name: &'a CStr,
    pub stat: &'a Statx,
}

impl Entry<'_> {
    pub fn kind(&self) -> FileType {
        FileType::from_raw_mode(self.stat.stx_mode.into())
    }

    pub fn allocated(&self) -> u64 {
        self.stat.stx_blocks.saturating_mul(512)
    }

    pub fn preallocation(&self) -> io::Result<Option<PreallocatedFile>> {
        let allocated = self.allocated();
        let unused = allocated.saturating_sub(self.stat.stx_size);
        if self.kind().is_dir() || unused < LEAST_PREALLOCATION {
            return Ok(None);
        }
        let filesystem = fstatfs(self.parent)?;
        let (id, available) =
            ((device_of(self.stat), self.stat.stx_ino), bytes_of(&filesystem).available);
        Ok(preallocates(&filesystem).then_some(PreallocatedFile {
            id,
            allocated,
            unused,
            available,
        }))
    }
}

/// Counts allocated blocks. `largest` is replaced by any larger file that has a preallocation.
pub(super) fn walk(path: &Path, largest: &mut Option<PreallocatedFile>) -> Result<Tally, Error> {
    let (mut bytes, mut inodes, mut preallocated) = (0.0, 0.0, 0.0);
    let top = visit(path, usize::MAX, |entry| {
        // A hard link cannot leave its volume, so a share for each name counts the file once,
        // and takes no memory.
        let names =
            if entry.kind().is_dir() { 1.0 } else { f64::from(entry.stat.stx_nlink.max(1)) };
        bytes += entry.allocated() as f64 / names;
        inodes += 1.0 / names;
        if let Some(file) = entry.preallocation()? {
            preallocated += file.unused as f64 / names;
            *largest = largest.filter(|it| it.allocated >= file.allocated).or(Some(file));
        }
        Ok(())
    })?;
    let totals = [bytes + top.stx_blocks as f64 * 512.0, inodes + 1.0, preallocated];
    let [bytes, inodes, preallocated] = totals.map(|it| it.round() as u64);
    Ok(Tally { device: device_of(&top), bytes, inodes, preallocated })
}

/// Shows the first `most` entries below `path` to `each`, and returns the status of `path` itself.
/// Follows no symbolic link and enters no mount.
pub(super) fn visit(
    path: &Path,
    most: usize,
    mut each: impl FnMut(Entry) -> io::Result<()>,
) -> Result<Statx, Error> {
    descend(path, most, &mut each).map_err(|cause| Error::new(path, cause))
}

fn descend(
    path: &Path,
    mut most: usize,
    each: &mut dyn FnMut(Entry) -> io::Result<()>,
) -> io::Result<Statx> {
    let (fd, top) = open_directory(CWD, path)?;
    let level = |fd, stat: &Statx| -> io::Result<_> {
        Ok(Level { dir: Some(Box::new(Dir::new(fd)?)), inode: stat.stx_ino, resume_at: 0 })
    };
    let mut stack = vec![level(fd, &top)?];
    while most > 0 {
        let depth = stack.len();
        let Some(Level { dir: Some(dir), resume_at, .. }) = stack.last_mut() else { break };
        let Some(entry) = dir.read().transpose()? else {
            climb(&mut stack)?;
            continue;
        };
        *resume_at = entry.offset();
        let Some((stat, child)) = inspect(dir, entry.file_name())? else { continue };
        let is_mount = stat.stx_attributes.contains(StatxAttributes::MOUNT_ROOT);
        if is_mount || device_of(&stat) != device_of(&top) {
            continue;
        }
        each(Entry { parent: dir.fd()?, name: entry.file_name(), stat: &stat })?;
        most -= 1;
        if depth < MAX_DEPTH
            && let Some(child) = child
        {
            stack.push(level(child, &stat)?);
            if let Some(far) = depth.checked_sub(OPEN_LEVELS) {
                stack[far].dir = None;
            }
        }
    }
    Ok(top)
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
    let wanted = StatxFlags::BASIC_STATS | StatxFlags::BTIME;
    let inspected = statx(parent, name, flags, wanted).and_then(|stat| {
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

/// Leaves the deepest directory. If it has been moved, `..` leads somewhere else, and the rest of the
/// tree is unknown.
fn climb(stack: &mut Vec<Level>) -> io::Result<()> {
    let Some(Level { dir: Some(child), .. }) = stack.pop() else { return Ok(()) };
    if let Some(parent) = stack.last_mut().filter(|parent| parent.dir.is_none()) {
        let above = open_directory(child.fd()?, c"..").ok();
        let (fd, _) = above.filter(|(_, stat)| stat.stx_ino == parent.inode).ok_or(Errno::STALE)?;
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

/// Since 1970, if the filesystem keeps it.
pub(super) fn birth(stat: &Statx) -> Option<Duration> {
    let is_known = StatxFlags::from_bits_retain(stat.stx_mask).contains(StatxFlags::BTIME);
    let seconds = stat.stx_btime.tv_sec.try_into().ok().filter(|_| is_known)?;
    Some(Duration::new(seconds, stat.stx_btime.tv_nsec))
}

/// Whether a file is known to be younger than a look that there was.
pub(super) fn is_newborn(born_at: Option<Duration>, looked_at: Option<Duration>) -> bool {
    looked_at.is_some() && born_at >= looked_at
}

/// Now, on the clock of [`birth`].
pub(super) fn file_time() -> Option<Duration> {
    SystemTime::UNIX_EPOCH.elapsed().ok()
}

pub(super) fn device_of(stat: &Statx) -> u64 {
    makedev(stat.stx_dev_major, stat.stx_dev_minor)
}
