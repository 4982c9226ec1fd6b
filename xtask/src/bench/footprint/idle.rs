//! `cargo xtask bench idle`: the requests of an agent that has nothing to do, with all jobs on.

use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::Result;
use serde_json::json;

use super::EVERY_FEATURE;
use super::node::{self, Node};
use super::subject::Subject;
use crate::lab::{self, Options};
use crate::proxy::{Fault, Proxy};
use crate::stage::images;

const AGENTS: usize = 10;
/// How often some other Node and some other pod change, as they do in any real cluster.
const CHURN_PERIOD: Duration = Duration::from_secs(10);

#[derive(clap::Args)]
pub struct Args {
    /// A watch lasts up to 10 minutes, so a much shorter count is too low
    #[arg(long, default_value_t = 20, value_parser = clap::value_parser!(u32).range(1..))]
    minutes: u32,
}

impl Args {
    pub fn run(self) -> Result<()> {
        // The agent is built last, since both builds leave their binary in one place.
        let last_release = images::release(images::LAST_RELEASE)?.1;
        let binaries = [("gracecap", images::agent_binary()?), ("last-release", last_release)];
        let lab = lab::up_api(&Options::default())?;
        let mut node = Node::create(&lab)?;
        node.add_pods(0..10, true)?;
        let elsewhere =
            json!({"nodeName": "other", "containers": [{"name": "main", "image": "none"}]});
        let (nodes, pods) =
            ("/api/v1/nodes".to_owned(), format!("/api/v1/namespaces/{}/pods", node::NAME));
        lab.api.create(&nodes, &json!({"metadata": {"name": "other"}}))?;
        lab.api.create(&pods, &json!({"metadata": {"name": "other"}, "spec": elsewhere}))?;

        let mut groups = Vec::new();
        for (name, binary) in binaries {
            node.kubelet = node::serve_configz()?;
            let proxy = Proxy::start(&lab, lab.api.token(), |_| Ok(Fault::None))?;
            let kubeconfig = node.root.path().join(name);
            std::fs::write(&kubeconfig, proxy.kubeconfig_text())?;
            let flag = format!("--kubeconfig={}", kubeconfig.display());
            let flags = [&EVERY_FEATURE[..], &[&flag]].concat();
            let agents = (0..AGENTS).map(|_| Subject::start(&binary, &node, &flags));
            groups.push((name, agents.collect::<Result<Vec<_>>>()?, proxy, node.kubelet.clone()));
        }
        std::thread::sleep(CHURN_PERIOD);
        let before =
            groups.iter().map(|(.., proxy, kubelet)| (proxy.requests().len(), kubelet.requests()));
        let before = Vec::from_iter(before);
        for round in 0..self.minutes * 6 {
            for collection in [&nodes, &pods] {
                let change = json!({"metadata": {"labels": {"round": round.to_string()}}});
                lab.api.patch(&format!("{collection}/other"), &change)?;
            }
            std::thread::sleep(CHURN_PERIOD);
        }

        let rate = |count: usize| count as f64 / AGENTS as f64 / f64::from(self.minutes);
        for ((name, _, proxy, kubelet), (sent, asked)) in groups.iter().zip(before) {
            let mut counts =
                BTreeMap::from([("the kubelet's /configz".into(), kubelet.requests() - asked)]);
            for request in proxy.requests().split_off(sent) {
                *counts.entry(request.kind).or_default() += 1;
            }
            println!("{name}: {:.2} requests a minute for each agent", rate(counts.values().sum()));
            counts.iter().for_each(|(kind, count)| println!("  {kind}: {:.2}", rate(*count)));
        }
        Ok(())
    }
}
