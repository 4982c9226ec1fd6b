//! Which part of a file somebody must have written. The file's content is never read.

use std::ops::Range;
use std::os::fd::OwnedFd;

use rustix::fs::{SeekFrom, seek};
use rustix::io::{self, Errno};
use rustix::ioctl::{Opcode, Updater, ioctl, opcode};

/// These and the two structures are from `linux/fiemap.h` and `linux/fs.h`.
const FS_IOC_FIEMAP: Opcode = opcode::read_write::<[u64; 4]>(b'f', 11);
const UNWRITTEN: u32 = 0x800;
const SHARED: u32 = 0x2000;
/// What lies in further extents is left out.
const MOST_EXTENTS: usize = 32;

#[repr(C)]
#[derive(Default)]
struct Map {
    start: u64,
    length: u64,
    flags: u32,
    filled: u32,
    room: u32,
    reserved: u32,
    extents: [Extent; MOST_EXTENTS],
}

#[repr(C)]
#[derive(Default)]
struct Extent {
    logical: u64,
    physical: u64,
    length: u64,
    reserved_wide: [u64; 2],
    flags: u32,
    reserved: [u32; 3],
}

/// The bytes of `range`, up to its first hole, that are neither a clone of another file's nor only
/// allocated. In a file that XFS has preallocated for, data waits in unwritten extents until it is flushed.
pub(super) fn written_in(
    file: &OwnedFd,
    range: Range<u64>,
    is_preallocated: bool,
) -> io::Result<u64> {
    let (start, end) = (range.start, range.end.min(seek(file, SeekFrom::Hole(range.start))?));
    if end <= start {
        return Ok(0);
    }
    let mut map = Map { start, length: end - start, room: MOST_EXTENTS as u32, ..Map::default() };
    // SAFETY: `Map` has the layout of `struct fiemap`, followed by as many extents as `room` lets the
    // kernel fill in. It holds only integers.
    #[expect(unsafe_code)]
    let outcome = unsafe { ioctl(file, Updater::<FS_IOC_FIEMAP, Map>::new(&mut map)) };
    if outcome == Err(Errno::OPNOTSUPP) {
        return Ok(end - start);
    }
    outcome?;
    let unproven = if is_preallocated { SHARED } else { SHARED | UNWRITTEN };
    let extents =
        map.extents.iter().take(map.filled as usize).filter(|it| it.flags & unproven == 0);
    let within = |it: &Extent| {
        it.logical.saturating_add(it.length).min(end).saturating_sub(it.logical.max(start))
    };
    Ok(extents.map(within).sum())
}
