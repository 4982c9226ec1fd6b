//! How much has been appended to the files of some folders since the last look, whoever did it.
//!
//! Only what somebody must have written counts. A hole, a `fallocate`, a clone and a file that was moved in do not.

use std::collections::HashMap;
use std::path::Path;
use std::time::Duration;

use rustix::fs::{Mode, OFlags, openat};

use super::PreallocatedFile;
use super::extents::written_in;
use super::file::{Error, OrGone};
use super::walk::{Entry, birth, file_time, is_newborn, visit};

/// For all of a pod's folders on one disk. Its own files are walked in the same turn, and more would
/// make those figures late. Walking this many takes about 0.2 s.
const MOST_ENTRIES: usize = 20_000;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Enlarged {
    /// What was appended, less what was cut off or removed.
    pub bytes: i64,
    /// The files that XFS has preallocated for, each with what was appended to it.
    pub preallocated: Vec<(PreallocatedFile, u64)>,
}

#[derive(Default)]
pub(super) struct Sizes {
    /// By inode and time of birth, since an inode's number is used again.
    files: HashMap<(u64, Option<Duration>), u64>,
    looked_at: Option<Duration>,
}

impl Sizes {
    /// The folders are on one filesystem.
    pub fn look(&mut self, folders: &[&Path]) -> Result<Enlarged, Error> {
        let now = file_time();
        let Self { files: mut earlier, looked_at } = std::mem::take(self);
        let (mut appended, mut lost, mut preallocated) = (0_u64, 0_u64, Vec::new());
        for folder in folders {
            let outcome = visit(folder, MOST_ENTRIES / folders.len(), |entry| {
                let (born_at, size) = (birth(entry.stat), entry.stat.stx_size);
                let file = (entry.stat.stx_ino, born_at);
                if !entry.kind().is_file() || self.files.insert(file, size).is_some() {
                    return Ok(());
                }
                let at_first = if is_newborn(born_at, looked_at) { 0 } else { size };
                let before = earlier.remove(&file).unwrap_or(at_first);
                let preallocation = entry.preallocation()?;
                let added = if size > before {
                    written_after(&entry, before, preallocation.is_some())
                } else {
                    0
                };
                appended = appended.saturating_add(added);
                lost = lost.saturating_add(before.saturating_sub(size));
                preallocated.extend(preallocation.map(|it| (it, added)));
                Ok(())
            });
            outcome.map(drop).or_gone()?;
        }
        self.looked_at = now;
        let lost = earlier.into_values().fold(lost, u64::saturating_add);
        Ok(Enlarged { bytes: appended.checked_signed_diff(lost).unwrap_or(i64::MIN), preallocated })
    }
}

/// A file that cannot be opened or asked shows nothing.
fn written_after(entry: &Entry, offset: u64, is_preallocated: bool) -> u64 {
    let flags =
        OFlags::RDONLY | OFlags::NOFOLLOW | OFlags::NONBLOCK | OFlags::NOCTTY | OFlags::CLOEXEC;
    let file = openat(entry.parent, entry.name, flags, Mode::empty());
    file.and_then(|it| written_in(&it, offset..entry.stat.stx_size, is_preallocated)).unwrap_or(0)
}
