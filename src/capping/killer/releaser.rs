//! The thread that takes a victim's memory back. That blocks in the kernel, so the killer cannot do it.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::{io, thread};

use super::Queue;
use crate::host::{RealTime, Release, Thread};

/// Errands that may wait for their turn. A release that is pushed out is asked for again.
const QUEUE: usize = 4;

enum Errand {
    Release(Release),
    StepDown,
}

#[derive(Clone)]
pub struct Releaser {
    errands: Queue<Errand>,
    thread: Thread,
    /// It may be raised again before it has come to stepping down.
    is_raised: Arc<AtomicBool>,
}

impl Releaser {
    pub fn spawn() -> io::Result<Self> {
        let (errands, started) = (Queue::of_latest(QUEUE), Queue::unbounded());
        let is_raised = Arc::new(AtomicBool::new(false));
        let (inbox, start, stays_raised) = (errands.clone(), started.clone(), is_raised.clone());
        thread::Builder::new().name("release".into()).spawn(move || {
            start.send(Thread::current());
            loop {
                match inbox.receive() {
                    Errand::Release(release) => release.take_memory(),
                    Errand::StepDown if stays_raised.load(Ordering::SeqCst) => {}
                    Errand::StepDown => Thread::step_down(),
                }
            }
        })?;
        Ok(Self { errands, thread: started.receive(), is_raised })
    }

    /// Returns at once.
    pub fn take_memory(&self, release: Release) {
        self.errands.send(Errand::Release(release));
    }

    pub fn raise(&self, policy: RealTime) -> io::Result<()> {
        self.is_raised.store(true, Ordering::SeqCst);
        self.thread.raise(policy)
    }

    pub fn lower(&self) {
        self.is_raised.store(false, Ordering::SeqCst);
        self.errands.send(Errand::StepDown);
    }
}
