//! The head of the ranking goes only once the kubelet has seen the threshold, and only if it is
//! known to be the head.

use std::thread::sleep;
use std::time::{Duration, Instant};

use anyhow::Result;
use serde_json::json;
use xtask::holds_for;
use xtask::stage::{LabPod, Setup, Spec, Stage};

use crate::neighbours::Neighbours;
use crate::record::{assert_capped, assert_spared, await_spared_because};

/// The kubelet's period.
pub const LOOK: Duration = Duration::from_secs(10);

/// A steady stateful drain heads the ranking, and a neighbour passes the threshold three times for 0.4 s.
pub fn outlive_spikes(stage: &Stage) -> Result<(Neighbours<'_>, LabPod)> {
    let (neighbours, []) = Neighbours::start(stage, [])?;
    let (database, set) = stage.start_stateful_set(Spec::stubborn("database"))?;
    database.run("take 120")?;
    stage.scale(&set, 0)?;
    database.await_sigterm()?;
    neighbours.leave(25)?;
    stage.kubelet().await_measuring(&database, 120)?;
    neighbours.grower.run("rate 400")?;
    for _ in 0..3 {
        neighbours.grower.run("take 55")?;
        sleep(Duration::from_millis(400));
        neighbours.grower.run("give 55")?;
        holds_for("a spike ends nobody", 4, || database.keeps_its_grace())?;
    }
    Ok((neighbours, database))
}

#[test]
#[ignore = "needs the lab: cargo xtask test"]
fn the_head_outlives_spikes_and_is_ended_when_the_threshold_has_lasted_a_look() -> Result<()> {
    let stage = Stage::new(Setup::MANAGED)?;
    let (neighbours, database) = outlive_spikes(&stage)?;
    let before_pressure = Instant::now();
    neighbours.grower.run("take 55")?;
    let lived = database.await_death(30)? - before_pressure;
    assert!(lived >= LOOK, "it was ended after {lived:?}");
    assert_capped(&database, "Unblock", &["hard", "default/grower grew"])?;
    assert!(neighbours.are_unharmed()?);
    Ok(())
}

#[test]
#[ignore = "needs the lab: cargo xtask matrix"]
fn a_drain_does_not_head_a_ranking_that_slow_walks_leave_incomplete() -> Result<()> {
    // The kubelet has no thresholds, so that it leaves the healthy pods and the pressure in place.
    let stage = Stage::new(Setup::agent_alone(&[
        "evictionSoft=nodefs.available<25%",
        "evictionSoftGracePeriod=nodefs.available=30s",
        "evictionMaxPodGracePeriod=5",
    ]))?;
    let healthy =
        stage.start(["web-a", "web-b"].map(|name| Spec::obedient(name).empty_dir(json!({}))))?;
    let database = Spec::stubborn("database").request("ephemeral-storage", "100Mi");
    let (database, set) = stage.start_stateful_set(database)?;
    let size = stage.room_above("/", 20)?;
    let _ballast = stage.meddle(&format!("fallocate -l {size}M /ballast"), "rm /ballast")?;
    let met_at = Instant::now();
    healthy.iter().try_for_each(|pod| pod.begin("links /data 200000"))?;
    healthy.iter().try_for_each(|pod| pod.run("look").map(drop))?;
    sleep(Duration::from_secs(70).saturating_sub(met_at.elapsed()));

    stage.scale(&set, 0)?;
    database.await_sigterm()?;
    holds_for("it keeps its grace", 20, || database.keeps_its_grace())?;
    await_spared_because(&stage, &database, "not been measured")?;
    assert_spared(&database)?;

    // With nobody ahead of it, it is the kubelet's choice.
    healthy.iter().try_for_each(LabPod::delete)?;
    database.await_death(180)?;
    assert_capped(&database, "Unblock", &["soft", "fs.available"])?;
    // Their links fill the kernel's caches, which the next scene must not inherit.
    healthy.iter().try_for_each(|pod| pod.await_removal(180))?;
    stage.lab.node.sh("sync; echo 3 >/proc/sys/vm/drop_caches").map(drop)
}
