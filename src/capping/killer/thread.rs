//! The killer on the real machine.

use std::io;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use tokio::sync::mpsc::UnboundedSender;

use super::disks::{self, DiskThreads};
use super::enforce::Mode;
use super::host::RealHost;
use super::turn::Killer;
use super::{Input, Notice, Snapshot};
use crate::capping::Flags;
use crate::host::Root;
use crate::kubelet::Settings;

/// The startup taint waits for the self-check, so a new node is not left to the slowest sampling.
const SELF_CHECK_RETRY: Duration = Duration::from_secs(1);

/// Runs a killer until the process ends. `heartbeat` is called on each turn, and must not block.
/// `hurry` is given each thread that stands between a shortage and the memory's return.
pub fn spawn(
    flags: Flags,
    settings: Settings,
    notices: UnboundedSender<Notice>,
    heartbeat: impl Fn() + Send + 'static,
    hurry: impl Fn(&JoinHandle<()>),
) -> io::Result<mpsc::Sender<Input>> {
    let (inputs, inbox) = mpsc::channel();
    let (from_disks, from_squeezes) = (inputs.clone(), inputs.clone());
    let root = Root::new(flags.host_root.clone());
    let mut disks =
        DiskThreads::spawn(move |update| drop(from_disks.send(Input::Disk(Box::new(update)))))?;
    let squeezed = move |outcome| drop(from_squeezes.send(Input::Squeezed(outcome)));
    let mut mode = Mode::new(flags.dry_run, root.clone(), squeezed, &hurry)?;
    let (mut host, mut killer) = (RealHost::new(root), Killer::new(flags, settings));
    let thread = thread::Builder::new().name("killer".into()).spawn(move || {
        loop {
            heartbeat();
            for notice in killer.turn(&mut host, &mut mode) {
                // The receiver goes only at shutdown.
                let _ = notices.send(notice);
            }
            if let Some(plan) = killer.new_disk_plan(&host) {
                disks.follow(plan);
            }
            let now = Instant::now();
            let mut wake = killer.next_wake(now);
            if !host.kill_path_works() {
                wake = wake.min(now + SELF_CHECK_RETRY);
            }
            match inbox.recv_timeout(wake.saturating_duration_since(now)) {
                Ok(input) => killer.take(input, &mut host),
                Err(RecvTimeoutError::Timeout) => {}
                Err(RecvTimeoutError::Disconnected) => return,
            }
            while Instant::now() < wake
                && let Ok(input) = inbox.try_recv()
            {
                killer.take(input, &mut host);
            }
        }
    })?;
    hurry(&thread);
    Ok(inputs)
}

/// Measures everything once, for a look that no running agent answers. It can touch no pod.
pub fn look_once(flags: Flags, settings: Settings, inputs: Vec<Input>) -> Snapshot {
    let mut host = RealHost::new(Root::new(flags.host_root.clone()));
    let mut killer = Killer::new(flags, settings);
    inputs.into_iter().for_each(|input| killer.take(input, &mut host));
    // The first round finds out whether disk is short, and so whose files the second walks.
    for _ in 0..2 {
        let now = killer.observe(&mut host);
        let pods = killer.measure(true, &mut host);
        killer.policy.take_stock(&pods, now);
        for update in killer.new_disk_plan(&host).iter().flat_map(disks::once) {
            killer.take(Input::Disk(Box::new(update)), &mut host);
        }
    }
    killer.observe(&mut host);
    killer.warn_of_thresholds_above_capacity();
    killer.snapshot(true, &mut host)
}
