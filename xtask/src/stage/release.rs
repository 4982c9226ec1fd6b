//! The agent on the lab's node, installed from the chart.

use std::io::{BufRead, BufReader};
use std::path::Path;
use std::process::Stdio;
use std::time::Duration;

use anyhow::{Context, Result};
use serde_json::Value;

use super::LabPod;
use super::images::{AGENT_REPOSITORY, AGENT_TAG};
use crate::lab::Lab;
use crate::process::Run;
use crate::{project_root, wait_for};

const NAME: &str = "gracecap";
const NAMESPACE: &str = "kube-system";
const PODS: &str = "/api/v1/namespaces/kube-system/pods";
const PORT: u16 = 9847;

pub struct Release<'a>(pub(crate) &'a Lab);

impl Release<'_> {
    /// Installs or upgrades with these `--set` values, and waits for the agent to be ready. On a
    /// node with SELinux they follow the value that the manual gives for it.
    pub fn install(&self, values: &[&str]) -> Result<()> {
        self.install_from(project_root(), "--reset-values", values)
    }

    /// As `install`, with the chart of another checkout. `earlier` says what becomes of the last
    /// release's values.
    pub fn install_from(&self, checkout: &Path, earlier: &str, values: &[&str]) -> Result<()> {
        let mut helm = self.0.helm()?;
        helm.args(["upgrade", "--install", earlier, "--namespace", NAMESPACE, NAME]);
        helm.arg(checkout.join("charts/gracecap"));
        helm.arg(format!("--set=image.repository={AGENT_REPOSITORY},image.tag={AGENT_TAG}"));
        if self.0.node.try_sh("test -d /sys/fs/selinux/class", &[])?.0 == 0 {
            helm.arg("--set=securityContext.seLinuxOptions.type=spc_t");
        }
        helm.args(values.iter().map(|value| format!("--set={value}"))).read()?;
        self.await_rollout()
    }

    /// Goes back to the release before this one.
    pub fn roll_back(&self) -> Result<()> {
        self.0.helm()?.args(["rollback", "--namespace", NAMESPACE, NAME]).read()?;
        self.await_rollout()
    }

    fn await_rollout(&self) -> Result<()> {
        wait_for("the DaemonSet to be rolled out", 90, || {
            let set = self
                .0
                .api
                .get(&format!("/apis/apps/v1/namespaces/{NAMESPACE}/daemonsets/{NAME}"))?;
            let status = &set["status"];
            Ok(status["observedGeneration"] == set["metadata"]["generation"]
                && status["updatedNumberScheduled"] == 1)
        })?;
        self.await_ready()
    }

    /// As `install`, and leaves an agent that started after this call, with the current image and
    /// the kubelet's current settings.
    pub fn install_afresh(&self, values: &[&str]) -> Result<()> {
        let uid = || self.pod().ok().map(|pod| pod["metadata"]["uid"].clone());
        let before = uid();
        self.install(values)?;
        if uid() == before { self.restart() } else { Ok(()) }
    }

    /// Does nothing if there is no release.
    pub fn uninstall(&self) -> Result<()> {
        let args = ["uninstall", "--ignore-not-found", "--namespace", NAMESPACE, NAME];
        self.0.helm()?.args(args).read()?;
        wait_for("the agent's pod to go", 60, || Ok(self.pods()?.is_empty()))
    }

    /// Replaces the agent's pod, without the back-off that a crashed container waits out.
    pub fn restart(&self) -> Result<()> {
        self.0.api.delete(&format!("{PODS}/{}", self.pod_name()?), None)?;
        self.await_ready()
    }

    pub fn await_ready(&self) -> Result<()> {
        wait_for("the agent to be ready", 90, || self.get("/readyz").map(Some)).map(drop)
    }

    /// The agent's pod, unless it is being replaced.
    pub fn pod(&self) -> Result<Value> {
        let current = |pod: &Value| pod["metadata"]["deletionTimestamp"].is_null();
        self.pods()?.into_iter().find(current).context("the agent has no pod")
    }

    pub fn ip(&self) -> Result<String> {
        Ok(self.pod()?["status"]["podIP"].as_str().context("the agent has no address")?.into())
    }

    /// On the node.
    pub fn pid(&self) -> Result<u32> {
        Ok(self.0.node.sh("pgrep --oldest --exact gracecap")?.trim().parse()?)
    }

    /// The value of the series that has this name, less `gracecap_`, and at least these labels.
    pub fn metric(&self, name: &str, labels: &[(&str, &str)]) -> Result<f64> {
        let metrics = self.get("/metrics")?;
        let full_name = format!("gracecap_{name}");
        let line = metrics.lines().find(|line| {
            line.split(['{', ' ']).next() == Some(&full_name)
                && labels.iter().all(|(key, value)| line.contains(&format!("{key}=\"{value}\"")))
        });
        let value = line.and_then(|line| line.rsplit(' ').next());
        Ok(value.with_context(|| format!("no series {full_name} with {labels:?}"))?.parse()?)
    }

    /// The MiB that the agent reads for a signal.
    pub fn available(&self, signal: &str) -> Result<u64> {
        Ok(self.metric("signal_available", &[("signal", signal)])? as u64 >> 20)
    }

    /// The pod's entry among the `candidates` of `gracecap status`.
    pub fn candidate(&self, pod: &LabPod) -> Result<Value> {
        let status = self.status()?;
        let mut candidates = status["candidates"].as_array().into_iter().flatten();
        let found = candidates.find(|candidate| candidate["uid"] == *pod.uid).cloned();
        found.with_context(|| format!("{} is no candidate in {status:#}", pod.name))
    }

    /// `gracecap status`, run in the agent's pod as an operator would.
    pub fn status_text(&self, args: &[&str]) -> Result<String> {
        let exec =
            ["exec", "--namespace", NAMESPACE, &self.pod_name()?, "--", "/gracecap", "status"];
        self.0.kubectl()?.args(exec).args(args).read()
    }

    pub fn status(&self) -> Result<Value> {
        Ok(serde_json::from_str(&self.status_text(&["-o", "json"])?)?)
    }

    pub fn log(&self) -> Result<String> {
        self.0.api.send("GET", &format!("{PODS}/{}/log", self.pod_name()?), None)?.text()
    }

    /// A page of the agent's own server.
    pub fn get(&self, path: &str) -> Result<String> {
        get(&self.address()?, path)
    }

    pub fn address(&self) -> Result<String> {
        Ok(format!("{}:{PORT}", self.ip()?))
    }

    /// As `get`, through `kubectl port-forward`.
    pub fn get_forwarded(&self, path: &str) -> Result<String> {
        let mut kubectl = self.0.kubectl()?;
        kubectl.args(["port-forward", "--namespace", NAMESPACE, &self.pod_name()?]);
        let mut forward = kubectl.arg(format!(":{PORT}")).stdout(Stdio::piped()).spawn()?;
        // As in "Forwarding from 127.0.0.1:40000 -> 9847".
        let line = forward.stdout.as_mut().and_then(|it| BufReader::new(it).lines().next()?.ok());
        let address = line.as_ref().and_then(|line| line.split(' ').nth(2));
        let page = address.context("nothing was forwarded").and_then(|it| get(it, path));
        forward.kill().and_then(|()| forward.wait())?;
        page
    }

    fn pod_name(&self) -> Result<String> {
        Ok(self.pod()?["metadata"]["name"].as_str().unwrap_or_default().into())
    }

    fn pods(&self) -> Result<Vec<Value>> {
        self.0.api.list(&format!("{PODS}?labelSelector=app.kubernetes.io/instance={NAME}"))
    }
}

fn get(address: &str, path: &str) -> Result<String> {
    let request = ureq::get(format!("http://{address}{path}")).config();
    let request = request.proxy(None).http_status_as_error(false);
    let mut answer = request.timeout_global(Some(Duration::from_secs(10))).build().call()?;
    let (status, body) = (answer.status().as_u16(), answer.body_mut().read_to_string()?);
    crate::api::Response { status, body }.text()
}
