//! When XFS will next preallocate space for a drain, and how much.
//!
//! XFS preallocates ahead of a file that is appended to. Each time the writer reaches the end of that,
//! the filesystem takes as much again as the file has, in one step, or less if space is short. No rate
//! can show such a step coming, but the file can. The kernel's rule is `xfs_iomap_prealloc_size`.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use crate::eviction::{NextStep, Reading};
use crate::host::{PreallocatedFile, Space};

/// The writer's pace is taken over this long, so that one burst does not set it.
const WINDOW: Duration = Duration::from_secs(4);
/// After this long without a walk, the writer may well have stopped.
const STALE_AFTER: Duration = Duration::from_secs(2);
/// The largest extent, with the usual block size.
const LARGEST_STEP: u64 = 8 << 30;

/// One file, from walk to walk.
#[derive(Default)]
pub struct Appending {
    sightings: VecDeque<(Instant, PreallocatedFile)>,
    /// Known only once a step has been seen: a program may also preallocate space itself, and just once.
    step: Option<Step>,
}

#[derive(Clone, Copy)]
enum Step {
    Doubles,
    /// As under the mount option `allocsize`, in a huge file, or on a disk that is nearly full.
    Repeats(u64),
}

impl Step {
    fn bytes(self, file: &PreallocatedFile, space: Reading) -> u64 {
        let mut bytes = match self {
            Self::Doubles => {
                file.allocated.min(LARGEST_STEP).next_power_of_two() / restraint(space)
            }
            Self::Repeats(bytes) => bytes.min(LARGEST_STEP),
        };
        while bytes > 0 && bytes >= space.available {
            bytes /= 16;
        }
        bytes
    }
}

/// Below 5% free XFS takes a quarter of a step, and half as much again with each further percent.
fn restraint(space: Reading) -> u64 {
    match (1..=5).filter(|percent| space.available < space.capacity / 100 * percent).count() {
        0 => 1,
        marks => 2 << marks,
    }
}

impl Appending {
    pub fn note(&mut self, file: Option<PreallocatedFile>, now: Instant) {
        let last = self.sightings.back().map(|(_, last)| *last);
        match (last, file) {
            (Some(last), Some(file)) if file.id == last.id && file.allocated >= last.allocated => {
                let taken = file.allocated - last.allocated;
                let has_doubled = taken >= last.allocated - last.allocated / 8;
                if has_doubled {
                    self.step = Some(Step::Doubles);
                } else if taken > 0 && file.unused > last.unused {
                    self.step = Some(Step::Repeats(taken));
                }
            }
            _ => *self = Self::default(),
        }
        while self.sightings.get(1).is_some_and(|(at, _)| *at + WINDOW <= now) {
            self.sightings.pop_front();
        }
        self.sightings.extend(file.map(|file| (now, file)));
    }

    pub fn next_step(&self, space: &Space, now: Instant) -> Option<NextStep> {
        let ((since, first), (at, last)) = (self.sightings.front()?, self.sightings.back()?);
        let bytes = self.step?.bytes(last, Reading::new(last.available, space.bytes.capacity));
        // Free space is read more often than files are walked, and may show the step already.
        let is_taken = last.available.saturating_sub(space.bytes.available) >= bytes / 2;
        if is_taken || last.device() != space.device || now > *at + STALE_AFTER {
            return None;
        }
        let per_second =
            last.written().checked_sub(first.written())? as f64 / (*at - *since).as_secs_f64();
        let lasts = Duration::try_from_secs_f64(last.unused as f64 / per_second).ok()?;
        Some(NextStep { bytes, due_in: lasts.saturating_sub(now - *at) })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const MI: u64 = 1 << 20;
    const DISK: u64 = 100_000;

    /// Walks a file each second, with these MiB written and allocated. Returns the next step's MiB and
    /// seconds, after a further `fall` of the free space.
    fn forecast(walks: &[(u64, u64)], fall: u64) -> Option<(u64, u64)> {
        let (mut appending, mut now, mut available) = (Appending::default(), Instant::now(), 0);
        for &(written, allocated) in walks {
            now += Duration::from_secs(1);
            available = (DISK - allocated) * MI;
            let (allocated, unused) = (allocated * MI, (allocated - written) * MI);
            let file = PreallocatedFile { id: (1, 2), allocated, unused, available };
            appending.note(Some(file).filter(|_| unused > 0), now);
        }
        let bytes = Reading::new(available - fall * MI, DISK * MI);
        let space = Space { device: 1, bytes, inodes: None, preallocates: true };
        appending.next_step(&space, now).map(|step| (step.bytes / MI, step.due_in.as_secs()))
    }

    #[test]
    fn a_file_that_has_doubled_doubles_again_when_its_preallocation_is_used_up() {
        let walks = [(118, 128), (138, 256), (158, 256)];
        assert_eq!(forecast(&walks, 0), Some((256, 4)));
        assert_eq!(forecast(&walks, 256), None, "the step has been taken since the walk");
    }

    #[test]
    fn steps_that_do_not_double_are_expected_to_repeat() {
        assert_eq!(forecast(&[(1014, 1024), (1034, 1088)], 0), Some((64, 2)));
        assert_eq!(forecast(&[(8000, 8192), (8200, 16384)], 0), Some((8192, 40)));
    }

    #[test]
    fn a_step_shrinks_to_fit_the_free_space_as_the_kernels_does() {
        // In MiB: the file's space, what is free, the disk, and the step.
        for (allocated, free, disk, step) in [
            (8192, 9000, 20_000, 8192),
            (8192, 7168, 20_000, 512),
            (8192, 400, 5000, 32),
            (64, 56, 300, 4),
            (1024, 4500, 100_000, 256),
            (1024, 500, 100_000, 16),
        ] {
            let file = PreallocatedFile {
                id: (1, 2),
                allocated: allocated * MI,
                unused: MI,
                available: 0,
            };
            assert_eq!(
                Step::Doubles.bytes(&file, Reading::new(free * MI, disk * MI)),
                step * MI,
                "{free}"
            );
        }
    }

    #[test]
    fn nothing_is_expected_of_a_file_that_is_idle_closed_or_preallocated_once() {
        let idle = [[(118, 128)].as_slice(), &[(250, 256); 6]].concat();
        assert_eq!(forecast(&idle, 0), None);
        assert_eq!(forecast(&[(118, 128), (138, 256), (150, 150)], 0), None);
        assert_eq!(forecast(&[(900, 1024), (1000, 1024)], 0), None);
    }
}
