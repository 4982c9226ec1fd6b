//! Every signal that the agent sends is sent from this file.

use std::collections::HashSet;
use std::fs::OpenOptions;
use std::io::Write;

use rustix::io::Errno;
use rustix::process::{Pid, PidfdFlags, Signal, getpid, pidfd_open, pidfd_send_signal};

use super::file::Error;
use super::{ContainerCgroup, Reception, Root, Task};

/// Pidfds held at once, well under the usual limit of 1,024 descriptors.
const BATCH: usize = 256;
/// Passes over a cgroup that is still forking, before other work gets a turn.
const PASSES: usize = 4;

/// The power to signal other processes. Code that holds no `Signaller` cannot, and a dry run never
/// makes one.
pub struct Signaller(Root);

impl Signaller {
    pub fn new(root: Root) -> Self {
        Self(root)
    }

    /// SIGKILL to every process. The caller repeats this until the cgroup is empty.
    pub fn kill(&self, container: &ContainerCgroup) -> Result<(), Error> {
        let switch = || OpenOptions::new().write(true).open(container.path.join("cgroup.kill"));
        // The pod's own switch would end conmon too.
        if !container.is_the_pods && switch().and_then(|mut it| it.write_all(b"1")).is_ok() {
            return Ok(());
        }
        let mut signalled = HashSet::new();
        let mut outcome = Ok(());
        for _ in 0..PASSES {
            let mut pids = container.pids()?;
            pids.retain(|pid| signalled.insert(*pid));
            if pids.is_empty() {
                break;
            }
            for batch in pids.chunks(BATCH) {
                outcome = outcome.and(signal(container, batch, Signal::KILL).map(drop));
            }
        }
        outcome
    }

    /// To the main process alone, as the runtime sends SIGTERM. That is the signal if none is given.
    /// Returns what becomes of it, or `None` if there is no such process.
    pub fn ask(
        &self,
        container: &ContainerCgroup,
        number: Option<i32>,
    ) -> Result<Option<Reception>, Error> {
        let asked = number.and_then(Signal::from_named_raw).unwrap_or(Signal::TERM);
        let Some(pid) = container.main_process(&self.0)? else { return Ok(None) };
        // Afterwards the process may be gone.
        let (main, is_alone) = (Task::of_process(&self.0, pid), container.pids()?.len() == 1);
        let is_sent = signal(container, &[pid], asked)?;
        Ok(main.filter(|_| is_sent).map(|it| it.reception(asked.as_raw(), is_alone)))
    }
}

/// Returns whether any of them was still there.
fn signal(container: &ContainerCgroup, pids: &[i32], signal: Signal) -> Result<bool, Error> {
    let open = |pid| Some((pid, pidfd_open(Pid::from_raw(pid)?, PidfdFlags::empty())));
    let opened: Vec<_> = pids.iter().copied().filter(|pid| *pid > 1).filter_map(open).collect();
    // A pid may have been reused before it was opened. A pidfd cannot change owner, so one
    // whose pid is in the cgroup now is a member's, or else a dead process's.
    let members: HashSet<_> = container.pids()?.into_iter().collect();
    let mut outcome = Ok(false);
    for (_, pidfd) in opened.into_iter().filter(|(pid, _)| members.contains(pid)) {
        match pidfd.and_then(|pidfd| pidfd_send_signal(pidfd, signal)) {
            Ok(()) => outcome = outcome.and(Ok(true)),
            Err(Errno::SRCH) => {}
            Err(cause) => outcome = Err(Error::new(&container.path, cause)),
        }
    }
    outcome
}

/// SIGCONT does nothing to a process that is running.
pub(super) fn signal_self_harmlessly() -> Result<(), Errno> {
    pidfd_send_signal(pidfd_open(getpid(), PidfdFlags::empty())?, Signal::CONT)
}
