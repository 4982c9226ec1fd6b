//! Letting a thread run ahead of every pod, whatever the agent's own request for CPU.

use std::io;
use std::os::unix::thread::JoinHandleExt;
use std::thread::JoinHandle;

use nix::libc;

/// The lowest there is, so that the node's own real-time work still goes first.
const PRIORITY: i32 = 1;

/// For `thread`, or else for the calling one. Needs `CAP_SYS_NICE`. The threads that it starts are
/// ordinary ones.
pub fn set_real_time(thread: Option<&JoinHandle<()>>, is_on: bool) -> io::Result<()> {
    let (policy, priority) =
        if is_on { (libc::SCHED_RR, PRIORITY) } else { (libc::SCHED_OTHER, 0) };
    // SAFETY: `sched_param` holds only integers, for which zero is valid. A borrowed handle means
    // that the thread has been neither joined nor detached, so its id is still good.
    #[expect(unsafe_code)]
    let code = unsafe {
        let mut parameters: libc::sched_param = std::mem::zeroed();
        parameters.sched_priority = priority;
        let id = thread.map_or(libc::pthread_self(), |it| it.as_pthread_t() as libc::pthread_t);
        libc::pthread_setschedparam(id, policy | libc::SCHED_RESET_ON_FORK, &parameters)
    };
    if code == 0 { Ok(()) } else { Err(io::Error::from_raw_os_error(code)) }
}
