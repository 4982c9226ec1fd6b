//! The first job: capping a terminating pod's grace period when the node runs short.
//!
//! `policy/` decides, and is pure. `killer/` is the thread that feeds it measurements and carries
//! its decisions out. `report/` tells the cluster, the log and the metrics afterwards. This file
//! starts them and joins them to the pod watch. `reload.rs` keeps the thresholds those of the
//! running kubelet, and `recover.rs` finds what a restart would forget. `strays.rs` reports pods
//! that have no object. `simulator/` tests the first two against a model of a node.

mod capacity;
mod flags;
pub mod killer;
pub mod policy;
mod recover;
mod reload;
pub mod report;
#[cfg(test)]
mod simulator;
mod strays;

use std::error::Error;
use std::time::{Duration, Instant};

use tokio::sync::mpsc::unbounded_channel;
use tokio::sync::{Mutex, oneshot, watch};

use crate::cluster::{Cluster, Events, Exclusions, Node, Pods, Seen};
use crate::kubelet::Loader;
use crate::observe::{Health, Metrics};
use killer::disks::Directories;
use killer::{Input, Queue, Snapshot};
use recover::Recovery;
use report::{Announcer, Gauges};

pub use capacity::check_own_thresholds;
pub use flags::Flags;

/// How long a page waits for the killer: half of a Prometheus scrape's default timeout.
const LOOK_TIMEOUT: Duration = Duration::from_secs(5);
/// Anyone may scrape, so scrapes get no more of the killer's time than one look in this long.
const SCRAPE_SPACING: Duration = Duration::from_secs(1);

pub struct CappingJob {
    pub pods: watch::Receiver<Option<Pods>>,
    killer: Queue<Input>,
    gauges: Gauges,
    last_scrape: Mutex<Option<Instant>>,
}

impl CappingJob {
    pub fn start(
        flags: Flags,
        loader: Loader,
        exclusions: Exclusions,
        cluster: &Cluster,
        events: &Events,
        metrics: &Metrics,
        node: watch::Receiver<Seen<Node>>,
    ) -> Result<Self, Box<dyn Error>> {
        let (health, dry_run) = (cluster.health().clone(), flags.dry_run);
        if let Err(cause) = crate::host::lock_program() {
            let effect = "so a kill may wait for the disk; it needs RLIMIT_MEMLOCK of 8 MiB";
            health
                .warn("locked-memory", format_args!("cannot lock the program ({cause}), {effect}"));
        }
        health.require(killer::MEMORY, "not read yet");
        health.require(killer::KILL_PATH, "not checked yet");

        let directories = Directories::new(&flags, loader.settings());
        let (notices, inbox) = unbounded_channel();
        let beating = health.clone();
        let killer =
            killer::spawn(flags, loader.settings().clone(), notices, move || beating.beat())?;
        let to_killer = killer.clone();
        let pods = cluster.watch_pods(exclusions, move |pod| to_killer.send(Input::Pod(pod)));
        require_pods(&health, pods.clone());

        tokio::spawn(
            Announcer::new(cluster, events, metrics, pods.clone(), node.clone(), dry_run)
                .run(inbox),
        );
        tokio::spawn(strays::report(directories, pods.clone(), health.clone()));
        tokio::spawn(reload::follow(loader, cluster.clone(), node, killer.clone()));
        tokio::spawn(cluster.clone().expect_permission("create", "events.k8s.io", "events"));
        if !dry_run {
            let (cluster, pods, killer) = (cluster.clone(), pods.clone(), killer.clone());
            tokio::spawn(cluster.clone().expect_permission("delete", "", "pods"));
            tokio::spawn(Recovery { cluster, pods, killer }.deadlines());
        }
        Ok(Self { pods, killer, gauges: Gauges::new(metrics), last_scrape: Mutex::default() })
    }

    pub async fn look(&self, every_pod: bool) -> Result<Snapshot, String> {
        let (answer, answered) = oneshot::channel();
        self.killer.send(Input::Look { every_pod, answer });
        let snapshot = tokio::time::timeout(LOOK_TIMEOUT, answered).await;
        snapshot.ok().and_then(Result::ok).ok_or_else(|| "the agent's loop does not answer".into())
    }

    pub async fn refresh_gauges(&self) {
        let mut last = self.last_scrape.lock().await;
        if last.is_none_or(|last| last.elapsed() >= SCRAPE_SPACING) {
            if let Ok(snapshot) = self.look(false).await {
                self.gauges.set(&snapshot);
            }
            *last = Some(Instant::now());
        }
    }
}

fn require_pods(health: &Health, mut pods: watch::Receiver<Option<Pods>>) {
    health.require("pods", "not listed yet");
    let health = health.clone();
    tokio::spawn(async move {
        if pods.wait_for(Option::is_some).await.is_ok() {
            health.satisfy("pods");
        }
    });
}
