//! The command line.

mod environment;
#[cfg(test)]
mod tests;

use std::ffi::OsString;
use std::net::SocketAddr;
use std::path::PathBuf;

use clap::parser::ValueSource;
use clap::{Args, CommandFactory, FromArgMatches, Parser, Subcommand};

use crate::cluster::Exclusions;
use crate::host::Root;
use crate::kubelet::{self, Loader};
use crate::observe::LogFormat;
use crate::status::Output;
use crate::syntax::{Switch, is_dns_subdomain};
use crate::{backstop, capping, startup_taint};

/// Caps a terminating pod's grace period when its node runs short of memory or disk, and removes
/// the node's startup taint once that protection works.
#[derive(Debug, Parser)]
#[command(name = "gracecap", version, max_term_width = 100)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Debug, Subcommand)]
pub enum Command {
    /// Run the agent for one node
    Run(RunArgs),
    /// Show what the agent sees and would do, changing nothing
    ///
    /// With no flags but -o and --listen, the running agent answers. Otherwise, or if there is
    /// none, the command takes its own look, which works without a cluster.
    Status(StatusArgs),
}

#[derive(Debug, Args)]
pub struct RunArgs {
    /// The form of the log on standard error
    #[arg(long, env = "GRACECAP_LOG_FORMAT", value_name = "FORMAT", default_value = "text")]
    pub log_format: LogFormat,

    /// Run the taint job alone, which needs no access to the host
    #[arg(long, env = "GRACECAP_NO_PRESSURE", switch = false)]
    pub no_pressure: bool,

    #[command(flatten)]
    pub node: NodeArgs,

    #[command(flatten, next_help_heading = "Startup taint")]
    pub taint: startup_taint::Flags,

    #[command(flatten)]
    pub backstop: backstop::Flags,
}

#[derive(Debug, Args)]
pub struct StatusArgs {
    /// The form of the output
    #[arg(short, long, env = "GRACECAP_OUTPUT", value_name = "FORMAT", default_value = "table")]
    pub output: Output,

    #[command(flatten)]
    pub agent: RunArgs,

    /// The command line has flags that a running agent's answer would ignore.
    #[arg(skip)]
    pub describes_the_node: bool,
}

/// What both commands need in order to see a node.
#[derive(Debug, Args)]
pub struct NodeArgs {
    /// The Node that this agent runs on. NODE_NAME works too
    #[arg(long, env = "GRACECAP_NODE_NAME", value_name = "NAME", value_parser = parse_node_name)]
    node_name: Option<String>,

    /// Credentials for the API server [default: KUBECONFIG, else the pod's service account]
    #[arg(long, env = "GRACECAP_KUBECONFIG", value_name = "FILE")]
    pub kubeconfig: Option<PathBuf>,

    /// Where the agent serves /readyz, /healthz and /metrics. [::]:PORT serves IPv4 and IPv6
    #[arg(long, env = "GRACECAP_LISTEN", value_name = "IP:PORT")]
    #[arg(default_value = "0.0.0.0:9847", value_parser = parse_address)]
    pub listen: SocketAddr,

    #[command(flatten)]
    settings: kubelet::Flags,

    #[command(flatten)]
    pub guard: capping::Flags,

    #[command(flatten)]
    pub exclusions: Exclusions,
}

impl Command {
    /// Exits after printing help, the version or what is wrong.
    pub fn from_process() -> Self {
        let words: Vec<_> = std::env::args_os().collect();
        Self::from_words(&words).unwrap_or_else(|error| {
            environment::blame_variable(error, &Cli::command(), &words).exit()
        })
    }

    fn from_words(words: &[OsString]) -> Result<Self, clap::Error> {
        let matches = Cli::command().try_get_matches_from(words)?;
        let mut command = Cli::from_arg_matches(&matches)?.command;
        if let (Self::Status(args), Some((_, given))) = (&mut command, matches.subcommand()) {
            let agent_flags = RunArgs::augment_args(clap::Command::new(""));
            let mut ids = agent_flags.get_arguments().map(|flag| flag.get_id().as_str());
            args.describes_the_node = ids.any(|id| {
                id != "listen" && given.value_source(id) == Some(ValueSource::CommandLine)
            });
        }
        Ok(command)
    }
}

impl NodeArgs {
    pub fn load_settings(&self) -> Result<Loader, kubelet::Error> {
        Loader::load(self.settings.clone(), Root::new(self.guard.host_root.clone()))
    }

    pub fn node_name(&self) -> Result<String, String> {
        match (&self.node_name, std::env::var_os("NODE_NAME")) {
            (Some(name), _) => Ok(name.clone()),
            (None, Some(name)) => parse_node_name(&name.to_string_lossy())
                .map_err(|cause| format!("invalid value {name:?} for NODE_NAME: {cause}")),
            (None, None) => Err("the node's name is missing; pass --node-name NAME, or set \
                                 NODE_NAME from the pod's spec.nodeName"
                .into()),
        }
    }
}

fn parse_node_name(text: &str) -> Result<String, &'static str> {
    is_dns_subdomain(text)
        .then(|| text.to_owned())
        .ok_or("expected a Node's name in lower-case letters, digits, '-' and '.', as in worker-1")
}

fn parse_address(text: &str) -> Result<SocketAddr, &'static str> {
    text.parse().map_err(|_| "expected IP:PORT, as in 0.0.0.0:9847 or [::]:9847")
}
