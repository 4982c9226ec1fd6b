//! Terminating pods that take the node's disk, or more than their share of it.

use std::time::{Duration, Instant};

use anyhow::Result;
use serde_json::json;
use xtask::stage::{Setup, Spec, Stage};
use xtask::wait_for;

use crate::record::{assert_capped, assert_spared};

const RECLAIM_WAIT: Duration = Duration::from_secs(20);

#[test]
#[ignore = "needs the lab: cargo xtask matrix"]
fn an_empty_dir_that_fills_the_disk_ends_its_pod_and_no_other() -> Result<()> {
    let stage = Stage::new(Setup::DEFAULT)?;
    let [hog, small, healthy] = stage.start([
        Spec::stubborn("hog").empty_dir(json!({})),
        Spec::stubborn("small").empty_dir(json!({})),
        Spec::obedient("healthy"),
    ])?;
    small.run("file /data/own 5")?;
    small.drain()?;
    hog.drain()?;
    // Until the kubelet has measured the volume, it would blame another pod.
    stage.fill_disk(&hog, 40)?;
    wait_for("the kubelet to measure the emptyDir", 60, || {
        let stats = stage.kubelet().pod_stats(&hog)?;
        Ok(stats["ephemeral-storage"]["usedBytes"].as_u64() > Some(100 << 20))
    })?;

    let before_pressure = Instant::now();
    stage.fill_disk(&hog, 3)?;
    let lived = hog.await_death(50)? - before_pressure;
    assert!(lived < RECLAIM_WAIT, "the pod that was writing got the reclaim wait: {lived:?}");
    hog.await_removal(60)?;
    assert_capped(&hog, "Unblock", &["hard", "fs.available"])?;
    stage.lab.node.sh(&format!("! test -e {}", hog.data_dir()))?;
    stage.await_end_of("DiskPressure")?;
    assert_spared(&small)?;
    assert!(healthy.is_unharmed()?);
    Ok(())
}

#[test]
#[ignore = "needs the lab: cargo xtask test"]
fn a_pod_over_its_limit_is_ended_but_not_for_links_mounts_or_a_sidecars_limit() -> Result<()> {
    let stage = Stage::new(Setup::DEFAULT)?;
    let limited = json!({"sizeLimit": "20Mi"});
    let [volume, layer, linked, meshed] = stage.start([
        Spec::stubborn("volume").empty_dir(limited.clone()),
        Spec::stubborn("layer").limit("ephemeral-storage", "20Mi"),
        Spec::stubborn("linked").empty_dir(limited),
        Spec::stubborn("meshed")
            .limit("ephemeral-storage", "500Mi")
            .sidecar()
            .sidecar_limit("ephemeral-storage", "20Mi"),
    ])?;
    linked.run("file /data/own 5")?;
    // Kubelets before 1.37 do not enforce this limit.
    meshed.sidecar.as_ref().unwrap().run("file /big 30")?;
    for pod in [&volume, &layer, &linked, &meshed] {
        pod.drain()?;
    }
    let dir = linked.data_dir();
    let _mounts = stage.meddle(
        &format!(
            "set -e; mkdir -p /var/tmp/outside; fallocate -l 40M /var/tmp/outside/big; cd {dir}
             ln -s /var/tmp/outside link; ln -s ../../../../../../../tmp/outside/big relative
             mkdir bind other; mount --bind /var/tmp/outside bind
             mount -t tmpfs none other; fallocate -l 40M other/big"
        ),
        &format!("umount {dir}/bind {dir}/other; rm -r /var/tmp/outside"),
    )?;
    volume.run("file /data/big 40")?;
    layer.run("file /big 40")?;

    for pod in [&volume, &layer] {
        pod.await_death(60)?;
        pod.await_removal(60)?;
        assert_capped(pod, "Limit", &[])?;
    }
    for (pod, mib) in [(&linked, 5), (&meshed, 30)] {
        assert_spared(pod)?;
        let candidate = stage.agent().candidate(pod)?;
        assert_eq!(
            candidate["diskBytes"].as_u64().map(|bytes| bytes >> 20),
            Some(mib),
            "{candidate}"
        );
    }
    Ok(())
}
