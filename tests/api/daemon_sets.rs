//! The `daemonset=` gate, for an agent that may read the DaemonSet. `gates.rs` has one that may not.

use anyhow::Result;
use serde_json::{Value, json};
use xtask::proxy::Fault;
use xtask::{holds_for, wait_for};

use crate::scene::{FIRST, LAST, OWN, Proxied, SOON, Scene};

const READ: &str = "get daemonsets";
const RESTORE: &str = "--restore-taint --restore-taint-after 1s";

fn start(scene: &Scene, flags: &str) -> Result<Proxied> {
    start_in_form(scene, "", flags)
}

fn start_in_form(scene: &Scene, suffix: &str, flags: &str) -> Result<Proxied> {
    scene.grant("apps", "daemonsets", "get")?;
    scene.start(&format!("--wait-for daemonset={}/cni{suffix} {flags}", scene.name))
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

fn create_pod(scene: &Scene) -> Result<()> {
    let owner = json!({"apiVersion": "apps/v1", "kind": "DaemonSet", "name": "cni", "uid": "u", "controller": true});
    scene.create_pod(json!({"name": "pod", "ownerReferences": [owner]}), json!({})).map(drop)
}

fn create_ready_pod(scene: &Scene) -> Result<()> {
    create_pod(scene)?;
    make_ready(scene)
}

fn join_gpu_pool(scene: &Scene) -> Result<()> {
    scene.api.patch(&scene.node_path(), &json!({"metadata": {"labels": {"pool": "gpu"}}})).map(drop)
}

fn select_every_node(scene: &Scene) -> Result<()> {
    let patch = json!({"spec": {"template": {"spec": {"nodeSelector": null}}}});
    scene.api.patch(&format!("{}/cni", sets(scene)), &patch).map(drop)
}

/// The agent reads again only after it has taken in the answer before.
fn await_reads(agent: &Proxied, count: usize) -> Result<()> {
    wait_for("the DaemonSet to be read", SOON, || Ok(agent.proxy.sent(READ).len() >= count))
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
    // Any one of these would open the gate if it counted as lasting.
    let passing = [
        OWN,
        LAST,
        "node.kubernetes.io/not-ready:NoSchedule",
        "readiness.k8s.io/NetworkReady=pending:NoSchedule",
        "ignore-taint.cluster-autoscaler.kubernetes.io/other:NoSchedule",
        "ebs.csi.aws.com/agent-not-ready:NoExecute",
        "disk.csi.azure.com/agent-not-ready:NoSchedule",
        "node.gardener.cloud/critical-components-not-ready:NoSchedule",
        "tke.cloud.tencent.com/eni-ip-unavailable=true:NoSchedule",
    ];
    let scene = Scene::with_taints("passing-taint", &passing)?;
    install(&scene, json!({}))?;
    let agent = start(&scene, "")?;
    await_reads(&agent, 2)?;
    // Each of these holds the gate even beside a lasting taint.
    for taint in [
        "node.cluster.x-k8s.io/uninitialized:NoSchedule",
        "node.cloudprovider.kubernetes.io/uninitialized=true:NoSchedule",
        "karpenter.sh/unregistered:NoExecute",
    ] {
        scene.set_taints(&[OWN, FIRST, taint])?;
        holds_for(taint, 1, || Ok(scene.taints()? == [OWN, FIRST, taint]))?;
    }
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
    let _agent = start(&scene, RESTORE)?;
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

#[test]
#[ignore = "needs the lab: cargo xtask test"]
fn the_always_form_holds_a_node_whose_label_comes_late() -> Result<()> {
    let scene = Scene::with_taints("late-label", &[OWN])?;
    install(&scene, json!({"nodeSelector": {"pool": "gpu"}}))?;
    let agent = start_in_form(&scene, ":always", "")?;
    agent.await_page("/status", "labels or taints keep it off")?;
    agent.await_page("/status", "/cni:always")?;
    join_gpu_pool(&scene)?;
    create_pod(&scene)?;
    agent.await_page("/status", "is not Ready")?;
    assert!(agent.proxy.sent("patch nodes").is_empty());
    make_ready(&scene)?;
    scene.await_taints(&[], SOON)
}

#[test]
#[ignore = "needs the lab: cargo xtask test"]
fn the_gate_shuts_again_when_the_daemon_set_comes_to_select_the_node() -> Result<()> {
    type Change = fn(&Scene) -> Result<()>;
    for (topic, change) in [("labelled", join_gpu_pool as Change), ("widened", select_every_node)] {
        let scene = Scene::with_taints(topic, &[OWN])?;
        install(&scene, json!({"nodeSelector": {"pool": "gpu"}}))?;
        let _agent = start(&scene, RESTORE)?;
        scene.await_taints(&[], SOON)?;
        change(&scene)?;
        scene.await_taints(&[OWN], SOON)?;
        create_ready_pod(&scene)?;
        scene.await_taints(&[], SOON)?;
    }
    Ok(())
}

#[test]
#[ignore = "needs the lab: cargo xtask test"]
fn a_failed_read_taints_no_node_of_another_pool() -> Result<()> {
    let scene = Scene::with_taints("failed-read", &[OWN])?;
    install(&scene, json!({"nodeSelector": {"pool": "gpu"}}))?;
    scene.grant("apps", "daemonsets", "get")?;
    let (flags, observer) =
        (format!("--wait-for daemonset={}/cni {RESTORE}", scene.name), scene.clone());
    let agent = scene.start_with(&flags, move |request| {
        let fails = request.kind == READ && observer.taints()?.is_empty();
        Ok(if fails { Fault::Refuse { status: 500, retry_after: None } } else { Fault::None })
    })?;
    scene.await_taints(&[], SOON)?;
    await_reads(&agent, agent.proxy.sent(READ).len() + 2)?;
    assert_eq!(agent.proxy.sent("patch nodes").len(), 1);
    Ok(())
}
