//! Which kills are worth their cost: a node drain beside a leak, and a pod that counts as stateless.

use anyhow::Result;
use xtask::stage::{Setup, Spec, Stage};
use xtask::{holds_for, wait_for};

use crate::neighbours::{A_LOOK, leave};
use crate::record::{assert_capped, assert_spared};
use crate::stand_ins::SETTINGS;

/// Six drains flush within their requests, while a healthy pod that heads the ranking leaks.
pub fn every_drain_finishes(setup: Setup) -> Result<()> {
    const FLUSH_SECONDS: u64 = 26;
    let stage = Stage::new(setup)?;
    let drains = (0..6).map(|n| Spec::stubborn(&format!("drain-{n}")).request("memory", "60Mi"));
    let others = [
        Spec::obedient("leaker"),
        Spec::obedient("ballast").request("memory", "200Mi"),
        Spec::obedient("web"),
    ];
    let pods = stage.start_all(&Vec::from_iter(others.into_iter().chain(drains)))?;
    let [leaker, ballast, web, drains @ ..] = &pods[..] else { unreachable!() };
    leaker.run("take 200")?;
    web.run("take 20")?;
    for drain in drains {
        drain.run("take 25")?;
        drain.run("rate 1")?;
    }
    leaker.run("rate 2.5")?;
    leave(&stage, ballast, 70)?;
    holds_for("the node is steady", 2 * A_LOOK, || Ok(leaker.is_alive()))?;
    let oom_kills = stage.oom_kills()?;

    drains.iter().try_for_each(|drain| drain.delete())?;
    for drain in drains {
        drain.await_sigterm()?;
    }
    leaker.begin("take 100000")?;
    drains.iter().try_for_each(|drain| drain.begin(&format!("take {FLUSH_SECONDS}")))?;
    // The first answer to come is that of the flush.
    let flushes = drains.iter().filter(|drain| drain.run("look").is_ok()).count();
    assert_eq!(flushes, drains.len(), "not every drain finished its flush");
    drains.iter().try_for_each(assert_spared)?;
    leaker.await_event("Evicted", 30)?;
    assert!(web.is_unharmed()? && ballast.is_unharmed()? && stage.oom_kills()? == oom_kills);
    Ok(())
}

#[test]
#[ignore = "needs the lab: cargo xtask matrix"]
fn in_a_node_drain_the_leaker_is_evicted_and_all_six_drains_finish() -> Result<()> {
    every_drain_finishes(Setup::MANAGED)
}

#[test]
#[ignore = "needs the lab: cargo xtask matrix"]
fn a_stateful_sets_pod_is_ended_as_the_cause_only_if_it_counts_as_stateless() -> Result<()> {
    let stage = Stage::new(SETTINGS)?;
    let web = stage.start(["web-a", "web-b", "web-c"].map(Spec::obedient))?;
    for pod in &web {
        pod.run("take 65")?;
    }
    // Within its request, so that the kubelet ranks it last.
    let start_leak = |name| {
        let (pod, set) =
            stage.start_stateful_set(Spec::stubborn(name).request("memory", "560Mi"))?;
        stage.scale(&set, 0)?;
        pod.await_sigterm()?;
        pod.run("rate 25")?;
        pod.begin(&format!("take {}", stage.room()? + 30))?;
        anyhow::Ok(pod)
    };

    let runner = start_leak("runner")?;
    runner.await_death(90)?;
    assert_capped(&runner, "Protect", &["hard", "allocatableMemory.available"])?;
    runner.await_removal(60)?;
    assert!(web.iter().all(|pod| pod.is_alive()));

    let database = start_leak("database")?;
    let lost = || web.iter().find(|pod| !pod.is_alive());
    wait_for("the kubelet to evict a web pod", 90, || Ok(lost()))?.await_event("Evicted", 30)?;
    assert_spared(&database)
}
