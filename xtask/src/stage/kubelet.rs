//! The node's kubelet.

use anyhow::{Context, Result};
use serde_json::Value;

use super::{LabPod, NODE};
use crate::lab::Lab;
use crate::wait_for;

pub struct Kubelet<'a>(pub(super) &'a Lab);

impl Kubelet<'_> {
    /// Restarts it with these flags beside its usual ones. Pods keep running.
    pub fn restart(&self, flags: &str) -> Result<()> {
        // It refuses to start with the state of another CPU manager policy.
        let script = "cat >/etc/default/kubelet && systemctl stop kubelet \
            && rm -f /var/lib/kubelet/cpu_manager_state && systemctl start kubelet";
        self.0.node.sh_with_input(script, format!("KUBELET_FLAGS='{flags}'\n").as_bytes())?;
        wait_for("the kubelet to restart", 120, || self.summary().map(Some)).map(drop)
    }

    /// The flags of the last `restart`.
    pub fn flags(&self) -> Result<String> {
        self.0.node.sh(r#". /etc/default/kubelet 2>/dev/null; printf %s "$KUBELET_FLAGS""#)
    }

    pub fn summary(&self) -> Result<Value> {
        self.0.api.get(&format!("{NODE}/proxy/stats/summary"))
    }

    /// The pod's part of the summary.
    pub fn pod_stats(&self, pod: &LabPod) -> Result<Value> {
        let summary = self.summary()?;
        let mut pods = summary["pods"].as_array().into_iter().flatten();
        let stats = pods.find(|stats| stats["podRef"]["uid"] == *pod.uid);
        stats.cloned().with_context(|| format!("the kubelet has no statistics for {}", pod.name))
    }

    /// Waits until it knows that the pod holds this many MiB of memory. It ranks by cached figures.
    pub fn await_measuring(&self, pod: &LabPod, mib: u64) -> Result<()> {
        wait_for(&format!("the kubelet to measure {}", pod.name), 60, || {
            Ok(self.pod_stats(pod)?["memory"]["workingSetBytes"].as_u64() >= Some(mib << 20))
        })
    }

    /// Whether the Node has a condition such as `DiskPressure`.
    pub fn reports(&self, condition: &str) -> Result<bool> {
        let node = self.0.api.get(NODE)?;
        let mut conditions = node["status"]["conditions"].as_array().into_iter().flatten();
        Ok(conditions.any(|it| it["type"] == condition && it["status"] == "True"))
    }

    /// When each pressure condition last changed. The node is tainted for as long as one is true.
    pub fn pressure_changes(&self) -> Result<Vec<Value>> {
        let node = self.0.api.get(NODE)?;
        let conditions = node["status"]["conditions"].as_array().into_iter().flatten();
        let pressure =
            conditions.filter(|it| it["type"].as_str().is_some_and(|it| it.ends_with("Pressure")));
        Ok(pressure.map(|it| it["lastTransitionTime"].clone()).collect())
    }

    /// The pods of the latest "ranked for eviction" line in its log, as `namespace/name`.
    pub fn last_ranking(&self) -> Result<Vec<String>> {
        let line =
            self.0.node.sh("journalctl -u kubelet -o cat -r -n 1 -g 'ranked for eviction'")?;
        let (_, pods) = line.split_once("pods=").with_context(|| format!("no pods in {line}"))?;
        Ok(serde_json::from_str(pods)?)
    }
}
