//! Process ids, of which every thread takes one.

use super::cgroup::Version;
use super::file::{Error, Text};
use super::{PodCgroup, Root};
use crate::eviction::Reading;

/// `pid.available`.
pub fn available_pids(root: &Root) -> Result<Reading, Error> {
    let limit = |name| Text::read(root.proc().join("sys/kernel").join(name))?.number();
    let capacity = limit("pid_max")?.min(limit("threads-max")?);
    let loadavg = Text::read(root.proc().join("loadavg"))?;
    let tasks = loadavg.content().split_whitespace().nth(3).and_then(|it| it.split_once('/'));
    let total = tasks.and_then(|(_, total)| total.parse().ok());
    let total = total.ok_or_else(|| loadavg.lacks("running/total tasks"))?;
    Ok(Reading::new(capacity.saturating_sub(total), capacity))
}

impl PodCgroup {
    pub fn tasks(&self) -> Result<u64, Error> {
        let top = &self.hierarchy.top;
        let cgroup = match (self.hierarchy.version, self.path.strip_prefix(top)) {
            (Version::V1, Ok(relative)) => top.with_file_name("pids").join(relative),
            _ => self.path.clone(),
        };
        Text::read(cgroup.join("pids.current"))?.number()
    }
}
