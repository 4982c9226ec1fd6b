//! Page cache takes the kubelet's signal below its soft threshold, and starves nobody.

use anyhow::Result;
use serde_json::json;
use xtask::holds_for;
use xtask::stage::{CAP, LabPod, SOFT_MEMORY_PERIOD, Setup, Spec, Stage};

use crate::record::{assert_spared, await_spared_because};

/// Has `reader` keep a file in its cache that leaves 380 MiB of the signal.
fn fill_cache(stage: &Stage, reader: &LabPod) -> Result<()> {
    reader
        .run(&format!("file /data/own {}", stage.agent().available("memory.available")? - 380))?;
    reader.run("reread /data/own").map(drop)
}

pub fn reader(spec: Spec) -> Spec {
    spec.request("memory", "1000Mi").empty_dir(json!({}))
}

fn assert_nobody_is_ended(drain: &LabPod, healthy: &LabPod) -> Result<()> {
    let patience = (2 * SOFT_MEMORY_PERIOD + CAP).as_secs();
    holds_for("both pods live", patience, || Ok(drain.is_alive() && healthy.is_alive()))?;
    assert_spared(drain)
}

#[test]
#[ignore = "needs the lab: cargo xtask matrix"]
fn a_drains_own_cache_is_squeezed_out() -> Result<()> {
    let stage = Stage::new(Setup::DEFAULT)?;
    let [drain, healthy] =
        stage.start([reader(Spec::stubborn("drain")), Spec::obedient("healthy")])?;
    drain.drain()?;
    fill_cache(&stage, &drain)?;
    // With the cache left in place, the kubelet would evict the healthy pod.
    assert_nobody_is_ended(&drain, &healthy)?;
    let log = stage.agent().log()?;
    assert!(
        log.lines().any(|line| line.contains("squeezing") && line.contains(&drain.uid)),
        "{log}"
    );
    assert!(stage.agent().available("memory.available")? > 500);
    Ok(())
}

#[test]
#[ignore = "needs the lab: cargo xtask matrix"]
fn a_kubelet_that_hangs_on_a_drain_over_anothers_cache_is_left_to_hang() -> Result<()> {
    let stage = Stage::new(Setup::DEFAULT)?;
    let [drain, healthy] =
        stage.start([Spec::stubborn("drain"), reader(Spec::obedient("healthy"))])?;
    drain.run("take 200")?;
    drain.drain()?;
    fill_cache(&stage, &healthy)?;
    assert_nobody_is_ended(&drain, &healthy)?;
    await_spared_because(&stage, &drain, "page cache")?;
    assert_eq!(stage.kubelet().last_ranking()?[0], "default/drain");
    assert!(stage.agent().available("memory.available")? < 500, "a healthy pod was squeezed");
    Ok(())
}
