//! The killer on the real machine.

use std::io;
use std::thread;
use std::time::{Duration, Instant};

use tokio::sync::mpsc::UnboundedSender;

use super::disks::{self, DiskThreads};
use super::enforce::Mode;
use super::host::{Host, RealHost};
use super::priority::Priority;
use super::runners::SearchThread;
use super::turn::Killer;
use super::{Input, Notice, Queue, Snapshot};
use crate::capping::Flags;
use crate::host::{OutsideSearch, Root};
use crate::kubelet::Settings;

/// The startup taint waits for the self-check, so a new node is not left to the slowest sampling.
const SELF_CHECK_RETRY: Duration = Duration::from_secs(1);

/// Runs a killer until the process ends. `heartbeat` is called on each turn, and must not block.
pub fn spawn(
    flags: Flags,
    settings: Settings,
    notices: UnboundedSender<Notice>,
    heartbeat: impl Fn() + Send + 'static,
) -> io::Result<Queue<Input>> {
    let inputs = Queue::unbounded();
    let (inbox, from_disks, from_squeezes) = (inputs.clone(), inputs.clone(), inputs.clone());
    let root = Root::new(flags.host_root.clone());
    let mut disks =
        DiskThreads::spawn(move |update| from_disks.send(Input::Disk(Box::new(update))))?;
    let from_searches = inputs.clone();
    let mut searches =
        SearchThread::spawn(root.clone(), move |found| from_searches.send(Input::Searched(found)))?;
    let squeezed = move |uid, outcome| from_squeezes.send(Input::Squeezed(uid, outcome));
    let mut mode = Mode::new(flags.dry_run, root.clone(), squeezed)?;
    let mut priority = flags.real_time.then(|| Priority::new(mode.releasers()));
    let (mut host, mut killer) = (RealHost::new(root), Killer::new(flags, settings));
    // The receiver goes only at shutdown.
    let tell = move |notice| drop(notices.send(notice));
    thread::Builder::new().name("killer".into()).spawn(move || {
        loop {
            heartbeat();
            killer.turn(&mut host, &mut mode).into_iter().for_each(&tell);
            if let Some(plan) = killer.new_disk_plan(&host) {
                disks.follow(plan);
                searches.follow(killer.search_plan(&host));
            }
            let now = Instant::now();
            let is_urgent = killer.policy.pace().is_urgent(now);
            if let Some(grant) = priority.as_mut().and_then(|it| it.follow(is_urgent, now)) {
                killer.note_grant(grant);
                // The margin may have changed, and a refusal is to be reported at once.
                continue;
            }
            let mut wake = killer.next_wake(now);
            if !host.kill_path_works() {
                wake = wake.min(now + SELF_CHECK_RETRY);
            }
            listen(&inbox, wake, &mut killer, &mut host);
        }
    })?;
    Ok(inputs)
}

/// Returns at `wake`, or sooner once an input has called for a turn and no other is waiting.
fn listen(inbox: &Queue<Input>, wake: Instant, killer: &mut Killer, host: &mut RealHost) {
    let mut until = wake;
    while let Some(input) = inbox.receive_within(until.saturating_duration_since(host.now())) {
        if killer.calls_for_a_turn(&input, host.now()) {
            until = host.now();
        }
        killer.take(input, host);
        if host.now() >= wake {
            return;
        }
    }
}

/// Measures everything once, for a look that no running agent answers. It can touch no pod.
pub fn look_once(flags: Flags, settings: Settings, inputs: Vec<Input>) -> Snapshot {
    let root = Root::new(flags.host_root.clone());
    let mut host = RealHost::new(root.clone());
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
    let runners = killer.search_plan(&host).runners;
    if !runners.is_empty() {
        let found = OutsideSearch::default().run(&root, &runners).map_err(|it| it.to_string());
        killer.take(Input::Searched(found), &mut host);
    }
    killer.observe(&mut host);
    killer.warn_of_thresholds_above_capacity();
    killer.snapshot(true, &mut host)
}
