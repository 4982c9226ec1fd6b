//! The scenes that the agent must leave as they are, and one that it must mend, with no agent.

use anyhow::Result;
use xtask::stage::{Setup, Stage};
use xtask::wait_for;

use crate::{causes, kubelets_choice, reserved, stateful};

const ALONE: Setup = Setup::MANAGED.without_agent();

#[test]
#[ignore = "needs the lab: cargo xtask matrix"]
fn redis_keeps_every_key() -> Result<()> {
    stateful::redis_keeps_every_key(ALONE)
}

#[test]
#[ignore = "needs the lab: cargo xtask matrix"]
fn all_six_drains_finish() -> Result<()> {
    super::costs::every_drain_finishes(ALONE)
}

#[test]
#[ignore = "needs the lab: cargo xtask matrix"]
fn a_steady_drain_finishes() -> Result<()> {
    causes::a_steady_drain_finishes(ALONE)
}

#[test]
#[ignore = "needs the lab: cargo xtask matrix"]
fn a_stateful_cause_and_a_smaller_grower_finish() -> Result<()> {
    causes::nobody_goes_for_a_stateful_cause(ALONE)
}

#[test]
#[ignore = "needs the lab: cargo xtask matrix"]
fn a_guaranteed_drain_finishes() -> Result<()> {
    reserved::the_idle_pod_is_evicted(ALONE)
}

#[test]
#[ignore = "needs the lab: cargo xtask matrix"]
fn spikes_cost_no_pod() -> Result<()> {
    let stage = Stage::new(ALONE)?;
    let (neighbours, _database) = kubelets_choice::outlive_spikes(&stage)?;
    assert!(neighbours.are_unharmed()?);
    Ok(())
}

#[test]
#[ignore = "needs the lab: cargo xtask matrix"]
fn a_host_paths_writer_costs_a_healthy_pod() -> Result<()> {
    let stage = Stage::new(ALONE)?;
    let scene = crate::writers::Hidden::start(&stage)?;
    let _ballast = crate::writers::leave(&stage, 80)?;
    scene.write()?;
    wait_for("an eviction", 90, || Ok(scene.bystanders.healthy.iter().any(|it| !it.is_alive())))?;
    assert!(scene.writer.is_alive());
    Ok(())
}

#[test]
#[ignore = "needs the lab: cargo xtask matrix"]
fn a_runners_build_brings_the_oom_killer() -> Result<()> {
    let stage = Stage::new(Setup::HARD_ONLY.without_agent())?;
    let (scene, before) = (crate::docker::Runners::start(&stage)?, stage.oom_kills()?);
    scene.build.run("rate 15")?;
    scene.build.begin("take 100000")?;
    scene.build.await_death(180)?;
    assert!(stage.oom_kills()? > before);
    Ok(())
}

#[test]
#[ignore = "needs the lab: cargo xtask matrix"]
fn of_two_growers_the_leaker_brings_the_oom_killer() -> Result<()> {
    let stage = Stage::new(ALONE)?;
    let before = stage.oom_kills()?;
    causes::two_growers(&stage, ALONE)?;
    assert!(stage.oom_kills()? > before);
    Ok(())
}
