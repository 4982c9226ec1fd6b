//! The agent's binary as a child process, which runs the taint job alone unless a flag says otherwise.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::fs::{self, File};
use std::path::Path;
use std::process::{Child, Command, ExitStatus};

use anyhow::{Context, Result};
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::api::{Api, Response};
use crate::wait_for;

pub const DEFAULT_TAINT: &str = "startup-taint.cluster-autoscaler.kubernetes.io/gracecap";

/// Killed when dropped.
pub struct Agent {
    child: Child,
    files: TempDir,
}

impl Agent {
    /// `flags` are separated by spaces.
    pub fn start(binary: &Path, kubeconfig: &str, node: &str, flags: &str) -> Result<Self> {
        Self::start_with(binary, kubeconfig, node, flags, &[])
    }

    pub fn start_with(
        binary: &Path,
        kubeconfig: &str,
        node: &str,
        flags: &str,
        variables: &[(&str, &str)],
    ) -> Result<Self> {
        let files = tempfile::tempdir()?;
        fs::write(files.path().join("kubeconfig"), kubeconfig)?;
        let child = Command::new(binary)
            .args(["run", "--listen=127.0.0.1:0", "--log-format=json"])
            .args(flags.split_whitespace())
            .env_clear()
            .envs(variables.iter().copied())
            .env("GRACECAP_NO_PRESSURE", "true")
            .env("NODE_NAME", node)
            .env("KUBECONFIG", files.path().join("kubeconfig"))
            .stderr(File::create(files.path().join("log"))?)
            .spawn()
            .with_context(|| format!("cannot start {}", binary.display()))?;
        Ok(Self { child, files })
    }

    pub fn log(&self) -> String {
        fs::read_to_string(self.files.path().join("log")).unwrap_or_default()
    }

    /// The log's lines whose `field` is `value`.
    pub fn logged(&self, field: &str, value: &str) -> Vec<Value> {
        let log = self.log();
        let lines = log.lines().filter_map(|line| serde_json::from_str::<Value>(line).ok());
        lines.filter(|line| line[field] == value).collect()
    }

    /// Where the agent listens.
    pub fn address(&self) -> Result<String> {
        let line =
            wait_for("the agent to listen", 30, || Ok(self.logged("message", "listening").pop()))?;
        Ok(line["address"].as_str().context("the log has no address")?.to_owned())
    }

    pub fn get(&self, path: &str) -> Result<Response> {
        let request = ureq::get(format!("http://{}{path}", self.address()?));
        let mut response =
            request.config().proxy(None).http_status_as_error(false).build().call()?;
        let body = response.body_mut().read_to_string()?;
        Ok(Response { status: response.status().as_u16(), body })
    }

    /// The value of one series, written as on `/metrics` but without `gracecap_`.
    pub fn metric(&self, series: &str) -> Result<f64> {
        let (page, prefix) = (self.get("/metrics")?.text()?, format!("gracecap_{series} "));
        let value = page.lines().find_map(|line| line.strip_prefix(&prefix));
        Ok(value.with_context(|| format!("no {series} in\n{page}"))?.parse()?)
    }

    pub fn pid(&self) -> u32 {
        self.child.id()
    }

    /// The ids of its threads.
    pub fn threads(&self) -> Result<BTreeSet<OsString>> {
        let tasks = fs::read_dir(format!("/proc/{}/task", self.child.id()))?;
        tasks.map(|task| Ok(task?.file_name())).collect()
    }

    /// Sends SIGTERM and waits for the exit.
    pub fn terminate(&mut self) -> Result<ExitStatus> {
        kill(Pid::from_raw(self.child.id().try_into()?), Signal::SIGTERM)?;
        wait_for("the agent to exit", 10, || Ok(self.child.try_wait()?))
    }
}

impl Drop for Agent {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

/// Creates a namespace, gives its default service account a ClusterRole of the same name with
/// what the taint job needs at most, and returns that account's token.
pub fn create_account(api: &Api, name: &str) -> Result<String> {
    let rule = |group, resource, verbs: &str| json!({"apiGroups": [group], "resources": [resource], "verbs": Vec::from_iter(verbs.split(' '))});
    let rules = [
        rule("", "nodes", "get list watch patch"),
        rule("events.k8s.io", "events", "create"),
        rule("", "pods", "list watch delete"),
        rule("storage.k8s.io", "csinodes", "list watch"),
    ];
    let binding = json!({
        "metadata": {"name": name},
        "roleRef": {"apiGroup": "rbac.authorization.k8s.io", "kind": "ClusterRole", "name": name},
        "subjects": [{"kind": "ServiceAccount", "namespace": name, "name": "default"}],
    });
    api.create_namespace(name)?;
    let rbac = "/apis/rbac.authorization.k8s.io/v1";
    api.create(
        &format!("{rbac}/clusterroles"),
        &json!({"metadata": {"name": name}, "rules": rules}),
    )?;
    api.create(&format!("{rbac}/clusterrolebindings"), &binding)?;
    let token = api.token_for(name, "default", None)?;
    let account = api.with_token(&token);
    wait_for("the role to take effect", 30, || account.get("/api/v1/nodes?limit=1").map(Some))?;
    Ok(token)
}
