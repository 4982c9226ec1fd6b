//! Which kills are worth their cost: what the kubelet alone does, and what the settings change.

use anyhow::Result;
use xtask::stage::{Setup, Spec, Stage};
use xtask::{holds_for, wait_for};

use crate::neighbours::{A_LOOK, Neighbours, leave};
use crate::record::{assert_capped, assert_spared};
use crate::stand_ins::{fill_and_drain, steady};
use crate::stateful::redis_keeps_every_key;

/// Six drains flush within their requests, while a healthy pod that heads the ranking leaks.
fn every_drain_finishes(setup: Setup) -> Result<()> {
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
fn the_kubelet_alone_lets_all_six_drains_finish() -> Result<()> {
    every_drain_finishes(Setup::MANAGED.without_agent())
}

#[test]
#[ignore = "needs the lab: cargo xtask matrix"]
fn the_kubelet_alone_lets_redis_keep_every_key() -> Result<()> {
    redis_keeps_every_key(Setup::MANAGED.without_agent())
}

/// Each test's setting has no bearing on the other's scene.
const SETTINGS: Setup =
    Setup::MANAGED.and_values(&["standIns=false", "statelessSelector=app=runner"]);

#[test]
#[ignore = "needs the lab: cargo xtask matrix"]
fn with_stand_ins_off_the_kubelet_evicts_a_web_pod() -> Result<()> {
    let stage = Stage::new(SETTINGS)?;
    let (neighbours, [drain]) = Neighbours::start(&stage, [steady()])?;
    fill_and_drain(&drain)?;
    neighbours.leave(9)?;
    holds_for("nobody is ended", A_LOOK, || drain.keeps_its_grace())?;
    neighbours.leave(-30)?;
    neighbours.await_eviction()?;
    assert_spared(&drain)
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
