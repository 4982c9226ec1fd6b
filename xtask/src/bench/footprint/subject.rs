//! An agent under measurement, always in a dry run.

use std::fs::{self, File};
use std::net::{SocketAddr, TcpListener};
use std::path::{Path, PathBuf};
use std::process::Child;
use std::time::Duration;

use anyhow::{Context, Result};
use nix::time::ClockId;
use nix::unistd::Pid;

use super::node::{self, Node};
use crate::lab::run_dir;
use crate::{stage, wait_for};

#[derive(clap::Args)]
pub struct Binary {
    /// Measure this binary instead of building the release one
    #[arg(long, value_name = "FILE")]
    binary: Option<PathBuf>,
}

/// The builds to measure side by side.
#[derive(clap::Args)]
pub struct Builds {
    #[command(flatten)]
    binary: Binary,
    /// Measure the agent of this commit too, in the same run
    #[arg(long, value_name = "COMMIT")]
    beside: Option<String>,
}

impl Builds {
    /// Each with its name, and the one under test first.
    pub fn paths(self) -> Result<Vec<(String, PathBuf)>> {
        // That one is built last, since both builds leave their binary in one place.
        let earlier =
            self.beside.map(|it| anyhow::Ok((it.clone(), stage::images::release(&it)?.1)));
        let earlier = earlier.transpose()?;
        Ok([("gracecap".into(), self.binary.path()?)].into_iter().chain(earlier).collect())
    }
}

impl Binary {
    pub fn path(self) -> Result<PathBuf> {
        self.binary.map_or_else(stage::images::agent_binary, Ok)
    }
}

pub struct Subject {
    process: Child,
    pub address: SocketAddr,
}

impl Subject {
    /// Returns once it is ready.
    pub fn start(binary: &Path, node: &Node, flags: &[&str]) -> Result<Self> {
        let subject = Self::spawn(binary, node, flags)?;
        wait_for("the agent to be ready", 60, || subject.get("/readyz").map(Some))
            .with_context(|| format!("its log is {}", log_path(subject.address).display()))?;
        Ok(subject)
    }

    pub fn spawn(binary: &Path, node: &Node, flags: &[&str]) -> Result<Self> {
        let address = TcpListener::bind("127.0.0.1:0")?.local_addr()?;
        let log = File::create(log_path(address))?;
        let mut command = node.lab.command(binary);
        command.args(["run", "--dry-run", "--node-name", node::NAME]).args(flags);
        command.arg(format!("--listen={address}"));
        command.arg(format!("--kubelet-url=http://{}", node.kubelet.address));
        command.arg("--host-root").arg(node.root.path()).stdout(log.try_clone()?).stderr(log);
        Ok(Self { process: command.spawn()?, address })
    }

    pub fn get(&self, path: &str) -> Result<String> {
        let request = ureq::get(format!("http://{}{path}", self.address)).config().proxy(None);
        let request = request.timeout_global(Some(Duration::from_secs(30))).build();
        Ok(request.call()?.body_mut().read_to_string()?)
    }

    /// A figure of `/proc/PID/status`, such as `VmHWM`, in MiB.
    pub fn memory(&self, field: &str) -> Result<f64> {
        Ok(kibibytes(&format!("/proc/{}/status", self.process.id()), field)? as f64 / 1024.0)
    }

    /// To the nanosecond, threads that have ended included.
    pub fn cpu_time(&self) -> Result<Duration> {
        let pid = Pid::from_raw(self.process.id().try_into()?);
        Ok(ClockId::pid_cpu_clock_id(pid)?.now()?.into())
    }

    pub fn descriptors(&self) -> Result<usize> {
        Ok(fs::read_dir(format!("/proc/{}/fd", self.process.id()))?.count())
    }
}

impl Drop for Subject {
    fn drop(&mut self) {
        // An error means that it has already ended.
        let _ = self.process.kill().and_then(|()| self.process.wait());
    }
}

fn log_path(address: SocketAddr) -> PathBuf {
    run_dir().join(format!("agent-{}.log", address.port()))
}

pub fn kibibytes(file: &str, field: &str) -> Result<u64> {
    let text = fs::read_to_string(file)?;
    let line = text.lines().find_map(|line| line.strip_prefix(field)?.strip_prefix(':'));
    let number = line.and_then(|line| line.split_whitespace().next());
    Ok(number.with_context(|| format!("{file} has no {field}"))?.parse()?)
}
