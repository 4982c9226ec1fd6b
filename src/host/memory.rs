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
    pub swap_free: u64,
}

impl Meminfo {
    pub fn read(root: &Root) -> Result<Self, Error> {
        let meminfo = Text::read(root.proc().join("meminfo"))?;
        let bytes = |kib: u64| kib.saturating_mul(1024);
        Ok(Self {
            kernel: Reading::new(
                bytes(meminfo.field("MemAvailable:")?),
                bytes(meminfo.field("MemTotal:")?),
            ),
            hugepage_pool: bytes(meminfo.optional_field("Hugetlb:")?),
            swap_free: bytes(meminfo.optional_field("SwapFree:")?),
        })
    }
}

/// What a cgroup uses.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct MemoryUse {
    /// Its usage less its inactive file pages, which is what the kubelet counts.
    pub working_set: u64,
    /// The part of the working set that the kernel can take back.
    pub page_cache: u64,
    /// The part that is in tmpfs files and shared memory.
    pub tmpfs: u64,
}

/// What the whole node uses, which `memory.available` takes from `MemTotal`.
pub fn node_memory(root: &Root) -> Result<MemoryUse, Error> {
    let Hierarchy { version, top } = Hierarchy::of(root);
    // The true root of cgroup v2 has no `memory.current`; a node inside a container has.
    if version == Version::V1 || top.join("memory.current").exists() {
        return memory_use(version, &top);
    }
    let stat = Text::read(top.join("memory.stat"))?;
    within(stat.field("anon")?.saturating_add(stat.field("file")?), &stat, "")
}

/// How far a cgroup's memory may be out. Each processor charges it with 64 pages at a time.
pub fn memory_error(root: &Root) -> Result<u64, Error> {
    let stat = Text::read(root.proc().join("stat"))?;
    // The first such line is the sum of the others.
    let processors = stat.content().lines().filter(|line| line.starts_with("cpu")).skip(1).count();
    Ok((processors * 64 * rustix::param::page_size()) as u64)
}

pub fn oom_kills(root: &Root) -> Result<u64, Error> {
    Text::read(root.proc().join("vmstat"))?.field("oom_kill")
}

impl Kubepods {
    /// `allocatableMemory.available`, which does not exist where the pods have no limit.
    pub fn allocatable_memory(&self) -> Result<Option<Reading>, Error> {
        let version = self.hierarchy.version;
        let Some(capacity) = memory_limit(version, &self.path)? else { return Ok(None) };
        let used = memory_use(version, &self.path)?;
        let available = capacity.saturating_sub(used.working_set);
        Ok(Some(Reading { cache: used.page_cache, ..Reading::new(available, capacity) }))
    }
}

impl PodCgroup {
    pub fn memory(&self) -> Result<MemoryUse, Error> {
        memory_use(self.hierarchy.version, &self.path)
    }

    /// How much more swap its containers may use.
    pub fn swap_room(&self) -> Result<u64, Error> {
        let mut room = 0_u64;
        for container in self.containers()?.iter().map(|container| &container.path) {
            match swap_room(self.hierarchy.version, container) {
                Err(_) if !container.exists() => {}
                own => room = room.saturating_add(own?),
            }
        }
        Ok(room)
    }
}

fn swap_room(version: Version, container: &Path) -> Result<u64, Error> {
    let allowed = match version {
        // A container with a memory limit gets the same limit on memory and swap together.
        Version::V1 if limit(&container.join("memory.limit_in_bytes"))? < NO_LIMIT => 0,
        Version::V1 => NO_LIMIT,
        Version::V2 => limit(&container.join("memory.swap.max"))?
            .saturating_sub(limit(&container.join("memory.swap.current"))?),
    };
    // The sandbox has no limit, and nothing to swap out either.
    Ok(allowed.min(memory_use(version, container)?.working_set))
}

fn memory_limit(version: Version, cgroup: &Path) -> Result<Option<u64>, Error> {
    let file = if version == Version::V1 { "memory.limit_in_bytes" } else { "memory.max" };
    Ok(Some(limit(&cgroup.join(file))?).filter(|limit| *limit < NO_LIMIT))
}

fn limit(file: &Path) -> Result<u64, Error> {
    let text = Text::read(file.into())?;
    if text.content() == "max" { Ok(NO_LIMIT) } else { text.number() }
}

fn memory_use(version: Version, cgroup: &Path) -> Result<MemoryUse, Error> {
    let (usage, prefix) = match version {
        Version::V1 => ("memory.usage_in_bytes", "total_"),
        Version::V2 => ("memory.current", ""),
    };
    let usage = Text::read(cgroup.join(usage))?.number()?;
    let stat = Text::read(cgroup.join("memory.stat"))?;
    let used = within(usage, &stat, prefix)?;
    // These usages include the kernel's own caches of files, which only cgroup v2 sets out.
    let slab = stat.optional_field("slab_reclaimable")?;
    Ok(MemoryUse { page_cache: used.page_cache.saturating_add(slab).min(used.working_set), ..used })
}

fn within(usage: u64, stat: &Text, prefix: &str) -> Result<MemoryUse, Error> {
    let key = |name| format!("{prefix}{name}");
    Ok(MemoryUse {
        working_set: usage.saturating_sub(stat.field(&key("inactive_file"))?),
        page_cache: stat.optional_field(&key("active_file"))?,
        tmpfs: stat.optional_field(&key("shmem"))?,
    })
}
