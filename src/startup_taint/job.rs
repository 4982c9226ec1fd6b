//! The loop: whenever anything changes, plan again and carry the plan out.

use std::time::{Duration, Instant};

use tokio::sync::watch;

use super::daemon_set::{self, Answers, Polling};
use super::flags::Flags;
use super::gate::{Facts, Gate, GateState};
use super::planner::{Plan, Planner};
use super::reporter::Reporter;
use super::status::Status;
use super::writer::Writer;
use super::{Boot, Sources};
use crate::cluster::{Cluster, CsiNode, Events, Node, Pod, Pods, Seen, WatchState, Watches};
use crate::observe::{HealthReport, Metrics};

/// Keeps the time held current in the status and the metrics. It costs no request.
const TICK_WHILE_HELD: Duration = Duration::from_secs(1);

pub struct TaintJob {
    flags: Flags,
    planner: Planner,
    writer: Writer,
    reporter: Reporter,
    health: watch::Receiver<HealthReport>,
    watches: watch::Receiver<Watches>,
    node: watch::Receiver<Seen<Node>>,
    csi_node: watch::Receiver<Seen<CsiNode>>,
    pods: watch::Receiver<Option<Pods>>,
    status: watch::Sender<Status>,
    cluster: Cluster,
    boot: Option<Boot>,
    daemon_sets: watch::Receiver<Answers>,
    polling: watch::Sender<Vec<Polling>>,
}

impl TaintJob {
    pub fn start(
        flags: Flags,
        cluster: &Cluster,
        events: &Events,
        metrics: &Metrics,
        Sources { node, pods, boot }: Sources,
    ) -> watch::Receiver<Status> {
        let (status, receiver) = watch::channel(Status::without_node(&flags));
        let polling = watch::Sender::default();
        let job = Self {
            cluster: cluster.clone(),
            boot,
            daemon_sets: daemon_set::follow(cluster, &flags, &polling),
            polling,
            planner: Planner::default(),
            writer: Writer::new(cluster.clone()),
            reporter: Reporter::new(cluster.health(), events, metrics),
            health: cluster.health().subscribe(),
            watches: cluster.watches(),
            node,
            csi_node: match flags.needs_csi_node() {
                true => cluster.watch_csi_node(),
                false => watch::channel(Seen::NotYet).1,
            },
            pods,
            status,
            flags,
        };
        tokio::spawn(job.run());
        receiver
    }

    async fn run(mut self) {
        self.node.mark_changed();
        loop {
            if self.node.has_changed().unwrap_or_default() {
                self.writer.observe(self.node.borrow_and_update().get());
            }
            let now = Instant::now();
            let plan = self.plan(now);
            let retry_at = match (plan.write, self.writer.paused_until(now)) {
                (Some(write), None) => {
                    self.writer.advance(write, &self.flags, &mut self.reporter).await;
                    continue;
                }
                (Some(_), retry_at) => retry_at,
                (None, _) => {
                    self.writer.rest(&mut self.reporter);
                    None
                }
            };
            let tick = plan.held_for.map(|_| now + TICK_WHILE_HELD);
            let wake = [plan.wake, retry_at, tick].into_iter().flatten().min();
            // A watch that was never started is closed, which disables its branch.
            tokio::select! {
                Ok(()) = self.node.changed() => self.node.mark_changed(),
                Ok(()) = self.csi_node.changed() => {}
                Ok(()) = self.pods.changed(), if self.flags.needs_pods() => {}
                Ok(()) = self.daemon_sets.changed() => {}
                Ok(()) = self.health.changed() => {}
                Ok(()) = self.watches.changed() => {}
                () = tokio::time::sleep_until(wake.unwrap_or(now).into()), if wake.is_some() => {}
                else => return,
            }
        }
    }

    fn plan(&mut self, now: Instant) -> Plan {
        let health = self.health.borrow_and_update().clone();
        let watches = self.watches.borrow_and_update().clone();
        let (flags, node) = (&self.flags, self.writer.node());
        let (plan, status) = match node {
            None => (Plan::default(), Status::without_node(flags)),
            Some(node) => {
                let (csi_node, pods) =
                    (self.csi_node.borrow_and_update(), self.pods.borrow_and_update());
                let (daemon_sets, server_time) =
                    (self.daemon_sets.borrow_and_update(), self.cluster.time());
                let (mut gates, mut polling) = (Vec::new(), Vec::new());
                for (index, (gate, daemon_set)) in flags.gates.iter().zip(&*daemon_sets).enumerate()
                {
                    let (csi_node, pods) = (&*csi_node, pods.as_ref());
                    let was_open = self.planner.has_been_open(node, index);
                    let facts =
                        Facts { flags, node, csi_node, pods, daemon_set, was_open, server_time };
                    gates.push(judge(gate, &facts, &watches));
                    polling.push(Polling::for_gate(gate, &facts));
                }
                self.polling.send_replace(polling);
                self.planner.has_just_rebooted =
                    self.boot.as_ref().is_some_and(|it| it.is_recent_reboot(node, server_time));
                let plan = self.planner.plan(flags, node, health.is_ready(), &gates, now);
                let status =
                    Status::new(flags, node, &gates, &plan, &health, self.reporter.failure());
                (plan, status)
            }
        };
        self.reporter.planned(node, &plan, &status, now);
        self.status.send_replace(status);
        plan
    }
}

/// A gate that looks shut through a broken watch may have opened since.
fn judge(gate: &Gate, facts: &Facts, watches: &Watches) -> GateState {
    let source = match gate {
        Gate::CsiDriver { .. } => CsiNode::COLLECTION,
        Gate::DaemonSet { .. } => Pod::COLLECTION,
        Gate::Condition { .. } | Gate::NoTaint { .. } => Node::COLLECTION,
    };
    match (gate.state(facts), watches.of(source)) {
        (GateState::Shut(_) | GateState::Unknown(_), WatchState::Broken(cause)) => {
            GateState::Unknown(cause.clone())
        }
        (state, _) => state,
    }
}
