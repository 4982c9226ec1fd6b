//! Under a soft threshold, a deleted pod heads the kubelet's ranking.

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};

use super::Timeline;
use crate::stage::{CAP, LabPod, SOFT_MEMORY_PERIOD, SOFT_PRESSURE, Spec, Stage};
use crate::{holds_for, wait_for};

/// The kubelet's period and cap are a small part of this.
const PATIENCE: Duration = Duration::from_secs(75);

pub fn play(stage: &Stage, timeline: &Timeline, without_agent: bool) -> Result<()> {
    let [hog, healthy] = stage.start([Spec::stubborn("hog"), Spec::obedient("healthy")])?;
    timeline.say("two pods are running: `hog` and `healthy`");
    hog.drain()?;
    timeline.say("pod deleted: `hog` ignores SIGTERM and has an hour's grace");
    let left = hog.run(&format!("leave {SOFT_PRESSURE}"))?;
    timeline.say(&format!(
        "pressure: `hog` has left {left} MiB; the kubelet's soft period is \
         {SOFT_MEMORY_PERIOD:?} and its cap {CAP:?}"
    ));
    if without_agent {
        watch_the_kubelet_hang(stage, &hog, timeline)
    } else {
        watch_the_cap(stage, &hog, timeline)?;
        ensure!(healthy.is_unharmed()?, "`healthy` was harmed");
        timeline.say("`healthy` is still running");
        Ok(())
    }
}

fn watch_the_cap(stage: &Stage, hog: &LabPod, timeline: &Timeline) -> Result<()> {
    let note = hog.await_event("GracePeriodCapped", 60)?;
    timeline.say(&format!("deadline set: {note}"));
    let died_at = hog.await_death(60)?;
    // The deadline in the API is rounded to a second. The agent's log has the exact lag.
    let lag = wait_for("the agent to log the exit", 20, || {
        let log = stage.agent().log()?;
        let (_, rest) = log.rsplit_once("lag_ms=").unwrap_or_default();
        Ok(rest.split_whitespace().next().and_then(|lag| lag.parse::<f64>().ok()))
    })?;
    let what = format!("the last process died, {:.2} s after the deadline", lag / 1000.0);
    timeline.say_at(died_at, &what);
    hog.await_removal(60)?;
    timeline.say("pod gone");
    Ok(())
}

fn watch_the_kubelet_hang(stage: &Stage, hog: &LabPod, timeline: &Timeline) -> Result<()> {
    let pressed = Instant::now();
    let first = wait_for("the kubelet to rank the pods", 60, || {
        Ok(stage.kubelet().last_ranking()?.into_iter().next())
    })?;
    timeline.say(&format!("the kubelet picks {first} for eviction"));
    while pressed.elapsed() < PATIENCE {
        holds_for("the kubelet is stuck", 15, || Ok(hog.is_alive()))?;
        timeline.say(&format!("`hog` is still running; {} MiB left", hog.run("look")?));
    }
    timeline.say("stuck: the kubelet will wait out the hour");
    Ok(())
}
