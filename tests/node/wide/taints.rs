//! The gates, `--restore-taint` and the backstop, with a kubelet and the controllers.

use anyhow::Result;
use serde_json::{Value, json};
use xtask::lab::image::BUSYBOX;
use xtask::stage::{NODE, Setup, Spec, Stage};
use xtask::{holds_for, wait_for};

const SETS: &str = "/apis/apps/v1/namespaces/kube-system/daemonsets";

/// Its pod is Ready while the node has the file `/run/lab/ready`.
fn daemon_set() -> Value {
    let labels = json!({"app": "network"});
    let probe = json!({"exec": {"command": ["test", "-e", "/lab/ready"]}, "periodSeconds": 2, "timeoutSeconds": 9, "failureThreshold": 1});
    let pod = json!({
        "hostNetwork": true,
        "terminationGracePeriodSeconds": 1,
        "tolerations": [{"operator": "Exists"}],
        "volumes": [{"name": "lab", "hostPath": {"path": "/run/lab", "type": "DirectoryOrCreate"}}],
        "containers": [{
            "name": "main", "image": BUSYBOX, "command": ["sleep", "9999"], "readinessProbe": probe,
            "volumeMounts": [{"name": "lab", "mountPath": "/lab"}],
        }],
    });
    json!({
        "metadata": {"name": "network"},
        "spec": {"selector": {"matchLabels": labels}, "template": {"metadata": {"labels": labels}, "spec": pod}},
    })
}

#[test]
#[ignore = "needs the lab: cargo xtask matrix"]
fn gates_hold_release_and_restore_the_taint() -> Result<()> {
    let stage = Stage::new(Setup::with_values(&[
        "waitFor={daemonset=kube-system/network,condition=Ready}",
        "restoreTaint=true",
        "restoreTaintAfter=5s",
    ]))?;
    let await_taint = |is_there| {
        wait_for("the taint to change", 90, || Ok(stage.has_startup_taint()? == is_there))
    };
    let open_the_gate =
        || stage.meddle("mkdir -p /run/lab && touch /run/lab/ready", "rm /run/lab/ready");
    stage.add_startup_taint()?;
    stage.lab.api.create(SETS, &daemon_set())?;
    holds_for("the taint stays", 15, || stage.has_startup_taint())?;

    let open = open_the_gate()?;
    await_taint(false)?;
    drop(open);
    await_taint(true)?;
    let _open = open_the_gate()?;
    await_taint(false)?;
    stage.lab.api.delete(&format!("{SETS}/network"), None)?;
    holds_for("uninstalling taints nothing", 20, || Ok(!stage.has_startup_taint()?))
}

#[test]
#[ignore = "needs the lab: cargo xtask matrix"]
fn the_backstop_deletes_only_a_pod_that_the_controller_has_missed() -> Result<()> {
    let stage = Stage::new(Setup::with_values(&["taintEvictionBackstop=true"]))?;
    let intolerant = |name| {
        Spec::obedient(name)
            .spec("tolerations", json!([{"effect": "NoSchedule", "operator": "Exists"}]))
    };
    let [missed, tolerant] = stage.start([intolerant("missed"), Spec::obedient("tolerant")])?;
    let set_taints = |taints| stage.lab.api.patch(NODE, &json!({"spec": {"taints": taints}}));

    stage
        .lab
        .api
        .patch(&missed.path(), &json!({"metadata": {"finalizers": ["example.com/keep"]}}))?;
    let paused = stage.lab.pause("kube-controller-manager")?;
    set_taints(json!([{"key": "example.com/evict", "effect": "NoExecute"}]))?;
    let outcome =
        missed.await_event("TaintEvictionBackstop", 90).and_then(|_| missed.await_death(60));
    set_taints(json!([]))?;
    drop(paused);
    outcome?;
    assert!(
        missed.object()?.unwrap()["status"]["conditions"].to_string().contains("DisruptionTarget")
    );
    assert!(missed.sigterm_at().is_some() && tolerant.is_unharmed()?);
    Ok(())
}
