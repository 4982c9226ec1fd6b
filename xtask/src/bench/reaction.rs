//! From a hard memory threshold to the signal: the agent, earlyoom and the kubelet on one node.

use anyhow::{Result, ensure};

use super::Sample;
use super::stopwatch::{Fill, Gauge, filler, time_kill};
use crate::lab::Choice;
use crate::stage::{Setup, Stage};

/// In MiB of `MemAvailable`, for the agent and earlyoom.
pub const THRESHOLD: u64 = 400;
/// The kubelet has no memory threshold here, so that it stays out of the others' runs. The
/// agent waits for the crossing, as the others do.
pub const SETUP: Setup = Setup {
    kubelet_flags: "--eviction-hard= --eviction-soft= --eviction-soft-grace-period=",
    agent: Some(&["minMemAvailable=400Mi", "actAhead=false"]),
};
/// In MiB of its own `memory.available`.
const KUBELET_THRESHOLD: u64 = 500;
const KUBELET_SETUP: Setup = Setup {
    kubelet_flags: "--eviction-hard=memory.available<500Mi --eviction-soft= \
        --eviction-soft-grace-period=",
    agent: None,
};
const RATES: [(&str, Option<u64>); 2] = [("20 MiB/s", Some(20)), ("as fast as it can", None)];
/// Pods are started a few at a time, since each costs the node some memory.
const BATCH: usize = 5;

#[derive(clap::Args)]
pub struct Args {
    /// Runs for each contender and rate
    #[arg(long, default_value_t = 10)]
    runs: usize,
    /// Leave out the kubelet, which takes half of the time
    #[arg(long)]
    no_kubelet: bool,
    #[command(flatten)]
    lab: Choice,
}

impl Args {
    pub fn run(self) -> Result<()> {
        let _lab = self.lab.up()?;
        let mut stage = Stage::new(SETUP)?;
        let mut agent_medians = Vec::new();
        for (pace, rate) in RATES {
            let fill = Fill { gauge: Gauge::Kernel, threshold: THRESHOLD, rate };
            let agent = repeat(&stage, self.runs, fill, true)?;
            let running = stage.start_earlyoom(THRESHOLD)?;
            let earlyoom = repeat(&stage, self.runs, fill, false)?;
            drop(running);
            println!("filling at {pace}, in ms from the crossing to the signal");
            println!("  gracecap  {agent}\n  earlyoom  {earlyoom}");
            println!("  gracecap / earlyoom = {:.3}", agent.median() / earlyoom.median());
            agent_medians.push(agent.median());
        }
        if self.no_kubelet {
            return Ok(());
        }
        stage.set_up(KUBELET_SETUP)?;
        for ((pace, rate), agent) in RATES.into_iter().zip(agent_medians) {
            let fill = Fill { gauge: Gauge::Kubelet, threshold: KUBELET_THRESHOLD, rate };
            let kubelet = repeat(&stage, self.runs, fill, false)?;
            println!("filling at {pace}\n  kubelet   {kubelet}");
            println!("  gracecap / kubelet = 1/{:.0}", kubelet.median() / agent);
        }
        Ok(())
    }
}

/// The agent ends only a pod that is `terminating`, and the kubelet only one that is not.
pub fn repeat(stage: &Stage, runs: usize, fill: Fill, terminating: bool) -> Result<Sample> {
    // The kubelet's statistics lag, so it might evict a pod that is waiting for its turn.
    let batch = if matches!(fill.gauge, Gauge::Kubelet) { 1 } else { BATCH };
    let (mut times, mut unmarked) = (Vec::new(), 0);
    while times.len() < runs {
        ensure!(unmarked <= runs, "most pods were signalled before they saw the crossing");
        let names = std::iter::repeat_with(|| format!("filler-{}", fastrand::u32(..)));
        let specs = names.take(batch.min(runs - times.len())).map(|name| filler(&name));
        for pod in stage.start_all(&Vec::from_iter(specs))? {
            if terminating {
                pod.drain()?;
            }
            let time = time_kill(stage, &pod, fill)?;
            eprintln!("{}: {time:.1?} ms", pod.name);
            times.extend(time);
            unmarked += usize::from(time.is_none());
            // The kubelet's teardown would compete with the next run for the processor.
            if !terminating {
                pod.delete()?;
            }
            pod.await_removal(60)?;
        }
    }
    if unmarked > 0 {
        println!("runs made again, since the signal came before the crossing was seen: {unmarked}");
    }
    Ok(times.into_iter().collect())
}
