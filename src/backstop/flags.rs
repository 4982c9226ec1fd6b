//! The flag that turns the backstop on.

use crate::syntax::Switch;

#[derive(Clone, Debug, clap::Args)]
#[group(id = "backstop-flags")]
#[command(next_help_heading = "Startup taint")]
pub struct Flags {
    /// Gracefully delete a pod of this node that has outstayed its toleration of a NoExecute
    /// taint by 30 s, because the taint-eviction controller missed it
    #[arg(long, env = "GRACECAP_TAINT_EVICTION_BACKSTOP", switch = false)]
    pub taint_eviction_backstop: bool,
}
