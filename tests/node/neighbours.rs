//! Healthy pods on the managed kubelet, one of which causes the shortage.

use std::thread::sleep;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use xtask::stage::{LabPod, Spec, Stage};
use xtask::{holds_for, wait_for};

/// Longer than the kubelet takes between two looks, in seconds.
pub const A_LOOK: u64 = 11;

pub struct Neighbours<'a> {
    /// They have no request, so the kubelet ranks them first. One is enough to end the shortage.
    pub web: [LabPod; 3],
    /// It stays within its request, if it has one.
    pub grower: LabPod,
    stage: &'a Stage,
    oom_kills: u64,
}

impl<'a> Neighbours<'a> {
    /// They leave 200Mi to be requested. `others` are started with them.
    pub fn start<const N: usize>(
        stage: &'a Stage,
        others: [Spec; N],
    ) -> Result<(Self, [LabPod; N])> {
        Self::start_with(stage, Spec::obedient("grower").request("memory", "360Mi"), others)
    }

    /// The same with no request for the grower, which leaves all 560Mi to a drain.
    pub fn start_without_requests<const N: usize>(
        stage: &'a Stage,
        others: [Spec; N],
    ) -> Result<(Self, [LabPod; N])> {
        Self::start_with(stage, Spec::obedient("grower"), others)
    }

    fn start_with<const N: usize>(
        stage: &'a Stage,
        grower: Spec,
        others: [Spec; N],
    ) -> Result<(Self, [LabPod; N])> {
        let own = ["web-a", "web-b", "web-c"].map(Spec::obedient).into_iter().chain([grower]);
        let mut pods = stage.start_all(&Vec::from_iter(own.chain(others)))?.into_iter();
        let mut next = || pods.next().context("a pod went missing");
        let (web, grower) = ([next()?, next()?, next()?], next()?);
        let others = Vec::from_iter(pods).try_into().ok().context("a pod went missing")?;
        for pod in &web {
            pod.run("take 65")?;
        }
        grower.run("rate 40")?;
        Ok((Self { web, grower, stage, oom_kills: stage.oom_kills()? }, others))
    }

    /// Has the grower take all but this many MiB of the room. A negative number passes the threshold.
    pub fn leave(&self, room: i64) -> Result<()> {
        leave(self.stage, &self.grower, room)
    }

    /// Has the grower take this many MiB as fast as it can and give them back, again and again.
    pub fn swing(&self, mib: u64, seconds: u64) -> Result<()> {
        let start = Instant::now();
        self.grower.run("rate 100000")?;
        while start.elapsed().as_secs() < seconds {
            for verb in ["take", "give"] {
                self.grower.run(&format!("{verb} {mib}"))?;
                sleep(Duration::from_millis(300));
            }
        }
        Ok(())
    }

    /// Lets the growth of the scene's set-up pass out of the agent's window.
    pub fn settle(&self) -> Result<()> {
        holds_for("the node is steady", A_LOOK, || self.are_unharmed())
    }

    pub fn are_unharmed(&self) -> Result<bool> {
        let all_live = self.web.iter().chain([&self.grower]).all(|pod| pod.is_alive());
        Ok(all_live && self.stage.oom_kills()? == self.oom_kills)
    }

    /// Waits for the kubelet to end the shortage in its own way.
    pub fn await_eviction(&self) -> Result<()> {
        let lost = || self.web.iter().find(|pod| !pod.is_alive());
        wait_for("the kubelet to evict a web pod", 60, || Ok(lost()))?
            .await_event("Evicted", 30)?;
        ensure!(self.grower.is_alive() && self.stage.oom_kills()? == self.oom_kills);
        Ok(())
    }
}

/// As [`Neighbours::leave`], for any pod.
pub fn leave(stage: &Stage, pod: &LabPod, room: i64) -> Result<()> {
    let excess = stage.room()? - room;
    ensure!(excess >= 0, "the node is already {} MiB fuller than the scene wants", -excess);
    // Each MiB also costs a page for its header, and page tables.
    pod.run(&format!("take {}", excess - excess / 170)).map(drop)
}
