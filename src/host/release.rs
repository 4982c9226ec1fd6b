//! Taking a killed process's memory at once, without waiting for it to be given a processor.

use std::os::fd::{AsRawFd, OwnedFd};

use nix::libc;
use rustix::process::{Pid, PidfdFlags, pidfd_open};

use super::ContainerCgroup;

/// Each holds a descriptor. A container's other processes free their own memory.
const MOST_PROCESSES: usize = 16;

/// A container's processes. They are opened before the kill, because the kernel refuses a release
/// once the process has begun to free the memory itself, however slowly.
pub struct Release(Vec<OwnedFd>);

impl Release {
    pub fn prepare(container: &ContainerCgroup) -> Self {
        let pids = container.pids().into_iter().flatten().filter_map(Pid::from_raw);
        let opened = pids.take(MOST_PROCESSES).map(|pid| pidfd_open(pid, PidfdFlags::empty()));
        Self(opened.flatten().collect())
    }

    /// Blocks while the kernel frees it. The kernel refuses this for a process that is not dying
    /// already, so a reused pid comes to no harm. Before Linux 5.15 it does nothing.
    pub fn take_memory(&self) {
        for pidfd in &self.0 {
            // SAFETY: the call takes an open descriptor and a number, and touches none of this
            // process's memory.
            #[expect(unsafe_code)]
            unsafe {
                libc::syscall(libc::SYS_process_mrelease, pidfd.as_raw_fd(), 0)
            };
        }
    }
}
