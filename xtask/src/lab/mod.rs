//! A one-node Kubernetes cluster of real parts that needs no Docker, KVM or image registry.
//!
//! The control plane runs in a network namespace with no route out. The node is a QEMU machine, so
//! filling its memory or disk cannot hurt the host.

mod control_plane;
mod credentials;
mod daemon;
mod debian;
pub mod image;
mod lifecycle;
mod machine;
pub mod network;
mod node;

use std::ffi::OsStr;
use std::fs;
use std::path::PathBuf;
use std::process::Command;

use anyhow::{Context, Result};

pub use debian::Debian;
pub use lifecycle::{Cgroup, Choice, Driver, Options, Running, Runtime, down, prepare, up, up_api};
pub use node::Node;

use crate::api::Api;
use crate::{cache_dir, tools};

/// The name of the one real node.
pub const NODE_NAME: &str = "node1";
/// The API server's URL.
pub const SERVER: &str = "https://10.77.0.1";

/// A handle on the lab that is running.
#[derive(Clone)]
pub struct Lab {
    /// The API server, as its administrator.
    pub api: Api,
    /// The real node. Every call fails in a lab that has only an API server.
    pub node: Node,
    /// The version of Kubernetes, such as `1.34.3`.
    pub version: String,
}

impl Lab {
    /// Moves the calling thread into the lab's network. Threads and processes that it starts from
    /// then on are there too, with a loopback interface that is the lab's own.
    pub fn attach() -> Result<Self> {
        network::enter().context("the lab is not running: use `cargo xtask test` or `lab up`")?;
        let read = |name| fs::read_to_string(run_file(name)).context("the lab is not up yet");
        let api = Api::new(SERVER, read("ca.crt")?.as_bytes(), &read("admin.token")?)?;
        Ok(Self { api, node: Node, version: read("version")? })
    }

    /// The administrator's kubeconfig.
    pub fn kubeconfig(&self) -> PathBuf {
        run_file("admin.conf")
    }

    /// The text of a kubeconfig for another user.
    pub fn kubeconfig_text(&self, token: &str) -> Result<String> {
        Ok(credentials::kubeconfig(&fs::read_to_string(self.ca_file())?, token))
    }

    /// The certificate of the authority that signed the API server's.
    pub fn ca_file(&self) -> PathBuf {
        run_file("ca.crt")
    }

    /// Any program, with `KUBECONFIG` set and no proxy.
    pub fn command(&self, program: impl AsRef<OsStr>) -> Command {
        let mut command = Command::new(program);
        command.env("KUBECONFIG", self.kubeconfig());
        for proxy in ["http_proxy", "https_proxy", "all_proxy"] {
            command.env_remove(proxy).env_remove(proxy.to_uppercase());
        }
        command
    }

    /// Stops a program of the control plane until the result is dropped.
    pub fn pause(&self, program: &str) -> Result<impl Drop + use<>> {
        daemon::pause(program)
    }

    /// Kills the API server, starts it again after `outage`, and returns when it is ready.
    pub fn restart_api(&self, outage: std::time::Duration) -> Result<()> {
        daemon::stop("kube-apiserver")?;
        std::thread::sleep(outage);
        control_plane::start_server(self)?;
        control_plane::await_api(self)
    }

    pub fn kubectl(&self) -> Result<Command> {
        let mut command = self.command(tools::kubernetes(&self.version, "kubectl")?);
        command.env("KUBECACHEDIR", run_file("kubectl-cache"));
        Ok(command)
    }

    pub fn helm(&self) -> Result<Command> {
        Ok(self.command(tools::HELM.path()?))
    }
}

/// Keys, logs and the node's disk. They stay after `down`, until the next `up`.
pub fn run_dir() -> PathBuf {
    cache_dir().join("run")
}

fn run_file(name: &str) -> PathBuf {
    run_dir().join(name)
}

/// The flags of a `.flags` template.
fn uncommented(template: &str) -> impl Iterator<Item = &str> {
    template.lines().filter(|line| !line.starts_with('#'))
}

/// The gate that this version needs for the tests, and has off by default.
fn extra_feature_gate(version: &str) -> Option<&'static str> {
    version.starts_with("1.33.").then_some("PodLevelResources")
}
