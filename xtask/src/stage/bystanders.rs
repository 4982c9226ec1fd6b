//! A deleted pod takes the node's memory or disk, within its request, beside three healthy pods
//! that have none. The kubelet ranks the healthy pods first.

use std::time::Duration;

use anyhow::Result;
use serde_json::json;

use super::{LabPod, SOFT_PRESSURE, Spec, Stage};
use crate::wait_for;

/// The kubelet looks every 10 s, so by then it has seen that the pressure is over.
const AFTERMATH: Duration = Duration::from_secs(11);

#[derive(Clone, Copy, Debug, PartialEq, clap::ValueEnum)]
pub enum Resource {
    Memory,
    Disk,
}

pub struct Bystanders {
    pub drainer: LabPod,
    pub healthy: [LabPod; 3],
    resource: Resource,
}

impl Bystanders {
    pub fn start(stage: &Stage, resource: Resource) -> Result<Self> {
        let drainer = Spec::stubborn("drainer");
        let drainer = match resource {
            Resource::Memory => drainer.request("memory", "1000Mi"),
            Resource::Disk => drainer.request("ephemeral-storage", "2000Mi").empty_dir(json!({})),
        };
        let healthy = |n| Spec::obedient(&format!("healthy-{n}")).empty_dir(json!({}));
        let [drainer, healthy @ ..] = stage.start([drainer, healthy(1), healthy(2), healthy(3)])?;
        for pod in &healthy {
            pod.run(if resource == Resource::Memory { "take 20" } else { "file /data/own 20" })?;
        }
        Ok(Self { drainer, healthy, resource })
    }

    /// Deletes the drainer, which takes the node below the soft threshold on SIGTERM.
    pub fn press(&self, stage: &Stage) -> Result<()> {
        self.drainer.drain()?;
        match self.resource {
            Resource::Memory => self.drainer.run(&format!("leave {SOFT_PRESSURE}")).map(drop),
            Resource::Disk => stage.fill_disk(&self.drainer, 15),
        }
    }

    /// Waits until the drainer is gone or every healthy pod is, and counts the healthy pods lost.
    pub fn await_outcome(&self) -> Result<usize> {
        wait_for("the drainer or all the healthy pods to die", 240, || {
            Ok(!self.drainer.is_alive() || self.lost() == self.healthy.len())
        })?;
        if let Some(died_at) = self.drainer.died_at() {
            self.drainer.await_removal(60)?;
            std::thread::sleep(AFTERMATH.saturating_sub(died_at.elapsed()));
        }
        Ok(self.lost())
    }

    fn lost(&self) -> usize {
        self.healthy.iter().filter(|pod| !pod.is_alive()).count()
    }
}
