//! Having the kernel take back a pod's page cache. The pod runs on, and no limit is left behind.

use std::fs::OpenOptions;
use std::io::{ErrorKind, Write};

use super::PodCgroup;
use super::cgroup::Version;
use super::file::{Error, OrGone, Text};

impl PodCgroup {
    /// Blocks until the kernel is done, which may take seconds.
    pub fn squeeze(&self) -> Result<(), Error> {
        let (file, amount) = match self.hierarchy.version {
            Version::V1 => ("memory.force_empty", 0),
            // The kernel takes inactive pages first, so both kinds must be asked for.
            Version::V2 => ("memory.reclaim", self.file_pages().or_gone()?),
        };
        let path = self.path.join(file);
        let opened = OpenOptions::new().write(true).open(&path);
        match opened.and_then(|mut file| file.write_all(amount.to_string().as_bytes())) {
            // It got less than was asked for.
            Err(cause) if cause.kind() == ErrorKind::WouldBlock => Ok(()),
            Err(_) if !self.path.exists() => Ok(()),
            Err(cause) if cause.kind() == ErrorKind::NotFound => {
                Err(Error::because(&path, "is missing; on cgroup v2 it needs Linux 5.19"))
            }
            written => written.map_err(|cause| Error::new(&path, cause)),
        }
    }

    fn file_pages(&self) -> Result<u64, Error> {
        let stat = Text::read(self.path.join("memory.stat"))?;
        let slab = stat.field("slab_reclaimable").unwrap_or_default();
        Ok(stat
            .field("active_file")?
            .saturating_add(stat.field("inactive_file")?)
            .saturating_add(slab))
    }
}
