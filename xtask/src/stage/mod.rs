//! Scenes on the lab's node: pods that take what they are told to, and the agent beside them.
//! The node tests, the demo and the benchmarks all stand on this.

mod docker;
pub mod images;
mod kubelet;
mod pod;
mod process;
mod queue;
mod release;
pub mod scene;
pub mod seccomp;
mod spec;
mod undo;

use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow};
use serde_json::{Value, json};

pub use kubelet::Kubelet;
pub use pod::LabPod;
pub use process::Process;
pub use release::Release;
pub use spec::Spec;
pub use undo::Undo;

use crate::lab::{Lab, NODE_NAME};
use crate::wait_for;
use queue::Turn;

pub const NODE: &str = "/api/v1/nodes/node1";
pub const STARTUP_TAINT: &str = "startup-taint.cluster-autoscaler.kubernetes.io/gracecap";
const PODS: &str = "/api/v1/namespaces/default/pods";
const APPS: &str = "/apis/apps/v1/namespaces/default";

/// From `lab/templates/kubelet.yaml`.
pub const SOFT_MEMORY_PERIOD: Duration = Duration::from_secs(10);
pub const CAP: Duration = Duration::from_secs(5);

/// A `MemAvailable`, in MiB, that is low but meets no threshold.
pub const NO_PRESSURE: u64 = 560;
/// One at which the kubelet's reading is well between its two thresholds.
pub const SOFT_PRESSURE: u64 = 250;
/// One that is below the agent's own hard threshold, and above the kernel's OOM killer.
pub const HARD_PRESSURE: u64 = 80;

/// How long the agent and the kubelet take to forget a soft timer.
const COOLING: Duration = Duration::from_secs(11);

/// How the node is to be set up. What is already so is left alone.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Setup {
    pub kubelet_flags: &'static str,
    /// The chart's `--set` values; `None` for no agent.
    pub agent: Option<&'static [&'static str]>,
}

impl Setup {
    pub const DEFAULT: Self = Self::with_values(&[]);
    pub const NO_AGENT: Self = Self { kubelet_flags: "", agent: None };

    /// The kubelet that EKS, GKE and AKS ship: hard thresholds alone, and a memory reserve.
    pub const MANAGED: Self = Self::with_flags(
        "--eviction-hard=memory.available<100Mi,nodefs.available<10% --eviction-soft= \
         --eviction-soft-grace-period= --eviction-max-pod-grace-period=0 \
         --kube-reserved=memory=750Mi",
    );
    /// The same with no reserve, as kubeadm ships it.
    pub const HARD_ONLY: Self = Self::with_flags(
        "--eviction-hard=memory.available<100Mi,nodefs.available<10% --eviction-soft= \
         --eviction-soft-grace-period= --eviction-max-pod-grace-period=0",
    );

    pub const fn with_flags(kubelet_flags: &'static str) -> Self {
        Self { kubelet_flags, agent: Some(&[]) }
    }

    /// The kubelet has no thresholds, so whatever is ended, the agent ended.
    pub const fn agent_alone(values: &'static [&'static str]) -> Self {
        Self {
            kubelet_flags: "--eviction-hard= --eviction-soft= --eviction-soft-grace-period= \
                --fail-swap-on=false --config-dir=/etc/kubernetes/swap.d",
            agent: Some(values),
        }
    }

    pub const fn and_values(self, values: &'static [&'static str]) -> Self {
        Self { agent: Some(values), ..self }
    }

    pub const fn without_agent(self) -> Self {
        Self { agent: None, ..self }
    }

    pub const fn with_values(values: &'static [&'static str]) -> Self {
        Self { kubelet_flags: "", agent: Some(values) }
    }
}

/// What earlier scenes of this process have left on the node.
struct History {
    has_workload_image: bool,
    has_agent_image: bool,
    /// `None` if the release may have been changed.
    installed: Option<Setup>,
    last_scene_ended: Option<Instant>,
}

static HISTORY: Mutex<History> = Mutex::new(History {
    has_workload_image: false,
    has_agent_image: false,
    installed: None,
    last_scene_ended: None,
});

/// The node, to oneself and with no pods but the agent's.
pub struct Stage {
    pub lab: Lab,
    history: MutexGuard<'static, History>,
    _turn: Turn,
}

impl Stage {
    pub fn new(setup: Setup) -> Result<Self> {
        let _turn = Turn::take(setup);
        let history = HISTORY.lock().unwrap_or_else(PoisonError::into_inner);
        let mut stage = Self { lab: Lab::attach()?, history, _turn };
        if !stage.history.has_workload_image {
            stage.lab.node.import(&images::workload()?)?;
            stage.create_priority_classes()?;
            seccomp::put_profiles(&stage.lab.node)?;
            stage.history.has_workload_image = true;
        }
        stage.clear()?;
        stage.set_up(setup)?;
        Ok(stage)
    }

    pub fn set_up(&mut self, setup: Setup) -> Result<()> {
        let installed = self.history.installed.take();
        let same_kubelet = self.kubelet().flags()? == setup.kubelet_flags;
        if !same_kubelet {
            self.kubelet().restart(setup.kubelet_flags)?;
        }
        if installed != Some(setup) || !same_kubelet {
            match setup.agent {
                Some(values) => self.install(values)?,
                None => self.agent().uninstall()?,
            }
        }
        self.history.installed = Some(setup);
        Ok(())
    }

    pub fn agent(&self) -> Release<'_> {
        Release(&self.lab)
    }

    pub fn kubelet(&self) -> Kubelet<'_> {
        Kubelet(&self.lab)
    }

    /// Starts pods, and returns when they run and no earlier pressure is remembered.
    pub fn start<const N: usize>(&self, specs: [Spec; N]) -> Result<[LabPod; N]> {
        self.start_all(&specs)?.try_into().map_err(|_| anyhow!("a pod went missing"))
    }

    pub fn start_all(&self, specs: &[Spec]) -> Result<Vec<LabPod>> {
        // Under disk pressure the kubelet refuses pods, whatever they tolerate.
        self.await_end_of("DiskPressure")?;
        let api = &self.lab.api;
        let created = specs.iter().map(|spec| api.create(&collection_of(&spec.0), &spec.0));
        let created = created.collect::<Result<Vec<_>>>()?;
        let pods = created.iter().map(|pod| LabPod::connect(api, pod)).collect::<Result<_>>()?;
        if let Some(ended) = self.history.last_scene_ended {
            std::thread::sleep(COOLING.saturating_sub(ended.elapsed()));
        }
        self.await_end_of("MemoryPressure")?;
        Ok(pods)
    }

    /// Has the kubelet start a pod from a file, which goes when the `Undo` does. The `LabPod` is
    /// its mirror.
    pub fn start_static(&self, spec: Spec) -> Result<(LabPod, Undo)> {
        let mirror = format!("{PODS}/{}-{NODE_NAME}", spec.name());
        let undo = self.put_manifest(spec)?;
        let mirror = wait_for("the mirror pod", 60, || self.lab.api.find(&mirror))?;
        Ok((LabPod::connect(&self.lab.api, &mirror)?, undo))
    }

    /// As `start_static`, in a namespace that does not exist, so that it can have no mirror.
    pub fn start_static_without_mirror(&self, spec: Spec) -> Result<(Process, Undo)> {
        let port = spec.0["spec"]["containers"][0]["args"][0].clone();
        let name = spec.name().to_owned();
        let undo = self.put_manifest(spec.metadata("namespace", "absent".into()))?;
        Ok((Process::connect(&name, port.as_str().unwrap_or_default())?, undo))
    }

    fn put_manifest(&self, Spec(mut manifest): Spec) -> Result<Undo> {
        const FILE: &str = "/etc/kubernetes/manifests/scene.json";
        (manifest["apiVersion"], manifest["kind"]) = ("v1".into(), "Pod".into());
        let undo = Undo(format!("rm {FILE}"));
        self.lab.node.put(FILE, manifest.to_string().as_bytes())?;
        Ok(undo)
    }

    /// Starts the pod through a Deployment of that name, and returns that Deployment's path too.
    pub fn start_deployment(&self, spec: Spec) -> Result<(LabPod, String)> {
        self.start_owned("deployments", spec)
    }

    /// The same through a StatefulSet.
    pub fn start_stateful_set(&self, spec: Spec) -> Result<(LabPod, String)> {
        self.start_owned("statefulsets", spec)
    }

    fn start_owned(&self, resource: &str, spec: Spec) -> Result<(LabPod, String)> {
        let (name, Spec(mut pod)) = (spec.name().to_owned(), spec);
        (pod["metadata"], pod["spec"]["restartPolicy"]) =
            (json!({"labels": {"app": name}}), "Always".into());
        let spec = json!({"selector": {"matchLabels": {"app": name}}, "template": pod});
        let owners = format!("{APPS}/{resource}");
        self.lab.api.create(&owners, &json!({"metadata": {"name": name}, "spec": spec}))?;
        Ok((self.pod_of(&name)?, format!("{owners}/{name}")))
    }

    /// The pod that the Deployment or StatefulSet of this name has, or soon will.
    pub fn pod_of(&self, owner: &str) -> Result<LabPod> {
        let pods = format!("{PODS}?labelSelector=app={owner}");
        let pod =
            wait_for(&format!("a pod of {owner}"), 60, || Ok(self.lab.api.list(&pods)?.pop()))?;
        LabPod::connect(&self.lab.api, &pod)
    }

    pub fn scale(&self, owner: &str, replicas: u32) -> Result<()> {
        self.lab.api.patch(owner, &json!({"spec": {"replicas": replicas}})).map(drop)
    }

    /// The MiB that pods may take before they meet the managed kubelet's threshold. It is
    /// negative past that, and needs no agent.
    pub fn room(&self) -> Result<i64> {
        let available =
            self.lab.node.sh("exec 2>/dev/null; cd /sys/fs/cgroup; cd memory; cd kubepods*
             limit=$(cat memory.max memory.limit_in_bytes)
             usage=$(cat memory.current memory.usage_in_bytes)
             inactive=$(grep inactive_file memory.stat | tail -1 | tr -dc 0-9)
             echo $(((limit - usage + inactive) >> 20))")?;
        Ok(available.trim().parse::<i64>()? - 100)
    }

    /// The notes of the Events that have this reason, about the object at `path`.
    pub fn events(&self, path: &str, reason: &str) -> Result<Vec<String>> {
        let object = self.lab.api.get(path)?;
        self.lab.api.event_notes(object["metadata"]["uid"].as_str().unwrap_or_default(), reason)
    }

    /// Has `pod` write to its emptyDir until this much of the node's disk is free.
    pub fn fill_disk(&self, pod: &LabPod, percent_free: u64) -> Result<()> {
        let mib = self.room_above("/", percent_free)?;
        pod.run(&format!("file /data/fill-{percent_free} {mib}")).map(drop)
    }

    /// The MiB that would leave this much free on the filesystem of the node's `dir`.
    pub fn room_above(&self, dir: &str, percent_free: u64) -> Result<u64> {
        let blocks = self.lab.node.sh(&format!("stat --file-system --format='%S %b %a' {dir}"))?;
        let mut numbers = blocks.split_whitespace().map(str::parse::<u64>);
        let mut next = || Ok::<_, anyhow::Error>(numbers.next().context("stat said too little")??);
        let (size, total, free) = (next()?, next()?, next()?);
        Ok((free.saturating_sub(total * percent_free / 100) * size) >> 20)
    }

    /// Takes all of the disk but this many MiB above the managed kubelet's threshold.
    pub fn add_ballast(&self, room: u64) -> Result<Undo> {
        // An earlier scene's volumes may outlast their pods' objects by half a minute.
        wait_for("the volumes of removed pods to go", 90, || {
            let pods = self.lab.api.list("/api/v1/pods")?;
            let volumes = self.lab.node.sh("find /var/lib/kubelet/pods -maxdepth 4 -name data")?;
            let is_of = |volume: &str, pod: &Value| {
                pod["metadata"]["uid"].as_str().is_some_and(|uid| volume.contains(uid))
            };
            Ok(volumes.lines().all(|volume| pods.iter().any(|pod| is_of(volume, pod))))
        })?;
        let size = self.room_above("/", 10)? - room;
        self.meddle(&format!("fallocate -l {size}M /ballast"), "rm /ballast")
    }

    /// The kernel's count of OOM kills. It counts a process twice when it ends the whole container.
    pub fn oom_kills(&self) -> Result<u64> {
        let line = self.lab.node.sh("grep '^oom_kill ' /proc/vmstat")?;
        Ok(line.trim_start_matches("oom_kill").trim().parse()?)
    }

    /// Runs `script` on the node now, and `undo` when the result is dropped.
    pub fn meddle(&self, script: &str, undo: &str) -> Result<Undo> {
        let undo = Undo(undo.into());
        self.lab.node.sh(script)?;
        Ok(undo)
    }

    /// Gives the node 600 MiB of swap. The kubelet must be that of `Setup::agent_alone`.
    pub fn add_swap(&self) -> Result<Undo> {
        let swap = self.meddle(
            "fallocate -l 600M /swap && chmod 600 /swap && mkswap /swap && swapon /swap",
            "swapoff /swap && rm /swap",
        )?;
        // The kubelet looks for swap only as it starts.
        self.kubelet().restart(&self.kubelet().flags()?)?;
        Ok(swap)
    }

    /// Runs earlyoom on the node, to send SIGKILL below this many MiB of `MemAvailable`.
    pub fn start_earlyoom(&self, threshold: u64) -> Result<Undo> {
        // With equal levels for SIGTERM and SIGKILL, earlyoom sends SIGKILL.
        let level = threshold * 1024;
        self.meddle(
            &format!("systemd-run --collect -u peer earlyoom -M {level},{level} -r 0"),
            "systemctl stop peer",
        )
    }

    pub fn add_startup_taint(&self) -> Result<()> {
        let taint = json!({"key": STARTUP_TAINT, "effect": "NoSchedule"});
        self.lab.api.patch(NODE, &json!({"spec": {"taints": [taint]}})).map(drop)
    }

    pub fn has_startup_taint(&self) -> Result<bool> {
        let node = self.lab.api.get(NODE)?;
        let mut taints = node["spec"]["taints"].as_array().into_iter().flatten();
        Ok(taints.any(|taint| taint["key"] == STARTUP_TAINT))
    }

    /// Removes the objects of earlier pods. Their processes ended when they were dropped.
    pub fn clear(&self) -> Result<()> {
        self.lab.api.delete(&format!("{APPS}/statefulsets"), None)?;
        for pod in
            self.lab.api.list("/api/v1/pods?fieldSelector=metadata.namespace!=kube-system")?
        {
            let path = path_of(&pod);
            // Either call may find that the pod has just gone.
            self.lab.api.try_patch(&path, &json!({"metadata": {"finalizers": null}}))?;
            self.lab.api.send("DELETE", &format!("{path}?gracePeriodSeconds=0"), None)?;
        }
        Ok(())
    }

    fn install(&mut self, values: &[&str]) -> Result<()> {
        if !self.history.has_agent_image {
            self.lab.node.import(&images::agent()?)?;
            self.history.has_agent_image = true;
        }
        self.agent().install_afresh(values)
    }

    /// Waits until a condition of the Node, such as `DiskPressure`, is false.
    pub fn await_end_of(&self, condition: &str) -> Result<()> {
        wait_for(&format!("{condition} to end"), 90, || Ok(!self.kubelet().reports(condition)?))
    }

    fn create_priority_classes(&self) -> Result<()> {
        const CLASSES: &str = "/apis/scheduling.k8s.io/v1/priorityclasses";
        for (name, value) in [("low", -10), ("high", 10), ("vital", 1_000_000)] {
            if self.lab.api.find(&format!("{CLASSES}/{name}"))?.is_none() {
                self.lab
                    .api
                    .create(CLASSES, &json!({"metadata": {"name": name}, "value": value}))?;
            }
        }
        Ok(())
    }
}

fn collection_of(pod: &Value) -> String {
    format!("/api/v1/namespaces/{}/pods", pod["metadata"]["namespace"].as_str().unwrap_or_default())
}

fn path_of(pod: &Value) -> String {
    format!("{}/{}", collection_of(pod), pod["metadata"]["name"].as_str().unwrap_or_default())
}

impl Drop for Stage {
    fn drop(&mut self) {
        self.history.last_scene_ended = Some(Instant::now());
    }
}
