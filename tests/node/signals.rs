//! The kubelet's less usual signals, each with a culprit of its own.

use anyhow::Result;
use serde_json::json;
use xtask::stage::{Setup, Spec, Stage};

use crate::record::{assert_capped, assert_spared};

const ALLOCATABLE: &str = "allocatableMemory.available";
/// The reservation makes the pods' cgroup run short long before the node does.
const SETUP: Setup = Setup {
    kubelet_flags: "--eviction-soft= --eviction-soft-grace-period= --system-reserved=memory=900Mi \
        --eviction-hard=memory.available<200Mi,nodefs.inodesFree<98%,imagefs.available<30%,\
        pid.available<96%",
    agent: Some(&[]),
};

#[test]
#[ignore = "needs the lab: cargo xtask matrix"]
fn each_other_signal_ends_the_pod_that_used_it_up() -> Result<()> {
    let stage = Stage::new(SETUP)?;
    let pods = stage.start([
        Spec::stubborn("memory"),
        Spec::stubborn("pids"),
        Spec::stubborn("inodes").empty_dir(json!({})),
        Spec::stubborn("layer"),
        Spec::stubborn("volume").empty_dir(json!({})),
    ])?;
    let [memory, pids, inodes, layer, volume] = &pods;
    // Where images have their own disk, this is more than the layer will hold, but not on imagefs.
    volume.run("file /data/own 500")?;
    pods.iter().try_for_each(|pod| pod.drain())?;

    let left = stage.agent().available(ALLOCATABLE)?;
    memory.begin(&format!("take {}", left - 150))?;
    memory.await_death(30)?;
    inodes.begin("files /data 30000")?;
    layer.begin(&format!("file /big {}", stage.room_above("/var/lib/containerd", 20)?))?;
    pids.begin("spawn 1000")?;

    for (pod, signal) in [
        (memory, ALLOCATABLE),
        (pids, "pid.available"),
        (inodes, "nodefs.inodesFree"),
        (layer, "imagefs.available"),
    ] {
        assert_capped(pod, "Unblock", &[signal])?;
        pod.await_death(30)?;
        pod.await_removal(60)?;
    }
    assert_spared(volume)
}
