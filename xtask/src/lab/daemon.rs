//! The lab's long-lived processes, which outlive the command that starts them.

use std::fs::{self, File};
use std::os::unix::process::CommandExt;
use std::process::{Command, Stdio};
use std::sync::{Mutex, PoisonError};

use anyhow::{Context, Result, bail};
use nix::libc;
use nix::sys::signal::{Signal, kill};
use nix::unistd::{Pid, setsid};

use super::{network, run_dir, run_file};
use crate::wait_for;

/// Held while a process is started, and for good after Ctrl-C, so that none is left behind.
pub static STARTING: Mutex<()> = Mutex::new(());

/// Starts `command` in the run folder, logging to `NAME.log`. The caller is in the lab's network.
pub fn start(name: &str, command: &mut Command) -> Result<()> {
    let _starting = STARTING.lock().unwrap_or_else(PoisonError::into_inner);
    let log = File::create(run_file(&format!("{name}.log")))?;
    command.current_dir(run_dir()).env_clear();
    command.stdin(Stdio::null()).stdout(log.try_clone()?).stderr(log);
    detach(command);
    let child = command.spawn().with_context(|| format!("cannot start {name}"))?;
    Ok(fs::write(run_file(&format!("{name}.pid")), child.id().to_string())?)
}

/// Leaves behind the caller's terminal and descriptors, such as a pipe or a lock that it holds.
#[expect(unsafe_code)]
fn detach(command: &mut Command) {
    // SAFETY: between fork and exec the closure makes two system calls, which take no pointers, and
    // neither allocates nor locks. Descriptors are only marked, so none that `spawn` needs is closed.
    unsafe {
        command.pre_exec(|| {
            libc::syscall(libc::SYS_close_range, 3, u32::MAX, libc::CLOSE_RANGE_CLOEXEC);
            Ok(setsid().map(drop)?)
        });
    }
}

/// As `wait_for`, but gives up at once if a process that was started has exited.
pub fn await_startup(what: &str, seconds: u64, probe: impl Fn() -> Result<bool>) -> Result<()> {
    let exited = || started().find(|&(_, pid)| !network::contains(pid));
    wait_for(what, seconds, || if exited().is_some() { Ok(true) } else { probe() })?;
    match exited() {
        Some((name, _)) => bail!("{name} exited"),
        None => Ok(()),
    }
}

/// A process of the lab that is stopped until this is dropped.
pub struct Paused(Pid);

pub fn pause(name: &str) -> Result<Paused> {
    let pid = running(name)?;
    kill(pid, Signal::SIGSTOP)?;
    Ok(Paused(pid))
}

impl Drop for Paused {
    fn drop(&mut self) {
        kill(self.0, Signal::SIGCONT).ok();
    }
}

pub fn stop(name: &str) -> Result<()> {
    kill(running(name)?, Signal::SIGKILL)?;
    wait_for(&format!("{name} to stop"), 20, || Ok(running(name).is_err()))
}

fn running(name: &str) -> Result<Pid> {
    let found = started().find(|(other, pid)| other == name && network::contains(*pid));
    Ok(Pid::from_raw(found.with_context(|| format!("{name} is not running"))?.1))
}

pub fn stop_all() -> Result<()> {
    // The check of the network guards against an id that has been reused.
    let running = || started().map(|(_, pid)| pid).filter(|&pid| network::contains(pid));
    for pid in running() {
        kill(Pid::from_raw(pid), Signal::SIGKILL).ok();
    }
    wait_for("the lab to stop", 20, || Ok(running().next().is_none()))
}

fn started() -> impl Iterator<Item = (String, i32)> {
    fs::read_dir(run_dir()).into_iter().flatten().flatten().filter_map(|file| {
        let name = file.file_name().to_str()?.strip_suffix(".pid")?.to_owned();
        Some((name, fs::read_to_string(file.path()).ok()?.parse().ok()?))
    })
}
