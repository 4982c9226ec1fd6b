//! A squeeze takes a drain's page cache, and harms nobody.

use anyhow::{Context, Result};
use xtask::stage::{LabPod, Setup, Spec, Stage};
use xtask::{holds_for, wait_for};

use crate::page_cache::reader;
use crate::record::assert_spared;

/// The kubelet has no thresholds, and 400 MiB of cache meet the agent's.
const SETUP: Setup = Setup::agent_alone(&["evictionHard=memory.available<900Mi"]);

#[test]
#[ignore = "needs the lab: cargo xtask matrix"]
fn a_squeeze_swaps_nothing_out() -> Result<()> {
    let stage = Stage::new(SETUP)?;
    let _swap = stage.add_swap()?;
    let [drain, healthy] =
        stage.start([reader(Spec::stubborn("drain")), Spec::obedient("healthy")])?;
    drain.run("take 150")?;
    squeeze(&stage, &drain)?;
    assert_eq!(read(&stage, &drain, "cat memory.swap.current")?, "0");
    assert_eq!(read(&stage, &drain, "cat memory.swap.max")?, "max", "a limit was left behind");
    assert!(healthy.is_unharmed()?);
    Ok(())
}

#[test]
#[ignore = "needs the lab: cargo xtask matrix"]
fn a_squeeze_leaves_the_program_that_a_healthy_pod_shares() -> Result<()> {
    let stage = Stage::new(SETUP)?;
    let _program = stage.meddle(
        "mkdir /srv/shared && dd if=/dev/zero of=/srv/shared/program bs=1M count=60 oflag=direct",
        "rm -r /srv/shared",
    )?;
    let specs = [reader(Spec::stubborn("drain")), Spec::obedient("healthy")];
    let [drain, healthy] = stage.start(specs.map(|it| it.host_path("shared", "/srv/shared")))?;
    // A page counts for the pod that read it first, as the older pod of a rollout has.
    drain.run("keep-mapped /shared/program")?;
    healthy.run("keep-mapped /shared/program")?;
    let before = count(&stage, &healthy, "file")?;
    squeeze(&stage, &drain)?;
    let read_again = count(&stage, &healthy, "file")?.saturating_sub(before) >> 20;
    eprintln!("the healthy pod read {read_again} of 60 MiB again");
    assert!(read_again <= 6);
    Ok(())
}

#[test]
#[ignore = "needs the lab: cargo xtask matrix"]
fn a_squeeze_takes_a_large_mapped_file_and_the_drain_lives() -> Result<()> {
    let stage = Stage::new(SETUP)?;
    let [drain, healthy] =
        stage.start([reader(Spec::stubborn("drain")), Spec::obedient("healthy")])?;
    drain.run("file /data/mapped 450")?;
    drain.run("reread /data/mapped")?;
    drain.run("map /data/mapped")?;
    drain.drain()?;
    wait_for("the squeeze", 30, || Ok(count(&stage, &drain, "file")? < 200 << 20))?;
    holds_for("both live", 8, || Ok(drain.is_alive() && healthy.is_alive()))?;
    assert_spared(&drain)
}

/// Has `drain` fill its cache, and returns a while after that has gone.
fn squeeze(stage: &Stage, drain: &LabPod) -> Result<()> {
    drain.run("file /data/own 400")?;
    drain.run("reread /data/own")?;
    drain.drain()?;
    wait_for("the squeeze", 30, || Ok(count(stage, drain, "file")? < 150 << 20))?;
    holds_for("the drain lives", 5, || Ok(drain.is_alive()))?;
    assert_spared(drain)
}

fn count(stage: &Stage, pod: &LabPod, field: &str) -> Result<u64> {
    let line = read(stage, pod, &format!("grep '^{field} ' memory.stat"))?;
    Ok(line.rsplit(' ').next().context("no number")?.parse()?)
}

/// Runs `command` in the pod's cgroup.
fn read(stage: &Stage, pod: &LabPod, command: &str) -> Result<String> {
    let name = pod.uid.replace('-', "_");
    let script = format!("cd /sys/fs/cgroup/kubepods.slice/*/*{name}.slice && {command}");
    Ok(stage.lab.node.sh(&script)?.trim().into())
}
