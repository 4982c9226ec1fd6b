//! From an action of the policy to signals and squeezes.

use std::io;
use std::sync::Arc;
use std::thread;

use super::Queue;
use super::host::Host;
use super::releasers::Releasers;
use super::tracked::TrackedPods;
use crate::capping::policy::{Candidate, Stop};
use crate::cluster::Pod;
use crate::cluster::pod::Call;
use crate::host::{self, ContainerCgroup, PodCgroup, Reception, Release, Root, Signaller};

/// Squeezes that may wait for their turn. One that is pushed out is asked for again.
const QUEUE: usize = 4;

/// A dry run holds nothing that can touch a pod.
pub enum Mode<E> {
    DryRun,
    Live(E),
}

/// What a signal or a squeeze is aimed at. Only a candidate can become one.
pub struct Target<'a> {
    pod: Arc<Pod>,
    /// `None` if the host could not find it.
    cgroup: Option<&'a PodCgroup>,
}

impl<'a> Target<'a> {
    pub fn of(candidate: Candidate, pods: &TrackedPods, host: &'a impl Host) -> Option<Self> {
        Some(Self { pod: pods.object(&candidate.uid)?, cgroup: host.cgroup(&candidate.uid) })
    }

    pub fn pod(&self) -> &Arc<Pod> {
        &self.pod
    }
}

/// What became of one container's last call.
#[derive(Debug)]
pub struct Delivery {
    pub call: Call,
    /// The error says why no process got it.
    pub outcome: Result<(), String>,
}

impl Delivery {
    pub fn arrived(&self) -> bool {
        self.outcome.is_ok()
    }
}

pub trait Enforcer {
    /// Tries every container, and returns the first failure.
    fn signal(&mut self, target: &Target, stop: Stop) -> Result<(), String>;
    /// Gives each container the last call that the pod has asked for.
    fn call(&mut self, target: &Target) -> Vec<Delivery>;
    /// Returns at once.
    fn squeeze(&mut self, target: &Target);
}

pub struct RealEnforcer {
    signaller: Signaller,
    /// With the pod's UID.
    squeezes: Queue<(String, PodCgroup)>,
    releasers: Releasers,
}

impl Mode<RealEnforcer> {
    /// `squeezed` is called on another thread with the pod's UID and the outcome of each squeeze.
    pub fn new(
        dry_run: bool,
        root: Root,
        squeezed: impl Fn(String, Result<u64, String>) + Send + 'static,
    ) -> io::Result<Self> {
        if dry_run {
            return Ok(Self::DryRun);
        }
        let squeezes = Queue::<(String, PodCgroup)>::of_latest(QUEUE);
        let (inbox, node) = (squeezes.clone(), root.clone());
        thread::Builder::new().name("squeeze".into()).spawn(move || {
            loop {
                let (uid, cgroup) = inbox.receive();
                squeezed(uid, cgroup.squeeze_cache(&node).map_err(|it| it.to_string()));
            }
        })?;
        let (signaller, releasers) = (Signaller::new(root), Releasers::spawn()?);
        Ok(Self::Live(RealEnforcer { signaller, squeezes, releasers }))
    }

    pub fn releasers(&self) -> Option<Releasers> {
        match self {
            Self::DryRun => None,
            Self::Live(enforcer) => Some(enforcer.releasers.clone()),
        }
    }
}

impl RealEnforcer {
    fn signal_one(
        &self,
        pod: &Pod,
        cgroup: &ContainerCgroup,
        stop: Stop,
    ) -> Result<(), host::Error> {
        let container = pod.containers.iter().find(|it| it.id.as_deref() == Some(cgroup.id()));
        match (stop, container) {
            (Stop::Kill, _) => self.kill(cgroup),
            // The sandbox, most likely. In a shared pid namespace its end is everyone's.
            (Stop::Terminate, None) => Ok(()),
            (Stop::Terminate, Some(it)) if it.may_lack_sigterm => {
                self.signaller.ask(cgroup, it.stop_signal).map(drop)
            }
            (Stop::Terminate, Some(_)) => self.kill(cgroup),
        }
    }

    fn kill(&self, cgroup: &ContainerCgroup) -> Result<(), host::Error> {
        let release = Release::prepare(cgroup);
        let outcome = self.signaller.kill(cgroup);
        self.releasers.take_memory(release);
        outcome
    }

    fn call_one(&self, cgroup: Option<&ContainerCgroup>, signal: i32) -> Result<(), String> {
        let asked = cgroup.map_or(Ok(None), |it| self.signaller.ask(it, Some(signal)));
        match asked.map_err(|error| error.to_string())? {
            Some(Reception::Delivered | Reception::PerhapsDropped) => Ok(()),
            Some(Reception::Ignored) => Err("its main process ignores that signal".into()),
            Some(Reception::Dropped) => Err("its main process is PID 1, and has no handler".into()),
            None => Err("no process of it was found".into()),
        }
    }
}

impl Enforcer for RealEnforcer {
    fn signal(&mut self, target: &Target, stop: Stop) -> Result<(), String> {
        let cgroup = target.cgroup.ok_or("the pod's cgroup cannot be found")?;
        let each = cgroup.parts().and_then(|parts| {
            parts.iter().map(|it| self.signal_one(&target.pod, it, stop)).fold(Ok(()), Result::and)
        });
        each.map_err(|error| error.to_string())
    }

    fn call(&mut self, target: &Target) -> Vec<Delivery> {
        let cgroups = target.cgroup.and_then(|it| it.containers().ok()).unwrap_or_default();
        let deliveries = target.pod.last_call.iter().flatten().flatten().filter_map(|call| {
            let container = target.pod.containers.iter().find(|it| it.name == call.container)?;
            let cgroup = cgroups.iter().find(|it| container.id.as_deref() == Some(it.id()));
            // A plain init container that is long done is not worth a word.
            let is_done = cgroup.is_none() && container.is_init && !container.is_sidecar;
            (!is_done).then(|| Delivery {
                call: call.clone(),
                outcome: self.call_one(cgroup, call.signal),
            })
        });
        deliveries.collect()
    }

    fn squeeze(&mut self, target: &Target) {
        if let Some(cgroup) = target.cgroup {
            self.squeezes.send((target.pod.uid.clone(), cgroup.clone()));
        }
    }
}
