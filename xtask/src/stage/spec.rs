//! Manifests for pods that run the workload.

use std::sync::atomic::{AtomicU16, Ordering};

use serde_json::{Value, json};

use super::images::WORKLOAD;
use crate::lab::NODE_NAME;

/// Pods share the node's network, which is much quicker to emulate than one of their own, so each
/// container has its own port.
static NEXT_PORT: AtomicU16 = AtomicU16::new(20_000);

/// A pod with one container and an hour's grace.
pub struct Spec(pub(super) Value);

impl Spec {
    /// Exits on SIGTERM.
    pub fn obedient(name: &str) -> Self {
        Self::new(name, container("main", "obedient"))
    }

    /// Ignores SIGTERM.
    pub fn stubborn(name: &str) -> Self {
        Self::new(name, container("main", "stubborn"))
    }

    fn new(name: &str, main: Value) -> Self {
        Self(json!({
            "metadata": {"name": name, "namespace": "default"},
            "spec": {
                "nodeName": NODE_NAME,
                "hostNetwork": true,
                "restartPolicy": "Never",
                "terminationGracePeriodSeconds": 3600,
                "automountServiceAccountToken": false,
                "tolerations": [{"operator": "Exists"}],
                "containers": [main],
            },
        }))
    }

    pub fn metadata(mut self, field: &str, value: Value) -> Self {
        self.0["metadata"][field] = value;
        self
    }

    /// Sets a field of the pod's spec.
    pub fn spec(mut self, field: &str, value: Value) -> Self {
        self.0["spec"][field] = value;
        self
    }

    /// Sets a field of the main container.
    pub fn container(mut self, field: &str, value: Value) -> Self {
        self.main()[field] = value;
        self
    }

    pub fn request(mut self, resource: &str, quantity: &str) -> Self {
        self.main()["resources"]["requests"][resource] = quantity.into();
        self
    }

    pub fn limit(mut self, resource: &str, quantity: &str) -> Self {
        self.main()["resources"]["limits"][resource] = quantity.into();
        self
    }

    /// Asks for this much memory and no more, which with its processor makes it Guaranteed.
    pub fn guaranteed(self, memory: &str) -> Self {
        self.limit("memory", memory).limit("cpu", "1")
    }

    /// Runs a script in place of the workload. It must listen on the port `$0`.
    pub fn script(self, image: &str, script: &str) -> Self {
        self.container("image", image.into()).container("command", json!(["sh", "-c", script]))
    }

    pub fn privileged(mut self) -> Self {
        self.main()["securityContext"]["privileged"] = true.into();
        self
    }

    /// `low`, `high`, `vital`, or one of the system's classes.
    pub fn priority(mut self, class: &str) -> Self {
        self.0["spec"]["priorityClassName"] = class.into();
        self
    }

    /// Neither the kubelet nor the agent may end it.
    pub fn critical(self) -> Self {
        self.priority("system-node-critical")
    }

    pub fn pre_stop(mut self, handler: Value) -> Self {
        self.main()["lifecycle"]["preStop"] = handler;
        self
    }

    /// Adds a preStop hook that never returns.
    pub fn hung_pre_stop(self) -> Self {
        self.pre_stop(json!({"exec": {"command": ["/workload", "0", "stubborn"]}}))
    }

    /// Mounted at `/data`.
    pub fn empty_dir(self, options: Value) -> Self {
        self.volume("data", "emptyDir", options)
    }

    /// Mounted at `/NAME`. SELinux keeps an ordinary container out of the host's files.
    pub fn host_path(mut self, name: &str, path: &str) -> Self {
        self.main()["securityContext"]["seLinuxOptions"]["type"] = "spc_t".into();
        self.volume(name, "hostPath", json!({"path": path}))
    }

    /// Adds a native sidecar that ignores SIGTERM.
    pub fn sidecar(mut self) -> Self {
        let mut sidecar = container("sidecar", "stubborn");
        sidecar["restartPolicy"] = "Always".into();
        push(&mut self.0["spec"]["initContainers"], sidecar);
        self
    }

    /// Follows `sidecar`.
    pub fn sidecar_limit(mut self, resource: &str, quantity: &str) -> Self {
        self.0["spec"]["initContainers"][0]["resources"]["limits"][resource] = quantity.into();
        self
    }

    /// Follows `sidecar`.
    pub fn sidecar_request(mut self, resource: &str, quantity: &str) -> Self {
        self.0["spec"]["initContainers"][0]["resources"]["requests"][resource] = quantity.into();
        self
    }

    /// Makes the main container an init container, so that the pod never gets past it.
    pub fn initializing(mut self) -> Self {
        let main = std::mem::replace(self.main(), container("never", "obedient"));
        push(&mut self.0["spec"]["initContainers"], main);
        self
    }

    pub(super) fn name(&self) -> &str {
        self.0["metadata"]["name"].as_str().unwrap_or_default()
    }

    /// Mounted at `/NAME`.
    pub fn volume(mut self, name: &str, kind: &str, source: Value) -> Self {
        push(&mut self.0["spec"]["volumes"], json!({"name": name, kind: source}));
        let mount = json!({"name": name, "mountPath": format!("/{name}")});
        push(&mut self.main()["volumeMounts"], mount);
        self
    }

    fn main(&mut self) -> &mut Value {
        &mut self.0["spec"]["containers"][0]
    }
}

fn container(name: &str, temper: &str) -> Value {
    json!({"name": name, "image": WORKLOAD, "args": [next_port(), temper]})
}

pub(super) fn next_port() -> String {
    NEXT_PORT.fetch_add(1, Ordering::Relaxed).to_string()
}

fn push(list: &mut Value, item: Value) {
    match list.as_array_mut() {
        Some(items) => items.push(item),
        None => *list = json!([item]),
    }
}
