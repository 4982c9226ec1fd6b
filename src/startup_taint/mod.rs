//! The second job: the startup taint, removed whenever the agent is ready and its gates are open.
//!
//! On each change to the Node, the pods or the agent's readiness, `job.rs` has the gates judged and
//! asks the pure `planner/` what the Node's taints should be. `writer.rs` sends that as a JSON patch
//! which tests the resourceVersion, and tries again for as long as it is wanted. `reporter.rs` tells
//! the log, the metrics and Events. Only taints that `--taint` names are ever written.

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
use gate::Facts;
use job::TaintJob;
use planner::{Blocker, Planner};

pub use flags::Flags;
pub use status::Status;

/// The watches that the taint job shares with the capping job.
pub struct Sources {
    pub node: watch::Receiver<Seen<Node>>,
    /// Need not be running unless [`Flags::needs_pods`].
    pub pods: watch::Receiver<Option<Pods>>,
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
    let facts = Facts { node, csi_node: &csi_node, pods: Some(pods) };
    let gates: Vec<_> = flags.gates.iter().map(|gate| gate.state(&facts)).collect();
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
