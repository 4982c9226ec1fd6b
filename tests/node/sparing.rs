//! Pressure under which ending a drain would prevent nothing.

use anyhow::Result;
use serde_json::json;
use xtask::stage::scene::{Run, Scene};
use xtask::stage::{SOFT_PRESSURE, Setup, Spec, Stage};
use xtask::wait_for;

use crate::record::{assert_capped, assert_spared, await_spared_because};

#[test]
#[ignore = "needs the lab: cargo xtask matrix"]
fn a_healthy_pod_that_leaks_is_left_to_the_kubelet() -> Result<()> {
    let stage = Stage::new(Scene::HealthyLeak.setup())?;
    let mut run = Run::prepare(&stage, Scene::HealthyLeak, Vec::new())?;
    run.begin()?;
    let harm = run.finish()?;
    assert_eq!((harm.healthy_lost, harm.oom_kills), (0, 0));
    let leaker = run.leaker.as_ref().unwrap();
    leaker.await_event("Evicted", 30)?;
    await_spared_because(&stage, &run.drain, &format!("{} grew", leaker.name))?;
    assert_spared(&run.drain)
}

#[test]
#[ignore = "needs the lab: cargo xtask matrix"]
fn a_small_drain_is_not_ended_for_a_tmpfs_that_a_sleep_hook_holds() -> Result<()> {
    let stage = Stage::new(Setup::DEFAULT)?;
    let culprit = Spec::stubborn("culprit").empty_dir(json!({"medium": "Memory"}));
    let [culprit, small, healthy] = stage.start([
        culprit.pre_stop(json!({"sleep": {"seconds": 45}})),
        Spec::stubborn("small"),
        Spec::obedient("healthy"),
    ])?;
    let free = small.run("take 32")?;
    small.drain()?;
    culprit.delete()?;
    culprit.run(&format!("file /data/own {}", free - SOFT_PRESSURE))?;

    culprit.await_death(40)?;
    assert_capped(&culprit, "Unblock", &["soft"])?;
    // The hook holds back the kubelet's SIGTERM, so the agent sent one.
    assert!(culprit.sigterm_at().is_some());
    await_spared_because(&stage, &small, "neither the largest grower")?;
    culprit.await_removal(60)?;
    stage.await_end_of("MemoryPressure")?;
    assert_spared(&small)?;
    assert!(healthy.is_unharmed()?);
    Ok(())
}

#[test]
#[ignore = "needs the lab: cargo xtask matrix"]
fn dips_below_a_soft_threshold_do_not_add_up() -> Result<()> {
    let stage = Stage::new(Scene::Dips.setup())?;
    let mut run = Run::prepare(&stage, Scene::Dips, Vec::new())?;
    run.begin()?;
    let soft = [("signal", "memory.available"), ("kind", "soft")];
    run.dip(|| {
        wait_for("the agent to see the dip", 30, || {
            Ok(stage.agent().metric("threshold_met", &soft)? == 1.0)
        })
    })?;
    assert_eq!(run.finish()?.healthy_lost, 0);
    assert_spared(&run.drain)
}
