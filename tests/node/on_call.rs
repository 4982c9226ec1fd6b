//! What the operator on call is told: that the agent cannot help, and why a pod is stuck.

use anyhow::{Result, ensure};
use serde_json::json;
use xtask::prometheus::Prometheus;
use xtask::stage::{NODE, Setup, Spec, Stage};
use xtask::wait_for;

use crate::record::assert_spared;

const SETUP: Setup = Setup::agent_alone(&[
    "evictionHard=nodefs.available<10%",
    "excludeSelector={cnpg.io/cluster,strimzi.io/kind=Kafka}",
]);

#[test]
#[ignore = "needs the lab: cargo xtask matrix"]
fn an_excluded_database_that_fills_the_disk_brings_a_warning_and_an_alert() -> Result<()> {
    let stage = Stage::new(SETUP)?;
    let prometheus = Prometheus::scraping(&stage.lab, &stage.agent().address()?)?;
    let is_firing = || {
        let alert = "ALERTS{alertname='GracecapCannotHelp', alertstate='firing'}";
        Ok(!prometheus.query(alert)?.is_empty())
    };
    let labels = json!({"cnpg.io/cluster": "orders"});
    let database = Spec::stubborn("database").metadata("labels", labels).empty_dir(json!({}));
    let [database, healthy] = stage.start([database, Spec::obedient("healthy")])?;
    database.drain()?;
    wait_for("a scrape", 30, || Ok(!prometheus.query("gracecap_cannot_help")?.is_empty()))?;
    assert!(!is_firing()?);

    let earlier = stage.events(NODE, "CannotHelp")?;
    let warnings = || {
        let notes = stage.events(NODE, "CannotHelp")?;
        anyhow::Ok(Vec::from_iter(notes.into_iter().filter(|note| !earlier.contains(note))))
    };
    stage.fill_disk(&database, 5)?;
    let note = wait_for("a Warning on the Node", 60, || Ok(warnings()?.pop()))?;
    assert!(note.contains("default/database is exempt"), "{note}");
    wait_for("the alert to fire", 30, is_firing)?;

    // root may use the blocks that the filesystem reserves, so those must go too.
    let full = stage.meddle("fallocate -l 3G /all; cat /dev/zero >/rest; true", "rm /all /rest")?;
    assert!(stage.agent().status_text(&[]).is_err(), "kubectl exec works, so the disk is not full");
    let table = stage.agent().get_forwarded("/status.txt")?;
    drop(full);
    for text in ["default/database", "exempt", "--exclude-selector=cnpg.io/cluster"] {
        assert!(table.contains(text), "no {text} in:\n{table}");
    }

    assert_eq!(warnings()?.len(), 1);
    assert!(healthy.is_unharmed()?);
    assert_spared(&database)
}

#[test]
#[ignore = "needs the lab: cargo xtask test"]
fn status_names_what_holds_each_of_seven_stuck_pods() -> Result<()> {
    let stage = Stage::new(SETUP)?;
    let _disk = stage.meddle(
        "set -e; mkdir -p /frozen; fallocate -l 8M /frozen.img; busybox mke2fs -F /frozen.img
         mount -t ext4 -o loop /frozen.img /frozen",
        "umount --lazy /frozen; rm /frozen.img",
    )?;
    let [slow, hooked, sleeping, finalized, blocked, mounted, hurried, healthy] = stage.start([
        Spec::stubborn("slow"),
        Spec::obedient("hooked").hung_pre_stop(),
        Spec::obedient("sleeping").pre_stop(json!({"sleep": {"seconds": 90}})),
        Spec::obedient("finalized").metadata("finalizers", json!(["example.com/keep"])),
        Spec::stubborn("blocked").host_path("frozen", "/frozen"),
        Spec::obedient("mounted").empty_dir(json!({})),
        Spec::stubborn("hurried"),
        Spec::obedient("healthy"),
    ])?;
    let busy = format!("{}/busy", mounted.data_dir());
    let _stuck = stage.meddle(
        &format!("fsfreeze --freeze /frozen && mkdir {busy} && mount -t tmpfs none {busy}"),
        &format!("fsfreeze --unfreeze /frozen; umount {busy}"),
    )?;
    blocked.begin("file /frozen/file 1")?;
    let expected = [
        (&slow, "containers", "main"),
        (&hooked, "pre-stop-hook", "main"),
        (&sleeping, "pre-stop-sleep", "to go"),
        (&finalized, "finalizer", "example.com/keep"),
        (&blocked, "uninterruptible-sleep", "workload"),
        (&mounted, "volumes", "data"),
        (&hurried, "ignored-period", "ended"),
    ];
    expected.iter().try_for_each(|(pod, ..)| pod.delete())?;
    hurried.await_sigterm()?;
    stage.lab.api.delete(&hurried.path(), Some(1))?;

    wait_for("status to name each holder", 60, || {
        let status = stage.agent().status()?;
        let candidates = status["candidates"].as_array().unwrap();
        for (pod, kind, detail) in expected {
            let candidate = candidates.iter().find(|it| it["uid"] == *pod.uid);
            let first = candidate.map(|it| it["holders"][0].clone()).unwrap_or_default();
            let is_right = first["kind"] == kind && first["detail"].to_string().contains(detail);
            ensure!(is_right, "{} is not held by {kind}: {candidate:?}", pod.name);
        }
        // The kubelet would soon have been done with a pod that nothing held.
        Ok(candidates.iter().all(|it| it["terminatingForSeconds"].as_u64() > Some(15)))
    })?;
    eprintln!("{}", stage.agent().status_text(&[])?);
    assert!(healthy.is_unharmed()?);
    assert_spared(&slow)
}
