//! Memory, by the kubelet's formulas.

use std::path::{Path, PathBuf};

use super::cgroup::{Hierarchy, Version};
use super::file::{Error, Text};
use super::{Kubepods, NodeFiles, PodCgroup, Root};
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
    fn of(meminfo: &Text) -> Result<Self, Error> {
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

/// The root of the memory hierarchy.
pub(super) struct Top {
    hierarchy: Hierarchy,
    /// The true root of cgroup v2 has no `memory.current`; a node inside a container has.
    has_usage: bool,
}

impl Top {
    fn of(root: &Root) -> Self {
        let hierarchy = Hierarchy::of(root);
        let has_usage =
            hierarchy.version == Version::V1 || hierarchy.top.join("memory.current").exists();
        Self { hierarchy, has_usage }
    }
}

impl NodeFiles {
    pub fn meminfo(&mut self) -> Result<Meminfo, Error> {
        Meminfo::of(&self.read(self.root.proc().join("meminfo"))?)
    }

    /// What the whole node uses, which `memory.available` takes from `MemTotal`.
    pub fn memory(&mut self) -> Result<MemoryUse, Error> {
        let top = self.top.take().unwrap_or_else(|| Top::of(&self.root));
        let Hierarchy { version, top: path } = &top.hierarchy;
        let used = if top.has_usage {
            memory_use(*version, path, &mut |file| self.read(file))?
        } else {
            let stat = self.read(path.join("memory.stat"))?;
            within(stat.field("anon")?.saturating_add(stat.field("file")?), &stat, Version::V2)?
        };
        self.top = Some(top);
        Ok(used)
    }

    /// `allocatableMemory.available`, which does not exist where the pods have no limit.
    pub fn allocatable_memory(&mut self, kubepods: &Kubepods) -> Result<Option<Reading>, Error> {
        let version = kubepods.hierarchy.version;
        let file = if version == Version::V1 { "memory.limit_in_bytes" } else { "memory.max" };
        let capacity = limit(self.read(kubepods.path.join(file))?)?;
        if capacity >= NO_LIMIT {
            return Ok(None);
        }
        let used = memory_use(version, &kubepods.path, &mut |file| self.read(file))?;
        let available = capacity.saturating_sub(used.working_set);
        Ok(Some(Reading { cache: used.page_cache, ..Reading::new(available, capacity) }))
    }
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

impl PodCgroup {
    pub fn memory(&self) -> Result<MemoryUse, Error> {
        memory_use(self.hierarchy.version, &self.path, &mut Text::read)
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
    let read = |name| limit(Text::read(container.join(name))?);
    let allowed = match version {
        // A container with a memory limit gets the same limit on memory and swap together.
        Version::V1 if read("memory.limit_in_bytes")? < NO_LIMIT => 0,
        Version::V1 => NO_LIMIT,
        Version::V2 => read("memory.swap.max")?.saturating_sub(read("memory.swap.current")?),
    };
    // The sandbox has no limit, and nothing to swap out either.
    Ok(allowed.min(memory_use(version, container, &mut Text::read)?.working_set))
}

fn limit(text: Text) -> Result<u64, Error> {
    if text.content() == "max" { Ok(NO_LIMIT) } else { text.number() }
}

fn memory_use(
    version: Version,
    cgroup: &Path,
    read: &mut dyn FnMut(PathBuf) -> Result<Text, Error>,
) -> Result<MemoryUse, Error> {
    let usage = if version == Version::V1 { "memory.usage_in_bytes" } else { "memory.current" };
    let usage = read(cgroup.join(usage))?.number()?;
    let stat = read(cgroup.join("memory.stat"))?;
    let used = within(usage, &stat, version)?;
    // These usages include the kernel's own caches of files, which only cgroup v2 sets out.
    let slab = stat.optional_field("slab_reclaimable")?;
    Ok(MemoryUse { page_cache: used.page_cache.saturating_add(slab).min(used.working_set), ..used })
}

fn within(usage: u64, stat: &Text, version: Version) -> Result<MemoryUse, Error> {
    let [inactive, active, shared] = match version {
        Version::V1 => ["total_inactive_file", "total_active_file", "total_shmem"],
        Version::V2 => ["inactive_file", "active_file", "shmem"],
    };
    Ok(MemoryUse {
        working_set: usage.saturating_sub(stat.field(inactive)?),
        page_cache: stat.optional_field(active)?,
        tmpfs: stat.optional_field(shared)?,
    })
}
