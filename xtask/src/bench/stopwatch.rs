//! Times a kill on the node's own clock, in the same way whoever sends it.
//!
//! The pod that fills memory writes to the kernel's trace as it crosses the threshold, and the
//! kernel adds a line when a signal for that pod is generated.

use anyhow::{Context, Result};

use crate::stage::{LabPod, Spec, Stage};

const TRACING: &str = "/sys/kernel/tracing";
pub const CROSSED: &str = ": tracing_mark_write: crossed";
/// How far past the threshold a fill goes on, in MiB. It stops well short of the OOM killer.
const OVERSHOOT: u64 = 200;

/// Whose reading of free memory a threshold is set on.
#[derive(Clone, Copy)]
pub enum Gauge {
    Kernel,
    Kubelet,
}

#[derive(Clone, Copy)]
pub struct Fill {
    pub gauge: Gauge,
    pub threshold: u64,
    /// MiB per second; with none, as fast as the node can.
    pub rate: Option<u64>,
}

pub fn filler(name: &str) -> Spec {
    Spec::stubborn(name).host_path("tracing", TRACING).host_path("cgroup", "/sys/fs/cgroup")
}

/// Milliseconds from the crossing to the pod's first SIGKILL, or SIGTERM if that comes sooner.
/// `None` if the signal came before the pod, which looks after each MiB, had seen the crossing.
pub fn time_kill(stage: &Stage, pod: &LabPod, fill: Fill) -> Result<Option<f64>> {
    start_trace(stage)?;
    let gauge = match fill.gauge {
        Gauge::Kernel => "kernel",
        Gauge::Kubelet => "kubelet",
    };
    pod.run(&format!("mark {gauge} {}", fill.threshold))?;
    if let Some(rate) = fill.rate {
        // Two or three seconds of approach, so that a poller has settled into its pace.
        pod.run(&format!("leave {}", fill.threshold + fastrand::u64(2 * rate..3 * rate)))?;
        pod.run(&format!("rate {rate}"))?;
    }
    // A random pause keeps the crossing from falling into step with anyone's polling.
    let longest_pause = if matches!(fill.gauge, Gauge::Kubelet) { 10_000 } else { 1_000 };
    std::thread::sleep(std::time::Duration::from_millis(fastrand::u64(..longest_pause)));
    pod.begin(&format!("leave {}", fill.threshold - OVERSHOOT))?;
    pod.await_death(120)?;

    let trace = Trace::read(stage)?;
    let signalled = trace.time_of(": signal_generate")?;
    let crossed = trace.time_of(CROSSED).ok().filter(|&crossed| crossed <= signalled);
    Ok(crossed.map(|crossed| signalled - crossed))
}

pub fn start_trace(stage: &Stage) -> Result<()> {
    let script = format!(
        r#"set -e; cd {TRACING}; echo mono >trace_clock; : >trace
           echo '(sig == 9 || sig == 15) && comm == "workload"' >events/signal/signal_generate/filter
           echo 1 >events/signal/signal_generate/enable"#
    );
    stage.lab.node.sh(&script).map(drop)
}

pub struct Trace(String);

impl Trace {
    pub fn read(stage: &Stage) -> Result<Self> {
        stage.lab.node.sh(&format!("cat {TRACING}/trace")).map(Self)
    }

    /// In milliseconds, of the first such line.
    pub fn time_of(&self, event: &str) -> Result<f64> {
        let line = self.0.lines().find_map(|line| line.split_once(event));
        let (before, _) = line.with_context(|| format!("no {event} in:\n{}", self.0))?;
        Ok(before.rsplit(' ').next().unwrap_or_default().parse::<f64>()? * 1000.0)
    }
}
