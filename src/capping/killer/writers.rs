//! Which drain has taken the disk space that no walk has found.
//!
//! A walk misses a hostPath, a claim and a deleted file, and is late among very many files. A pod's
//! write counter misses none of these, but it counts overwrites too. So a drain is charged only with
//! the part of a fall that nobody else explains, and never with more than it wrote, or than XFS
//! can have preallocated for it.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use super::disks::Spaces;
use super::host::{Host, Written};
use super::tracked::{TrackedPod, TrackedPods};
use crate::capping::policy::MeasuredPod;
use crate::eviction::{Filesystem, Resource};

/// Free space and the counters are not read at one moment, so a shorter interval would be mostly error.
const LEAST_INTERVAL: Duration = Duration::from_millis(900);
/// What XFS may yet preallocate for others fades by this share in each interval, or the node's steady
/// trickle of overwrites would in time explain any fall.
const FADING: i64 = 50;

#[derive(Default)]
pub struct Writers {
    /// By device.
    accounts: BTreeMap<u64, Account>,
    read_at: Option<Instant>,
    /// Why the last look could not read the counters.
    pub problem: Option<String>,
}

impl Writers {
    pub fn look(&mut self, pods: &TrackedPods, spaces: &Spaces, host: &impl Host) {
        let now = host.now();
        if self.read_at.is_some_and(|last| now < last + LEAST_INTERVAL) {
            return;
        }
        let mut earlier = std::mem::take(&mut self.accounts);
        (self.read_at, self.problem) = (Some(now), None);
        let drains = pods.iter().map(|it| &it.object).filter(|pod| pod.is_terminating());
        let drains: Vec<&str> = drains.map(|pod| &*pod.uid).collect();
        let filesystems = Filesystem::ALL.into_iter().filter_map(|it| spaces.get(it));
        let by_device: BTreeMap<_, _> = filesystems.map(|space| (space.device, space)).collect();

        for (device, space) in by_device.into_iter().filter(|_| !drains.is_empty()) {
            let walked = |pod: &TrackedPod| {
                let parts = pod.disk(now)?.parts().filter(|part| part.device == device);
                Some((pod.object.uid.clone(), parts.map(|part| part.bytes).sum()))
            };
            match host.written(device, &drains) {
                Ok(written) => {
                    let walked = pods.iter().filter_map(walked).collect();
                    let (available, preallocates) = (space.bytes.available, space.preallocates);
                    let sample = Sample { available, preallocates, written, walked };
                    let charges = earlier.remove(&device).map(|it| it.charges_at(&sample));
                    let account = Account { sample, charges: charges.unwrap_or_default() };
                    self.accounts.insert(device, account);
                }
                Err(cause) => self.problem = Some(cause),
            }
        }
    }

    /// Adds to what a walk has found. The kubelet does not see it, and a kill need not give it back.
    pub fn charge(&self, pod: &mut MeasuredPod, spaces: &Spaces) {
        for filesystem in Filesystem::ALL.into_iter().filter(|_| pod.has_processes == Some(true)) {
            let resource = Resource::Bytes(filesystem);
            let account = spaces.get(filesystem).and_then(|it| self.accounts.get(&it.device));
            if let Some(&Charge { unwalked, .. }) = account.and_then(|it| it.charges.get(&pod.uid))
                && let Some(used) = pod.usage.get_mut(&resource)
            {
                *used = used.saturating_add(unwalked);
                let unseen = pod.unseen.entry(resource).or_default();
                *unseen = unseen.saturating_add(unwalked);
            }
        }
    }
}

/// One filesystem at one moment, in bytes.
struct Sample {
    available: u64,
    preallocates: bool,
    written: Written,
    /// By UID.
    walked: BTreeMap<String, u64>,
}

struct Account {
    sample: Sample,
    /// By the drain's UID.
    charges: BTreeMap<String, Charge>,
}

#[derive(Clone, Copy, Default)]
struct Charge {
    unwalked: u64,
    /// What XFS may yet take for all that others have written. They have the first claim to a fall.
    due_to_others: i64,
}

impl Account {
    fn charges_at(&self, next: &Sample) -> BTreeMap<String, Charge> {
        let (last, rise) = (&self.sample, |from: u64, to: u64| to.wrapping_sub(from).cast_signed());
        let found_of = |uid: &String| match (last.walked.get(uid), next.walked.get(uid)) {
            (Some(&from), Some(&to)) => rise(from, to).max(0),
            _ => 0,
        };
        let fall = rise(next.available, last.available);
        let all_wrote = rise(last.written.node, next.written.node);
        let all_found = next.walked.keys().map(found_of).fold(0, i64::saturating_add);

        let each = next.written.pods.iter().filter_map(|(uid, &written)| {
            let (wrote, found) = (rise(*last.written.pods.get(uid)?, written), found_of(uid));
            let before = self.charges.get(uid).copied().unwrap_or_default();
            let others_wrote = all_wrote.saturating_sub(wrote);
            // XFS doubles a file's space in one step, long after the writes that led to it.
            let (at_most, by_others, due_to_others) = if next.preallocates {
                let due = before.due_to_others.saturating_add(others_wrote.saturating_mul(2));
                let step = if wrote > 0 { before.unwalked.cast_signed() } else { 0 };
                let left = due.saturating_sub(fall.max(0)).max(0);
                (wrote.saturating_add(step).saturating_mul(2), due, left - left / FADING)
            } else {
                (wrote, others_wrote, 0)
            };
            let by_others = by_others.max(all_found - found);
            // Space that comes back may be anyone's, so every drain gets the benefit of the doubt.
            let taken = fall.saturating_sub(by_others).min(at_most).max(0).min(fall);
            let unwalked = before.unwalked.saturating_add_signed(taken.saturating_sub(found));
            Some((uid.clone(), Charge { unwalked, due_to_others }))
        });
        each.collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// In each interval: the fall, what the drain and all others wrote, and what walks found of each.
    fn charge_after(intervals: &[[i64; 5]]) -> u64 {
        charge_on(false, intervals)
    }

    fn charge_on(preallocates: bool, intervals: &[[i64; 5]]) -> u64 {
        let sample = |[fall, wrote, others_wrote, found, others_found]: [i64; 5]| {
            let from = |change| 1000_u64.strict_add_signed(change);
            let pods = [("drain".into(), from(wrote))].into();
            Sample {
                available: from(-fall),
                preallocates,
                written: Written { node: from(wrote + others_wrote), pods },
                walked: [("drain".into(), from(found)), ("web".into(), from(others_found))].into(),
            }
        };
        let mut totals = [0; 5];
        let mut account = Account { sample: sample(totals), charges: BTreeMap::new() };
        for interval in intervals {
            totals = std::array::from_fn(|index| totals[index] + interval[index]);
            let sample = sample(totals);
            account = Account { charges: account.charges_at(&sample), sample };
        }
        account.charges["drain"].unwalked
    }

    #[test]
    fn a_drain_is_charged_with_a_fall_that_only_its_writes_explain() {
        assert_eq!(charge_after(&[[10, 10, 0, 0, 0]; 3]), 30);
        assert_eq!(charge_after(&[[15, 10, 5, 0, 0]; 3]), 30, "beside another writer");
        assert_eq!(charge_after(&[[500, 10, 0, 0, 0]]), 10, "and with no more than it wrote");
    }

    #[test]
    fn a_drain_that_overwrites_its_files_is_charged_with_nothing() {
        assert_eq!(charge_after(&[[0, 30, 0, 0, 0]; 3]), 0);
        assert_eq!(charge_after(&[[20, 30, 20, 0, 0]; 3]), 0, "beside an image pull");
        assert_eq!(charge_after(&[[20, 30, 0, 0, 20]; 3]), 0, "beside a pod's fallocate");
    }

    #[test]
    fn a_step_of_xfs_is_charged_to_the_one_that_has_been_appending() {
        // The falls while a file grows by 10 at a time, to 260.
        let allocated = |step: u64| if step == 0 { 0 } else { (10 * step).next_power_of_two() };
        let falls = || (0..26).map(|step| (allocated(step + 1) - allocated(step)).cast_signed());
        let appending = Vec::from_iter(falls().map(|fall| [fall, 10, 0, 0, 0]));
        assert_eq!(charge_on(true, &appending), 512);
        let overwriting = Vec::from_iter(falls().map(|fall| [fall, 20, 10, 0, 0]));
        assert!(charge_on(true, &overwriting) < 512 / 4);
    }

    #[test]
    fn what_a_walk_finds_is_not_counted_twice() {
        assert_eq!(charge_after(&[[10, 10, 0, 10, 0]; 3]), 0);
        assert_eq!(charge_after(&[[10, 10, 0, 0, 0], [10, 10, 0, 0, 0], [10, 10, 0, 25, 0]]), 5);
    }

    #[test]
    fn space_that_comes_back_lowers_the_charge_and_never_raises_it() {
        assert_eq!(charge_after(&[[50, 50, 0, 0, 0], [-20, 0, 0, 0, 0]]), 30);
        assert_eq!(charge_after(&[[-50, 0, 0, 0, 0], [0, 0, 0, -50, 0]]), 0);
    }
}
