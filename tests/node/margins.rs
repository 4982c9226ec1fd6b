//! A margin comes from the drains' own growth, and only while that goes on. So does a squeeze.

use std::time::Instant;

use anyhow::Result;
use serde_json::json;
use xtask::stage::{CAP, LabPod, SOFT_MEMORY_PERIOD, SOFT_PRESSURE, Setup, Spec, Stage};
use xtask::{holds_for, wait_for};

use crate::causes::{finish, grow};
use crate::neighbours::{A_LOOK, Neighbours};
use crate::record::{assert_capped, assert_spared};

/// The emulated node fills only memory that it has used before at anything like a real one's pace.
fn warm_up(pod: &LabPod, mib: u64) -> Result<()> {
    [&format!("block {mib}"), &format!("take {mib}"), "give 1"]
        .iter()
        .try_for_each(|it| pod.run(it).map(drop))
}

#[test]
#[ignore = "needs the lab: cargo xtask matrix"]
fn a_neighbours_heap_earns_a_slow_drain_no_margin() -> Result<()> {
    let stage = Stage::new(Setup::MANAGED)?;
    let (neighbours, [drain]) =
        Neighbours::start(&stage, [Spec::stubborn("drain").request("memory", "200Mi")])?;
    drain.run("take 60")?;
    drain.drain()?;
    neighbours.leave(250 + 30 + 22)?;
    neighbours.swing(250, A_LOOK)?;
    grow(&drain, 30, 5)?;
    neighbours.swing(250, A_LOOK)?;
    finish(&drain)?;
    assert!(neighbours.are_unharmed()?);
    Ok(())
}

#[test]
#[ignore = "needs the lab: cargo xtask matrix"]
fn a_burst_that_stops_short_is_spared_and_a_fill_that_goes_on_is_ended() -> Result<()> {
    let stage = Stage::new(Setup::MANAGED)?;
    let drain = Spec::stubborn("drain").request("memory", "560Mi");
    let (neighbours, [drain]) = Neighbours::start_without_requests(&stage, [drain])?;
    neighbours.leave(348)?;
    warm_up(&neighbours.web[0], 320)?;
    drain.drain()?;
    neighbours.settle()?;

    drain.run("block 200")?;
    let start = Instant::now();
    drain.run("take 200")?;
    eprintln!("the burst took {:.2?}", start.elapsed());
    holds_for("it keeps its grace", A_LOOK / 2, || drain.keeps_its_grace())?;

    drain.run("give 1")?;
    drain.begin("take 100000")?;
    drain.await_death(30)?;
    assert!(neighbours.are_unharmed()?);
    assert_capped(&drain, "", &["hard", "this pod grew"])
}

#[test]
#[ignore = "needs the lab: cargo xtask matrix"]
fn a_buffer_that_is_filled_fast_gets_the_soft_period_and_the_cap() -> Result<()> {
    let stage = Stage::new(Setup::DEFAULT)?;
    let [drain, healthy] = stage.start([Spec::stubborn("drain"), Spec::obedient("healthy")])?;
    let size = drain.run("look")? - SOFT_PRESSURE;
    warm_up(&healthy, size)?;
    drain.drain()?;
    drain.run(&format!("block {size}"))?;
    let start = Instant::now();
    drain.run(&format!("take {size}"))?;
    eprintln!("{size} MiB took {:.2?}", start.elapsed());

    let lived = drain.await_death(40)? - start;
    assert!(lived >= SOFT_MEMORY_PERIOD + CAP, "it was ended after {lived:?}");
    assert_capped(&drain, "Unblock", &["soft"])?;
    assert!(healthy.is_unharmed()?);
    Ok(())
}

#[test]
#[ignore = "needs the lab: cargo xtask matrix"]
fn a_drain_is_squeezed_when_a_threshold_is_met_and_not_for_a_neighbours_heap() -> Result<()> {
    let stage = Stage::new(Setup::MANAGED)?;
    let (neighbours, []) = Neighbours::start(&stage, [])?;
    let reader = Spec::stubborn("reader").request("memory", "200Mi").empty_dir(json!({}));
    let (reader, set) = stage.start_stateful_set(reader)?;
    for command in ["file /data/own 110", "reread /data/own", "keep-reading /data/own"] {
        reader.run(command)?;
    }
    stage.scale(&set, 0)?;
    reader.await_sigterm()?;
    let squeezes = || {
        let is_one = |line: &&str| line.contains("squeezing") && line.contains(&reader.uid);
        anyhow::Ok(stage.agent().log()?.lines().filter(is_one).count())
    };

    neighbours.leave(200 + 40)?;
    neighbours.swing(200, 16)?;
    assert_eq!(squeezes()?, 0);

    neighbours.leave(-20)?;
    wait_for("a squeeze", 10, || Ok(squeezes()? > 0))?;
    assert_spared(&reader)
}
