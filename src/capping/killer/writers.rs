//! What a drain is proved to have added to the host's folders that it mounts.
//!
//! Others may write there too, and a write counter counts overwrites. But if the files have gained more
//! than all the others wrote, the drain has added the difference. What else it writes is only a suspicion.

use std::collections::BTreeMap;

use crate::capping::policy::Suspicion;
use crate::host::{PodDisk, PreallocatedFile, Tally, Writing};

/// The kernel's counters are batched, and are not read at one moment. Their errors do not add up, so the
/// files must be this far ahead of the rivals just once, and not at each walk.
const COUNTERS_ERROR: i64 = 8 << 20;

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
    /// By how much the files' gains are ahead of the rivals' writes, less what is charged already.
    lead: i64,
    /// The same for the drain's own writes, which no charge may pass.
    written: i64,
    /// A file that it is proved to be appending to, and whose preallocations are therefore its own.
    file: Option<PreallocatedFile>,
}

impl Account {
    fn note(&mut self, writing: &Writing, walked: u64) {
        let Writing { enlarged, by_the_pod, by_rivals, .. } = writing;
        let in_its_own_files = walked.saturating_sub(self.walked.replace(walked).unwrap_or(walked));
        let elsewhere = by_the_pod.saturating_sub_unsigned(in_its_own_files);
        let gained = enlarged.bytes.max(0);
        // A counter that really falls hides writes of any size, so that too counts in the drain's favour.
        let rivals =
            if *by_rivals < -COUNTERS_ERROR { by_rivals.saturating_neg() } else { *by_rivals };

        // The rivals' latest writes may show only in the next walk. Older ones explain nothing.
        let lead = self.lead.saturating_add(gained).saturating_sub(rivals).max(-rivals.max(0));
        let written = self.written.saturating_add(elsewhere).max(0);
        let added = lead.saturating_sub(COUNTERS_ERROR).clamp(0, gained.min(written));
        self.lead = (lead - added).min(2 * COUNTERS_ERROR);
        self.written = (written - added).min(COUNTERS_ERROR);

        // What is removed may be anyone's, so it is taken off the drain.
        self.proved = self.proved.saturating_add_signed(added + enlarged.bytes.min(0));
        self.unproved = self.unproved.saturating_add_signed(elsewhere.saturating_sub(added));
        self.follow_file(&enlarged.preallocated, rivals.unsigned_abs(), added.unsigned_abs());
    }

    fn follow_file(&mut self, files: &[(PreallocatedFile, u64)], rivals: u64, added: u64) {
        if let Some(before) = self.file {
            // Somebody else may have taken the file over.
            let still_its_own = |(file, appended): &&(PreallocatedFile, u64)| {
                file.id == before.id && (*appended == 0 || added > 0)
            };
            self.file = files.iter().find(still_its_own).map(|(file, _)| *file);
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

#[cfg(test)]
mod tests {
    use super::*;
    use crate::host::Enlarged;

    const MI: i64 = 1 << 20;

    /// In each interval, in MiB: what the folders gained, what the drain and its rivals wrote, and what its
    /// own files gained. Returns what is proved, and what is suspected.
    fn charge_after(intervals: &[[i64; 4]]) -> (u64, u64) {
        let (mut account, mut walked) = (Account::default(), 0_u64);
        for interval in [[0; 4]].iter().chain(intervals) {
            let [bytes, by_the_pod, by_rivals, own] = interval.map(|mi| mi * MI);
            let enlarged = Enlarged { bytes, ..Enlarged::default() };
            walked = walked.strict_add_signed(own);
            account
                .note(&Writing { enlarged, by_the_pod, by_rivals, ..Writing::default() }, walked);
        }
        (account.proved >> 20, account.unproved >> 20)
    }

    #[test]
    fn a_drain_is_charged_with_what_the_files_gained_and_its_rivals_cannot_have_written() {
        assert_eq!(charge_after(&[[100, 100, 0, 0]; 3]), (292, 8));
        assert_eq!(charge_after(&[[150, 100, 50, 0]; 3]), (292, 8), "beside another appender");
        assert_eq!(charge_after(&[[100, 100, 40, 0]; 3]), (172, 128), "beside an overwriter");
        assert_eq!(charge_after(&[[500, 10, 0, 0]]), (10, 0), "and with no more than it wrote");
        let after_an_image_pull = [[0, 0, 900, 0], [0; 4], [100, 100, 0, 0]];
        assert_eq!(charge_after(&after_an_image_pull), (92, 8));
    }

    #[test]
    fn a_drain_that_overwrites_is_only_suspected() {
        assert_eq!(charge_after(&[[0, 30, 0, 0]; 3]), (0, 90));
        assert_eq!(charge_after(&[[20, 30, 20, 0]; 3]), (0, 90), "beside an appender");
        let after_the_walk = [[0, 30, 20, 0], [20, 30, 0, 0]];
        assert_eq!(charge_after(&after_the_walk), (0, 60));
        let a_rival_flushes_to_another_disk = [[20, 30, -200, 0]];
        assert_eq!(charge_after(&a_rival_flushes_to_another_disk), (0, 30));
        assert_eq!(charge_after(&[[0, 30, -5, 0]; 9]), (0, 270), "or does so slowly");
    }

    #[test]
    fn the_counters_errors_neither_hide_a_slow_writer_nor_add_up_against_an_overwriter() {
        let own = [[2, 0, 3, 0], [2, 4, -3, 0]].repeat(50);
        assert!((185..=200).contains(&charge_after(&own).0));
        let a_rivals = [[1, 9, 0, 0], [1, 9, 0, 0], [1, 9, -2, 0], [1, 9, 6, 0]].repeat(50);
        assert_eq!(charge_after(&a_rivals).0, 0);
    }

    #[test]
    fn what_it_writes_to_its_own_files_is_neither_counted_twice_nor_suspected() {
        assert_eq!(charge_after(&[[100, 100, 0, 100]; 3]), (0, 0));
    }

    #[test]
    fn what_is_removed_lowers_the_charge_and_so_does_a_flush_to_another_disk_the_suspicion() {
        assert_eq!(charge_after(&[[58, 58, 0, 0], [-20, 0, 0, 0]]), (30, 8));
        assert_eq!(charge_after(&[[-50, 0, 0, 0], [18, 18, 0, 0]]), (10, 8));
        assert_eq!(charge_after(&[[0, 50, 0, 0], [0, -50, 0, 0]]), (0, 0));
    }

    #[test]
    fn a_step_of_xfs_is_charged_only_for_a_file_that_the_drain_is_proved_to_append_to() {
        let charge = |rivals_from: u64| {
            let mut account = Account::default();
            for written in (1000..=1100_u64).step_by(10).map(|mi| mi << 20) {
                let by_rivals = if written >> 20 >= rivals_from { 10 * MI } else { 0 };
                let allocated = written.next_power_of_two();
                let file = PreallocatedFile {
                    id: (1, 2),
                    allocated,
                    unused: allocated - written,
                    available: 0,
                };
                let enlarged = Enlarged { bytes: 10 * MI, preallocated: vec![(file, 10 << 20)] };
                account.note(
                    &Writing { enlarged, by_the_pod: 10 * MI, by_rivals, ..Writing::default() },
                    0,
                );
            }
            account.proved >> 20
        };
        assert_eq!([u64::MAX, 1020, 0].map(charge), [12 + 1024, 0, 0]);
    }
}
