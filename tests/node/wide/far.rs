//! On a node with much room the agent looks at pods seldom. A fill from there must still end as it does close by.

use anyhow::{Result, ensure};
use serde_json::json;
use xtask::stage::{Setup, Spec, Stage};
use xtask::{holds_for, wait_for};

use crate::causes::{finish, grow};
use crate::neighbours::{A_LOOK, Neighbours};
use crate::record::assert_capped;

/// In seconds. The agent then last measured the pods about 20 s ago.
const QUIET: u64 = 50;

fn stay_far(stage: &Stage, neighbours: &Neighbours) -> Result<()> {
    ensure!(stage.room()? > 2000 && stage.room_above("/", 10)? > 4500, "it needs lab up --roomy");
    holds_for("the node is steady", QUIET, || neighbours.are_unharmed())?;
    let nearest = &stage.agent().status()?["nearest"];
    ensure!(nearest["secondsToGo"].is_null(), "a threshold is in sight: {nearest}");
    Ok(())
}

#[test]
#[ignore = "needs the lab: cargo xtask matrix"]
fn a_drain_that_takes_all_memory_at_once_is_ended_alone() -> Result<()> {
    let stage = Stage::new(Setup::MANAGED)?;
    let specs = [Spec::stubborn("filler").request("memory", "2500Mi"), Spec::stubborn("steady")];
    let (neighbours, [filler, steady]) = Neighbours::start(&stage, specs)?;
    filler.drain()?;
    steady.drain()?;
    stay_far(&stage, &neighbours)?;
    filler.run("block 16")?;
    filler.begin("take 100000")?;
    filler.await_death(90)?;
    assert_capped(&filler, "", &["allocatableMemory.available", "this pod grew"])?;
    holds_for("no other pod is lost", A_LOOK, || neighbours.are_unharmed())?;
    finish(&steady)
}

#[test]
#[ignore = "needs the lab: cargo xtask matrix"]
fn a_drain_that_grew_unseen_is_spared_when_a_healthy_pod_takes_the_rest() -> Result<()> {
    let stage = Stage::new(Setup::MANAGED)?;
    let spec = Spec::stubborn("flushing").request("memory", "400Mi");
    let (neighbours, [drain]) = Neighbours::start(&stage, [spec])?;
    drain.drain()?;
    grow(&drain, 150, 3)?;
    stay_far(&stage, &neighbours)?;
    neighbours.grower.run("rate 100000")?;
    neighbours.leave(-30)?;
    wait_for("the kubelet to evict a pod", 60, || Ok(!neighbours.are_unharmed()?))?;
    finish(&drain)
}

#[test]
#[ignore = "needs the lab: cargo xtask matrix"]
fn a_drain_is_ended_for_its_storage_limit_and_another_for_filling_the_disk() -> Result<()> {
    let stage = Stage::new(Setup::MANAGED)?;
    let (neighbours, [limited, writer]) = Neighbours::start(
        &stage,
        [
            Spec::stubborn("limited").empty_dir(json!({"sizeLimit": "20Mi"})),
            Spec::stubborn("writer").empty_dir(json!({})),
        ],
    )?;
    limited.drain()?;
    writer.drain()?;
    stay_far(&stage, &neighbours)?;
    limited.run("file /data/big 30")?;
    limited.await_death(15)?;
    assert_capped(&limited, "Limit", &[])?;

    let pressure_changes = stage.kubelet().pressure_changes()?;
    writer.begin("write /data/fill 100000 200")?;
    writer.await_death(300)?;
    assert_capped(&writer, "", &["fs.available", "this pod grew"])?;
    holds_for("no other pod is lost", A_LOOK, || neighbours.are_unharmed())?;
    assert_eq!(stage.kubelet().pressure_changes()?, pressure_changes);
    Ok(())
}
