//! Each way for a pod to be stuck is named in `status`, in the pod's own Event and in an alert.

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};
use xtask::lab::NODE_NAME;
use xtask::lab::image::BUSYBOX;
use xtask::prometheus::Prometheus;
use xtask::stage::{LabPod, NODE, Setup, Spec, Stage, Undo};
use xtask::{holds_for, wait_for};

const PODS: &str = "/api/v1/namespaces/default/pods";
const REASON: &str = "StuckTerminating";
const HOOK_PORT: u16 = 19_080;

/// A pod, the kind of its first holder, and words from that holder's detail.
struct Stuck<'a>(&'a str, &'a str, &'a str);

/// The kubelet would end these at their grace period, so they are overdue only once it is shortened.
const WHILE_RUNNING: [Stuck; 6] = [
    Stuck("http-hook", "pre-stop-http", "main has an HTTP preStop hook"),
    Stuck("paused", "frozen", "the cgroup of main is frozen"),
    Stuck("hung-shim", "runtime", "the shim of main"),
    Stuck("deaf", "no-signal-handler", "(sleep), the main one of main, has no handler for SIGTERM"),
    Stuck("wrapped", "no-signal-handler", "(sh), the main one of main, has no handler for SIGTERM"),
    Stuck("d-thread", "uninterruptible-sleep", "(helper) of process"),
];

const AFTER_THE_EXIT: [Stuck; 3] = [
    Stuck("network", "sandbox", "its sandbox or network is not torn down"),
    Stuck("mounted", "volumes", "volumes not torn down: data"),
    Stuck("finalized", "finalizer", "the finalizer example.com/keep"),
];

#[test]
#[ignore = "needs the lab: cargo xtask matrix"]
fn each_stuck_pod_explains_itself_even_with_the_runtime_stopped() -> Result<()> {
    let stage = Stage::new(Setup::DEFAULT)?;
    let prometheus = Prometheus::scraping(&stage.lab, &stage.agent().address()?)?;
    let is_firing = || {
        let alert = "ALERTS{alertname='GracecapPodStuck', alertstate='firing'}";
        Ok(!prometheus.query(alert)?.is_empty())
    };
    let _disk = stage.meddle(
        "set -e; mkdir -p /frozen; fallocate -l 8M /frozen.img; busybox mke2fs -F /frozen.img
         mount -t ext4 -o loop /frozen.img /frozen",
        "umount --lazy /frozen; rm /frozen.img",
    )?;
    let _shells = [
        start_shell(&stage, "deaf", "exec sleep 9999", json!({}))?,
        start_shell(&stage, "wrapped", "sleep 9999; true", json!({}))?,
        start_shell(
            &stage,
            "network",
            "trap exit TERM; sleep 9999 & wait",
            json!({"hostNetwork": false, "terminationGracePeriodSeconds": 5,
                "volumes": [{"name": "data", "emptyDir": {}}]}),
        )?,
    ];
    // A few at a time, since the emulated node takes seconds over each.
    await_running(&stage)?;
    let brief = |name| Spec::obedient(name).spec("terminationGracePeriodSeconds", 5.into());
    let hook = json!({"httpGet": {"host": "127.0.0.1", "port": HOOK_PORT}});
    let [http_hook, paused, hung_shim, d_thread] = stage.start([
        Spec::obedient("http-hook").pre_stop(hook),
        Spec::obedient("paused"),
        Spec::obedient("hung-shim"),
        Spec::obedient("d-thread").host_path("frozen", "/frozen"),
    ])?;
    let [mounted, abandoned, _finalized, patient, healthy] = stage.start([
        brief("mounted").empty_dir(json!({})),
        brief("abandoned"),
        brief("finalized").metadata("finalizers", json!(["example.com/keep"])),
        Spec::stubborn("patient"),
        Spec::obedient("healthy"),
    ])?;
    await_running(&stage)?;

    let busy = format!("{}/busy", mounted.data_dir());
    let (paused, hung) = (container_id(&paused)?, container_id(&hung_shim)?);
    let shim = format!("ps -o ppid= $(ctr -n k8s.io task ls | awk '/^{hung}/ {{print $2}}')");
    let shim = stage.lab.node.sh(&shim)?.trim().parse::<u32>()?;
    let _faults = [
        stage.meddle("fsfreeze --freeze /frozen", "fsfreeze --unfreeze /frozen")?,
        stage.meddle(
            &format!("mkdir {busy} && mount -t tmpfs none {busy}"),
            &format!("umount {busy}"),
        )?,
        stage.meddle(
            &format!("ctr -n k8s.io task pause {paused}"),
            &format!("ctr -n k8s.io task resume {paused}"),
        )?,
        stage.meddle(&format!("kill -STOP {shim}"), &format!("kill -CONT {shim}"))?,
        break_the_networks_teardown(&stage)?,
    ];
    http_hook.run(&format!("listen {HOOK_PORT}"))?;
    d_thread.run("aside file /frozen/file 1")?;

    let all = || WHILE_RUNNING.iter().chain(&AFTER_THE_EXIT);
    all().try_for_each(|it| stage.lab.api.delete(&it.path(), None).map(drop))?;
    patient.drain()?;
    wait_for("status to name each holder", 90, || {
        let status = stage.agent().status()?;
        all().try_for_each(|it| it.check(&status))?;
        Stuck("patient", "containers", "containers still running: main").check(&status)?;
        let mut ages = status["candidates"].as_array().into_iter().flatten();
        // The kubelet would soon have been done with a pod that nothing held.
        Ok(ages.all(|it| it["terminatingForSeconds"].as_u64() > Some(15)))
    })?;
    eprintln!("{}", stage.agent().status_text(&[])?);
    wait_for("the gauge to count pods with and without processes", 30, || {
        let held = |kind| stage.agent().metric("held_pods", &[("holder", kind)]);
        Ok([held("no-signal-handler")?, held("sandbox")?, held("kubelet")?] == [2.0, 1.0, 0.0])
    })?;
    assert!(!is_firing()?);

    WHILE_RUNNING.iter().try_for_each(|it| stage.lab.api.delete(&it.path(), Some(10)).map(drop))?;
    for stuck in all() {
        let note = wait_for(stuck.0, 150, || Ok(stage.events(&stuck.path(), REASON)?.pop()))?;
        eprintln!("{}: {note}", stuck.0);
        assert!(note.contains(stuck.2), "{note}");
    }
    for stuck in all() {
        assert_eq!(stage.events(&stuck.path(), REASON)?.len(), 1, "{}", stuck.0);
    }

    let _runtime = stage.meddle("systemctl stop containerd", "systemctl start containerd")?;
    abandoned.delete()?;
    let note = abandoned.await_event(REASON, 150)?;
    assert!(note.contains("the kubelet or the runtime has not acted"), "{note}");
    assert!(!note.contains("Wait"), "{note}");
    assert!(stage.agent().status_text(&[]).is_err(), "kubectl exec works, so the runtime does");
    let described = stage.lab.kubectl()?.args(["describe", "pod", "abandoned"]).output()?.stdout;
    assert!(String::from_utf8(described)?.contains(&note));
    wait_for("the alert to fire", 150, is_firing)?;

    assert_eq!(stage.events(&AFTER_THE_EXIT[0].path(), REASON)?.len(), 1);
    assert_eq!([patient.events(REASON)?, healthy.events(REASON)?].concat(), [""; 0]);
    assert!(patient.keeps_its_grace()? && healthy.is_unharmed()?);
    Ok(())
}

#[test]
#[ignore = "needs the lab: cargo xtask matrix"]
fn a_pod_that_has_exited_and_keeps_what_is_short_is_named_on_the_node() -> Result<()> {
    let stage = Stage::new(Setup::MANAGED)?;
    let [grower] = stage.start([Spec::obedient("grower").request("memory", "500Mi")])?;
    // Each look starts a process among the pods, which is a moment's drift.
    holds_for("an idle node forecasts no shortage", 20, || {
        let nearest = &stage.agent().status()?["nearest"];
        ensure!(nearest["headroom"].is_u64() && nearest["secondsToGo"].is_null(), "{nearest}");
        Ok(true)
    })?;

    let script = "trap exit TERM; dd if=/dev/zero of=/data/file bs=1M count=230; sleep 9999 & wait";
    let main = json!({"name": "main", "image": BUSYBOX, "command": ["sh", "-c", script],
        "volumeMounts": [{"name": "data", "mountPath": "/data"}]});
    let volumes = json!([{"name": "data", "emptyDir": {"medium": "Memory"}}]);
    let room = stage.room()?;
    let spec = json!({"hostNetwork": false, "containers": [main], "volumes": volumes});
    let _holder = start_shell(&stage, "holder", script, spec)?;
    wait_for("the emptyDir to fill", 120, || Ok(stage.room()? <= room - 230))?;
    await_running(&stage)?;
    let _fault = break_the_networks_teardown(&stage)?;
    let holder = Stuck("holder", "sandbox", "its processes are gone");
    stage.lab.api.delete(&holder.path(), None)?;
    wait_for("the pod to exit", 60, || holder.check(&stage.agent().status()?).map(Some))?;

    let earlier = stage.events(NODE, "CannotHelp")?;
    grower.run("rate 30")?;
    grower.run(&format!("take {}", stage.room()? + 20))?;
    let note = wait_for("a Warning on the Node", 60, || {
        Ok(stage.events(NODE, "CannotHelp")?.into_iter().find(|it| !earlier.contains(it)))
    })?;
    eprintln!("{note}");
    assert!(note.contains("default/holder has exited"), "{note}");
    Ok(())
}

impl Stuck<'_> {
    fn path(&self) -> String {
        format!("{PODS}/{}", self.0)
    }

    fn check(&self, status: &Value) -> Result<()> {
        let Self(name, kind, words) = *self;
        let mut candidates = status["candidates"].as_array().into_iter().flatten();
        let holders =
            &candidates.find(|it| it["name"] == name).context(name.to_owned())?["holders"];
        let is_right =
            holders[0]["kind"] == kind && holders[0]["detail"].to_string().contains(words);
        ensure!(is_right, "{name} is not held by {kind}: {holders}");
        Ok(())
    }
}

/// Creates a pod that runs `script`, with `changes` to its spec. It is killed when the `Undo` goes.
fn start_shell(stage: &Stage, name: &str, script: &str, changes: Value) -> Result<Undo> {
    let mut spec = json!({
        "nodeName": NODE_NAME,
        "hostNetwork": true,
        "restartPolicy": "Never",
        "terminationGracePeriodSeconds": 3600,
        "containers": [{"name": "main", "image": BUSYBOX, "command": ["sh", "-c", script]}],
    });
    for (field, value) in changes.as_object().into_iter().flatten() {
        spec[field] = value.clone();
    }
    let pod = stage.lab.api.create(PODS, &json!({"metadata": {"name": name}, "spec": spec}))?;
    let uid = pod["metadata"]["uid"].as_str().context("no UID")?.replace('-', "?");
    let lists = format!("find /sys/fs/cgroup -path '*pod{uid}*' -name cgroup.procs");
    stage.meddle("true", &format!("{lists} -exec cat {{}} + | xargs -r kill -KILL; true"))
}

fn await_running(stage: &Stage) -> Result<()> {
    wait_for("every pod to be reported as running", 120, || {
        Ok(stage.lab.api.list(PODS)?.iter().all(|it| it["status"]["phase"] == "Running"))
    })
}

fn container_id(pod: &LabPod) -> Result<String> {
    let object = pod.object()?.context("the pod is gone")?;
    let id = object["status"]["containerStatuses"][0]["containerID"].as_str();
    Ok(id.and_then(|it| it.strip_prefix("containerd://")).context("no container")?.into())
}

fn break_the_networks_teardown(stage: &Stage) -> Result<Undo> {
    stage.meddle(
        r#"set -e; cd /usr/lib/cni; mv bridge bridge.real
           printf '#!/bin/sh\n[ $CNI_COMMAND != DEL ] && exec $0.real\n' >bridge; chmod +x bridge"#,
        "mv /usr/lib/cni/bridge.real /usr/lib/cni/bridge",
    )
}
