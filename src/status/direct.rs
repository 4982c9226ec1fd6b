//! A look at the node without a running agent: the same sources, read once.

use std::error::Error;
use std::time::Duration;

use tokio::time::timeout;

use super::Report;
use crate::capping;
use crate::capping::killer::{Input, look_once};
use crate::cluster::{self, Cluster, Node, Pods};
use crate::flags::RunArgs;
use crate::kubelet::{KubeletVersion, Loader};
use crate::observe::{Health, Metrics};
use crate::startup_taint;

/// An operator is waiting, and the node's side of the report is worth having without the cluster's.
const CLUSTER_TIMEOUT: Duration = Duration::from_secs(5);

struct Answers {
    cluster: Cluster,
    node: Node,
    pods: Pods,
    taint: startup_taint::Status,
}

/// Works without a cluster, and then says that it knows no pods.
pub async fn look_directly(args: RunArgs) -> Result<Report, Box<dyn Error>> {
    args.taint.check()?;
    let loader = (!args.no_pressure).then(|| args.node.load_settings()).transpose()?;
    let answers = timeout(CLUSTER_TIMEOUT, ask_cluster(&args)).await;
    let answers = answers.unwrap_or_else(|_| Err("the API server does not answer".into()));
    let (node, exclusions) = (args.node.node_name().ok(), args.node.exclusions.in_force());
    let mut report = match loader {
        Some(loader) => look_at_capping(args.node.capping, loader, answers.as_ref().ok()).await,
        None => Report::default(),
    };
    match answers {
        Ok(answers) => report.taint = Some(answers.taint),
        Err(cause) => report.warnings.insert(0, format!("pods and taints are unknown: {cause}")),
    }
    Ok(Report { source: "direct".into(), node, exclusions, ..report })
}

async fn ask_cluster(args: &RunArgs) -> Result<Answers, Box<dyn Error>> {
    let name = args.node.node_name()?;
    let config = cluster::load_config(args.node.kubeconfig.as_deref()).await?;
    let cluster = Cluster::new(config, &name, &Health::new(), &Metrics::new())?;
    let node = cluster.get_node().await?.ok_or_else(|| format!("there is no Node {name}"))?;
    let pods = match !args.no_pressure || args.taint.needs_pods() {
        true => cluster.list_pods(&args.node.exclusions).await?,
        false => Pods::new(),
    };
    let taint = startup_taint::look(&args.taint, &cluster, &node, &pods).await?;
    Ok(Answers { cluster, node, pods, taint })
}

async fn look_at_capping(
    flags: capping::Flags,
    mut loader: Loader,
    answers: Option<&Answers>,
) -> Report {
    let kubelet =
        answers.map(|it| (it.cluster.config(), it.cluster.node_name(), it.node.kubelet_address));
    loader.node_args = answers.and_then(|it| it.node.k3s_args.clone());
    let settings = loader.reload(kubelet).await.clone();
    let mut inputs = Vec::new();
    if let Some(Answers { node, pods, .. }) = answers {
        inputs.push(Input::KubeletVersion(KubeletVersion::parse(&node.kubelet_version)));
        inputs.extend(pods.values().cloned().map(Input::Pod));
    }
    let snapshot = look_once(flags, settings, inputs);
    let mut report = Report::of(&snapshot);
    report.warnings.splice(..0, snapshot.settings.warnings.into_iter().chain(snapshot.problems));
    report
}
