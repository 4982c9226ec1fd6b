//! Pods that do not end the usual way.

use anyhow::Result;
use serde_json::json;
use xtask::stage::{SOFT_PRESSURE, Setup, Spec, Stage};
use xtask::{holds_for, wait_for};

use crate::record::{assert_capped, assert_spared};

/// A critical pod holds the memory, so the kubelet would hang on every one of the others.
#[test]
#[ignore = "needs the lab: cargo xtask matrix"]
fn each_awkward_pod_is_ended_but_no_critical_or_static_one() -> Result<()> {
    const FINALIZERS: [&str; 1] = ["example.com/keep"];
    let stage = Stage::new(Setup::DEFAULT)?;
    let (mirror, _manifest) = stage.start_static(Spec::stubborn("static"))?;
    // Without a finalizer the kubelet would replace the deleted mirror at once.
    stage.lab.api.patch(&mirror.path(), &json!({"metadata": {"finalizers": FINALIZERS}}))?;
    let [critical, victims @ ..] = stage.start([
        Spec::stubborn("critical").critical(),
        Spec::stubborn("sidecar").sidecar(),
        Spec::stubborn("exec-hook").hung_pre_stop(),
        Spec::stubborn("init").initializing(),
        Spec::stubborn("tmpfs").empty_dir(json!({"medium": "Memory"})),
        Spec::stubborn("finalizer").metadata("finalizers", json!(FINALIZERS)),
        Spec::stubborn("evicted"),
    ])?;
    let [sidecar, exec_hook, init, tmpfs, finalizer, evicted] = &victims;
    tmpfs.run("file /data/own 20")?;
    evicted.evict()?;
    for pod in [&critical, &mirror, sidecar, exec_hook, init, tmpfs, finalizer] {
        pod.delete()?;
    }
    critical.run(&format!("leave {SOFT_PRESSURE}"))?;

    // They go one at a time, each with its own cap.
    for pod in &victims {
        pod.await_death(120)?;
        assert_capped(pod, "Unblock", &["soft"])?;
    }
    // The kubelet had not yet signalled these two, so the agent gave them time to clean up.
    for process in [sidecar.sidecar.as_ref().unwrap(), exec_hook] {
        let died_at = process.await_death(10)?;
        let notice = process.sigterm_at().map(|sigterm_at| (died_at - sigterm_at).as_secs_f64());
        assert!(notice > Some(1.0), "SIGKILL came {notice:?} s after SIGTERM");
    }
    for pod in [sidecar, exec_hook, init, tmpfs, evicted] {
        pod.await_removal(60)?;
    }
    let mounted = format!("! grep {} /proc/mounts", tmpfs.uid);
    wait_for("the tmpfs to be released", 30, || stage.lab.node.sh(&mounted).map(Some))?;
    assert_eq!(finalizer.object()?.unwrap()["metadata"]["finalizers"], json!(FINALIZERS));
    // Its cgroup is not named for its UID, so living on does not prove the exemption.
    assert_eq!(stage.agent().candidate(&mirror)?["verdict"], "exempt");
    assert!(mirror.is_alive() && mirror.sigterm_at().is_none());
    assert_eq!(mirror.events("GracePeriodCapped")?, [""; 0]);
    assert_spared(&critical)
}

#[test]
#[ignore = "needs the lab: cargo xtask matrix"]
fn a_force_deleted_pod_is_ended_and_a_new_pod_of_its_name_is_not() -> Result<()> {
    let stage = Stage::new(Setup::DEFAULT)?;
    let [old] = stage.start([Spec::stubborn("twin")])?;
    old.drain()?;
    stage.lab.api.delete(&old.path(), Some(0))?;
    let [new] = stage.start([Spec::obedient("twin")])?;
    assert!(old.object()?.is_none() && old.is_alive(), "a force delete ends no process");

    old.run(&format!("leave {SOFT_PRESSURE}"))?;
    old.await_death(30)?;
    assert_capped(&old, "Protect", &[])?;
    holds_for("the new pod is unharmed", 5, || new.is_unharmed())?;
    assert_eq!(new.events("GracePeriodCapped")?, [""; 0]);
    Ok(())
}
