//! The thread that measures, decides and kills. It hears from the rest of the agent and answers
//! through channels alone, so nothing that the rest waits for can hold up a kill.

mod disk_watch;
mod enforce;
mod limits;
mod measure;
mod rules;
mod sensors;
mod state;
#[cfg(test)]
mod tests;
mod tracked;

use std::sync::Arc;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::Instant;
use std::{io, thread};

use tokio::sync::mpsc::UnboundedSender;
use tokio::sync::oneshot;

pub use sensors::{KILL_PATH, MEMORY};
pub use state::{Killer, Snapshot};

use super::Flags;
use crate::capping::policy::Action;
use crate::cluster::Pod;
use crate::kubelet::Settings;

pub enum Input {
    Pod(Arc<Pod>),
    Settings(Settings),
    /// The kubelet's version string, on which one formula depends.
    KubeletVersion(String),
    Disk(disk_watch::DiskUpdate),
    /// Asks for the state, with the healthy pods measured too if `every_pod` is set.
    Look {
        every_pod: bool,
        answer: oneshot::Sender<Snapshot>,
    },
}

pub enum Notice {
    /// A step that has been taken, and when.
    Step(Arc<Pod>, Action, Instant),
    /// A named part began or ceased to fail.
    Problem(&'static str, Option<String>),
}

/// Runs `guard` until the process ends. `heartbeat` is called on each turn, and must not block.
pub fn spawn(
    mut guard: Killer,
    notices: UnboundedSender<Notice>,
    heartbeat: impl Fn() + Send + 'static,
) -> io::Result<mpsc::Sender<Input>> {
    let (inputs, inbox) = mpsc::channel();
    let findings = inputs.clone();
    let orders = disk_watch::spawn(move |finding| drop(findings.send(Input::Disk(finding))))?;
    thread::Builder::new().name("guard".into()).spawn(move || {
        loop {
            heartbeat();
            for notice in guard.turn() {
                // The receiver goes only at shutdown.
                let _ = notices.send(notice);
            }
            if let Some(order) = guard.changed_order() {
                let _ = orders.send(order);
            }
            let wake = guard.next_wake();
            match inbox.recv_timeout(wake.saturating_duration_since(Instant::now())) {
                Ok(input) => guard.take(input),
                Err(RecvTimeoutError::Timeout) => {}
                Err(RecvTimeoutError::Disconnected) => return,
            }
            while Instant::now() < wake
                && let Ok(input) = inbox.try_recv()
            {
                guard.take(input);
            }
        }
    })?;
    Ok(inputs)
}
