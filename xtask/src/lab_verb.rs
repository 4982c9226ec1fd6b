//! `cargo xtask lab`.

use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use crate::lab::{self, Lab, Options, Running};
use crate::stage::{Release, images};
use crate::tools;

#[derive(clap::Subcommand)]
pub enum Verb {
    /// Fetch and build what the lab needs, without starting it
    Prepare(Options),
    /// Start the control plane and the node
    Up(Options),
    /// Start etcd and the API server alone
    UpApi(Options),
    /// Stop everything
    Down,
    /// Run a program in the lab's network, with KUBECONFIG, kubectl and helm set up
    Run {
        program: String,
        #[arg(trailing_var_arg = true, allow_hyphen_values = true)]
        args: Vec<String>,
    },
    /// Load an image archive, as `docker save` writes it, into the node
    Image { archive: PathBuf },
    /// Copy a file to a path on the node
    Copy { file: PathBuf, to: String },
    /// Build the agent and install the chart with these Helm values, such as dryRun=true
    Install {
        #[arg(value_name = "KEY=VALUE")]
        values: Vec<String>,
    },
    /// Run a shell command on the node
    Node {
        #[arg(required = true, trailing_var_arg = true, allow_hyphen_values = true)]
        command: Vec<String>,
    },
}

impl Verb {
    pub fn run(self) -> Result<()> {
        match self {
            Self::Prepare(options) => lab::prepare(&options),
            Self::Up(options) => lab::up(&options).map(Running::keep),
            Self::UpApi(options) => lab::up_api(&options).map(Running::keep),
            Self::Down => lab::down(),
            Self::Run { program, args } => exec(&program, &args),
            Self::Image { archive } => Lab::attach()?.node.import(&read(&archive)?),
            Self::Copy { file, to } => Lab::attach()?.node.put(&to, &read(&file)?),
            Self::Install { values } => {
                let (image, lab) = (images::agent()?, Lab::attach()?);
                lab.node.import(&image)?;
                Release(&lab).install_afresh(&Vec::from_iter(values.iter().map(String::as_str)))
            }
            Self::Node { command } => {
                let (status, output) = Lab::attach()?.node.try_sh(&command.join(" "), &[])?;
                print!("{output}");
                std::process::exit(status)
            }
        }
    }
}

fn read(path: &Path) -> Result<Vec<u8>> {
    std::fs::read(path).with_context(|| path.display().to_string())
}

fn exec(program: &str, args: &[String]) -> Result<()> {
    let lab = Lab::attach()?;
    let programs = [tools::kubernetes(&lab.version, "kubectl")?, tools::HELM.path()?];
    let dirs = programs.iter().filter_map(|program| program.parent()).map(Into::into);
    let inherited = std::env::var_os("PATH").unwrap_or_default();
    let path = std::env::join_paths(dirs.chain(std::env::split_paths(&inherited)))?;
    let error = lab.command(program).args(args).env("PATH", path).exec();
    Err(error).with_context(|| format!("cannot start `{program}`"))
}
