//! All disk I/O, on threads of its own: a disk may be slow, or never answer.
//!
//! The killer sends a [`DiskPlan`] and gets [`DiskUpdate`]s back. One thread reads free space, and
//! another has pods' files walked, so that a long walk never hides a fast fall.

mod plan;
mod spaces;
mod walker;

use std::sync::mpsc;
use std::time::Duration;
use std::{io, thread};

pub use plan::{Directories, DiskPlan, files_of};
pub use spaces::Spaces;
pub use walker::{Walked, Walker};

use super::Queue;
use crate::host::Disks;

pub struct DiskUpdate {
    /// Read after the walk, so that what a pod has given back is never missing from both.
    pub spaces: Spaces,
    /// With the pod's UID.
    pub walked: Option<(String, Walked)>,
}

pub struct DiskThreads {
    plans: [Queue<DiskPlan>; 2],
    current: Option<DiskPlan>,
}

impl DiskThreads {
    pub fn spawn(report: impl Fn(DiskUpdate) + Clone + Send + 'static) -> io::Result<Self> {
        let mut walker = Walker::new(report.clone(), Disks::measure);
        let spaces = repeat("space", move |disks, plan| {
            report(DiskUpdate { spaces: Spaces::read(disks), walked: None });
            plan.interval
        })?;
        let walks = repeat("walker", move |disks, plan| {
            walker.round(disks, &plan.pods);
            plan.walk_interval
        })?;
        Ok(Self { plans: [spaces, walks], current: None })
    }

    pub fn follow(&mut self, plan: DiskPlan) {
        if self.current.as_ref() != Some(&plan) {
            self.plans.iter().for_each(|thread| thread.send(plan.clone()));
            self.current = Some(plan);
        }
    }
}

/// Calls `round` on each new plan, and again after the pause that it returns.
fn repeat(
    name: &str,
    mut round: impl FnMut(&Disks, &DiskPlan) -> Duration + Send + 'static,
) -> io::Result<Queue<DiskPlan>> {
    let plans = Queue::<DiskPlan>::of_latest(1);
    let inbox = plans.clone();
    thread::Builder::new().name(name.into()).spawn(move || {
        let mut plan = inbox.receive();
        let mut disks = plan.directories.locate();
        loop {
            let next = inbox.receive_within(round(&disks, &plan));
            if next.is_some() || !disks.are_located() {
                plan = next.unwrap_or(plan);
                disks = plan.directories.locate();
            }
        }
    })?;
    Ok(plans)
}

/// Measures the plan once. Slow walks are left out.
pub fn once(plan: &DiskPlan) -> Vec<DiskUpdate> {
    let (updates, found) = mpsc::channel();
    let disks = plan.directories.locate();
    let first = DiskUpdate { spaces: Spaces::read(&disks), walked: None };
    let mut walker = Walker::new(move |update| drop(updates.send(update)), Disks::measure);
    for pod in &plan.pods {
        walker.round(&disks, std::slice::from_ref(pod));
    }
    std::iter::once(first).chain(found.try_iter()).collect()
}
