//! What a drain is proved to have added to the host's folders that it mounts.
//!
//! Others may write there too, and a write counter counts overwrites. But if the files have gained more
//! than all the others wrote, the drain has added the difference. What else it writes is only a suspicion.

use std::collections::BTreeMap;

use crate::capping::policy::Suspicion;
use crate::host::{PodDisk, PreallocatedFile, Tally, Writing};

/// One pod's, from walk to walk.
#[derive(Default)]
pub struct Writer {
    /// By device.
    accounts: BTreeMap<u64, Account>,
    /// The deleted files that were there before they could be seen, which are no growth.
    pub found: Vec<Tally>,
}

impl Writer {
    /// Adds what is proved to the walk's own findings.
    pub fn note(&mut self, disk: &mut PodDisk) {
        let found = disk.deleted.iter().flat_map(|it| &it.found);
        self.found = Tally::by_device(self.found.iter().chain(found).copied());
        // A hostPath's files stay when their pod has exited, so nothing must count on their return.
        if disk.running.is_empty() {
            return self.accounts.clear();
        }
        let writing = Vec::from_iter(disk.writing.iter().flatten().flatten());
        for it in &writing {
            let parts = disk.parts().filter(|part| part.device == it.device);
            let walked = parts.map(|part| part.bytes.saturating_sub(part.preallocated)).sum();
            self.accounts.entry(it.device).or_default().note(it, walked);
        }
        if writing.is_empty() {
            self.accounts.values_mut().for_each(Account::pause);
        }
        for (&device, Account { proved, file, .. }) in &self.accounts {
            let preallocated = file.map_or(0, |file| file.unused.min(*proved));
            disk.appended.push(Tally { device, bytes: *proved, inodes: 0, preallocated });
            let files = disk.preallocated_file.into_iter().chain(*file);
            disk.preallocated_file = files.max_by_key(|file| file.allocated);
        }
    }

    /// `disk` is that of the last walk.
    pub fn suspicion(&self, disk: &PodDisk, device: u64) -> Option<Suspicion> {
        let writing = disk.writing.iter().flatten().flatten().find(|it| it.device == device)?;
        Some(Suspicion {
            written: self.accounts.get(&device)?.unproved,
            unmounted: writing.unmounted.iter().map(|it| it.display().to_string()).collect(),
            sees_deleted_files: disk.deleted.is_some(),
        })
    }
}

/// One pod on one disk, in bytes.
#[derive(Default)]
struct Account {
    proved: u64,
    unproved: u64,
    /// What its own files held at the last walk.
    walked: Option<u64>,
    /// Rivals' writes that the last walk may have been too early to see.
    late_rivals: u64,
    /// A file that it is proved to be appending to, and whose preallocations are therefore its own.
    file: Option<PreallocatedFile>,
}

impl Account {
    fn note(&mut self, writing: &Writing, walked: u64) {
        let Writing { enlarged, by_the_pod, by_rivals, .. } = writing;
        let in_its_own_files = walked.saturating_sub(self.walked.replace(walked).unwrap_or(walked));
        let elsewhere = by_the_pod.saturating_sub_unsigned(in_its_own_files);
        let (gained, wrote) = (positive(enlarged.bytes), positive(elsewhere));

        // A counter that falls hides writes of any size, so that too counts in the drain's favour.
        let rivals = by_rivals.unsigned_abs().saturating_add(self.late_rivals);
        self.late_rivals = rivals.saturating_sub(gained).min(by_rivals.unsigned_abs());
        let added = gained.saturating_sub(rivals).min(wrote);

        // What is removed may be anyone's, so it is taken off the drain.
        self.proved =
            self.proved.saturating_add(added).saturating_add_signed(enlarged.bytes.min(0));
        self.unproved = self.unproved.saturating_add_signed(elsewhere).saturating_sub(added);
        self.follow_file(&enlarged.preallocated, rivals, added);
    }

    fn follow_file(&mut self, files: &[(PreallocatedFile, u64)], rivals: u64, added: u64) {
        if let Some(before) = self.file {
            self.file = files.iter().map(|(file, _)| *file).find(|file| file.id == before.id);
            let unused = self.file.map_or(0, |file| file.unused);
            self.proved = self.proved.saturating_add(unused).saturating_sub(before.unused);
        }
        let is_mostly_its_own = |appended: u64| appended / 2 > rivals && appended / 2 < added;
        let fastest = files.iter().max_by_key(|(_, appended)| *appended);
        self.file = fastest.filter(|it| is_mostly_its_own(it.1)).map(|it| it.0).or(self.file);
    }

    /// The charge stands while nobody looks, and the rest begins anew.
    fn pause(&mut self) {
        *self = Self { proved: self.proved, ..Self::default() };
    }
}

fn positive(amount: i64) -> u64 {
    amount.try_into().unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::host::Enlarged;

    /// In each interval: what the folders gained, what the drain and its rivals wrote, and what its own
    /// files gained. Returns what is proved, and what is suspected.
    fn charge_after(intervals: &[[i64; 4]]) -> (u64, u64) {
        let (mut account, mut walked) = (Account::default(), 0_u64);
        for &[bytes, by_the_pod, by_rivals, own] in [[0; 4]].iter().chain(intervals) {
            let enlarged = Enlarged { bytes, ..Enlarged::default() };
            walked = walked.strict_add_signed(own);
            account
                .note(&Writing { enlarged, by_the_pod, by_rivals, ..Writing::default() }, walked);
        }
        (account.proved, account.unproved)
    }

    #[test]
    fn a_drain_is_charged_with_what_the_files_gained_and_its_rivals_cannot_have_written() {
        assert_eq!(charge_after(&[[10, 10, 0, 0]; 3]), (30, 0));
        assert_eq!(charge_after(&[[15, 10, 5, 0]; 3]), (30, 0), "beside another appender");
        assert_eq!(charge_after(&[[10, 10, 4, 0]; 3]), (18, 12), "beside an overwriter");
        assert_eq!(charge_after(&[[500, 10, 0, 0]]), (10, 0), "and with no more than it wrote");
    }

    #[test]
    fn a_drain_that_overwrites_is_only_suspected() {
        assert_eq!(charge_after(&[[0, 30, 0, 0]; 3]), (0, 90));
        assert_eq!(charge_after(&[[20, 30, 20, 0]; 3]), (0, 90), "beside an appender");
        let after_the_walk = [[0, 30, 20, 0], [20, 30, 0, 0]];
        assert_eq!(charge_after(&after_the_walk), (0, 60));
        let a_rival_flushes_to_another_disk = [[20, 30, -200, 0]];
        assert_eq!(charge_after(&a_rival_flushes_to_another_disk), (0, 30));
    }

    #[test]
    fn what_it_writes_to_its_own_files_is_neither_counted_twice_nor_suspected() {
        assert_eq!(charge_after(&[[10, 10, 0, 10]; 3]), (0, 0));
    }

    #[test]
    fn what_is_removed_lowers_the_charge_and_so_does_a_flush_to_another_disk_the_suspicion() {
        assert_eq!(charge_after(&[[50, 50, 0, 0], [-20, 0, 0, 0]]), (30, 0));
        assert_eq!(charge_after(&[[-50, 0, 0, 0], [10, 10, 0, 0]]), (10, 0));
        assert_eq!(charge_after(&[[0, 50, 0, 0], [0, -50, 0, 0]]), (0, 0));
    }

    #[test]
    fn a_step_of_xfs_is_charged_only_for_a_file_that_the_drain_is_proved_to_append_to() {
        let charge = |by_rivals| {
            let mut account = Account::default();
            for written in (1010..=1100_u64).step_by(10) {
                let allocated = written.next_power_of_two();
                let file = PreallocatedFile {
                    id: (1, 2),
                    allocated,
                    unused: allocated - written,
                    available: 0,
                };
                let enlarged = Enlarged { bytes: 10, preallocated: vec![(file, 10)] };
                account.note(
                    &Writing { enlarged, by_the_pod: 10, by_rivals, ..Writing::default() },
                    0,
                );
            }
            account.proved
        };
        assert_eq!((charge(0), charge(10)), (10 + 1024, 0));
    }
}
