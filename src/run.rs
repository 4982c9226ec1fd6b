//! Wires the agent together and runs it until it is told to stop.

use std::error::Error;
use std::sync::Arc;
use std::time::Duration;

use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::watch;
use tracing_appender::non_blocking::ErrorCounter;

use crate::backstop::Backstop;
use crate::cluster::{self, Cluster, Events, Exclusions, Node, Seen};
use crate::flags::{NodeArgs, RunArgs};
use crate::observe::{Health, Log, Metrics, Pages, Server};
use crate::status::{Inspector, Report};
use crate::{capping, startup_taint};

/// How long an exit waits for Events that are not written yet.
const LAST_EVENTS: Duration = Duration::from_secs(2);

pub async fn run(args: RunArgs) -> Result<(), Box<dyn Error>> {
    let log = Log::start(args.log_format);
    let outcome = serve(args, &log).await;
    log.flush();
    outcome
}

async fn serve(args: RunArgs, log: &Log) -> Result<(), Box<dyn Error>> {
    let mut terminate = signal(SignalKind::terminate())?;
    let mut interrupt = signal(SignalKind::interrupt())?;

    args.taint.check()?;
    let loader = (!args.no_pressure).then(|| args.node.load_settings()).transpose()?;
    let node_name = args.node.node_name()?;
    let (health, metrics) = (Health::new(), Metrics::new());
    let config = cluster::load_config(args.node.kubeconfig.as_deref()).await?;
    let cluster = Cluster::new(config, &node_name, &health, &metrics)?;
    let server = Server::bind(args.node.listen).await.map_err(|cause| {
        format!("--listen {}: {cause}; choose a free IP:PORT", args.node.listen)
    })?;
    tracing::info!(version = env!("CARGO_PKG_VERSION"), node = node_name, "started");

    if !args.unknown_variables.is_empty() {
        let names = args.unknown_variables.join(", ");
        health.warn(
            "environment",
            format_args!("ignoring {names}; `gracecap run --help` has each variable"),
        );
    }
    if args.expect_confinement {
        tokio::spawn(cluster.clone().expect_confinement());
    }
    let events = Events::new(&cluster);
    let node = cluster.watch_node();
    let NodeArgs { capping: flags, exclusions, .. } = args.node;
    let (dry_run, boot) = (flags.dry_run, startup_taint::Boot::read(&flags.host_root));
    let capping = loader
        .map(|it| {
            capping::CappingJob::start(
                flags,
                it,
                exclusions.clone(),
                &cluster,
                &events,
                &metrics,
                node.clone(),
            )
        })
        .transpose()?
        .map(Arc::new);
    let inspector = capping.clone().map(|it| Inspector::start(it, &events, &metrics));
    if capping.is_none() {
        require_node(&health, node.clone());
    }
    let pods = match &capping {
        Some(capping) => capping.pods.clone(),
        None if args.taint.needs_pods() || args.backstop.taint_eviction_backstop => {
            cluster.watch_pods(exclusions.clone(), drop)
        }
        None => watch::channel(None).1,
    };
    let backstop = Backstop::new(&cluster, &events, &metrics, node.clone(), pods.clone(), dry_run);
    if args.backstop.taint_eviction_backstop {
        tokio::spawn(backstop.run());
    }
    let sources = startup_taint::Sources { node, pods, boot };
    let taint = startup_taint::start(args.taint, &cluster, &events, &metrics, sources);
    health.started();

    let dropped_lines = log.dropped_lines();
    let pages =
        AgentPages { cluster, metrics, dropped_lines, capping, inspector, taint, exclusions };
    tokio::select! {
        () = server.serve(health, pages) => {}
        _ = terminate.recv() => {}
        _ = interrupt.recv() => {}
    }
    tracing::info!("stopping");
    let _ = tokio::time::timeout(LAST_EVENTS, events.written()).await;
    Ok(())
}

/// The taint job alone is ready once it has seen its Node.
fn require_node(health: &Health, mut node: watch::Receiver<Seen<Node>>) {
    health.require("node", "the Node has not been seen");
    let health = health.clone();
    tokio::spawn(async move {
        if node.wait_for(|node| node.get().is_some()).await.is_ok() {
            health.satisfy("node");
        }
    });
}

struct AgentPages {
    cluster: Cluster,
    metrics: Metrics,
    dropped_lines: ErrorCounter,
    exclusions: Exclusions,
    capping: Option<Arc<capping::CappingJob>>,
    inspector: Option<Arc<Inspector>>,
    taint: watch::Receiver<startup_taint::Status>,
}

impl Pages for AgentPages {
    async fn metrics(&self) -> String {
        if let Some(capping) = &self.capping {
            capping.refresh_gauges().await;
        }
        self.metrics.render(self.cluster.health().is_ready(), self.dropped_lines.dropped_lines())
    }

    async fn status(&self, as_table: bool) -> Result<String, String> {
        let mut report = match &self.inspector {
            Some(inspector) => inspector.report().await?,
            None => Report::default(),
        };
        report.source = "agent".into();
        report.node = Some(self.cluster.node_name().into());
        report.exclusions = self.exclusions.in_force();
        report.taint = Some(self.taint.borrow().clone());
        let health = self.cluster.health().report();
        let problems = health.unmet.iter().chain(&health.warnings);
        report.warnings.splice(..0, problems.map(|(name, text)| format!("{name}: {text}")));
        match as_table {
            true => Ok(report.to_string()),
            false => serde_json::to_string(&report).map_err(|error| error.to_string()),
        }
    }
}
