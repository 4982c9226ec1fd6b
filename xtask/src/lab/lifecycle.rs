//! Bringing the lab up and taking it down.

use std::fs::{self, DirBuilder};
use std::os::unix::fs::DirBuilderExt;
use std::sync::Once;

use anyhow::{Context, Result, ensure};

use super::{Debian, Lab, NODE_NAME, control_plane, credentials, daemon, machine, network};
use super::{run_dir, run_file};
use crate::tools;

const DEFAULT_VERSION: &str = "1.34.3";

#[derive(Clone, clap::Args)]
pub struct Options {
    /// A version of Kubernetes that is on PATH or on conda-forge
    #[arg(long, value_name = "VERSION", default_value = DEFAULT_VERSION)]
    pub kubernetes: String,
    /// The node's cgroup version
    #[arg(long, default_value = "v2")]
    pub cgroup: Cgroup,
    /// The cgroup driver of the kubelet and containerd
    #[arg(long, default_value = "systemd")]
    pub driver: Driver,
    /// Give images and containers a filesystem of their own
    #[arg(long)]
    pub image_disk: bool,
    /// The node's release of Debian, which sets its kernel and containerd
    #[arg(long, default_value = "bookworm")]
    pub debian: Debian,
    /// What runs the node's containers. crun needs --debian trixie or forky
    #[arg(long, default_value = "runc")]
    pub runtime: Runtime,
    /// Confine containers with AppArmor. It needs --debian trixie
    #[arg(long)]
    pub apparmor: bool,
    /// Confine containers with SELinux. It needs --debian forky
    #[arg(long)]
    pub selinux: bool,
    /// Make the root filesystem XFS, and not ext4. It needs --debian forky
    #[arg(long)]
    pub xfs: bool,
    /// Keep image layers as erofs files, and not as folders. It needs --debian forky
    #[arg(long)]
    pub erofs: bool,
    /// Give the node 4 GiB of memory and a disk of 8 GiB, which is far from any threshold
    #[arg(long)]
    pub roomy: bool,
}

/// For verbs that can share one boot.
#[derive(clap::Args)]
pub struct Choice {
    /// Use the lab that `cargo xtask lab` started, and leave it up
    #[arg(long, conflicts_with = "Options")]
    reuse: bool,
    #[command(flatten)]
    options: Options,
}

impl Choice {
    /// The lab to start, unless the one that is running will do.
    pub fn to_start(&self) -> Option<&Options> {
        (!self.reuse).then_some(&self.options)
    }

    pub fn up(&self) -> Result<Option<Running>> {
        self.to_start().map(up).transpose()
    }
}

#[derive(Clone, Copy, Debug, PartialEq, clap::ValueEnum)]
pub enum Cgroup {
    V1,
    V2,
}

#[derive(Clone, Copy, Debug, PartialEq, clap::ValueEnum)]
pub enum Driver {
    Systemd,
    Cgroupfs,
}

#[derive(Clone, Copy, Debug, PartialEq, clap::ValueEnum)]
pub enum Runtime {
    Runc,
    Crun,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            kubernetes: DEFAULT_VERSION.into(),
            cgroup: Cgroup::V2,
            driver: Driver::Systemd,
            image_disk: false,
            debian: Debian::Bookworm,
            runtime: Runtime::Runc,
            apparmor: false,
            selinux: false,
            xfs: false,
            erofs: false,
            roomy: false,
        }
    }
}

/// A lab that goes down when this is dropped, or on Ctrl-C.
pub struct Running(Lab);

impl Running {
    /// Leaves the lab up after this process ends.
    pub fn keep(self) {
        std::mem::forget(self);
    }
}

impl std::ops::Deref for Running {
    type Target = Lab;
    fn deref(&self) -> &Lab {
        &self.0
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        down_or_say_why();
    }
}

/// Fetches and builds whatever `up` needs and the cache lacks.
pub fn prepare(options: &Options) -> Result<()> {
    prepare_api(options)?;
    let Options { debian, runtime, apparmor, selinux, xfs, erofs, .. } = *options;
    ensure!(
        debian != Debian::Bookworm || runtime == Runtime::Runc,
        "--runtime crun needs --debian trixie or forky"
    );
    ensure!(debian == Debian::Trixie || !apparmor, "--apparmor needs --debian trixie");
    ensure!(
        debian == Debian::Forky || !(selinux || xfs || erofs),
        "--selinux, --xfs and --erofs need --debian forky"
    );
    machine::prepare(debian)
}

fn prepare_api(options: &Options) -> Result<()> {
    ensure!(nix::unistd::geteuid().is_root(), "the lab needs root, to make a network namespace");
    tools::kubernetes(&options.kubernetes, "kube-apiserver")?;
    [tools::IP, tools::ETCD, tools::HELM].into_iter().try_for_each(|tool| tool.path().map(drop))
}

/// Starts etcd and the API server alone, in place of any earlier lab, and attaches to them.
pub fn up_api(options: &Options) -> Result<Running> {
    prepare_api(options)?;
    let lab = start(options)?;
    control_plane::await_api(&lab).with_context(where_the_logs_are)?;
    Ok(lab)
}

/// As `up_api`, with the controllers and the node. Returns when the node is ready.
pub fn up(options: &Options) -> Result<Running> {
    prepare(options)?;
    let lab = start(options)?;
    eprintln!("booting the node (about a minute)");
    machine::boot(options)?;
    control_plane::await_api(&lab)
        .and_then(|()| control_plane::start_controllers(&lab))
        .and_then(|()| daemon::await_startup("the node to be ready", 400, || node_is_ready(&lab)))
        .with_context(where_the_logs_are)?;
    Ok(lab)
}

pub fn down() -> Result<()> {
    daemon::stop_all()?;
    network::delete()
}

fn start(options: &Options) -> Result<Running> {
    down()?;
    down_on_interrupt();
    if run_dir().exists() {
        fs::remove_dir_all(run_dir())?;
    }
    DirBuilder::new().recursive(true).mode(0o700).create(run_dir())?;
    credentials::write()?;
    fs::write(run_file("version"), &options.kubernetes)?;
    network::create()?;
    let lab = Running(Lab::attach()?);
    eprintln!("starting Kubernetes {}", options.kubernetes);
    control_plane::start_api(&lab)?;
    Ok(lab)
}

fn node_is_ready(lab: &Lab) -> Result<bool> {
    let node = lab.api.get(&format!("/api/v1/nodes/{NODE_NAME}"))?;
    let mut conditions = node["status"]["conditions"].as_array().into_iter().flatten();
    Ok(conditions.any(|condition| condition["type"] == "Ready" && condition["status"] == "True"))
}

fn down_on_interrupt() {
    static HANDLER: Once = Once::new();
    HANDLER.call_once(|| {
        let installed = ctrlc::set_handler(|| {
            let _no_more = daemon::STARTING.lock();
            eprintln!("\ninterrupted: taking the lab down");
            down_or_say_why();
            std::process::exit(130);
        });
        if let Err(error) = installed {
            eprintln!("Ctrl-C will leave the lab running: {error}");
        }
    });
}

fn down_or_say_why() {
    if let Err(error) = down() {
        eprintln!("cannot take the lab down: {error:#}");
    }
}

fn where_the_logs_are() -> String {
    format!("the lab did not come up; its logs are in {}", run_dir().display())
}
