//! The second job: the startup taint, removed whenever the agent is ready and its gates are open.
//!
//! On each change to the Node, the pods or the agent's readiness, `job.rs` has the gates judged and
//! asks the pure `planner/` what the Node's taints should be. `writer.rs` sends that as a JSON patch
//! which tests the resourceVersion, and tries again for as long as it is wanted. `reporter.rs` tells
//! the log, the metrics and Events. Only taints that `--taint` names are ever written.

mod boot;
mod daemon_set;
mod flags;
mod gate;
mod job;
mod own;
mod patch;
mod planner;
mod reporter;
mod status;
mod writer;

use std::time::Instant;

use tokio::sync::watch;

use crate::cluster::{ApiError, Change, Cluster, CsiNode, Events, Freshness, Node, Pods, Seen};
use crate::observe::{HealthReport, Metrics};
use daemon_set::Answer;
use gate::{Facts, Gate};
use job::TaintJob;
use planner::{Blocker, Planner};

pub use boot::Boot;
pub use flags::Flags;
pub use status::Status;

/// What the taint job goes by. It shares the watches with the capping job.
pub struct Sources {
    pub node: watch::Receiver<Seen<Node>>,
    /// Need not be running unless [`Flags::needs_pods`].
    pub pods: watch::Receiver<Option<Pods>>,
    pub boot: Option<Boot>,
}

/// One look at the gates, by a process that knows neither the agent's readiness nor its timers.
pub async fn look(
    flags: &Flags,
    cluster: &Cluster,
    node: &Node,
    pods: &Pods,
) -> Result<Status, ApiError> {
    let csi_node = match flags.needs_csi_node() {
        true => {
            Change::Listed(cluster.list(CsiNode::COLLECTION, Freshness::Latest).await?.0).into()
        }
        false => Seen::NotYet,
    };
    let mut gates = Vec::new();
    for gate in &flags.gates {
        let daemon_set = &match gate {
            Gate::DaemonSet { namespace, name, .. } => Answer::read(cluster, namespace, name).await,
            _ => Answer::NotYet,
        };
        let (csi_node, pods, server_time) = (&csi_node, Some(pods), cluster.time());
        gates.push(gate.state(&Facts {
            flags,
            node,
            csi_node,
            pods,
            daemon_set,
            was_open: false,
            server_time,
        }));
    }
    let mut plan = Planner::default().plan(flags, node, true, &gates, Instant::now());
    plan.blocker.take_if(|blocker| *blocker == Blocker::Settling);
    let status = Status::new(flags, node, &gates, &plan, &HealthReport::default(), None);
    Ok(Status { held_seconds: None, ..status })
}

/// Starts the job, and returns its status as it changes.
pub fn start(
    flags: Flags,
    cluster: &Cluster,
    events: &Events,
    metrics: &Metrics,
    sources: Sources,
) -> watch::Receiver<Status> {
    TaintJob::start(flags, cluster, events, metrics, sources)
}
