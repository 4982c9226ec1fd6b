//! Thresholds above what the node has at all, such as `100Gi` typed for `100Mi`. Such a one is
//! always met, and would end every terminating pod.

use super::Flags;
use super::killer::disks::Directories;
use super::report::Quantity;
use crate::eviction::{Resource, Threshold};
use crate::host::NodeFiles;
use crate::kubelet::{Origin, Settings};

/// Refuses those that the agent's own flags set. A capacity that cannot be read refuses nothing.
pub fn check_own_thresholds(flags: &Flags, settings: &Settings) -> Result<(), String> {
    let directories = Directories::new(flags, settings);
    let node = || NodeFiles::new(&directories.root);
    let capacity = |resource| match resource {
        Resource::Memory => Some(node().meminfo().ok()?.kernel.capacity),
        Resource::Pids => Some(node().pids().ok()?.capacity),
        Resource::Bytes(on) => Some(directories.locate().space(on).ok()?.bytes.capacity),
        Resource::Inodes(on) => Some(directories.locate().space(on).ok()?.inodes?.capacity),
    };
    let mut own = settings.thresholds.iter().filter(|(_, origin)| origin.is_own_flag());
    let excess =
        own.find_map(|(it, origin)| above_capacity(it, origin, capacity(it.signal.resource())?));
    excess.map_or(Ok(()), |text| Err(format!("{text}; check its unit")))
}

/// The sentence for a threshold that is above `capacity`.
pub fn above_capacity(threshold: &Threshold, origin: &Origin, capacity: u64) -> Option<String> {
    let (signal, level) = (threshold.signal, threshold.level.of(capacity));
    (level > capacity).then(|| {
        let [level, capacity] = [level, capacity].map(|amount| Quantity::of(signal, amount));
        format!(
            "{signal}<{level} ({origin}) is above the node's capacity of {capacity}, so it is always met"
        )
    })
}
