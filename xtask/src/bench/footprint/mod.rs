//! `cargo xtask bench footprint`: the agent's memory and processor time, on this machine, since
//! the emulated node inflates both.

pub mod idle;
mod node;
pub mod scale;
pub mod soak;
mod subject;

use std::path::Path;
use std::thread::sleep;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use serde_json::Value;

use super::Sample;
use crate::lab::{self, Options};
use node::Node;
use subject::{Builds, Subject, kibibytes};

const EVERY_FEATURE: [&str; 5] = [
    "--wait-for=csi-driver=disk",
    "--restore-taint",
    "--taint-eviction-backstop",
    "--enforce-overdue",
    "--exclude-selector=app=database",
];
/// For the work that follows a start or a delete, which is no running cost.
const SETTLING: Duration = Duration::from_secs(3);
const PROBE_PERIOD: Duration = Duration::from_secs(10);

#[derive(clap::Args)]
pub struct Args {
    /// How many agents to measure, side by side
    #[arg(long, default_value_t = 10)]
    runs: usize,
    /// The room above the memory threshold, in MiB. The agent looks more often as that shrinks
    #[arg(long, default_value_t = 4096)]
    room: u64,
    /// The length of each of the four measurements of CPU; settings are reloaded once a minute
    #[arg(long, default_value_t = 1, value_parser = clap::value_parser!(u32).range(1..))]
    minutes: u32,
    /// Measure memory alone, which takes seconds
    #[arg(long)]
    no_cpu: bool,
    #[command(flatten)]
    builds: Builds,
}

/// Agents of one build, with the same flags.
struct Group {
    name: String,
    agents: Vec<Subject>,
}

impl Args {
    pub fn run(self) -> Result<()> {
        let builds = self.builds.paths()?;
        let lab = lab::up_api(&Options::default())?;
        let node = Node::create(&lab)?;
        let start = |name: &str, binary: &Path, flag: &str| -> Result<_> {
            let flags = [&EVERY_FEATURE[..], &[flag]].concat();
            let agents = (0..self.runs).map(|_| Subject::start(binary, &node, &flags));
            Ok(Group { name: name.into(), agents: agents.collect::<Result<_>>()? })
        };
        let start_each = || -> Result<Vec<_>> {
            let threshold = threshold_with_room(self.room)?;
            builds.iter().map(|(name, binary)| start(name, binary, &threshold)).collect()
        };
        let pods = node.add_pods(0..110, true)?;
        println!("a pod is {} bytes of JSON", node.size_of(&pods[0])?);

        let mut groups = start_each()?;
        groups.push(start("--no-pressure", &builds[0].1, "--no-pressure")?);
        let measure = |what: &str, probed: bool| -> Result<()> {
            if self.no_cpu {
                return Ok(());
            }
            sleep(SETTLING);
            println!("millicores, 110 pods, {what}");
            let each = groups.iter().zip(millicores(&groups, self.minutes, probed)?);
            each.for_each(|(group, used)| println!("  {}: {used:.2}", group.name));
            Ok(())
        };
        measure("idle", false)?;
        measure("probed and scraped", true)?;
        node.delete(&pods[..1], None)?;
        measure("one terminating", false)?;
        groups[..builds.len()].iter().try_for_each(|group| report_memory(group, 110))?;
        println!("peak RSS in MiB, --no-pressure: {:.1}", memory(&groups[builds.len()], "VmHWM")?);
        node.delete(&pods[1..20], None)?;
        measure("twenty terminating", false)?;
        drop(groups);

        // New agents, because the first list is when a large node costs most.
        node.add_pods(110..1100, true)?;
        start_each()?.iter().try_for_each(|group| report_memory(group, 1100))
    }
}

/// The flag that leaves an agent this many MiB above its threshold, whatever the machine has.
fn threshold_with_room(room: u64) -> Result<String> {
    let level = kibibytes("/proc/meminfo", "MemAvailable")?.saturating_sub(room << 10);
    Ok(format!("--min-mem-available={level}Ki"))
}

/// With `probed`, both probes come every 10 s and a scrape every 30 s.
fn millicores(groups: &[Group], minutes: u32, probed: bool) -> Result<Vec<Sample>> {
    let agents = || groups.iter().flat_map(|group| &group.agents);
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
    let each = groups.iter().map(|group| {
        let own = used.by_ref().take(group.agents.len());
        own.map(|time| 1e3 * time.div_duration_f64(elapsed)).collect()
    });
    Ok(each.collect())
}

fn report_memory(group: &Group, pods: usize) -> Result<()> {
    let Group { name, agents } = group;
    agents.iter().try_for_each(|agent| agent.get("/metrics").map(drop))?;
    let running = memory(group, "VmHWM")?;
    // This measures and ranks every pod, as a decision under pressure does.
    for agent in agents {
        let status: Value = serde_json::from_str(&agent.get("/status")?)?;
        let ranked = status["ranking"].as_array().context("the status has no ranking")?.len();
        ensure!(ranked == pods, "the agent ranks {ranked} of {pods} pods");
    }
    println!("peak RSS in MiB, {pods} pods, {name}: {running:.1}");
    println!("  after `gracecap status`: {:.1}", memory(group, "VmHWM")?);
    println!("  of which the program's file: {:.1}", memory(group, "RssFile")?);
    Ok(())
}

fn memory(group: &Group, field: &str) -> Result<Sample> {
    group.agents.iter().map(|agent| agent.memory(field)).collect()
}
