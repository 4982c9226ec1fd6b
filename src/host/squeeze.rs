//! Having the kernel take back a pod's page cache, and nothing else. The pod runs on.

use std::fs::OpenOptions;
use std::io::{self, ErrorKind, Write};

use super::cgroup::Version;
use super::file::{Error, Text};
use super::{NodeFiles, PodCgroup, Root};

/// What one write asks for. The pod is read again after each, so that the kernel is never left
/// looking for cache that has gone.
const CHUNK: u64 = 16 << 20;
/// This much of what is mapped stays. A program's pages count for the pod that read them first, and
/// healthy pods of the same image run on them. The kernel gives up the least used first.
const PROGRAMS: u64 = 128 << 20;

impl PodCgroup {
    /// Blocks, for seconds if the cache is large. Returns the page cache that had to stay, which
    /// leaves out what the pod has read in the meantime.
    pub fn squeeze_cache(&self, root: &Root) -> Result<u64, Error> {
        let may_swap = || {
            Ok::<_, Error>(NodeFiles::new(root).meminfo()?.swap_free > 0 && self.swap_room()? > 0)
        };
        let outcome = may_swap().and_then(|may_swap| match (self.hierarchy.version, may_swap) {
            (Version::V2, false) => self.reclaim(),
            (Version::V2, true) => self.reclaim_without_swap(),
            (Version::V1, false) => self.force_empty(),
            (Version::V1, true) => Err(Error::because(
                &self.path,
                "is not squeezed, since cgroup v1 would swap it out",
            )),
        });
        if self.path.exists() { outcome } else { Ok(0) }
    }

    /// Cgroup v1 can only be asked for everything.
    fn force_empty(&self) -> Result<u64, Error> {
        self.set("memory.force_empty", "0")?;
        Ok(self.memory()?.page_cache)
    }

    /// The kernel swaps to meet a request, unless the pod is at its limit of swap.
    fn reclaim_without_swap(&self) -> Result<u64, Error> {
        const LIMIT: &str = "memory.swap.max";
        let usual = Text::read(self.path.join(LIMIT))?;
        self.set(LIMIT, "0")?;
        let outcome = self.reclaim();
        self.set(LIMIT, usual.content()).and(outcome)
    }

    fn reclaim(&self) -> Result<u64, Error> {
        const FILE: &str = "memory.reclaim";
        // A pod may read as fast as it is squeezed, so there is a last chunk.
        for _ in 0..self.cache()?.to_take / CHUNK {
            if self.cache()?.to_take < CHUNK {
                break;
            }
            match self.write(FILE, &CHUNK.to_string()) {
                Ok(()) => {}
                // The kernel has tried all that it can, and got less.
                Err(cause) if cause.kind() == ErrorKind::WouldBlock => {
                    return Ok(self.memory()?.page_cache);
                }
                Err(cause) if cause.kind() == ErrorKind::NotFound => {
                    let need = "is missing; on cgroup v2 it needs Linux 5.19";
                    return Err(Error::because(&self.path.join(FILE), need));
                }
                Err(cause) => return Err(Error::new(&self.path.join(FILE), cause)),
            }
        }
        Ok(self.cache()?.to_leave.min(self.memory()?.page_cache))
    }

    fn cache(&self) -> Result<Cache, Error> {
        let stat = Text::read(self.path.join("memory.stat"))?;
        let field = |name| stat.optional_field(name);
        // The kernel takes inactive pages first, so both kinds must be asked for.
        let pages = stat.field("active_file")?.saturating_add(stat.field("inactive_file")?);
        let programs = field("file_mapped")?.min(PROGRAMS);
        // To ask for these is to wait for the disk.
        let unwritten = field("file_dirty")?.saturating_add(field("file_writeback")?);
        let to_leave = programs.saturating_add(unwritten);
        let to_take = pages.saturating_sub(to_leave).saturating_add(field("slab_reclaimable")?);
        Ok(Cache { to_take, to_leave })
    }

    fn set(&self, file: &str, value: &str) -> Result<(), Error> {
        self.write(file, value).map_err(|cause| Error::new(&self.path.join(file), cause))
    }

    fn write(&self, file: &str, value: &str) -> io::Result<()> {
        let mut file = OpenOptions::new().write(true).truncate(true).open(self.path.join(file))?;
        file.write_all(value.as_bytes())
    }
}

struct Cache {
    to_take: u64,
    to_leave: u64,
}
