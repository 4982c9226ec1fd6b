//! The threads that take a victim's memory back. That blocks in the kernel, so the killer cannot do it.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::{io, thread};

use super::Queue;
use crate::host::{Place, RealTime, Release, Thread};

/// They work on the same processes, and two need about two thirds of the time of one.
const THREADS: usize = 2;
/// Errands that may wait for their turn. A release that is pushed out is asked for again.
const QUEUE: usize = 4;

enum Errand {
    Release(Arc<Release>),
    StepDown,
}

#[derive(Clone)]
pub struct Releasers {
    threads: Vec<(Thread, Queue<Errand>)>,
    /// They may be raised again before they have come to stepping down.
    are_raised: Arc<AtomicBool>,
}

impl Releasers {
    pub fn spawn() -> io::Result<Self> {
        let are_raised = Arc::new(AtomicBool::new(false));
        let threads = (0..THREADS).map(|_| spawn_one(are_raised.clone()));
        Ok(Self { threads: threads.collect::<io::Result<_>>()?, are_raised })
    }

    /// Returns at once.
    pub fn take_memory(&self, release: Release) {
        let release = Arc::new(release);
        self.threads.iter().for_each(|(_, errands)| errands.send(Errand::Release(release.clone())));
    }

    pub fn raise(&self, policy: RealTime) -> io::Result<()> {
        self.are_raised.store(true, Ordering::SeqCst);
        self.threads.iter().try_for_each(|(thread, _)| thread.raise(policy, Place::Second))
    }

    pub fn lower(&self) {
        self.are_raised.store(false, Ordering::SeqCst);
        self.threads.iter().for_each(|(_, errands)| errands.send(Errand::StepDown));
    }
}

fn spawn_one(stays_raised: Arc<AtomicBool>) -> io::Result<(Thread, Queue<Errand>)> {
    let (errands, started) = (Queue::of_latest(QUEUE), Queue::unbounded());
    let (inbox, start) = (errands.clone(), started.clone());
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
    Ok((started.receive(), errands))
}
