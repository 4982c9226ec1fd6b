//! Letting a thread run ahead of every pod, whatever the agent's own request for CPU.

use std::io;

use nix::errno::Errno;
use nix::libc;

/// The kernel admits deadlines up to 95% of each processor, and may take 10% for itself. So the agent's
/// three fit on any node.
const RUNTIME_NANOS: u64 = 2_800_000;
const PERIOD_NANOS: u64 = 10_000_000;

/// Each needs `CAP_SYS_NICE`, and neither serves everywhere.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RealTime {
    /// A kernel that was built with `CONFIG_RT_GROUP_SCHED` refuses this in a pod.
    RoundRobin,
    /// Any kernel refuses this to a thread that is kept off some processors, as by the static CPU manager.
    Deadline,
}

impl RealTime {
    /// In the order in which to ask. A deadline goes ahead of all other real-time work, so it comes last.
    pub const ALL: [Self; 2] = [Self::RoundRobin, Self::Deadline];

    pub fn name(self) -> &'static str {
        match self {
            Self::RoundRobin => "SCHED_RR",
            Self::Deadline => "SCHED_DEADLINE",
        }
    }
}

/// Among the agent's own threads, in round robin. These are the lowest priorities there are, so that the
/// node's own real-time work still goes first.
#[derive(Clone, Copy)]
pub enum Place {
    First = 2,
    Second = 1,
}

/// A thread that lasts as long as the process, so that its id is never another's.
#[derive(Clone, Copy)]
pub struct Thread(libc::pid_t);

impl Thread {
    pub fn current() -> Self {
        Self(rustix::thread::gettid().as_raw_pid())
    }

    /// The threads that it starts are ordinary ones.
    pub fn raise(self, policy: RealTime, place: Place) -> io::Result<()> {
        match policy {
            RealTime::RoundRobin => self.set_policy(libc::SCHED_RR, place as i32),
            RealTime::Deadline => self.set_deadline(),
        }
    }

    /// A thread must do this itself. If a sleeping one is taken off its deadline, many kernels keep its
    /// reservation for good, and in the end admit no other.
    pub fn step_down() {
        // Going down needs no right, so there is no refusal to report.
        let _ = Self::current().set_policy(libc::SCHED_OTHER, 0);
    }

    fn set_policy(self, policy: i32, priority: i32) -> io::Result<()> {
        let parameters = libc::sched_param { sched_priority: priority };
        // SAFETY: the call only reads `parameters`, which outlives it.
        #[expect(unsafe_code)]
        let code = unsafe {
            libc::sched_setscheduler(self.0, policy | libc::SCHED_RESET_ON_FORK, &parameters)
        };
        Ok(Errno::result(code).map(drop)?)
    }

    fn set_deadline(self) -> io::Result<()> {
        let attributes = libc::sched_attr {
            size: size_of::<libc::sched_attr>() as u32,
            sched_policy: libc::SCHED_DEADLINE as u32,
            // Reclaiming lets it go on past its runtime, in the time that nobody has reserved.
            sched_flags: (libc::SCHED_FLAG_RESET_ON_FORK | libc::SCHED_FLAG_RECLAIM) as u64,
            sched_nice: 0,
            sched_priority: 0,
            sched_runtime: RUNTIME_NANOS,
            sched_deadline: PERIOD_NANOS,
            sched_period: PERIOD_NANOS,
        };
        // SAFETY: the call only reads `attributes`, which outlives it and gives its own size.
        #[expect(unsafe_code)]
        let code =
            unsafe { libc::syscall(libc::SYS_sched_setattr, self.0, &raw const attributes, 0) };
        Ok(Errno::result(code).map(drop)?)
    }
}
