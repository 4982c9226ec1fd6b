//! A deleted pod beside three healthy ones, and what comes of it, with or without the agent.
//!
//! The deleted pod, the drain, stays within its request. The healthy pods have none, so the kubelet
//! ranks them first. The simulator's tests play the same scenes on its model.

use std::fmt;
use std::time::{Duration, Instant};

use anyhow::Result;
use serde_json::{Value, json};

use super::{LabPod, NO_PRESSURE, SOFT_PRESSURE, Setup, Spec, Stage, Undo};
use crate::wait_for;

/// The kubelet looks every 10 s, so by then it has seen that the pressure is over.
const AFTERMATH: Duration = Duration::from_secs(11);
/// In MiB, where the disk scene starts, and how far it would go on past the threshold.
const DISK_ROOM: u64 = 200;
/// Each dip is this many MiB deep, which is about 80 MiB past the soft threshold.
const DIP: u64 = 260;
const DIPS: u32 = 7;
const DIP_EVERY: Duration = Duration::from_secs(8);

#[derive(Clone, Copy, Debug, PartialEq, clap::ValueEnum)]
pub enum Scene {
    /// Managed kubelet: the drain writes to its emptyDir at 10 MB/s
    Disk,
    /// Managed kubelet: the drain takes 25 MiB of memory a second
    Slow,
    /// Managed kubelet: 40 MiB each half second
    Brisk,
    /// Managed kubelet: as fast as it can
    FlatOut,
    /// Hard thresholds and no reserve: a drain of high priority leaks beside a pod of 150 MiB
    HighPriority,
    /// Soft threshold: the drain holds 500 MiB, and a fourth healthy pod leaks
    HealthyLeak,
    /// Soft threshold of 40 s: the drain's heap dips below it for a moment every 8 s
    Dips,
    /// Soft threshold: the drain takes the memory below it, and stops
    SoftMemory,
    /// The same for disk
    SoftDisk,
}

impl Scene {
    pub fn setup(self) -> Setup {
        match self {
            Self::Disk | Self::Slow | Self::Brisk | Self::FlatOut => Setup::MANAGED,
            Self::HighPriority => Setup::HARD_ONLY,
            Self::Dips => Setup::with_flags(
                "--eviction-soft-grace-period=memory.available=40s,nodefs.available=60s",
            ),
            Self::HealthyLeak | Self::SoftMemory | Self::SoftDisk => Setup::DEFAULT,
        }
    }

    /// In MiB per second, where the drain grows at a set pace.
    pub fn rate(self) -> Option<f64> {
        match self {
            Self::Disk => Some(10e6 / f64::from(1 << 20)),
            Self::Slow => Some(25.0),
            Self::Brisk | Self::HighPriority => Some(80.0),
            _ => None,
        }
    }

    fn is_on_disk(self) -> bool {
        matches!(self, Self::Disk | Self::SoftDisk)
    }
}

/// One run of a scene.
pub struct Run<'a> {
    pub drain: LabPod,
    pub healthy: Vec<LabPod>,
    pub leaker: Option<LabPod>,
    pub began_at: Instant,
    stage: &'a Stage,
    scene: Scene,
    oom_kills: u64,
    pressure_changes: Vec<Value>,
    _ballast: Option<Undo>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Harm {
    pub healthy_lost: usize,
    pub oom_kills: u64,
    pub tainted: bool,
}

impl fmt::Display for Harm {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { healthy_lost, oom_kills, tainted } = self;
        let (kill, taint) =
            (if *oom_kills > 0 { "an" } else { "no" }, if *tainted { "a" } else { "no" });
        write!(f, "{healthy_lost} of 3 healthy pods lost, {kill} OOM kill, {taint} pressure taint")
    }
}

impl<'a> Run<'a> {
    /// Starts the pods. `healthy` are those of an earlier run of the scene, if all three are left.
    pub fn prepare(stage: &'a Stage, scene: Scene, mut healthy: Vec<LabPod>) -> Result<Self> {
        let name = |role: &str| format!("{role}-{:04x}", fastrand::u16(..));
        let drain = Spec::stubborn(&name("drain"));
        let mut specs = vec![match scene {
            _ if scene.is_on_disk() => {
                drain.request("ephemeral-storage", "2000Mi").empty_dir(json!({}))
            }
            Scene::HighPriority => drain.priority("high"),
            // The reserve leaves 600Mi to be requested.
            _ if scene.setup() == Setup::MANAGED => drain.request("memory", "560Mi"),
            _ => drain.request("memory", "1000Mi"),
        }];
        if healthy.len() != 3 || !healthy.iter().all(|pod| pod.is_alive()) {
            healthy.clear();
            stage.clear()?;
            specs.extend([(); 3].map(|()| Spec::obedient(&name("healthy")).empty_dir(json!({}))));
        }
        if scene == Scene::HealthyLeak {
            specs.push(Spec::obedient(&name("leaker")));
        }
        let mut pods = stage.start_all(&specs)?;
        let (drain, leaker) = (pods.remove(0), pods.pop_if(|_| scene == Scene::HealthyLeak));
        for (index, pod) in pods.iter().enumerate() {
            pod.run(match scene {
                _ if scene.is_on_disk() => "file /data/own 20",
                Scene::HighPriority if index == 0 => "take 150",
                _ => "take 20",
            })?;
        }
        healthy.extend(pods);

        let mut _ballast = None;
        match scene {
            Scene::Disk => _ballast = Some(stage.add_ballast(DISK_ROOM)?),
            Scene::HealthyLeak => drop(drain.run("take 500")?),
            Scene::Dips => drop(drain.run(&format!("leave {NO_PRESSURE}"))?),
            _ => {}
        }
        let (oom_kills, pressure_changes) =
            (stage.oom_kills()?, stage.kubelet().pressure_changes()?);
        let began_at = Instant::now();
        Ok(Self {
            drain,
            healthy,
            leaker,
            began_at,
            stage,
            scene,
            oom_kills,
            pressure_changes,
            _ballast,
        })
    }

    /// The MiB that the drain may take before a hard threshold is met. It needs the agent's readings.
    pub fn room(&self) -> Result<u64> {
        match self.scene {
            Scene::Disk => self.stage.room_above("/", 10),
            Scene::HighPriority => Ok(self.stage.agent().available("MemAvailable")? - 100),
            _ => Ok(self.stage.agent().available("allocatableMemory.available")? - 100),
        }
    }

    /// Deletes the drain, and starts what follows its SIGTERM.
    pub fn begin(&mut self) -> Result<()> {
        let drain = &self.drain;
        if let Some(rate) = self.scene.rate() {
            drain.run(&format!("rate {rate}"))?;
        }
        if self.scene == Scene::Brisk {
            drain.run("burst 40")?;
        }
        drain.drain()?;
        self.began_at = Instant::now();
        match self.scene {
            Scene::Disk => drain.begin(&format!("write /data/fill {} 10", 2 * DISK_ROOM)),
            Scene::Slow | Scene::Brisk | Scene::FlatOut | Scene::HighPriority => {
                drain.begin("take 100000")
            }
            Scene::HealthyLeak => self.leaker.iter().try_for_each(|leaker| {
                leaker.run("rate 10")?;
                leaker.begin("take 100000")
            }),
            Scene::Dips => Ok(()),
            Scene::SoftMemory => drain.begin(&format!("leave {SOFT_PRESSURE}")),
            Scene::SoftDisk => self.stage.fill_disk(drain, 15),
        }
    }

    /// Plays the scene of dips, and calls `look` at the bottom of each.
    pub fn dip(&self, mut look: impl FnMut() -> Result<()>) -> Result<()> {
        for dip in 0..DIPS {
            std::thread::sleep((DIP_EVERY * dip).saturating_sub(self.began_at.elapsed()));
            self.drain.run(&format!("take {DIP}"))?;
            look()?;
            self.drain.run(&format!("give {DIP}"))?;
        }
        Ok(())
    }

    /// Waits until the cause is gone or every healthy pod is, and for the kubelet to notice.
    pub fn finish(&self) -> Result<Harm> {
        let cause = self.leaker.as_ref().unwrap_or(&self.drain);
        wait_for("the cause or all the healthy pods to die", 240, || {
            Ok(self.scene == Scene::Dips || !cause.is_alive() || self.lost() == self.healthy.len())
        })?;
        if let Some(died_at) = cause.died_at() {
            if !self.drain.is_alive() {
                self.drain.await_removal(60)?;
            }
            std::thread::sleep(AFTERMATH.saturating_sub(died_at.elapsed()));
        }
        Ok(Harm {
            healthy_lost: self.lost(),
            oom_kills: self.stage.oom_kills()? - self.oom_kills,
            tainted: self.stage.kubelet().pressure_changes()? != self.pressure_changes,
        })
    }

    /// Seconds from the beginning until `pod` died.
    pub fn lifetime(&self, pod: &LabPod) -> Option<f64> {
        Some((pod.died_at()? - self.began_at).as_secs_f64())
    }

    fn lost(&self) -> usize {
        self.healthy.iter().filter(|pod| !pod.is_alive()).count()
    }
}
