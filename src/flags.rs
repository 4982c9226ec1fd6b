//! The agent's flags, gathered from each job. `run` and `status` take the same ones.

use std::error::Error;
use std::net::SocketAddr;
use std::path::PathBuf;

use clap::Args;

use crate::cluster::Exclusions;
use crate::host::Root;
use crate::kubelet::{self, Loader};
use crate::observe::LogFormat;
use crate::syntax::{Switch, is_dns_subdomain};
use crate::{backstop, capping, startup_taint};

#[derive(Debug, Args)]
pub struct RunArgs {
    /// The form of the log on standard error
    #[arg(long, env = "GRACECAP_LOG_FORMAT", value_name = "FORMAT", default_value = "text")]
    pub log_format: LogFormat,

    /// Run the taint job alone, which needs no access to the host
    #[arg(long, env = "GRACECAP_NO_PRESSURE", switch = false)]
    pub no_pressure: bool,

    /// Warn unless the chart's admission policy confines the agent, as a dry run on its Node shows
    #[arg(long, env = "GRACECAP_EXPECT_CONFINEMENT", switch = false)]
    pub expect_confinement: bool,

    /// The GRACECAP_* variables that are set and mean nothing.
    #[arg(skip)]
    pub unknown_variables: Vec<String>,

    #[command(flatten)]
    pub node: NodeArgs,

    #[command(flatten, next_help_heading = "Startup taint")]
    pub taint: startup_taint::Flags,

    #[command(flatten)]
    pub backstop: backstop::Flags,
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
    pub capping: capping::Flags,

    #[command(flatten)]
    pub exclusions: Exclusions,
}

impl NodeArgs {
    pub fn load_settings(&self) -> Result<Loader, Box<dyn Error>> {
        let loader =
            Loader::load(self.settings.clone(), Root::new(self.capping.host_root.clone()))?;
        capping::check_own_thresholds(&self.capping, loader.settings())?;
        Ok(loader)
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
