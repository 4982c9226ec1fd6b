//! Who pays when healthy pods rank ahead of a terminating one, under a soft threshold.

use anyhow::Result;
use xtask::holds_for;
use xtask::stage::scene::{Run, Scene};
use xtask::stage::{CAP, SOFT_PRESSURE, Setup, Spec, Stage};

use crate::record::{assert_capped, assert_spared};

fn no_bystander_is_lost(scene: Scene, signal: &str) -> Result<()> {
    let stage = Stage::new(scene.setup())?;
    let mut run = Run::prepare(&stage, scene, Vec::new())?;
    run.begin()?;
    assert_eq!(run.finish()?.healthy_lost, 0);
    assert_capped(&run.drain, "Protect", &["soft", signal])
}

#[test]
#[ignore = "needs the lab: cargo xtask matrix"]
fn no_bystander_is_lost_to_memory() -> Result<()> {
    no_bystander_is_lost(Scene::SoftMemory, "memory.available")
}

#[test]
#[ignore = "needs the lab: cargo xtask matrix"]
fn no_bystander_is_lost_to_disk() -> Result<()> {
    no_bystander_is_lost(Scene::SoftDisk, "fs.available")
}

#[test]
#[ignore = "needs the lab: cargo xtask matrix"]
fn of_three_terminating_pods_only_the_one_that_covers_the_shortfall_is_ended() -> Result<()> {
    let stage = Stage::new(Setup::DEFAULT)?;
    // The kubelet's order, so the two small pods come up before the one that is enough alone.
    let [healthy, first, second, big] = stage.start([
        Spec::obedient("healthy").priority("low"),
        Spec::stubborn("first"),
        Spec::stubborn("second"),
        Spec::stubborn("big").request("memory", "1000Mi"),
    ])?;
    for (pod, size) in [(&healthy, 10), (&first, 30), (&second, 20)] {
        pod.run(&format!("take {size}"))?;
    }
    for pod in [&first, &second, &big] {
        pod.drain()?;
    }
    big.run(&format!("leave {SOFT_PRESSURE}"))?;

    big.await_death(30)?;
    holds_for("the other pods live", CAP.as_secs() + 2, || {
        Ok(first.is_alive() && second.is_alive() && healthy.is_alive())
    })?;
    assert_capped(&big, "Protect", &[])?;
    assert_spared(&first)?;
    assert_spared(&second)
}
