//! How much has been written to a disk, by the whole node and by one pod, wherever the files are.
//!
//! Each figure is what has reached the disk plus what waits in the page cache. It counts overwrites
//! too and misses `fallocate`, and only the difference between two readings means anything.

use procfs::DiskStat;
use rustix::fs::{major, minor};

use super::cgroup::Version;
use super::file::{Error, Text};
use super::{PodCgroup, Root};

/// `diskstats` counts in these, whatever the disk's own sector is.
const SECTOR: u64 = 512;

pub(super) struct NodeWrites {
    pub bytes: u64,
    /// As `MAJOR:MINOR`. Cgroups count by the whole disk, and not by the partition.
    disk: String,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct PodWrites {
    pub bytes: u64,
    /// The part that is still in the page cache. `bytes` may yet fall by this much.
    pub waiting: u64,
}

impl NodeWrites {
    /// For the disk that holds the filesystem on `device`.
    pub fn read(root: &Root, device: u64) -> Result<Self, Error> {
        let table = Text::read(root.proc().join("diskstats"))?;
        let rows: Vec<_> = table.content().lines().flat_map(DiskStat::from_line).collect();
        let number = |row: &DiskStat| format!("{}:{}", row.major, row.minor);
        let wanted = format!("{}:{}", major(device), minor(device));
        let own = rows.iter().find(|row| number(row) == wanted);
        let own = own.ok_or_else(|| table.lacks(&format!("the device {wanted}")))?;
        let disk = rows.iter().find(|row| is_partition_of(&row.name, &own.name)).unwrap_or(own);

        let meminfo = Text::read(root.proc().join("meminfo"))?;
        let waiting = meminfo.field("Dirty:")?.saturating_add(meminfo.field("Writeback:")?);
        let bytes = disk.sectors_written.wrapping_mul(SECTOR);
        Ok(Self { bytes: bytes.wrapping_add(waiting.wrapping_mul(1024)), disk: number(disk) })
    }

    /// The pod's part of `bytes`.
    pub fn of_pod(&self, pod: &PodCgroup) -> Result<PodWrites, Error> {
        if pod.hierarchy.version == Version::V1 {
            return Err(Error::because(&pod.path, "is in cgroup v1, which counts no pod's writes"));
        }
        // A line such as `8:0 rbytes=0 wbytes=4096`, for each disk that the pod has used.
        let table = match Text::read(pod.path.join("io.stat")) {
            Err(cause) if cause.is_gone() && pod.path.exists() => {
                return Err(Error::because(&pod.path, "has no io controller to count its writes"));
            }
            table => table?,
        };
        let (mut here, mut elsewhere) = (0_u64, 0_u64);
        for row in table.content().lines() {
            let sent = row.split(' ').find_map(|it| it.strip_prefix("wbytes="));
            let sent = sent.map_or(Ok(0), str::parse).map_err(|_| table.lacks("a number"))?;
            match row.split(' ').next() == Some(&self.disk) {
                true => here = sent,
                false => elsewhere = elsewhere.max(sent),
            }
        }
        // The node's figure has every disk's pages under writeback. `wbytes` has this disk's already, so
        // the pod's are added only if it writes mostly to another.
        let stat = Text::read(pod.path.join("memory.stat"))?;
        let under_way =
            if elsewhere / 2 > here { stat.optional_field("file_writeback")? } else { 0 };
        let waiting = stat.field("file_dirty")?.wrapping_add(under_way);
        Ok(PodWrites { bytes: here.wrapping_add(waiting), waiting })
    }
}

/// The kernel names partitions as in `sda1`, or as in `nvme0n1p1` if the disk's name ends in a digit.
fn is_partition_of(disk: &str, name: &str) -> bool {
    let infix = if disk.ends_with(|last: char| last.is_ascii_digit()) { "p" } else { "" };
    let number = name.strip_prefix(disk).and_then(|rest| rest.strip_prefix(infix));
    number.is_some_and(|number| number.parse::<u32>().is_ok())
}
