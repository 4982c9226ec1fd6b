//! A margin comes from the drains' own growth, and only while that goes on. So does a squeeze.

use std::time::Instant;

use anyhow::{Result, ensure};
use serde_json::json;
use xtask::stage::{CAP, LabPod, SOFT_MEMORY_PERIOD, SOFT_PRESSURE, Setup, Spec, Stage, Undo};
use xtask::{holds_for, wait_for};

use crate::causes::{finish, grow};
use crate::neighbours::{A_LOOK, Neighbours};
use crate::record::{assert_capped, assert_spared};

const HUGE: &str = "/run/huge";

/// Through this a pod takes memory at a real machine's pace, which the emulated one cannot otherwise keep.
fn mount_huge_pages(stage: &Stage) -> Result<Undo> {
    let mount = format!("mkdir -p {HUGE} && mount -t tmpfs -o huge=always,size=2G none {HUGE}");
    stage.meddle(&mount, &format!("umount --lazy {HUGE}"))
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
    const RATE: u64 = 2860;
    let stage = Stage::new(Setup::MANAGED)?;
    let _huge = mount_huge_pages(&stage)?;
    let specs = ["burst", "fill"].map(|name| Spec::stubborn(name).host_path("huge", HUGE));
    let (neighbours, [burst, fill]) = Neighbours::start(&stage, specs)?;
    neighbours.leave(348)?;
    [&burst, &fill].into_iter().try_for_each(LabPod::drain)?;
    neighbours.settle()?;

    let start = Instant::now();
    let outcome = burst.run(&format!("hide-at /huge/burst 200 {RATE}"));
    eprintln!("the burst took {:.2?}", start.elapsed());
    ensure!(outcome.is_ok(), "{}", burst.await_event("GracePeriodCapped", 30)?);
    holds_for("it keeps its grace", A_LOOK / 2, || burst.keeps_its_grace())?;
    burst.begin("exit")?;
    burst.await_removal(60)?;

    fill.begin(&format!("hide-at /huge/fill 2000 {RATE}"))?;
    fill.await_death(30)?;
    eprintln!("{}", fill.await_event("GracePeriodCapped", 30)?);
    assert!(neighbours.are_unharmed()?);
    assert_capped(&fill, "", &["hard", "this pod grew"])
}

#[test]
#[ignore = "needs the lab: cargo xtask matrix"]
fn a_buffer_that_is_filled_fast_gets_the_soft_period_and_the_cap() -> Result<()> {
    let stage = Stage::new(Setup::DEFAULT)?;
    let _huge = mount_huge_pages(&stage)?;
    let drain = Spec::stubborn("drain").host_path("huge", HUGE);
    let [drain, healthy] = stage.start([drain, Spec::obedient("healthy")])?;
    drain.drain()?;
    let size = drain.run("look")? - SOFT_PRESSURE;
    let start = Instant::now();
    drain.run(&format!("hide-at /huge/buffer {size} 1945"))?;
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
