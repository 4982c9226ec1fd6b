//! Nodes on which a plain reading would end an innocent drain.

use anyhow::Result;
use serde_json::json;
use xtask::stage::{Setup, Spec, Stage};
use xtask::{holds_for, wait_for};

use crate::record::{assert_capped, assert_spared, await_spared_because};

const DISK: &str = "evictionHard=nodefs.available<20%\\,imagefs.available<20%";
const SETUP: Setup = Setup::agent_alone(&[DISK, "extraArgs={--disk-reclaim-wait=2s}"]);

#[test]
#[ignore = "needs the lab: cargo xtask matrix"]
fn a_layer_that_is_always_full_is_not_taken_for_imagefs() -> Result<()> {
    let stage = Stage::new(SETUP)?;
    let [drain, healthy] = stage.start([Spec::stubborn("drain"), Spec::obedient("healthy")])?;
    let mounts =
        stage.lab.node.sh(&format!("grep ' / / ' /proc/{}/mountinfo", stage.agent().pid()?))?;
    let (_, layers) = mounts.split_once("lowerdir=").unwrap();
    let layer = layers.split([':', ',']).next().unwrap();
    let _full = stage.meddle(
        &format!("mount -t tmpfs -o size=4k none {layer} && fallocate -l 4k {layer}/all"),
        &format!("umount {layer}"),
    )?;
    drain.run("file /own 30")?;
    drain.drain()?;

    holds_for("the drain lives", 8, || drain.keeps_its_grace())?;
    assert!(stage.agent().available("imagefs.available")? > 100);
    assert!(healthy.is_unharmed()?);
    assert_spared(&drain)
}

#[test]
#[ignore = "needs the lab: cargo xtask matrix"]
fn deleted_files_cost_no_other_drain_and_end_their_own_where_they_can_be_seen() -> Result<()> {
    let mut stage = Stage::new(SETUP)?;
    let with_volume = |name| Spec::stubborn(name).empty_dir(json!({}));
    // The healthy pod heads the ranking, since a drain that did would be ended for that alone.
    let [hider, innocent, healthy] = stage.start([
        with_volume("hider"),
        with_volume("innocent").request("ephemeral-storage", "400Mi"),
        Spec::obedient("healthy").empty_dir(json!({})),
    ])?;
    healthy.run("file /data/own 10")?;
    innocent.run("file /data/own 300")?;
    hider.drain()?;
    innocent.drain()?;
    wait_for("the agent to measure the innocent drain", 30, || {
        Ok(stage.agent().metric("terminating_disk_bytes", &[])? > 3e8)
    })?;
    // Blame needs the node measured before the fall, which happens every 5 s.
    std::thread::sleep(std::time::Duration::from_secs(6));
    hider.run(&format!("hide /data/hidden {}", stage.room_above("/", 15)?))?;

    await_spared_because(&stage, &innocent, "usage that no pod accounts for")?;
    holds_for("both live", 6, || Ok(innocent.keeps_its_grace()? && hider.keeps_its_grace()?))?;

    drop(hider);
    stage.set_up(Setup::agent_alone(&[
        DISK,
        "extraArgs={--disk-reclaim-wait=2s}",
        "pressure.countDeletedFiles=true",
    ]))?;
    let [hider] = stage.start([with_volume("seen")])?;
    hider.drain()?;
    std::thread::sleep(std::time::Duration::from_secs(6));
    hider.run(&format!("hide /data/hidden {}", stage.room_above("/", 15)?))?;
    hider.await_death(40)?;
    assert_capped(&hider, "Protect", &["fs.available", "this pod grew"])?;
    holds_for("the innocent drain lives", 3, || innocent.keeps_its_grace())?;
    assert!(healthy.is_unharmed()?);
    Ok(())
}

#[test]
#[ignore = "needs the lab: cargo xtask matrix"]
fn a_drain_is_spared_while_there_is_swap_that_it_may_use() -> Result<()> {
    // Linux 7 may begin to swap with 140 MiB left, and use it all up before a lower threshold is met.
    let stage = Stage::new(Setup::agent_alone(&["minMemAvailable=250Mi"]))?;
    let _swap = stage.add_swap()?;
    let swapping = Spec::stubborn("drain").request("memory", "1000Mi");
    let [drain, healthy] = stage.start([swapping, Spec::obedient("healthy")])?;
    drain.drain()?;

    drain.run("leave 220")?;
    await_spared_because(&stage, &drain, "page cache or swap")?;
    holds_for("the drain lives", 5, || drain.keeps_its_grace())?;

    let oom_kills = stage.oom_kills()?;
    drain.run("rate 30")?;
    drain.begin("take 100000")?;
    drain.await_death(120)?;
    assert_capped(&drain, "", &["MemAvailable"])?;
    assert!(healthy.is_unharmed()? && stage.oom_kills()? == oom_kills);
    Ok(())
}
