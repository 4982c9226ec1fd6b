//! From a hard memory threshold until the memory is back, on an idle node and on a saturated one.
//!
//! A second pod, at real-time priority, writes to the kernel's trace when nine tenths of what the
//! filler took have returned.

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};

use super::Sample;
use super::reaction::{SETUP, THRESHOLD};
use super::stopwatch::{CROSSED, Trace, filler, start_trace};
use crate::lab::Choice;
use crate::stage::{LabPod, Spec, Stage, seccomp};
use crate::wait_for;

/// Each with its chart values. The first two are what the defaults give, on one kernel or another.
const CONTENDERS: [(&str, &[&str]); 4] = [
    ("gracecap with SCHED_RR", &[]),
    ("gracecap with SCHED_DEADLINE", &[seccomp::NO_ROUND_ROBIN]),
    ("gracecap at ordinary priority", &["realTime=false"]),
    ("gracecap without process_mrelease", &[seccomp::NO_RELEASE]),
];

/// The most eager settings that it takes. It has no threshold on free memory.
const OOMD: &str = r"set -e; mkdir -p /run/systemd/oomd.conf.d
    printf '[OOM]\nDefaultMemoryPressureDurationSec=1s\n' >/run/systemd/oomd.conf.d/eager.conf
    systemctl set-property --runtime kubepods.slice ManagedOOMMemoryPressure=kill ManagedOOMMemoryPressureLimit=1%
    systemctl restart systemd-oomd";
const NO_OOMD: &str =
    "systemctl set-property --runtime kubepods.slice ManagedOOMMemoryPressure=auto
    systemctl stop systemd-oomd.socket systemd-oomd; true";
/// In MiB. A fill with no end would stall the emulated node, and the benchmark with it.
const OOMD_FLOOR: u64 = 150;
const OOMD_PATIENCE_SECONDS: u64 = 30;

#[derive(clap::Args)]
pub struct Args {
    /// Runs for each contender and load
    #[arg(long, default_value_t = 5)]
    runs: usize,
    /// Leave out the idle node, and with it systemd-oomd
    #[arg(long)]
    no_idle: bool,
    /// Leave out systemd-oomd
    #[arg(long)]
    no_oomd: bool,
    /// Leave out each of the agent's rows whose name lacks this text
    #[arg(long, default_value = "")]
    only: String,
    #[command(flatten)]
    lab: Choice,
}

impl Args {
    pub fn run(self) -> Result<()> {
        let _lab = self.lab.up()?;
        let stage = Stage::new(SETUP)?;
        let [watcher] = stage.start([filler("watcher").critical()])?;
        stage.lab.node.sh("chrt --fifo --pid 50 $(pgrep --newest --exact workload)")?;
        let [spinner] = stage.start([Spec::obedient("spinner").request("cpu", "1")])?;
        let agent_with = |values: &[&str]| {
            stage.agent().install(&[SETUP.agent.unwrap_or_default(), values].concat())
        };
        let loads = [("an idle node", 0), ("every processor saturated", 4)];
        for (load, threads) in loads.into_iter().skip(self.no_idle.into()) {
            println!("{load}, in ms from the crossing");
            spinner.run(&format!("spin {threads}"))?;
            let mut medians = Vec::new();
            for (who, values) in CONTENDERS.iter().filter(|(who, _)| who.contains(&self.only)) {
                agent_with(values)?;
                medians.push((who, self.repeat(&stage, &watcher, who, true)?));
            }
            let running = stage.start_earlyoom(THRESHOLD)?;
            let peer = self.repeat(&stage, &watcher, "earlyoom", false)?;
            drop(running);
            for (who, (signal, back)) in medians {
                let (signal, back) = (signal / peer.0, back / peer.1);
                println!("  {who} / earlyoom: signal {signal:.2}, memory back {back:.2}");
            }
            if threads == 0 && !self.no_oomd {
                try_oomd(&stage)?;
            }
        }
        Ok(())
    }

    /// Prints the times, and returns the medians until the signal and until the memory was back.
    fn repeat(
        &self,
        stage: &Stage,
        watcher: &LabPod,
        who: &str,
        terminating: bool,
    ) -> Result<(f64, f64)> {
        let (mut times, mut by_the_kernel, mut tries) = (Vec::new(), 0, 0);
        while times.len() < self.runs {
            tries += 1;
            ensure!(
                tries <= 2 * self.runs,
                "most pods were signalled before they saw the crossing"
            );
            let name = format!("filler-{}", fastrand::u32(..));
            let [pod] = stage.start([filler(&name).request("cpu", "500m")])?;
            if terminating {
                pod.drain()?;
            }
            let oom_kills = stage.oom_kills()?;
            times.extend(time_return(stage, &pod, watcher)?);
            by_the_kernel += usize::from(stage.oom_kills()? > oom_kills);
            if !terminating {
                pod.delete()?;
            }
            pod.await_removal(120)?;
        }
        let (signal, back): (Vec<_>, Vec<_>) = times.into_iter().unzip();
        let (signal, back) = (Sample::from_iter(signal), Sample::from_iter(back));
        println!("  {who}: signal {signal:.0}, memory back {back:.0}, OOM kills {by_the_kernel}");
        Ok((signal.median(), back.median()))
    }
}

/// Milliseconds to the signal and to the memory's return. `None` if the pod saw no crossing.
fn time_return(stage: &Stage, pod: &LabPod, watcher: &LabPod) -> Result<Option<(f64, f64)>> {
    start_trace(stage)?;
    let before = pod.run(&format!("mark kernel {THRESHOLD}"))?;
    pod.run(&format!("leave {}", THRESHOLD + 150))?;
    watcher.begin(&format!("watch {} {}", THRESHOLD + 200, before - (before - THRESHOLD) / 10))?;
    // A random pause keeps the crossing from falling into step with anyone's polling.
    std::thread::sleep(Duration::from_millis(fastrand::u64(..1000)));
    pod.run("rate 100")?;
    pod.begin("take 100000")?;
    pod.await_death(120)?;
    let (trace, returned) = wait_for("the memory to return", 30, || {
        let trace = Trace::read(stage)?;
        Ok(Some(trace.time_of(": tracing_mark_write: returned").map(|at| (trace, at))?))
    })?;
    let signalled = trace.time_of(": signal_generate")?;
    let crossed = trace.time_of(CROSSED).ok().filter(|&crossed| crossed <= signalled);
    Ok(crossed.map(|crossed| (signalled - crossed, returned - crossed)))
}

/// It acts on stalls, so there is no crossing to time it from but the others'.
fn try_oomd(stage: &Stage) -> Result<()> {
    let _running = stage.meddle(OOMD, NO_OOMD)?;
    let [pod] = stage.start([filler("oomd-filler")])?;
    pod.run(&format!("leave {THRESHOLD}"))?;
    pod.run("rate 100")?;
    let crossed = Instant::now();
    pod.begin(&format!("leave {OOMD_FLOOR}"))?;
    let outcome = match pod.await_death(OOMD_PATIENCE_SECONDS) {
        Ok(at) => format!("the pod was dead after {} ms", (at - crossed).as_millis()),
        Err(_) => format!("no kill in {OOMD_PATIENCE_SECONDS} s, with {OOMD_FLOOR} MiB left"),
    };
    println!("  systemd-oomd: {outcome}");
    stage.lab.node.sh("systemctl is-active systemd-oomd")?;
    pod.begin("exit").ok();
    pod.delete()?;
    pod.await_removal(120).map(drop)
}
