//! The free space of the node's three filesystems, at one moment.

use std::time::{Duration, Instant};

use crate::capping::killer::problems::Problems;
use crate::eviction::{Filesystem, Reading, Readings, Signal};
use crate::host::{Disks, Space};

/// A figure that is this much late is unknown again: four of the slowest readings missed.
pub(super) const STALE_AFTER: Duration = Duration::from_secs(20);

#[derive(Default)]
pub struct Spaces {
    pub read_at: Option<Instant>,
    /// In the order of [`Filesystem::ALL`]. `None` before the first reading.
    pub each: [Option<Result<Space, String>>; 3],
}

impl Spaces {
    pub(super) fn read(disks: &Disks) -> Self {
        let read = |filesystem| Some(disks.space(filesystem).map_err(|it| it.to_string()));
        Self { read_at: Some(Instant::now()), each: Filesystem::ALL.map(read) }
    }

    pub fn get(&self, filesystem: Filesystem) -> Option<&Space> {
        self.each[filesystem as usize].as_ref()?.as_ref().ok()
    }

    pub fn devices(&self) -> [Option<u64>; 3] {
        Filesystem::ALL.map(|filesystem| self.get(filesystem).map(|space| space.device))
    }

    /// Those that could be read, however long ago.
    pub fn readings(&self) -> impl Iterator<Item = (Signal, Reading)> {
        let known = Filesystem::ALL.into_iter().filter_map(|it| Some((it, self.get(it)?)));
        known.flat_map(|(filesystem, space)| readings_of(filesystem, space))
    }

    /// Sets the disk signals that are known.
    pub fn add_to(&self, readings: &mut Readings, problems: &mut Problems, now: Instant) {
        let is_stale = self.read_at.is_some_and(|at| now >= at + STALE_AFTER);
        let named = Filesystem::ALL.into_iter().zip(["nodefs", "imagefs", "containerfs"]);
        for ((filesystem, part), outcome) in named.zip(&self.each) {
            let outcome = match outcome {
                None => continue,
                Some(_) if is_stale => Err("the filesystem does not answer"),
                Some(outcome) => outcome.as_ref().map_err(String::as_str),
            };
            if let Some(space) = problems.note(part, outcome) {
                readings_of(filesystem, space)
                    .for_each(|(signal, it)| readings.set(signal, Some(it)));
            }
        }
    }
}

fn readings_of(filesystem: Filesystem, space: &Space) -> impl Iterator<Item = (Signal, Reading)> {
    let inodes = space.inodes.map(|it| (Signal::Inodes(filesystem), it));
    [(Signal::Bytes(filesystem), space.bytes)].into_iter().chain(inodes)
}
