//! Taking a killed process's memory at once, without waiting for it to be given a processor.

use std::os::fd::AsRawFd;

use nix::libc;
use rustix::process::{Pid, PidfdFlags, pidfd_open};

use super::PodCgroup;

impl PodCgroup {
    /// Blocks while the kernel frees it. The kernel refuses this for a process that is not dying
    /// already, so a reused pid comes to no harm. Before Linux 5.15 it does nothing.
    pub fn release_memory(&self) {
        for pid in self.pids().into_iter().flatten().filter_map(Pid::from_raw) {
            let Ok(pidfd) = pidfd_open(pid, PidfdFlags::empty()) else { continue };
            // SAFETY: the call takes an open descriptor and a number, and touches none of this
            // process's memory.
            #[expect(unsafe_code)]
            unsafe {
                libc::syscall(libc::SYS_process_mrelease, pidfd.as_raw_fd(), 0)
            };
        }
    }
}
