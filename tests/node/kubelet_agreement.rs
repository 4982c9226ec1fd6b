//! The agent sees the node as the kubelet does.

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};
use xtask::stage::{CAP, LabPod, SOFT_PRESSURE, Setup, Spec, Stage};
use xtask::{holds_for, wait_for};

use crate::record::assert_spared;

#[test]
#[ignore = "needs the lab: cargo xtask test"]
fn readings_agree_with_the_kubelets_within_two_percent() -> Result<()> {
    let stage = Stage::new(Setup::DEFAULT)?;
    let [steady] = stage.start([Spec::obedient("steady")])?;
    steady.run("take 200")?;
    // The kubelet's figures are cached, and may be from before the pod took its memory.
    wait_for("the readings to agree", 60, || {
        let (status, summary) = (stage.agent().status()?, stage.kubelet().summary()?);
        let node = &summary["node"];
        let signal = |name| Ok::<_, anyhow::Error>(&named(&status["signals"], name)?["available"]);
        let all_pods = named(&node["systemContainers"], "pods")?;
        let pod = stage.kubelet().pod_stats(&steady)?;
        let free_pids = node["rlimit"]["maxpid"].as_i64().zip(node["rlimit"]["curproc"].as_i64());
        let free_pids = free_pids.map(|(most, used)| most - used).into();
        for (name, kubelets) in [
            ("memory.available", &node["memory"]["availableBytes"]),
            ("allocatableMemory.available", &all_pods["memory"]["availableBytes"]),
            ("nodefs.available", &node["fs"]["availableBytes"]),
            ("nodefs.inodesFree", &node["fs"]["inodesFree"]),
            ("imagefs.available", &node["runtime"]["imageFs"]["availableBytes"]),
            ("imagefs.inodesFree", &node["runtime"]["imageFs"]["inodesFree"]),
            ("pid.available", &free_pids),
        ] {
            agree(name, signal(name)?, kubelets)?;
        }
        let usage = &named(&status["ranking"], "steady")?["usage"];
        agree("the pod's memory", usage, &pod["memory"]["workingSetBytes"]).map(Some)
    })
}

#[test]
#[ignore = "needs the lab: cargo xtask matrix"]
fn the_ranking_is_the_kubelets_and_a_drain_that_is_not_to_blame_keeps_its_grace() -> Result<()> {
    let stage = Stage::new(Setup::DEFAULT)?;
    let asking = |name, request| Spec::obedient(name).request("memory", request);
    let (specs, sizes): (Vec<_>, Vec<u64>) = [
        // Together they must leave the node above its soft threshold until all are measured.
        (Spec::obedient("cause").priority("low"), 10),
        (Spec::stubborn("drain"), 90),
        (asking("far-over", "10Mi"), 40),
        (asking("just-over", "40Mi"), 50),
        (asking("over-high", "5Mi").priority("high"), 60),
        (asking("under-low", "100Mi").priority("low"), 10),
        (asking("just-under", "40Mi").limit("memory", "100Mi"), 20),
        (asking("far-under", "200Mi"), 30),
        (asking("under-high", "30Mi").priority("high"), 10),
        // Each of these has a place of its own by 1.33's sums, by 1.34's, or by its spec.
        (asking("meshed", "10Mi").sidecar().sidecar_request("memory", "70Mi"), 30),
        (
            asking("pod-level", "5Mi").spec("resources", json!({"requests": {"memory": "150Mi"}})),
            45,
        ),
        (asking("resized", "2Mi"), 56),
    ]
    .into_iter()
    .unzip();
    let pods = stage.start_all(&specs)?;
    for (pod, size) in pods.iter().zip(&sizes) {
        pod.run(&format!("take {size}"))?;
    }
    let [cause, drain, others @ ..] = &pods[..] else { unreachable!() };
    drain.drain()?;
    if stage.lab.version.as_str() >= "1.33" {
        defer_a_resize(&stage, &others[others.len() - 1])?;
    }
    for (pod, size) in pods.iter().zip(&sizes) {
        stage.kubelet().await_measuring(pod, *size)?;
    }

    cause.run(&format!("leave {SOFT_PRESSURE}"))?;
    let status = stage.agent().status()?;
    let ranking = status["ranking"].as_array().unwrap().iter();
    let ours: Vec<_> = ranking.filter_map(|pod| pod["name"].as_str()).collect();
    cause.await_death(60)?;
    assert!(cause.sigterm_at().is_some(), "the kubelet evicts with SIGTERM");
    // The kubelet also ranks pods that it will not evict, such as the agent's.
    let kubelets = stage.kubelet().last_ranking()?;
    let kubelets: Vec<_> = kubelets.iter().filter_map(|pod| pod.strip_prefix("default/")).collect();
    assert_eq!(ours, kubelets);
    assert_eq!(ours.len(), pods.len());

    cause.await_event("Evicted", 30)?;
    holds_for("the drain lives", CAP.as_secs() + 2, || Ok(drain.is_alive()))?;
    assert_spared(drain)?;
    assert!(others.iter().all(|pod| pod.is_alive()));
    Ok(())
}

/// The node could hold the new request, but not beside the other pods.
fn defer_a_resize(stage: &Stage, pod: &LabPod) -> Result<()> {
    let path = "/spec/containers/0/resources/requests/memory";
    let patch = json!([{"op": "replace", "path": path, "value": "1200Mi"}]);
    stage.lab.api.patch(&format!("{}/resize", pod.path()), &patch)?;
    wait_for("the resize to be deferred", 60, || {
        Ok(pod
            .object()?
            .is_some_and(|it| it["status"]["conditions"].to_string().contains("Deferred")))
    })
}

fn named<'a>(list: &'a Value, name: &str) -> Result<&'a Value> {
    let found = list.as_array().into_iter().flatten().find(|item| item["name"] == name);
    found.with_context(|| format!("no {name} in {list}"))
}

fn agree(what: &str, agents: &Value, kubelets: &Value) -> Result<()> {
    let ratio = agents.as_f64().zip(kubelets.as_f64()).map(|(ours, theirs)| ours / theirs);
    let close = ratio.is_some_and(|ratio| (ratio - 1.0).abs() <= 0.02);
    ensure!(close, "{what} is {agents} for the agent and {kubelets} for the kubelet");
    Ok(())
}
