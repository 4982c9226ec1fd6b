//! With stand-ins on: a steady drain that is not stateful, while a healthy pod grows.

use anyhow::Result;
use xtask::holds_for;
use xtask::stage::{LabPod, Setup, Spec, Stage};

use crate::neighbours::{A_LOOK, Neighbours};
use crate::record::{assert_capped, assert_spared, await_spared_because};

/// The selector is for another test, which so needs no install of its own.
pub const SETTINGS: Setup =
    Setup::MANAGED.and_values(&["standIns=true", "statelessSelector=app=runner"]);

/// The kubelet ranks it last, and what it holds would end the shortage.
fn steady() -> Spec {
    Spec::stubborn("steady").request("memory", "200Mi")
}

fn fill_and_drain(steady: &LabPod) -> Result<()> {
    steady.run("take 117")?;
    steady.drain()
}

#[test]
#[ignore = "needs the lab: cargo xtask matrix"]
fn a_near_miss_ends_nobody_and_a_threshold_that_is_met_ends_the_stand_in() -> Result<()> {
    let stage = Stage::new(SETTINGS)?;
    let (neighbours, [drain]) = Neighbours::start(&stage, [steady()])?;
    fill_and_drain(&drain)?;

    neighbours.leave(85)?;
    neighbours.grower.run("rate 120")?;
    for _ in 0..3 {
        neighbours.leave(25)?;
        neighbours.grower.run("give 60")?;
        holds_for("a heap that rises and falls ends nobody", 1, || drain.keeps_its_grace())?;
    }
    neighbours.leave(9)?;
    holds_for("a grower that stops short ends nobody", A_LOOK, || drain.keeps_its_grace())?;
    assert!(neighbours.are_unharmed()?);

    // The kubelet may look in the moment before the kill, so a web pod is not sure to be saved.
    neighbours.grower.run("take 39")?;
    drain.await_death(30)?;
    assert_capped(&drain, "Protect", &["hard", "allocatableMemory.available"])
}

#[test]
#[ignore = "needs the lab: cargo xtask matrix"]
fn no_drain_stands_in_for_a_placeholder_of_lower_priority() -> Result<()> {
    let stage = Stage::new(SETTINGS)?;
    let (neighbours, [drain, placeholder]) = Neighbours::start(
        &stage,
        [steady().priority("vital"), Spec::obedient("placeholder").priority("low")],
    )?;
    placeholder.run("take 65")?;
    fill_and_drain(&drain)?;

    // The placeholder's own growth must be over, or the agent would leave it to the kubelet for that.
    neighbours.leave(9)?;
    holds_for("nobody is ended", A_LOOK / 2, || drain.keeps_its_grace())?;
    neighbours.leave(-30)?;
    await_spared_because(&stage, &drain, "lower priority")?;
    placeholder.await_death(60)?;
    placeholder.await_event("Evicted", 30)?;
    assert_spared(&drain)
}
