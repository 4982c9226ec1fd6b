//! Letting a thread run ahead of every pod, whatever the agent's own request for CPU.

use std::io;
use std::os::unix::thread::JoinHandleExt;
use std::thread::JoinHandle;

use nix::libc;

/// The lowest there is, so that the node's own real-time work still goes first.
const PRIORITY: i32 = 1;

/// Needs `CAP_SYS_NICE`. Threads that `thread` starts are ordinary ones.
pub fn run_in_real_time(thread: &JoinHandle<()>) -> io::Result<()> {
    let policy = libc::SCHED_RR | libc::SCHED_RESET_ON_FORK;
    // SAFETY: `sched_param` holds only integers, for which zero is valid. The borrowed handle
    // means that the thread has been neither joined nor detached, so its id is still good.
    #[expect(unsafe_code)]
    let code = unsafe {
        let mut parameters: libc::sched_param = std::mem::zeroed();
        parameters.sched_priority = PRIORITY;
        libc::pthread_setschedparam(thread.as_pthread_t() as libc::pthread_t, policy, &parameters)
    };
    if code == 0 { Ok(()) } else { Err(io::Error::from_raw_os_error(code)) }
}
