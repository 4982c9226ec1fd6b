//! The async runtime, with every thread that it will ever need.

use std::io;
use std::sync::{Arc, RwLock};
use std::time::Duration;

use tokio::runtime::{Builder, Runtime};

/// Two readers of the host's files may hang with a disk, and one reads terminating pods' processes.
/// The fourth parses lists and looks names up.
const BLOCKING_THREADS: usize = 4;

/// tokio panics if it cannot start a thread, and a node with no pid left is when the agent is needed.
pub fn start() -> io::Result<Runtime> {
    let runtime = Builder::new_current_thread()
        .enable_all()
        .max_blocking_threads(BLOCKING_THREADS)
        .thread_keep_alive(Duration::MAX)
        .build()?;
    // While each task waits for the lock, the next one needs a thread of its own.
    let lock = Arc::new(RwLock::new(()));
    let held = lock.write();
    for lock in std::iter::repeat_n(lock.clone(), BLOCKING_THREADS) {
        runtime.spawn_blocking(move || drop(lock.read()));
    }
    drop(held);
    Ok(runtime)
}
