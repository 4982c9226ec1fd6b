//! Pods that the kubelet stops although nobody has deleted them.

use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use jiff::Timestamp;
use serde_json::json;
use xtask::stage::{LabPod, NO_PRESSURE, SOFT_PRESSURE, Setup, Spec, Stage};
use xtask::{holds_for, wait_for};

use crate::record::assert_capped;

/// Sets its `activeDeadlineSeconds` to at least this long from now, and returns that moment.
fn expire_in(stage: &Stage, pod: &LabPod, seconds: u64) -> Result<Instant> {
    let object = pod.object()?.context("the pod is gone")?;
    let started: Timestamp = object["status"]["startTime"].as_str().context("no start")?.parse()?;
    let (now, age) = (Instant::now(), Timestamp::now().duration_since(started).as_secs());
    let deadline = json!({"spec": {"activeDeadlineSeconds": age + 1 + seconds as i64}});
    stage.lab.api.patch(&pod.path(), &deadline)?;
    Ok(now + Duration::from_secs(seconds))
}

fn assert_object_stays(pod: &LabPod, phase: &str) -> Result<()> {
    wait_for(&format!("{} to be {phase}", pod.name), 60, || {
        Ok(pod.object()?.is_some_and(|it| it["status"]["phase"] == phase))
    })?;
    assert!(pod.object()?.is_some_and(|it| it["metadata"]["deletionTimestamp"].is_null()));
    Ok(())
}

#[test]
#[ignore = "needs the lab: cargo xtask matrix"]
fn a_job_past_its_deadline_is_capped_like_a_deleted_pod() -> Result<()> {
    let stage = Stage::new(Setup::DEFAULT)?;
    let job = Spec::stubborn("job").request("memory", "1000Mi");
    let [job, healthy] = stage.start([job, Spec::obedient("healthy")])?;
    healthy.run("take 20")?;
    expire_in(&stage, &job, 0)?;
    job.await_sigterm()?;
    job.run(&format!("leave {SOFT_PRESSURE}"))?;

    job.await_death(30)?;
    assert_capped(&job, "Protect", &["soft", "its object stays"])?;
    assert_object_stays(&job, "Failed")?;
    assert!(healthy.is_unharmed()?);
    Ok(())
}

/// Only the agent has a threshold here, and each pod in turn is the one that meets it.
#[test]
#[ignore = "needs the lab: cargo xtask test"]
fn nothing_is_ended_without_the_kubelets_proof() -> Result<()> {
    let stage = Stage::new(Setup::with_values(&["minMemAvailable=700Mi"]))?;
    let probe = json!({"tcpSocket": {"port": 1}, "initialDelaySeconds": 15, "failureThreshold": 1});
    let [job, finished, probed, framed] = stage.start([
        Spec::stubborn("job"),
        Spec::obedient("finished").sidecar(),
        Spec::stubborn("probed")
            .spec("restartPolicy", json!("Always"))
            .container("livenessProbe", probe),
        Spec::stubborn("framed"),
    ])?;
    let press = format!("leave {NO_PRESSURE}");

    // Only a pod that the agent has seen grow is a cause, and it looks once a second.
    let sidecar = finished.sidecar.as_ref().unwrap();
    [&*job, sidecar].iter().try_for_each(|it| it.run("rate 150").map(drop))?;
    job.run(&press)?;
    let deadline = expire_in(&stage, &job, 4)?;
    assert!(job.await_death(60)? > deadline, "it was ended short of its deadline");
    assert_capped(&job, "Unblock", &["MemAvailable"])?;

    sidecar.run(&press)?;
    holds_for("the sidecar lives while the main container does", 2, || Ok(sidecar.is_alive()))?;
    finished.begin("exit")?;
    sidecar.await_death(30)?;
    assert_capped(&finished, "Unblock", &["MemAvailable"])?;
    assert_object_stays(&finished, "Succeeded")?;

    for reason in ["Evicted", "Preempting", "DeadlineExceeded", "Killing"] {
        let forged = json!({
            "metadata": {"generateName": "forged-"},
            "involvedObject": {"kind": "Pod", "namespace": "default", "name": framed.name, "uid": framed.uid},
            "reason": reason,
            "source": {"component": "kubelet", "host": "node1"},
        });
        stage.lab.api.create("/api/v1/namespaces/default/events", &forged)?;
    }
    probed.await_event("Killing", 60)?;
    framed.run("take 250")?;
    probed.run(&press)?;
    holds_for("both live", 5, || Ok(probed.is_alive() && framed.is_alive()))?;
    let met = stage.agent().metric("threshold_met", &[("signal", "MemAvailable")])?;
    assert_eq!((met, stage.agent().metric("terminating_pods", &[])?), (1.0, 0.0));
    // While it still has its object, the kubelet would start the probed pod again.
    stage.clear()
}

#[test]
#[ignore = "needs the lab: cargo xtask matrix"]
fn a_soft_eviction_is_named_and_a_delete_lets_the_agent_end_it() -> Result<()> {
    let stage = Stage::new(crate::not_forgotten::LONG_CAP)?;
    let [slow, healthy] = stage.start([Spec::stubborn("slow"), Spec::obedient("healthy")])?;
    slow.run(&format!("leave {SOFT_PRESSURE}"))?;
    slow.await_event("Evicted", 60)?;
    wait_for("status to name the pod", 60, || {
        let warnings = stage.agent().status()?["warnings"].to_string();
        ensure!(warnings.contains("default/slow heads the kubelet's ranking"), "{warnings}");
        Ok(true)
    })?;
    assert!(slow.is_alive());

    slow.delete()?;
    slow.begin(&format!("leave {}", xtask::stage::HARD_PRESSURE))?;
    slow.await_death(30)?;
    assert_capped(&slow, "Unblock", &[])?;
    assert!(healthy.is_unharmed()?);
    Ok(())
}
