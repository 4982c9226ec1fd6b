//! A terminating pod that takes the node's memory, and heads the kubelet's ranking.

use std::time::Instant;

use anyhow::Result;
use xtask::stage::{CAP, HARD_PRESSURE, NO_PRESSURE, SOFT_MEMORY_PERIOD, SOFT_PRESSURE};
use xtask::stage::{Setup, Spec, Stage};
use xtask::{holds_for, wait_for};

use crate::record::{assert_capped, assert_kept_deadline};

#[test]
#[ignore = "needs the lab: cargo xtask test"]
fn a_soft_threshold_ends_the_pod_after_the_period_and_the_cap() -> Result<()> {
    let stage = Stage::new(Setup::DEFAULT)?;
    let [hog, healthy] = stage.start([Spec::stubborn("hog"), Spec::obedient("healthy")])?;
    hog.drain()?;
    hog.run(&format!("leave {NO_PRESSURE}"))?;
    let longer_than_a_cap = (SOFT_MEMORY_PERIOD + CAP).as_secs() + 1;
    holds_for("no pressure means no deadline", longer_than_a_cap, || hog.keeps_its_grace())?;

    let before_pressure = Instant::now();
    hog.run(&format!("leave {SOFT_PRESSURE}"))?;
    let deadline = hog.await_deadline(30)?;
    assert!(before_pressure.elapsed() >= SOFT_MEMORY_PERIOD, "capped within the soft period");
    let died_at = hog.await_death(30)?;
    assert!(died_at - before_pressure >= SOFT_MEMORY_PERIOD + CAP, "killed within the cap");
    assert_kept_deadline(deadline, died_at);

    hog.await_removal(60)?;
    assert_capped(&hog, "Unblock", &["soft", "memory.available"])?;
    assert!(healthy.is_unharmed()?);
    Ok(())
}

#[test]
#[ignore = "needs the lab: cargo xtask matrix"]
fn the_agents_own_threshold_ends_the_pod_at_once() -> Result<()> {
    // A fast fill would come within the margin of the kubelet's threshold first.
    let stage = Stage::new(Setup::agent_alone(&[]))?;
    let [hog, healthy] =
        stage.start([Spec::stubborn("hog").sidecar(), Spec::obedient("healthy")])?;
    hog.drain()?;
    hog.begin(&format!("leave {HARD_PRESSURE}"))?;
    hog.await_death(30)?;
    hog.await_removal(60)?;
    assert_capped(&hog, "Unblock", &["hard", "MemAvailable"])?;
    let sidecar = hog.sidecar.as_ref().unwrap();
    assert!(!sidecar.is_alive());
    assert!(healthy.is_unharmed()?);
    Ok(())
}

#[test]
#[ignore = "needs the lab: cargo xtask matrix"]
fn a_hard_threshold_from_a_new_kubelet_flag_is_followed_with_no_cap() -> Result<()> {
    const LEVEL: f64 = (450 << 20) as f64;
    // It comes last with this kubelet, so no other test has to undo its restart.
    let stage = Stage::new(Setup::HARD_ONLY)?;
    let agent = stage.agent();
    let hard_level =
        || agent.metric("threshold", &[("signal", "memory.available"), ("kind", "hard")]);
    assert_ne!(hard_level()?, LEVEL);
    let pid = agent.pid()?;

    stage.kubelet().restart("--eviction-hard=memory.available<450Mi")?;
    let [hog, healthy] = stage.start([Spec::stubborn("hog"), Spec::obedient("healthy")])?;
    wait_for("the agent to follow the flag", 90, || Ok(hard_level()? == LEVEL))?;
    assert_eq!(agent.pid()?, pid, "the agent restarted");
    // Before 1.33 the kubelet wants `nodes/proxy` for /configz, which the chart never grants.
    let source = if stage.lab.version.as_str() >= "1.33" { "configz" } else { "command-line" };
    assert_eq!(agent.status()?["settings"]["source"], source);

    hog.drain()?;
    hog.run(&format!("leave {NO_PRESSURE}"))?;
    let before_pressure = Instant::now();
    hog.begin(&format!("leave {SOFT_PRESSURE}"))?;
    assert!(hog.await_death(30)? - before_pressure < CAP, "a hard threshold has no cap");
    hog.await_removal(60)?;
    assert_capped(&hog, "Unblock", &["hard", "memory.available"])?;
    assert!(healthy.is_unharmed()?);
    Ok(())
}
