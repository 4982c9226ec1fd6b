//! `cargo xtask bench footprint`: the agent's memory and processor time, on this machine, since
//! the emulated node inflates both.

pub mod idle;
mod node;
pub mod soak;
mod subject;

use std::thread::sleep;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use serde_json::Value;

use super::Sample;
use crate::lab::{self, Options};
use node::Node;
use subject::{Binary, Subject, kibibytes};

/// The agent samples faster as memory runs short, so every machine is given the same room.
const HEADROOM_KIB: u64 = 4 << 20;
const EVERY_FEATURE: [&str; 5] = [
    "--wait-for=csi-driver=disk",
    "--restore-taint",
    "--taint-eviction-backstop",
    "--enforce-overdue",
    "--exclude-selector=app=database",
];
const PROBE_PERIOD: Duration = Duration::from_secs(10);

#[derive(clap::Args)]
pub struct Args {
    /// How many agents to measure, side by side
    #[arg(long, default_value_t = 10)]
    runs: usize,
    /// The length of each of the three measurements of CPU; settings are reloaded once a minute
    #[arg(long, default_value_t = 1, value_parser = clap::value_parser!(u32).range(1..))]
    minutes: u32,
    /// Measure memory alone, which takes seconds
    #[arg(long)]
    no_cpu: bool,
    #[command(flatten)]
    binary: Binary,
}

impl Args {
    pub fn run(self) -> Result<()> {
        let binary = self.binary.path()?;
        let lab = lab::up_api(&Options::default())?;
        let node = Node::create(&lab)?;
        let start = |flag: &str| -> Result<Vec<_>> {
            let flags = [&EVERY_FEATURE[..], &[flag]].concat();
            (0..self.runs).map(|_| Subject::start(&binary, &node, &flags)).collect()
        };
        let pods = node.add_pods(0..110, true)?;
        println!("a pod is {} bytes of JSON", node.size_of(&pods[0])?);

        let level = kibibytes("/proc/meminfo", "MemAvailable")?.saturating_sub(HEADROOM_KIB);
        let threshold = format!("--min-mem-available={level}Ki");
        let (agents, taint_only) = (start(&threshold)?, start("--no-pressure")?);
        let measure = |what: &str, probed: bool| -> Result<()> {
            if self.no_cpu {
                return Ok(());
            }
            let [full, floor] = millicores([&agents, &taint_only], self.minutes, probed)?;
            println!("millicores, 110 pods, {what}: {full:.2}; --no-pressure: {floor:.2}");
            Ok(())
        };
        measure("idle", false)?;
        measure("probed and scraped", true)?;
        node.delete(&pods[..1], None)?;
        measure("one terminating", false)?;
        println!("peak RSS in MiB, --no-pressure: {:.1}", memory(&taint_only, "VmHWM")?);
        report_memory(&agents, 110)?;
        drop((agents, taint_only));

        // New agents, because the first list is when a large node costs most.
        node.add_pods(110..1100, true)?;
        report_memory(&start(&threshold)?, 1100)
    }
}

/// With `probed`, both probes come every 10 s and a scrape every 30 s.
fn millicores(groups: [&[Subject]; 2], minutes: u32, probed: bool) -> Result<[Sample; 2]> {
    let agents = || groups.iter().copied().flatten();
    let cpu_times = || agents().map(Subject::cpu_time).collect::<Result<Vec<_>>>();
    let (before, start) = (cpu_times()?, Instant::now());
    for round in 1..=minutes * 6 {
        for agent in agents().filter(|_| probed) {
            let scrape = (round % 3 == 0).then_some("/metrics");
            for page in ["/healthz", "/readyz"].into_iter().chain(scrape) {
                agent.get(page)?;
            }
        }
        sleep((PROBE_PERIOD * round).saturating_sub(start.elapsed()));
    }
    let (after, elapsed) = (cpu_times()?, start.elapsed());
    let mut used = after.iter().zip(before).map(|(after, before)| *after - before);
    Ok(groups.map(|group| {
        used.by_ref().take(group.len()).map(|time| 1e3 * time.div_duration_f64(elapsed)).collect()
    }))
}

fn report_memory(agents: &[Subject], pods: usize) -> Result<()> {
    agents.iter().try_for_each(|agent| agent.get("/metrics").map(drop))?;
    let running = memory(agents, "VmHWM")?;
    // This measures and ranks every pod, as a decision under pressure does.
    for agent in agents {
        let status: Value = serde_json::from_str(&agent.get("/status")?)?;
        let ranked = status["ranking"].as_array().context("the status has no ranking")?.len();
        ensure!(ranked == pods, "the agent ranks {ranked} of {pods} pods");
    }
    println!("peak RSS in MiB, {pods} pods: {running:.1}");
    println!("  after `gracecap status`: {:.1}", memory(agents, "VmHWM")?);
    println!("  of which the program's file: {:.1}", memory(agents, "RssFile")?);
    Ok(())
}

fn memory(agents: &[Subject], field: &str) -> Result<Sample> {
    agents.iter().map(|agent| agent.memory(field)).collect()
}
