//! Memory, by the kubelet's formulas.

use std::path::Path;

use super::cgroup::{Hierarchy, Version};
use super::file::{Error, Text};
use super::{Kubepods, PodCgroup, Root};
use crate::eviction::Reading;

/// Cgroup v1 shows "no limit" as a number just under 2^63.
const NO_LIMIT: u64 = 1 << 62;

#[derive(Clone, Copy, Debug)]
pub struct Meminfo {
    /// `MemAvailable` out of `MemTotal`.
    pub kernel: Reading,
    pub hugepage_pool: u64,
}

impl Meminfo {
    pub fn read(root: &Root) -> Result<Self, Error> {
        let meminfo = Text::read(root.proc().join("meminfo"))?;
        let bytes = |key| meminfo.field(key).map(|kib| kib.saturating_mul(1024));
        Ok(Self {
            kernel: Reading { available: bytes("MemAvailable:")?, capacity: bytes("MemTotal:")? },
            hugepage_pool: bytes("Hugetlb:").unwrap_or_default(),
        })
    }
}

/// What the whole node uses, which `memory.available` takes from `MemTotal`.
pub fn node_working_set(root: &Root) -> Result<u64, Error> {
    let Hierarchy { version, top } = Hierarchy::of(root);
    // The true root of cgroup v2 has no `memory.current`; a node inside a container has.
    if version == Version::V1 || top.join("memory.current").exists() {
        return working_set(version, &top);
    }
    let stat = Text::read(top.join("memory.stat"))?;
    let usage = stat.field("anon")?.saturating_add(stat.field("file")?);
    Ok(usage.saturating_sub(stat.field("inactive_file")?))
}

impl Kubepods {
    /// `allocatableMemory.available`, which does not exist where the pods have no limit.
    pub fn allocatable_memory(&self) -> Result<Option<Reading>, Error> {
        let version = self.hierarchy.version;
        let file = if version == Version::V1 { "memory.limit_in_bytes" } else { "memory.max" };
        let limit = Text::read(self.path.join(file))?;
        let capacity = if limit.content() == "max" { NO_LIMIT } else { limit.number()? };
        if capacity >= NO_LIMIT {
            return Ok(None);
        }
        let available = capacity.saturating_sub(working_set(version, &self.path)?);
        Ok(Some(Reading { available, capacity }))
    }
}

impl PodCgroup {
    pub fn working_set(&self) -> Result<u64, Error> {
        working_set(self.hierarchy.version, &self.path)
    }
}

fn working_set(version: Version, cgroup: &Path) -> Result<u64, Error> {
    let (usage, inactive) = match version {
        Version::V1 => ("memory.usage_in_bytes", "total_inactive_file"),
        Version::V2 => ("memory.current", "inactive_file"),
    };
    let usage = Text::read(cgroup.join(usage))?.number()?;
    Ok(usage.saturating_sub(Text::read(cgroup.join("memory.stat"))?.field(inactive)?))
}
