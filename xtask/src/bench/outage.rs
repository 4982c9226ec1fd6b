//! A fleet of agents whose taints fall due while the API server is down, beside the last release.

use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::Result;
use serde_json::json;

use crate::agent::{self, Agent, DEFAULT_TAINT};
use crate::lab::{self, Lab, Options};
use crate::stage::images;
use crate::wait_for;

const OUTAGE: Duration = Duration::from_secs(70);
const PODS: usize = 500;
/// The backstop makes each agent watch its pods.
const FLAGS: &str = "--gate-settle=45s --wait-for=no-taint=other --taint-eviction-backstop";
/// Longer than any agent's backoff, so that each has listed its pods again.
const SETTLING: Duration = Duration::from_secs(60);

#[derive(clap::Args)]
pub struct Args {
    /// The size of the fleet
    #[arg(long, default_value_t = 100)]
    nodes: usize,
    /// Before 1.31 the server answers no consistent list from its cache
    #[command(flatten)]
    lab: Options,
}

impl Args {
    pub fn run(self) -> Result<()> {
        // The agent is built last, since both builds leave their binary in one place.
        let last_release = images::release(images::LAST_RELEASE)?.1;
        let binaries = [("gracecap", images::agent_binary()?), ("last-release", last_release)];
        let lab = lab::up_api(&self.lab)?;
        let token = agent::create_account(&lab.api, "bench")?;
        for index in 0..PODS {
            let spec =
                json!({"nodeName": "elsewhere", "containers": [{"name": "main", "image": "none"}]});
            let pod = json!({"metadata": {"name": format!("pod-{index}")}, "spec": spec});
            lab.api.create("/api/v1/namespaces/bench/pods", &pod)?;
        }
        binaries.iter().try_for_each(|(name, binary)| self.measure(&lab, &token, name, binary))
    }

    fn measure(&self, lab: &Lab, token: &str, name: &str, binary: &Path) -> Result<()> {
        let kubeconfig = lab.kubeconfig_text(token)?;
        let agents = (0..self.nodes).map(|index| {
            let node = format!("{name}-{index}");
            let taints = json!([{"key": DEFAULT_TAINT, "effect": "NoSchedule"}]);
            lab.api.create(
                "/api/v1/nodes",
                &json!({"metadata": {"name": node}, "spec": {"taints": taints}}),
            )?;
            Agent::start(binary, &kubeconfig, &node, FLAGS)
        });
        let agents = agents.collect::<Result<Vec<_>>>()?;
        for agent in &agents {
            wait_for("an agent to be ready", 30, || Ok(agent.get("/readyz")?.status == 200))?;
        }

        lab.restart_api(OUTAGE)?;
        let back = Instant::now();
        wait_for("every taint to go", 180, || {
            let nodes = lab.api.list("/api/v1/nodes")?;
            Ok(!nodes.iter().any(|node| node["spec"].to_string().contains(DEFAULT_TAINT)))
        })?;
        println!("{name}: every taint was gone {:.1?} after the server was ready", back.elapsed());
        std::thread::sleep(SETTLING.saturating_sub(back.elapsed()));
        // The server reads every pod once, to fill its own cache.
        let each = (pods_read_from_etcd(lab)? - PODS as f64) / self.nodes as f64;
        println!("  pods read from etcd for each agent, of {PODS} in the cluster: {each:.0}");
        Ok(())
    }
}

fn pods_read_from_etcd(lab: &Lab) -> Result<f64> {
    let metrics = lab.api.send("GET", "/metrics", None)?.text()?;
    let series = metrics.lines().filter(|line| {
        line.starts_with("apiserver_storage_list_fetched_objects_total")
            && line.contains(r#"resource="pods""#)
    });
    series.map(|line| Ok(line.rsplit(' ').next().unwrap_or_default().parse::<f64>()?)).sum()
}
