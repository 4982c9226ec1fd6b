//! The order in which tests get the node.
//!
//! Every test starts at once, on its own thread, and waits here. They go one at a time, sorted by
//! their setup, so that those which share a kubelet or a release share its restart too.

use std::collections::BTreeSet;
use std::io::Write;
use std::sync::{Condvar, Mutex, Once, PoisonError};
use std::time::{Duration, Instant};

use super::Setup;

/// For every test's thread to arrive. One that is later only loses its place.
const GATHERING: Duration = Duration::from_secs(1);

struct Queue {
    /// With the thread's name, which is the test's.
    waiting: BTreeSet<(Setup, String)>,
    is_taken: bool,
}

static QUEUE: Mutex<Queue> = Mutex::new(Queue { waiting: BTreeSet::new(), is_taken: false });
static FREED: Condvar = Condvar::new();

/// The node is the next test's when this is dropped.
pub(super) struct Turn {
    test: String,
    began_at: Instant,
}

impl Turn {
    pub fn take(setup: Setup) -> Self {
        static GATHER: Once = Once::new();
        let lock = || QUEUE.lock().unwrap_or_else(PoisonError::into_inner);
        let place = (setup, std::thread::current().name().unwrap_or_default().to_owned());
        lock().waiting.insert(place.clone());
        GATHER.call_once(|| std::thread::sleep(GATHERING));
        let queue =
            FREED.wait_while(lock(), |it| it.is_taken || it.waiting.first() != Some(&place));
        let mut queue = queue.unwrap_or_else(PoisonError::into_inner);
        queue.waiting.remove(&place);
        queue.is_taken = true;
        Self { test: place.1, began_at: Instant::now() }
    }
}

impl Drop for Turn {
    fn drop(&mut self) {
        if self.test != "main" {
            // The test harness would swallow `eprintln!`.
            let (test, took) = (&self.test, self.began_at.elapsed());
            writeln!(std::io::stderr(), "{test} had the node for {took:.0?}").ok();
        }
        QUEUE.lock().unwrap_or_else(PoisonError::into_inner).is_taken = false;
        FREED.notify_all();
    }
}
