//! CI runners with Debian's dockerd in them, and their builds, which run the workload.

use anyhow::Result;

use super::spec::next_port;
use super::{LabPod, Process, Spec, Stage, images};
use crate::process::Run;

/// The builds use the node's network, as the pods do.
const START_DOCKERD: &str = "set -e; /bin/busybox mkdir -p /run /tmp /var; \
    /bin/busybox ln -sfn /run /var/run; \
    dockerd --bridge=none --iptables=false --ip-forward=false --log-level=warn & \
    until [ -S /run/docker.sock ]; do /bin/busybox sleep 0.5; done; \
    /bin/busybox tar -cf - workload | docker import - build";

impl Spec {
    /// A privileged pod that ignores SIGTERM. It answers once its dockerd does.
    pub fn runner(name: &str) -> Self {
        let script = format!("{START_DOCKERD}; exec /workload $0 stubborn");
        Self::stubborn(name).script(images::DOCKER, &script).privileged()
    }

    /// The same with no dockerd of its own.
    pub fn docker_client(name: &str) -> Self {
        Self::stubborn(name).script(images::DOCKER, "exec /workload $0 stubborn").privileged()
    }
}

impl Stage {
    pub fn import_docker(&self) -> Result<()> {
        let listed = format!("ctr -n k8s.io images list -q | grep {}", images::DOCKER);
        match self.lab.node.try_sh(&listed, &[])? {
            (0, _) => Ok(()),
            _ => self.lab.node.import(&images::docker()?),
        }
    }

    /// Has the pod start a container, through the dockerd whose socket it has at `/run`.
    pub fn start_build(&self, runner: &LabPod) -> Result<Process> {
        let port = next_port();
        let mut kubectl = self.lab.kubectl()?;
        kubectl.args(["exec", &runner.name, "--", "docker", "--host=unix:///run/docker.sock"]);
        kubectl.args(["run", "--detach", "--network=host", "build", "/workload", &port]).read()?;
        Process::connect(&format!("a build of {}", runner.name), &port)
    }
}
