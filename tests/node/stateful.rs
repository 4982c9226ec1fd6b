//! A stateful drain is treated no worse than the kubelet treats a running pod, and no better.

use std::time::Instant;

use anyhow::Result;
use xtask::stage::{Setup, Spec, Stage, images};
use xtask::{holds_for, wait_for};

use crate::kubelets_choice::LOOK;
use crate::neighbours::{A_LOOK, Neighbours, leave};
use crate::record::{assert_capped, assert_spared, await_spared_because};

/// At 15 ms for each key, its last save takes over 30 s.
const REDIS: &str = "exec redis-server --port $0 --protected-mode no --dir /data --save '3600 1' \
    --enable-debug-command yes --rdb-key-save-delay 15000";

pub fn redis_keeps_every_key(setup: Setup) -> Result<()> {
    let stage = Stage::new(setup)?;
    stage.lab.node.import(&images::redis()?)?;
    let _data = stage.meddle("mkdir -p /srv/redis", "rm -r /srv/redis")?;
    let (neighbours, []) = Neighbours::start(&stage, [])?;
    let spec = Spec::obedient("redis").script(images::REDIS, REDIS).host_path("data", "/srv/redis");
    let (redis, set) = stage.start_stateful_set(spec.guaranteed("200Mi"))?;
    for command in ["DEBUG POPULATE 100 old", "SAVE", "DEBUG POPULATE 2000 new 49000"] {
        assert_eq!(redis.ask(command)?, "+OK");
    }

    neighbours.leave(60)?;
    stage.scale(&set, 0)?;
    wait_for("Redis to begin its save", 30, || {
        stage.lab.node.sh("ls /srv/redis/temp-*.rdb").map(Some)
    })?;
    neighbours.leave(-30)?;
    wait_for("a pod to go", 60, || Ok(!redis.is_alive() || !neighbours.are_unharmed()?))?;
    let outlived_a_web_pod = redis.is_alive();
    if outlived_a_web_pod {
        neighbours.await_eviction()?;
    }
    neighbours.grower.run("give 1000")?;
    redis.await_removal(120)?;

    stage.scale(&set, 1)?;
    let again = stage.pod_of("redis")?;
    let keys = wait_for("Redis to load its file", 120, || {
        Ok(Some(again.ask("DBSIZE")?).filter(|answer| !answer.starts_with("-LOADING")))
    })?;
    again.ask("CONFIG SET save ''")?;
    stage.clear()?;
    again.await_death(30)?;
    assert_eq!(keys, ":2100");
    assert!(outlived_a_web_pod, "the save was over before the kubelet acted");
    assert_eq!(redis.events("GracePeriodCapped")?, [""; 0]);
    if setup.agent.is_some() {
        await_spared_because(&stage, &redis, "stateful")?;
    }
    Ok(())
}

#[test]
#[ignore = "needs the lab: cargo xtask test"]
fn redis_keeps_every_key_while_a_neighbour_grows_past_the_threshold() -> Result<()> {
    redis_keeps_every_key(Setup::MANAGED)
}

#[test]
#[ignore = "needs the lab: cargo xtask test"]
fn one_that_heads_the_ranking_is_ended_a_look_after_the_threshold_is_met() -> Result<()> {
    let stage = Stage::new(Setup::MANAGED)?;
    let (neighbours, []) = Neighbours::start(&stage, [])?;
    let (database, set) = stage.start_stateful_set(Spec::stubborn("database"))?;
    stage.scale(&set, 0)?;
    database.await_sigterm()?;
    database.run("rate 60")?;
    leave(&stage, &database, 9)?;
    holds_for("it keeps its grace", A_LOOK / 2, || database.keeps_its_grace())?;
    stage.kubelet().await_measuring(&database, 100)?;

    let before_pressure = Instant::now();
    database.begin("take 39")?;
    assert!(database.await_death(30)? - before_pressure >= LOOK);
    assert_capped(&database, "Unblock", &["hard", "allocatableMemory.available"])?;
    assert!(neighbours.are_unharmed()?);
    Ok(())
}

#[test]
#[ignore = "needs the lab: cargo xtask matrix"]
fn a_pod_that_its_stateful_set_has_left_behind_is_still_stateful() -> Result<()> {
    let stage = Stage::new(Setup::MANAGED)?;
    let (neighbours, []) = Neighbours::start_without_requests(&stage, [])?;
    let spec = Spec::stubborn("orphan").request("memory", "560Mi").host_path("data", "/var/tmp");
    let (orphan, set) = stage.start_stateful_set(spec)?;
    stage.lab.api.send("DELETE", &format!("{set}?propagationPolicy=Orphan"), None)?;
    wait_for("the pod to lose its owner", 60, || {
        Ok(orphan.object()?.is_some_and(|pod| pod["metadata"]["ownerReferences"].is_null()))
    })?;
    orphan.drain()?;
    orphan.run("rate 40")?;
    leave(&stage, &orphan, -30)?;
    neighbours.await_eviction()?;
    assert_spared(&orphan)?;
    await_spared_because(&stage, &orphan, "stateful")
}
