//! The taint goes, and goes again, when nothing is wrong.

use std::process::Command;

use anyhow::Result;
use serde_json::Value;
use xtask::agent::DEFAULT_TAINT;
use xtask::process::Run;
use xtask::{holds_for, wait_for};

use crate::scene::{BINARY, FIRST, LAST, OWN, SOON, Scene};

#[test]
#[ignore = "needs the lab: cargo xtask test"]
fn goes_under_each_effect_and_again_when_put_back() -> Result<()> {
    let scene = Scene::new("effects")?;
    let mut agent = scene.start_directly("")?;
    scene.await_taints(&[FIRST, LAST], SOON)?;
    for effect in ["NoSchedule", "PreferNoSchedule", "NoExecute"] {
        scene.set_taints(&[FIRST, &format!("{DEFAULT_TAINT}=any:{effect}"), LAST])?;
        scene.await_taints(&[FIRST, LAST], SOON)?;
    }
    wait_for("an Event each", SOON, || Ok(scene.events("StartupTaintRemoved")?.len() == 4))?;
    assert_eq!((agent.get("/readyz")?.status, agent.get("/healthz")?.status), (200, 200));
    assert_eq!(agent.metric("taint_held")?, 0.0);
    assert_eq!(agent.terminate()?.code(), Some(0));
    assert_eq!(agent.logged("message", "stopping").len(), 1);
    Ok(())
}

#[test]
#[ignore = "needs the lab: cargo xtask test"]
fn several_taints_go_in_one_patch_and_other_effects_stay() -> Result<()> {
    let taints = ["a:NoSchedule", FIRST, "b:NoSchedule", "a:NoExecute", "b:NoExecute", LAST, OWN];
    let scene = Scene::with_taints("several", &taints)?;
    let agent = scene.start("--taint a --taint b:NoExecute")?;
    scene.await_taints(&[FIRST, "b:NoSchedule", LAST, OWN], SOON)?;
    let note = scene.await_event("StartupTaintRemoved", SOON)?;
    assert!(note.contains("a:NoSchedule, a:NoExecute, b:NoExecute"), "{note}");
    assert_eq!(agent.node_verbs(), ["list", "patch"]);
    Ok(())
}

#[test]
#[ignore = "needs the lab: cargo xtask test"]
fn an_idle_agent_asks_for_nothing_and_still_removes_a_late_taint() -> Result<()> {
    let scene = Scene::with_taints("idle", &[FIRST, LAST])?;
    let agent = scene.start("--restore-taint --taint-eviction-backstop")?;
    agent.await_watches(2)?;
    let before = agent.proxy.requests().len();
    holds_for("no request is made", 90, || Ok(agent.proxy.requests().len() == before))?;
    assert_eq!(agent.logged("level", "WARN"), [] as [Value; 0]);

    scene.set_taints(&[FIRST, LAST, OWN])?;
    scene.await_taints(&[FIRST, LAST], SOON)
}

#[test]
#[ignore = "needs the lab: cargo xtask test"]
fn waits_for_a_node_that_is_missing_and_follows_one_that_is_re_created() -> Result<()> {
    const NOT_READY: &str = "node.kubernetes.io/not-ready:NoSchedule";
    let scene = Scene::without_node("missing")?;
    let agent = scene.start("")?;
    agent.await_page("/readyz", &format!("there is no Node {}", scene.name))?;
    assert_eq!(agent.get("/readyz")?.status, 503);

    for _ in 0..2 {
        let node = scene.create_node(&[OWN, FIRST])?;
        scene.await_taints(&[FIRST, NOT_READY], SOON)?;
        wait_for("an Event about this very Node", SOON, || {
            let events = scene.events("StartupTaintRemoved")?;
            Ok(events.iter().any(|event| event["regarding"]["uid"] == node["metadata"]["uid"]))
        })?;
        scene.api.delete(&scene.node_path(), None)?;
    }
    Ok(())
}

#[test]
#[ignore = "needs the lab: cargo xtask test"]
fn a_timeout_names_the_blocker_once_and_keeps_the_taint() -> Result<()> {
    let scene = Scene::new("timeout-keep")?;
    let agent = scene.start("--wait-for condition=Fit --taint-timeout 1s")?;
    let note = scene.await_event("StartupTaintTimeout", SOON)?;
    assert!(note.contains("condition=Fit"), "{note}");
    holds_for("the taint stays", 3, || Ok(scene.taints()? == [FIRST, OWN, LAST]))?;
    assert_eq!(scene.events("StartupTaintTimeout")?.len(), 1);
    assert!(agent.metric("taint_held")? == 1.0 && agent.metric("taint_wait_seconds")? >= 1.0);

    let address = agent.address()?;
    let status = Command::new(BINARY).arg("status").env("GRACECAP_LISTEN", address).read()?;
    assert!(status.contains("blocker: gate condition=Fit is not open"), "{status}");

    scene.set_condition("Fit", "True")?;
    scene.await_taints(&[FIRST, LAST], SOON)
}
