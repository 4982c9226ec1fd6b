//! `cargo xtask bench scale`: the time of what users call, as the pods and the terminating ones grow in number.

use std::path::Path;
use std::process::Stdio;
use std::thread::sleep;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use serde_json::json;

use super::node::{self, Node};
use super::subject::{Builds, Subject};
use super::{EVERY_FEATURE, threshold_with_room};
use crate::agent::DEFAULT_TAINT;
use crate::bench::Sample;
use crate::lab::{self, Options};
use crate::process::Run;

const PODS: [usize; 2] = [110, 1100];
const TERMINATING: [usize; 3] = [1, 20, 110];
const STEPS: [&str; 4] = ["ready", "taint gone", "/metrics", "status"];
/// The agent answers scrapes from one look for a second.
const BETWEEN_CALLS: Duration = Duration::from_millis(1100);

#[derive(clap::Args)]
pub struct Args {
    /// Starts of the agent for each size
    #[arg(long, default_value_t = 5)]
    runs: usize,
    /// The room above the memory threshold, in MiB
    #[arg(long, default_value_t = 4096)]
    room: u64,
    #[command(flatten)]
    builds: Builds,
}

impl Args {
    pub fn run(self) -> Result<()> {
        let builds = self.builds.paths()?;
        let lab = lab::up_api(&Options::default())?;
        let node = Node::create(&lab)?;
        let (mut live, mut created) = (Vec::new(), 0);
        for pods in PODS {
            live.extend(node.add_pods(created..created + pods - live.len(), true)?);
            created += pods;
            for terminating in TERMINATING {
                node.delete(&live[..terminating], None)?;
                println!("{pods} pods, {terminating} terminating, in ms");
                for (name, binary) in &builds {
                    let runs = (0..self.runs).map(|_| time_steps(binary, &node, self.room));
                    let runs = runs.collect::<Result<Vec<_>>>()?;
                    for (index, step) in STEPS.iter().enumerate() {
                        let times = Sample::from_iter(runs.iter().map(|run| run[index]));
                        println!("  {name}, {step}: {times}");
                    }
                }
            }
            let deleted = Vec::from_iter(live.drain(..TERMINATING[TERMINATING.len() - 1]));
            node.delete(&deleted, Some(0))?;
            deleted.iter().try_for_each(node::Pod::tear_down)?;
        }
        Ok(())
    }
}

/// The first two count from the start of the process.
fn time_steps(binary: &Path, node: &Node, room: u64) -> Result<[f64; STEPS.len()]> {
    let api = &node.lab.api;
    let taint = json!({"spec": {"taints": [{"key": DEFAULT_TAINT, "effect": "NoSchedule"}]}});
    api.patch(&format!("/api/v1/nodes/{}", node::NAME), &taint)?;
    let changes = api.watch("/api/v1/nodes", 60)?;
    let watcher = std::thread::spawn(move || {
        let mut nodes = changes.map_while(Result::ok);
        nodes.find(|it| it["object"]["spec"]["taints"].is_null()).map(|_| Instant::now())
    });

    let threshold = threshold_with_room(room)?;
    // The first feature is a gate that never opens.
    let flags = [&EVERY_FEATURE[1..], &[&threshold]].concat();
    let started = Instant::now();
    let agent = Subject::spawn(binary, node, &flags)?;
    while agent.get("/readyz").is_err() {
        ensure!(started.elapsed() < Duration::from_secs(60), "the agent does not get ready");
        sleep(Duration::from_millis(3));
    }
    let ready = started.elapsed();
    let taint_gone = watcher.join().ok().flatten().context("the taint was not removed")? - started;

    let time = |call: &dyn Fn() -> Result<()>| {
        sleep(BETWEEN_CALLS);
        let called = Instant::now();
        call().map(|()| called.elapsed())
    };
    let metrics = time(&|| agent.get("/metrics").map(drop))?;
    let status = time(&|| {
        let mut command = node.lab.command(binary);
        command.args(["status", &format!("--listen={}", agent.address)]).stdout(Stdio::null()).run()
    })?;
    Ok([ready, taint_gone, metrics, status].map(|it| it.as_secs_f64() * 1000.0))
}
