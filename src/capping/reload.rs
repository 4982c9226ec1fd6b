//! Keeps the killer's settings those of the running kubelet.

use std::ops::Range;
use std::time::Duration;

use tokio::sync::watch;

use super::report::Quantity;
use crate::capping::killer::{Input, Queue};
use crate::cluster::{Cluster, Node, Seen};
use crate::kubelet::{KubeletVersion, Loader, Settings};
use crate::observe::Health;

/// A kubelet's settings change only when it restarts, which is rare. The spread keeps a fleet
/// out of step.
const PERIOD_MILLIS: Range<u64> = 50_000..70_000;
/// How long the first reload waits for the Node, which has the kubelet's address.
const NODE_WAIT: Duration = Duration::from_secs(5);

pub async fn follow(
    mut loader: Loader,
    cluster: Cluster,
    mut node: watch::Receiver<Seen<Node>>,
    killer: Queue<Input>,
) {
    announce(loader.settings(), cluster.health());
    let _ = tokio::time::timeout(NODE_WAIT, node.wait_for(|node| node.get().is_some())).await;
    loop {
        let Node { kubelet_address, kubelet_version, k3s_args, .. } =
            node.borrow().get().cloned().unwrap_or_default();
        loader.node_args = k3s_args;
        killer.send(Input::KubeletVersion(KubeletVersion::parse(&kubelet_version)));
        let before = loader.settings().clone();
        let settings =
            loader.reload(Some((cluster.config(), cluster.node_name(), kubelet_address)));
        let settings = settings.await;
        if *settings != before {
            killer.send(Input::Settings(settings.clone()));
            announce(settings, cluster.health());
        }
        tokio::time::sleep(Duration::from_millis(fastrand::u64(PERIOD_MILLIS))).await;
    }
}

fn announce(settings: &Settings, health: &Health) {
    let each = settings.thresholds.iter().map(|(threshold, _)| {
        let level = match threshold.level {
            crate::eviction::Amount::Fraction(share) => format!("{:.1}%", share * 100.0),
            level => Quantity::of(threshold.signal, level.of(0)).to_string(),
        };
        match threshold.grace_period.as_secs_f64() {
            0.0 => format!("{}<{level}", threshold.signal),
            seconds => format!("{}<{level} for {seconds}s", threshold.signal),
        }
    });
    let (source, cap) = (settings.source.name(), settings.max_pod_grace_period);
    let thresholds = each.collect::<Vec<_>>().join(", ");
    tracing::info!(source, thresholds, cap, "settings in force");
    match settings.warnings.join("; ") {
        warnings if warnings.is_empty() => health.clear("settings"),
        warnings => health.warn("settings", warnings),
    }
}
