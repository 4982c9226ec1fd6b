//! The `daemonset=` gate, for an agent that may read the DaemonSet. `gates.rs` has one that may not.

use anyhow::Result;
use serde_json::{Value, json};
use xtask::holds_for;

use crate::scene::{FIRST, LAST, OWN, Proxied, SOON, Scene};

fn start(scene: &Scene, flags: &str) -> Result<Proxied> {
    scene.grant("apps", "daemonsets", "get")?;
    scene.start(&format!("--wait-for daemonset={}/cni {flags}", scene.name))
}

fn sets(scene: &Scene) -> String {
    format!("/apis/apps/v1/namespaces/{}/daemonsets", scene.name)
}

fn install(scene: &Scene, mut pod: Value) -> Result<()> {
    let labels = json!({"app": "cni"});
    pod["containers"] = json!([{"name": "main", "image": "none"}]);
    let spec = json!({"selector": {"matchLabels": labels}, "template": {"metadata": {"labels": labels}, "spec": pod}});
    scene.api.create(&sets(scene), &json!({"metadata": {"name": "cni"}, "spec": spec})).map(drop)
}

fn create_ready_pod(scene: &Scene) -> Result<()> {
    let owner = json!({"apiVersion": "apps/v1", "kind": "DaemonSet", "name": "cni", "uid": "u", "controller": true});
    scene.create_pod(json!({"name": "pod", "ownerReferences": [owner]}), json!({}))?;
    make_ready(scene)
}

fn make_ready(scene: &Scene) -> Result<()> {
    let now = jiff::Timestamp::now().round(jiff::Unit::Second)?;
    let ready = json!({"type": "Ready", "status": "True", "lastTransitionTime": now});
    let status = format!("{}/status", scene.pod_path("pod"));
    scene.api.patch(&status, &json!({"status": {"conditions": [ready]}})).map(drop)
}

#[test]
#[ignore = "needs the lab: cargo xtask test"]
fn a_node_that_the_daemon_set_is_not_meant_for_is_released_once_it_exists() -> Result<()> {
    let scene = Scene::with_taints("other-pool", &[OWN])?;
    let agent = start(&scene, "")?;
    agent.await_page("/status", "there is no such DaemonSet")?;
    assert_eq!(scene.taints()?, [OWN]);
    install(&scene, json!({"nodeSelector": {"pool": "gpu"}}))?;
    scene.await_taints(&[], SOON)
}

#[test]
#[ignore = "needs the lab: cargo xtask test"]
fn only_a_taint_that_stays_shows_that_the_daemon_set_is_not_meant_for_the_node() -> Result<()> {
    const PASSING: &str = "node.kubernetes.io/not-ready:NoSchedule";
    let scene = Scene::with_taints("passing-taint", &[OWN, PASSING, LAST])?;
    install(&scene, json!({}))?;
    let agent = start(&scene, "")?;
    agent.await_page("/status", r#""open":false"#)?;
    assert!(agent.proxy.sent("patch nodes").is_empty());
    scene.set_taints(&[OWN, FIRST])?;
    scene.await_taints(&[FIRST], SOON)
}

#[test]
#[ignore = "needs the lab: cargo xtask test"]
fn uninstalling_the_daemon_set_strands_no_node() -> Result<()> {
    let scene = Scene::with_taints("uninstalled", &[OWN])?;
    install(&scene, json!({}))?;
    create_ready_pod(&scene)?;
    let _agent = start(&scene, "--restore-taint --restore-taint-after 1s")?;
    scene.await_taints(&[], SOON)?;
    scene.api.delete(&scene.pod_path("pod"), Some(0))?;
    scene.await_taints(&[OWN], SOON)?;
    scene.api.delete(&format!("{}/cni", sets(&scene)), None)?;
    scene.await_taints(&[], SOON)?;
    holds_for("the Node stays untainted", 4, || Ok(scene.taints()?.is_empty()))
}

#[test]
#[ignore = "needs the lab: cargo xtask test"]
fn a_pod_that_was_ready_on_an_earlier_node_of_the_name_opens_nothing() -> Result<()> {
    let scene = Scene::without_node("earlier-node")?;
    install(&scene, json!({}))?;
    create_ready_pod(&scene)?;
    std::thread::sleep(std::time::Duration::from_secs(2));
    scene.create_node(&[])?;
    scene.set_taints(&[OWN])?;
    let agent = start(&scene, "")?;
    agent.await_page("/status", "was Ready on an earlier Node")?;
    assert_eq!(scene.taints()?, [OWN]);
    make_ready(&scene)?;
    scene.await_taints(&[], SOON)
}
