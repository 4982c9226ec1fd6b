//! Moving between the lab's network namespace and the one that this process started in.

use std::fs::File;
use std::sync::OnceLock;

use anyhow::{Result, anyhow};
use nix::sched::{CloneFlags, setns};

/// Where this process was before any of its threads entered the lab.
static HOME: OnceLock<File> = OnceLock::new();

/// Moves the calling thread into the namespace at `path`.
pub fn enter(path: &str) -> Result<()> {
    let current = File::open("/proc/thread-self/ns/net")?;
    HOME.get_or_init(|| current);
    Ok(setns(File::open(path)?, CloneFlags::CLONE_NEWNET)?)
}

/// Runs `task` in the network that this process started in, where package registries are in reach.
pub fn outside_lab<T: Send>(task: impl FnOnce() -> Result<T> + Send) -> Result<T> {
    let Some(home) = HOME.get() else { return task() };
    std::thread::scope(|scope| {
        let thread = scope.spawn(|| {
            setns(home, CloneFlags::CLONE_NEWNET)?;
            task()
        });
        thread.join().map_err(|_| anyhow!("a task panicked"))?
    })
}
