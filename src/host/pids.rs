//! Process ids, of which every thread takes one.

use super::cgroup::Version;
use super::file::{Error, Text};
use super::{NodeFiles, PodCgroup};
use crate::eviction::Reading;

impl NodeFiles {
    /// `pid.available`.
    pub fn pids(&mut self) -> Result<Reading, Error> {
        let proc = self.root.proc();
        let mut limit = |name| self.read(proc.join(name))?.number();
        let capacity = limit("sys/kernel/pid_max")?.min(limit("sys/kernel/threads-max")?);
        let loadavg = self.read(proc.join("loadavg"))?;
        let tasks = loadavg.content().split_whitespace().nth(3).and_then(|it| it.split_once('/'));
        let total = tasks.and_then(|(_, total)| total.parse().ok());
        let total = total.ok_or_else(|| loadavg.lacks("running/total tasks"))?;
        Ok(Reading::new(capacity.saturating_sub(total), capacity))
    }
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
