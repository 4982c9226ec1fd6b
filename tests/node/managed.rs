//! The kubelet that most people run: hard thresholds alone, and a memory reserve.

use anyhow::{Context, Result};
use serde_json::json;
use xtask::lab::image;
use xtask::stage::scene::{Harm, Run, Scene};
use xtask::stage::{Setup, Spec, Stage};
use xtask::{holds_for, wait_for};

use crate::record::{assert_capped, assert_spared};

const ALLOCATABLE: &str = "allocatableMemory.available";

/// The size that follows `words` in an Event's note.
fn mib_after(note: &str, words: &str) -> Result<f64> {
    let (_, rest) = note.split_once(words).with_context(|| format!("no {words:?} in: {note}"))?;
    let unit = rest.trim_start_matches(|it: char| it == '.' || it.is_numeric());
    let number: f64 = rest[..rest.len() - unit.len()].parse()?;
    let power =
        ["Ki", "Mi", "Gi"].iter().position(|it| unit.starts_with(it)).map_or(0, |it| it + 1);
    Ok(number * 1024_f64.powi(power as i32 - 2))
}

fn the_drain_alone_is_ended(scene: Scene, signal: &str) -> Result<()> {
    let stage = Stage::new(scene.setup())?;
    let mut run = Run::prepare(&stage, scene, Vec::new())?;
    run.begin()?;
    assert_eq!(run.finish()?, Harm::default());
    assert_capped(&run.drain, "Protect", &["hard", signal, "falling", "this pod grew"])?;
    if let Some(rate) = scene.rate() {
        // The agent's own reading at the kill, so no clock and no slow node comes into it.
        let note = run.drain.await_event("GracePeriodCapped", 1)?;
        let left = mib_after(&note, " is ")? - mib_after(&note, "threshold of ")?;
        let most = if scene == Scene::Disk { 4.0 } else { 1.0 };
        assert!(left <= most * rate, "the drain lost {:.1} s that it could have had", left / rate);
    }
    Ok(())
}

#[test]
#[ignore = "needs the lab: cargo xtask test"]
fn no_bystander_is_lost_to_disk() -> Result<()> {
    the_drain_alone_is_ended(Scene::Disk, "fs.available")
}

#[test]
#[ignore = "needs the lab: cargo xtask test"]
fn no_bystander_is_lost_to_slow_memory() -> Result<()> {
    the_drain_alone_is_ended(Scene::Slow, ALLOCATABLE)
}

#[test]
#[ignore = "needs the lab: cargo xtask matrix"]
fn no_bystander_is_lost_to_brisk_memory() -> Result<()> {
    the_drain_alone_is_ended(Scene::Brisk, ALLOCATABLE)
}

#[test]
#[ignore = "needs the lab: cargo xtask test"]
fn no_bystander_is_lost_to_flat_out_memory() -> Result<()> {
    the_drain_alone_is_ended(Scene::FlatOut, ALLOCATABLE)
}

#[test]
#[ignore = "needs the lab: cargo xtask matrix"]
fn with_no_reserve_a_leaking_drain_goes_before_a_pod_of_lower_priority() -> Result<()> {
    the_drain_alone_is_ended(Scene::HighPriority, "MemAvailable")
}

#[test]
#[ignore = "needs the lab: cargo xtask matrix"]
fn a_node_that_is_steady_just_above_its_threshold_ends_nobody() -> Result<()> {
    let stage = Stage::new(Setup::MANAGED)?;
    let run = Run::prepare(&stage, Scene::Slow, Vec::new())?;
    run.drain.drain()?;
    run.drain.run("rate 40")?;
    run.drain.run(&format!("take {}", run.room()? - 32))?;
    holds_for("the drain lives", 21, || run.drain.keeps_its_grace())?;
    let above = run.room()?;
    assert!((16..48).contains(&above), "the node was {above} MiB above its threshold");
    assert_spared(&run.drain)?;

    run.drain.begin("take 100000")?;
    run.drain.await_death(30)?;
    assert_eq!(run.finish()?, Harm::default());
    assert_capped(&run.drain, "Protect", &["this pod grew"])
}

#[test]
#[ignore = "needs the lab: cargo xtask matrix"]
fn when_image_collection_cures_the_disk_no_drain_is_ended() -> Result<()> {
    const KEPT: &str = "docker.io/lab/pause:1 docker.io/lab/busybox:1";
    let stage = Stage::new(Setup::with_flags(
        "--eviction-hard=nodefs.available<10% --eviction-soft= --eviction-soft-grace-period= \
         --minimum-image-ttl-duration=0s",
    ))?;
    // The kubelet will remove every image that no container uses, and there is no registry.
    let _images = stage.meddle(
        &format!("ctr -n k8s.io images export /run/kept.tar {KEPT}"),
        "ctr -n k8s.io images import /run/kept.tar && rm /run/kept.tar",
    )?;
    let files = tempfile::tempdir()?;
    std::fs::write(files.path().join("unused"), "")?;
    stage.lab.node.import(&image::archive("lab/unused:1", files.path(), &[])?)?;
    let drain = Spec::stubborn("drain").request("ephemeral-storage", "1000Mi").empty_dir(json!({}));
    let [drain, healthy] = stage.start([drain, Spec::obedient("healthy")])?;
    drain.run("file /data/own 400")?;
    drain.drain()?;

    // Growing the unpacked layer is much quicker than loading a large image.
    let layer = "/var/lib/containerd/*overlayfs/snapshots/*/fs/unused";
    let size = stage.room_above("/", 7)?;
    let _layer =
        stage.meddle(&format!("fallocate -l {size}M {layer}"), &format!("rm -f {layer}"))?;
    wait_for("the kubelet to collect the image", 60, || Ok(stage.room_above("/", 10)? > 0))?;
    holds_for("the drain lives", 20, || drain.keeps_its_grace())?;
    assert_spared(&drain)?;
    assert!(healthy.is_unharmed()?);
    Ok(())
}
