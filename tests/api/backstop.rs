//! `--taint-eviction-backstop`. This lab has no controller manager, so every pod is "missed".

use std::time::{Duration, Instant};

use anyhow::Result;
use serde_json::{Value, json};
use xtask::proxy::Fault;
use xtask::{holds_for, wait_for};

use crate::scene::{SOON, Scene, first};

const FLAG: &str = "--taint-eviction-backstop";
const EVICT: &str = "example.com/evict=now:NoExecute";
const MARGIN: u64 = 30;

fn create(scene: &Scene, name: &str, spec: Value) -> Result<Value> {
    scene.create_pod(json!({"name": name}), spec)
}

fn tolerating(seconds: Option<u64>) -> Value {
    json!({"tolerations": [
        {"key": "example.com/evict", "value": "now", "effect": "NoExecute", "tolerationSeconds": seconds},
    ]})
}

/// The grace period of the pod's deletion, if it is being deleted.
fn deletion(scene: &Scene, name: &str) -> Result<Option<u64>> {
    Ok(scene.api.get(&scene.pod_path(name))?["metadata"]["deletionGracePeriodSeconds"].as_u64())
}

#[test]
#[ignore = "needs the lab: cargo xtask test"]
fn a_pod_re_created_between_two_taints_is_deleted_and_tolerating_pods_stay() -> Result<()> {
    let scene = Scene::with_taints("backstop", &[])?;
    create(&scene, "web-0", json!({}))?;
    create(&scene, "forever", tolerating(None))?;
    create(&scene, "an-hour", tolerating(Some(3600)))?;
    create(&scene, "briefly", tolerating(Some(5)))?;
    create(&scene, "no-grace", json!({"terminationGracePeriodSeconds": 0}))?;
    let mirror = json!({"name": "mirror", "annotations": {"kubernetes.io/config.mirror": "hash"}});
    scene.create_pod(mirror, json!({}))?;
    let agent = scene.start(FLAG)?;
    agent.await_watches(2)?;

    scene.set_taints(&[EVICT])?;
    std::thread::sleep(Duration::from_secs(5));
    scene.set_taints(&[])?;
    scene.api.delete(&scene.pod_path("web-0"), Some(0))?;
    let new = create(&scene, "web-0", json!({"terminationGracePeriodSeconds": 77}))?;
    let tainted = Instant::now();
    scene.set_taints(&[EVICT])?;

    wait_for("three Events", 5 + MARGIN + SOON, || {
        Ok(scene.events("TaintEvictionBackstop")?.len() == 3)
    })?;
    let names = ["web-0", "no-grace", "briefly", "forever", "an-hour", "mirror"];
    let periods = names.map(|name| deletion(&scene, name).ok());
    assert_eq!(periods, [Some(77), Some(1), Some(30), None, None, None].map(Some));
    let deletes = agent.proxy.sent("delete pods");
    assert_eq!((deletes.len(), agent.metric("backstop_deletes_total")?), (3, 3.0));
    for delete in deletes {
        let tolerated = if delete.target.contains("briefly") { 5 } else { 0 };
        assert!(delete.arrived - tainted >= Duration::from_secs(MARGIN + tolerated), "{delete:?}");
        if delete.target.contains("web-0") {
            let options: Value = serde_json::from_str(&delete.body)?;
            assert_eq!(options["preconditions"]["uid"], new["metadata"]["uid"]);
        }
    }
    Ok(())
}

#[test]
#[ignore = "needs the lab: cargo xtask test"]
fn a_pod_that_takes_the_name_just_before_the_delete_stays() -> Result<()> {
    let scene = Scene::with_taints("backstop-uid", &[EVICT])?;
    create(&scene, "web-0", json!({}))?;
    let rival = scene.clone();
    let hook = first(1, "delete pods", move |_| {
        rival.api.delete(&rival.pod_path("web-0"), Some(0))?;
        create(&rival, "web-0", json!({})).map(|_| Fault::None)
    });
    let agent = scene.start_with(FLAG, hook)?;
    wait_for("the delete", MARGIN + SOON, || Ok(!agent.proxy.sent("delete pods").is_empty()))?;
    std::thread::sleep(Duration::from_secs(5));
    assert_eq!((deletion(&scene, "web-0")?, agent.metric("backstop_deletes_total")?), (None, 0.0));
    Ok(())
}

#[test]
#[ignore = "needs the lab: cargo xtask test"]
fn a_taint_that_went_unseen_deletes_nothing() -> Result<()> {
    let scene = Scene::with_taints("backstop-stale", &[EVICT])?;
    create(&scene, "web-0", json!({}))?;
    let agent = scene.start(FLAG)?;
    agent.await_watches(2)?;
    agent.proxy.stall_watches();
    scene.set_taints(&[])?;
    wait_for("a fresh read", MARGIN + SOON, || Ok(!agent.proxy.sent("get nodes").is_empty()))?;
    holds_for("nothing is deleted", 3, || Ok(agent.proxy.sent("delete pods").is_empty()))?;
    assert_eq!(agent.proxy.sent("get nodes").len(), 1);
    Ok(())
}

#[test]
#[ignore = "needs the lab: cargo xtask test"]
fn a_failed_delete_is_named_and_sent_again() -> Result<()> {
    let scene = Scene::with_taints("backstop-retry", &[EVICT])?;
    create(&scene, "web-0", json!({}))?;
    let refuse = first(2, "delete pods", |_| Ok(Fault::Refuse { status: 500, retry_after: None }));
    let agent = scene.start_with(FLAG, refuse)?;
    scene.await_event("TaintEvictionBackstop", MARGIN + SOON)?;
    assert_eq!(deletion(&scene, "web-0")?, Some(30));
    assert!(agent.log().contains("web-0: HTTP 500"));
    Ok(())
}

#[test]
#[ignore = "needs the lab: cargo xtask test"]
fn a_dry_run_only_reports_and_without_the_flag_nothing_happens() -> Result<()> {
    let scene = Scene::with_taints("backstop-dry", &[EVICT])?;
    create(&scene, "web-0", json!({}))?;
    let _agents = [scene.start("")?, scene.start(&format!("{FLAG} --dry-run"))?];
    let note = scene.await_event("TaintEvictionBackstop", MARGIN + SOON)?;
    assert!(note.starts_with("Dry run"), "{note}");
    holds_for("the pod stays", 3, || Ok(deletion(&scene, "web-0")?.is_none()))?;
    assert_eq!(scene.events("TaintEvictionBackstop")?.len(), 1);
    Ok(())
}

#[test]
#[ignore = "needs the lab: cargo xtask test"]
fn an_answer_that_shows_no_deletion_is_a_failure_and_the_pod_is_marked_first() -> Result<()> {
    let scene = Scene::with_taints("backstop-unconfirmed", &[EVICT])?;
    scene.grant("", "*", "patch")?;
    create(&scene, "web-0", json!({}))?;
    let answer = first(1, "delete pods", |_| Ok(Fault::Answer(json!({"metadata": {}}))));
    let agent = scene.start_with(FLAG, answer)?;
    scene.await_event("TaintEvictionBackstop", MARGIN + SOON)?;
    assert_eq!(
        (deletion(&scene, "web-0")?, agent.metric("backstop_deletes_total")?),
        (Some(30), 1.0)
    );
    assert!(agent.log().contains("the answer shows no deletion"));
    let condition = &scene.api.get(&scene.pod_path("web-0"))?["status"]["conditions"][0];
    assert_eq!(
        [&condition["type"], &condition["reason"]],
        ["DisruptionTarget", "DeletionByTaintManager"]
    );
    Ok(())
}
