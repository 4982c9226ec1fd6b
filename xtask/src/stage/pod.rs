//! A pod that is running the workload.

use std::time::Instant;

use anyhow::{Context, Result};
use jiff::Timestamp;
use serde_json::{Value, json};

use super::{Process, path_of};
use crate::api::Api;
use crate::wait_for;

/// Stands for its main container's process too.
pub struct LabPod {
    pub name: String,
    pub uid: String,
    pub sidecar: Option<Process>,
    path: String,
    main: Process,
    api: Api,
}

impl std::ops::Deref for LabPod {
    type Target = Process;
    fn deref(&self) -> &Process {
        &self.main
    }
}

impl LabPod {
    /// Waits for a pod that has just been created.
    pub(super) fn connect(api: &Api, created: &Value) -> Result<Self> {
        let text = |field: &str| created["metadata"][field].as_str().unwrap_or_default().to_owned();
        let (name, uid, path) = (text("name"), text("uid"), path_of(created));
        let containers =
            ["initContainers", "containers"].map(|list| created["spec"][list].as_array());
        let connect = |wanted: &str| {
            let mut containers = containers.iter().flatten().copied().flatten();
            let port = containers.find(|it| it["name"] == wanted)?["args"][0].as_str()?;
            Some(Process::connect(&name, port).with_context(|| {
                let pod = api.get(&path).unwrap_or_default();
                format!("{name} did not start: {}", pod["status"])
            }))
        };
        let sidecar = connect("sidecar").transpose()?;
        let main = connect("main").context("a pod needs a container named main")??;
        Ok(Self { main, sidecar, name, uid, path, api: api.clone() })
    }

    pub fn path(&self) -> String {
        self.path.clone()
    }

    /// `None` once it is gone, even if another pod has its name.
    pub fn object(&self) -> Result<Option<Value>> {
        Ok(self.api.find(&self.path())?.filter(|pod| pod["metadata"]["uid"] == *self.uid))
    }

    /// Deletes the pod with its whole grace period.
    pub fn delete(&self) -> Result<()> {
        self.api.delete(&self.path(), None).map(drop)
    }

    /// As `delete`, and waits until the process has had SIGTERM.
    pub fn drain(&self) -> Result<()> {
        self.delete()?;
        self.await_sigterm().map(drop)
    }

    pub fn evict(&self) -> Result<()> {
        let eviction =
            json!({"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": self.name}});
        self.api.create(&format!("{}/eviction", self.path()), &eviction).map(drop)
    }

    pub fn await_removal(&self, seconds: u64) -> Result<()> {
        wait_for(&format!("the object {} to go", self.name), seconds, || {
            Ok(self.object()?.is_none())
        })
    }

    /// Whether it runs, was never signalled and is not being deleted.
    pub fn is_unharmed(&self) -> Result<bool> {
        let deleted =
            self.object()?.is_none_or(|pod| !pod["metadata"]["deletionTimestamp"].is_null());
        Ok(self.is_alive() && self.sigterm_at().is_none() && !deleted)
    }

    /// Whether it is terminating, alive, and still has the whole of its grace period.
    pub fn keeps_its_grace(&self) -> Result<bool> {
        Ok(self.is_alive() && self.object()?.is_some_and(|pod| !is_shortened(&pod)))
    }

    /// Waits until the grace period has been shortened, and returns `deletionTimestamp`.
    pub fn await_deadline(&self, seconds: u64) -> Result<Instant> {
        let pod = wait_for(&format!("{} to get a deadline", self.name), seconds, || {
            Ok(self.object()?.filter(is_shortened))
        })?;
        let deadline =
            pod["metadata"]["deletionTimestamp"].as_str().context("it is not deleted")?;
        let left = Timestamp::now().duration_until(deadline.parse()?);
        let (now, span) = (Instant::now(), left.unsigned_abs());
        Ok(if left.is_negative() { now - span } else { now + span })
    }

    /// The notes of the pod's Events that have this reason.
    pub fn events(&self, reason: &str) -> Result<Vec<String>> {
        self.api.event_notes(&self.uid, reason)
    }

    /// The note of the first such Event.
    pub fn await_event(&self, reason: &str, seconds: u64) -> Result<String> {
        wait_for(&format!("a {reason} Event on {}", self.name), seconds, || {
            Ok(self.events(reason)?.into_iter().next())
        })
    }

    /// Where its emptyDir is on the node.
    pub fn data_dir(&self) -> String {
        format!("/var/lib/kubelet/pods/{}/volumes/kubernetes.io~empty-dir/data", self.uid)
    }
}

fn is_shortened(pod: &Value) -> bool {
    let period = pod["metadata"]["deletionGracePeriodSeconds"].as_u64();
    period
        .is_some_and(|period| Some(period) < pod["spec"]["terminationGracePeriodSeconds"].as_u64())
}
