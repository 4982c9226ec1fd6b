//! One process or thread, as its `status` file shows it. The kernel answers that read without
//! waiting for the task, however stuck it is.

use std::path::PathBuf;

use rustix::process::Signal;

use super::Root;
use super::file::Text;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Task {
    pub id: i32,
    pub name: String,
    pub(super) state: char,
    pub(super) parent: i32,
    pub(super) threads: u64,
    /// It is PID 1 of its own namespace.
    is_init: bool,
    /// It is in a pid namespace below the node's.
    pub(super) is_contained: bool,
    /// These three have a bit for each signal.
    caught: u64,
    blocked: u64,
    ignored: u64,
}

/// What becomes of a signal that is sent to a process.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Reception {
    Delivered,
    Ignored,
    /// The kernel gives PID 1 no signal that it has no handler for.
    Dropped,
    /// The same, unless the process is in `sigwait`, as tini always is. Only a tracer may see that.
    PerhapsDropped,
}

impl Task {
    /// `None` if it is gone.
    pub(super) fn of_process(root: &Root, pid: i32) -> Option<Self> {
        Self::read(root.proc().join(pid.to_string()))
    }

    pub(super) fn read(directory: PathBuf) -> Option<Self> {
        Self::parse(Text::read(directory.join("status")).ok()?.content())
    }

    fn parse(status: &str) -> Option<Self> {
        let field = |key| status.lines().find_map(|it| it.strip_prefix(key)?.strip_prefix(":\t"));
        let signals = |key| u64::from_str_radix(field(key)?, 16).ok();
        Some(Self {
            id: field("Pid")?.parse().ok()?,
            name: field("Name")?.into(),
            state: field("State")?.chars().next()?,
            parent: field("PPid")?.parse().ok()?,
            threads: field("Threads")?.parse().ok()?,
            is_init: field("NSpid").is_some_and(|ids| ids.ends_with("\t1")),
            is_contained: field("NSpid").is_some_and(|ids| ids.contains('\t')),
            caught: signals("SigCgt")?,
            blocked: signals("SigBlk")?,
            ignored: signals("SigIgn")?,
        })
    }

    /// By SIGSTOP, or by a debugger.
    pub fn is_stopped(&self) -> bool {
        matches!(self.state, 'T' | 't')
    }

    /// `is_alone` says that its container has no other process.
    pub fn reception(&self, signal: i32, is_alone: bool) -> Reception {
        let has =
            |set: u64, signal: i32| (1..=64).contains(&signal) && set >> (signal - 1) & 1 == 1;
        // `sigwait` serves to watch over children or threads. A shell does that with a handler.
        let has_no_use_for_sigwait =
            self.threads == 1 && (is_alone || has(self.caught, Signal::CHILD.as_raw()));
        if has(self.caught | self.blocked, signal) {
            Reception::Delivered
        } else if has(self.ignored, signal) {
            Reception::Ignored
        } else if !self.is_init {
            Reception::Delivered
        } else if has_no_use_for_sigwait {
            Reception::Dropped
        } else {
            Reception::PerhapsDropped
        }
    }
}

#[cfg(test)]
impl Task {
    /// A single-threaded PID 1, with each of `changes` in place of the line that has its key.
    pub fn status_with(changes: &str) -> String {
        format!(
            "{changes}\nName:\tapp\nState:\tS (sleeping)\nPid:\t70\nPPid:\t60\nNSpid:\t70\t1\n\
             Threads:\t1\nSigBlk:\t0\nSigIgn:\t0\nSigCgt:\t0\n"
        )
    }

    pub fn with(changes: &str) -> Self {
        Self::parse(&Self::status_with(changes)).unwrap()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_pid_1_needs_a_handler_and_an_init_like_tini_is_not_called_deaf() {
        for (what, changes, is_alone, expected) in [
            ("sleep", "", true, Reception::Dropped),
            ("a shell", "SigCgt:\t10002", false, Reception::Dropped),
            ("tini", "SigIgn:\t300000", false, Reception::PerhapsDropped),
            ("threads", "Threads:\t4", true, Reception::PerhapsDropped),
            ("a handler", "SigCgt:\t4000", true, Reception::Delivered),
            ("signalfd", "SigBlk:\t4000", true, Reception::Delivered),
            ("trap '' TERM", "SigIgn:\t4000", true, Reception::Ignored),
            ("a shared namespace", "NSpid:\t70\t11", true, Reception::Delivered),
        ] {
            let reception = Task::with(changes).reception(Signal::TERM.as_raw(), is_alone);
            assert_eq!(reception, expected, "{what}");
        }
    }

    #[test]
    fn the_kernels_own_file_is_understood() {
        let pid = std::process::id().try_into().unwrap();
        let task = Task::of_process(&Root::new("/".into()), pid).unwrap();
        assert_eq!(task.id, pid);
        // Every Rust program ignores SIGPIPE.
        assert_eq!(task.reception(Signal::PIPE.as_raw(), true), Reception::Ignored);
    }
}
