//! One test's own Node, namespace and service account, and agents that run as that account.

use std::ops::{Deref, DerefMut};
use std::path::Path;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::SystemTime;

use anyhow::Result;
use serde_json::{Value, json};
use xtask::agent::{self, Agent};
use xtask::api::Api;
use xtask::lab::Lab;
use xtask::proxy::{Fault, Proxy, Request};
use xtask::wait_for;

pub const BINARY: &str = env!("CARGO_BIN_EXE_gracecap");
/// The agent's default taint, and two that belong to others.
pub const OWN: &str = "startup-taint.cluster-autoscaler.kubernetes.io/gracecap:NoSchedule";
pub const FIRST: &str = "example.com/first=1:NoSchedule";
pub const LAST: &str = "example.com/last:PreferNoSchedule";
/// How long a step may take on a busy machine.
pub const SOON: u64 = 30;

#[derive(Clone)]
pub struct Scene {
    pub api: Api,
    /// Of the Node, the namespace and the ClusterRole.
    pub name: String,
    pub lab: Lab,
    pub token: String,
}

/// An agent behind its own proxy. A test that fails shows its log.
pub struct Proxied {
    agent: Agent,
    pub proxy: Proxy,
}

impl Scene {
    /// With a Node that has the agent's taint between two others.
    pub fn new(topic: &str) -> Result<Self> {
        Self::with_taints(topic, &[FIRST, OWN, LAST])
    }

    pub fn with_taints(topic: &str, taints: &[&str]) -> Result<Self> {
        let scene = Self::without_node(topic)?;
        scene.create_node(&[])?;
        scene.set_taints(taints)?;
        Ok(scene)
    }

    pub fn without_node(topic: &str) -> Result<Self> {
        let lab = Lab::attach()?;
        // The suffix lets a test run again in the same lab.
        let name = format!("{topic}-{}", SystemTime::UNIX_EPOCH.elapsed()?.as_secs());
        let token = agent::create_account(&lab.api, &name)?;
        Ok(Self { api: lab.api.clone(), name, lab, token })
    }

    pub fn start(&self, flags: &str) -> Result<Proxied> {
        self.start_with(flags, |_| Ok(Fault::None))
    }

    pub fn start_with(
        &self,
        flags: &str,
        hook: impl Fn(&Request) -> Result<Fault> + Send + Sync + 'static,
    ) -> Result<Proxied> {
        let proxy = Proxy::start(&self.lab, &self.token, hook)?;
        let agent = Agent::start(Path::new(BINARY), &proxy.kubeconfig_text(), &self.name, flags)?;
        Ok(Proxied { agent, proxy })
    }

    /// Over TLS, with no proxy.
    pub fn start_directly(&self, flags: &str) -> Result<Agent> {
        Agent::start(Path::new(BINARY), &self.lab.kubeconfig_text(&self.token)?, &self.name, flags)
    }

    /// Adds a right to those of the agents' account, and waits for it to take effect.
    pub fn grant(&self, group: &str, resource: &str, verb: &str) -> Result<()> {
        let rule = json!({"apiGroups": [group], "resources": [resource], "verbs": [verb]});
        let role = format!("/apis/rbac.authorization.k8s.io/v1/clusterroles/{}", self.name);
        self.api.patch(&role, &json!([{"op": "add", "path": "/rules/-", "value": rule}]))?;
        let review = json!({"spec": {"resourceAttributes": {"group": group, "resource": resource, "verb": verb}}});
        let (account, reviews) = (
            self.api.with_token(&self.token),
            "/apis/authorization.k8s.io/v1/selfsubjectaccessreviews",
        );
        wait_for("the right", SOON, || {
            Ok(account.create(reviews, &review)?["status"]["allowed"] == true)
        })
    }

    pub fn node_path(&self) -> String {
        format!("/api/v1/nodes/{}", self.name)
    }

    /// The API server adds `node.kubernetes.io/not-ready:NoSchedule` at the end.
    pub fn create_node(&self, taints: &[&str]) -> Result<Value> {
        let node = json!({"metadata": {"name": self.name}, "spec": {"taints": objects(taints)}});
        self.api.create("/api/v1/nodes", &node)
    }

    /// Taints are written `KEY[=VALUE]:EFFECT`.
    pub fn set_taints(&self, taints: &[&str]) -> Result<()> {
        self.api.patch(&self.node_path(), &json!({"spec": {"taints": objects(taints)}})).map(drop)
    }

    pub fn taints(&self) -> Result<Vec<String>> {
        let node = self.api.get(&self.node_path())?;
        let taints = node["spec"]["taints"].as_array().into_iter().flatten().map(|taint| {
            let text = |field| taint[field].as_str().unwrap_or_default();
            let equals = if text("value").is_empty() { "" } else { "=" };
            format!("{}{equals}{}:{}", text("key"), text("value"), text("effect"))
        });
        Ok(taints.collect())
    }

    /// Waits until the Node has exactly these taints, in this order.
    pub fn await_taints(&self, expected: &[&str], seconds: u64) -> Result<()> {
        wait_for(&format!("the taints to be {expected:?}"), seconds, || {
            let taints = self.taints()?;
            anyhow::ensure!(taints == expected, "they are {taints:?}");
            Ok(true)
        })
    }

    pub fn set_condition(&self, kind: &str, status: &str) -> Result<()> {
        let patch = json!({"status": {"conditions": [{"type": kind, "status": status}]}});
        self.api.patch(&format!("{}/status", self.node_path()), &patch).map(drop)
    }

    /// The Events of one reason about the Node or about a pod in the namespace.
    pub fn events(&self, reason: &str) -> Result<Vec<Value>> {
        let path = format!("/apis/events.k8s.io/v1/events?fieldSelector=reason%3D{reason}");
        let mut events = self.api.list(&path)?;
        events
            .retain(|e| ["name", "namespace"].iter().any(|key| e["regarding"][key] == *self.name));
        Ok(events)
    }

    /// Waits for such an Event and returns its note.
    pub fn await_event(&self, reason: &str, seconds: u64) -> Result<String> {
        let event = wait_for(reason, seconds, || Ok(self.events(reason)?.pop()))?;
        Ok(event["note"].as_str().unwrap_or_default().to_owned())
    }

    pub fn pod_path(&self, name: &str) -> String {
        format!("/api/v1/namespaces/{}/pods/{name}", self.name)
    }

    /// A pod bound to the Node. `metadata` needs a name, and `spec` nothing.
    pub fn create_pod(&self, metadata: Value, mut spec: Value) -> Result<Value> {
        spec["nodeName"] = json!(self.name);
        spec["automountServiceAccountToken"] = json!(false);
        spec["containers"] = json!([{"name": "main", "image": "none"}]);
        let pods = format!("/api/v1/namespaces/{}/pods", self.name);
        self.api.create(&pods, &json!({"metadata": metadata, "spec": spec}))
    }
}

fn objects(taints: &[&str]) -> Vec<Value> {
    let object = |taint: &&str| {
        let (pair, effect) = taint.split_once(':').unwrap_or((taint, ""));
        let (key, value) = pair.split_once('=').unwrap_or((pair, ""));
        json!({"key": key, "value": value, "effect": effect})
    };
    taints.iter().map(object).collect()
}

/// A hook that applies `fault` to the first `times` requests of one kind.
pub fn first(
    times: usize,
    kind: &'static str,
    fault: impl Fn(&Request) -> Result<Fault> + Send + Sync,
) -> impl Fn(&Request) -> Result<Fault> + Send + Sync {
    let seen = AtomicUsize::new(0);
    move |request| match request.kind == kind && seen.fetch_add(1, Ordering::Relaxed) < times {
        true => fault(request),
        false => Ok(Fault::None),
    }
}

impl Proxied {
    /// Waits until the page at `path` contains `text`.
    pub fn await_page(&self, path: &str, text: &str) -> Result<()> {
        wait_for(&format!("{path} to say {text:?}"), SOON, || {
            let page = self.get(path)?.body;
            anyhow::ensure!(page.contains(text), "it says {page}");
            Ok(true)
        })
    }

    pub fn await_watches(&self, count: usize) -> Result<()> {
        wait_for("the agent to watch", SOON, || Ok(self.proxy.watches() >= count))
    }

    pub fn writes(&self, result: &str) -> Result<f64> {
        self.metric(&format!("taint_writes_total{{result=\"{result}\"}}"))
    }

    /// The verbs of the agent's reads and patches of the Node, watches aside.
    pub fn node_verbs(&self) -> Vec<String> {
        let requests = self.proxy.requests();
        let verbs = requests.iter().filter_map(|request| request.kind.strip_suffix(" nodes"));
        verbs.filter(|verb| *verb != "watch").map(str::to_owned).collect()
    }
}

impl Deref for Proxied {
    type Target = Agent;
    fn deref(&self) -> &Agent {
        &self.agent
    }
}

impl DerefMut for Proxied {
    fn deref_mut(&mut self) -> &mut Agent {
        &mut self.agent
    }
}

impl Drop for Proxied {
    fn drop(&mut self) {
        eprintln!("{}", self.log());
    }
}
