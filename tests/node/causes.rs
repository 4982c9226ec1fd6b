//! Only the cause goes early: the largest grower decides, and nobody goes in its place.

use anyhow::{Context, Result};
use xtask::stage::{LabPod, NO_PRESSURE, Setup, Spec, Stage};
use xtask::{holds_for, wait_for};

use crate::neighbours::{A_LOOK, Neighbours};
use crate::record::{assert_capped, assert_spared, await_spared_because};

/// Has the pod begin to take this many MiB, at this many a second.
pub fn grow(pod: &LabPod, mib: u64, per_second: u64) -> Result<()> {
    pod.run(&format!("rate {per_second}"))?;
    pod.begin(&format!("take {mib}"))
}

/// Waits until the pod has done all that it was told to, which it cannot if it is ended.
pub fn finish(pod: &LabPod) -> Result<()> {
    pod.run("look")?;
    assert_spared(pod)
}

pub fn a_steady_drain_finishes(setup: Setup) -> Result<()> {
    let stage = Stage::new(setup)?;
    let (neighbours, [drain]) =
        Neighbours::start(&stage, [Spec::stubborn("steady").request("memory", "200Mi")])?;
    drain.run("take 180")?;
    drain.drain()?;
    neighbours.settle()?;
    neighbours.leave(-30)?;
    neighbours.await_eviction()?;
    finish(&drain)?;
    setup.agent.map_or(Ok(()), |_| await_spared_because(&stage, &drain, "default/grower grew"))
}

#[test]
#[ignore = "needs the lab: cargo xtask test"]
fn a_steady_drain_finishes_while_another_pod_grows_past_the_threshold() -> Result<()> {
    a_steady_drain_finishes(Setup::MANAGED)
}

/// A large drain takes 2 MiB/s within its request, and a small one with no request leaks 6 MiB/s.
/// Returns the two, once the leaker is dead.
pub fn two_growers(stage: &Stage, setup: Setup) -> Result<(Neighbours<'_>, [LabPod; 2])> {
    let is_soft = setup.kubelet_flags.is_empty();
    let request = if is_soft { "1000Mi" } else { "400Mi" };
    let specs = [Spec::stubborn("large").request("memory", request), Spec::stubborn("leaker")];
    let (neighbours, [large, leaker]) = Neighbours::start_without_requests(stage, specs)?;
    large.run(&if is_soft { format!("leave {NO_PRESSURE}") } else { "take 250".into() })?;
    large.drain()?;
    leaker.drain()?;
    neighbours.settle()?;
    grow(&large, 90, 2)?;
    grow(&leaker, 100_000, 6)?;
    wait_for("a drain to die", 120, || Ok(!leaker.is_alive() || !large.is_alive()))?;
    Ok((neighbours, [large, leaker]))
}

fn only_the_leaker_is_ended(setup: Setup) -> Result<()> {
    let stage = Stage::new(setup)?;
    let (neighbours, [large, leaker]) = two_growers(&stage, setup)?;
    finish(&large)?;
    assert_capped(&leaker, "Unblock", &["Cause: this pod grew"])?;
    assert!(neighbours.are_unharmed()?);

    let log = stage.agent().log()?;
    let is_its_table = |line: &&str| line.contains("decided by") && line.contains(&leaker.uid);
    let line = log.lines().find(is_its_table).context("no table was logged")?;
    eprintln!("{line}");
    assert!(line.contains("default/large") && line.contains("gives_back") && line.len() < 2000);
    Ok(())
}

#[test]
#[ignore = "needs the lab: cargo xtask test"]
fn of_two_growers_only_the_leaker_is_ended() -> Result<()> {
    only_the_leaker_is_ended(Setup::MANAGED)
}

#[test]
#[ignore = "needs the lab: cargo xtask matrix"]
fn under_a_soft_threshold_too_only_the_leaker_is_ended() -> Result<()> {
    only_the_leaker_is_ended(Setup::DEFAULT)
}

pub fn nobody_goes_for_a_stateful_cause(setup: Setup) -> Result<()> {
    let stage = Stage::new(setup)?;
    let (neighbours, []) = Neighbours::start_without_requests(&stage, [])?;
    let within = |name, request| Spec::stubborn(name).request("memory", request);
    let (database, set) = stage.start_stateful_set(within("database", "350Mi"))?;
    let (worker, deployment) = stage.start_deployment(within("worker", "200Mi"))?;
    database.run("take 80")?;
    worker.run("take 30")?;
    for (pod, owner) in [(&database, &set), (&worker, &deployment)] {
        stage.scale(owner, 0)?;
        pod.await_sigterm()?;
    }
    stage.lab.api.delete(&deployment, None)?;
    neighbours.leave(170)?;
    neighbours.settle()?;
    stage.kubelet().await_measuring(&neighbours.grower, 80)?;

    grow(&database, 152, 8)?;
    grow(&worker, 57, 3)?;
    [&database, &worker].into_iter().try_for_each(finish)?;
    neighbours.grower.await_event("Evicted", 60)?;
    [&database, &worker].into_iter().try_for_each(assert_spared)?;
    setup.agent.map_or(Ok(()), |_| await_spared_because(&stage, &worker, "default/database-0 grew"))
}

#[test]
#[ignore = "needs the lab: cargo xtask matrix"]
fn a_smaller_grower_does_not_go_for_a_stateful_cause_which_is_named() -> Result<()> {
    nobody_goes_for_a_stateful_cause(Setup::MANAGED)
}

#[test]
#[ignore = "needs the lab: cargo xtask matrix"]
fn beside_brief_flushers_a_large_leaker_is_the_only_pod_ended() -> Result<()> {
    let stage = Stage::new(Setup::MANAGED)?;
    let flusher = |name| Spec::stubborn(name).request("memory", "80Mi");
    let leaker = Spec::stubborn("leaker").request("memory", "300Mi");
    let specs = [leaker, flusher("flush-a"), flusher("flush-b"), flusher("flush-c")];
    let (neighbours, [leaker, flushers @ ..]) = Neighbours::start_without_requests(&stage, specs)?;
    leaker.run("take 180")?;
    leaker.drain()?;
    flushers.iter().try_for_each(LabPod::drain)?;
    neighbours.leave(165)?;

    grow(&leaker, 100_000, 3)?;
    neighbours.settle()?;
    flushers.iter().try_for_each(|pod| grow(pod, 55, 25))?;
    flushers.iter().try_for_each(finish)?;
    leaker.await_death(30)?;
    assert_capped(&leaker, "Protect", &["Cause: default/flush-", "and this pod by"])?;
    holds_for("nobody else goes", A_LOOK, || neighbours.are_unharmed())?;
    flushers.iter().try_for_each(assert_spared)
}
