//! What a pod's processes are doing, for `status`. Nothing is decided by it.

use procfs::FromRead;
use procfs::process::Stat;

use super::file::Error;
use super::{PodCgroup, Root};

/// The most processes of one container that are looked at.
const MOST_PROCESSES: usize = 256;

/// A container that has processes.
#[derive(Debug)]
pub struct Activity {
    pub id: String,
    /// The runtime has started a second process in it, as it does for an exec hook.
    pub has_exec: bool,
    /// The id and name of each process in uninterruptible sleep.
    pub blocked: Vec<(i32, String)>,
}

impl PodCgroup {
    pub fn activity(&self, root: &Root) -> Result<Vec<Activity>, Error> {
        let mut all = Vec::new();
        for part in self.parts()? {
            let pids = part.pids()?;
            let stat = |pid| Stat::from_file(root.proc().join(format!("{pid}/stat"))).ok();
            let stats: Vec<_> = pids.iter().take(MOST_PROCESSES).filter_map(stat).collect();
            let started_from_outside = stats.iter().filter(|it| !pids.contains(&it.ppid)).count();
            let blocked =
                stats.into_iter().filter(|it| it.state == 'D').map(|it| (it.pid, it.comm));
            if !pids.is_empty() {
                all.push(Activity {
                    id: part.id().into(),
                    has_exec: started_from_outside > 1,
                    blocked: blocked.collect(),
                });
            }
        }
        Ok(all)
    }
}
