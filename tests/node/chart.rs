//! The release from install to uninstall.

use anyhow::Result;
use serde_json::json;
use xtask::process::Run;
use xtask::stage::{NO_PRESSURE, Setup, Spec, Stage};
use xtask::{holds_for, wait_for};

use crate::record::assert_spared;

#[test]
#[ignore = "needs the lab: cargo xtask test"]
fn install_removes_the_taint_and_pins_no_volume_and_uninstall_leaves_nothing() -> Result<()> {
    let mut stage = Stage::new(Setup::NO_AGENT)?;
    // Its tmpfs is mounted before the agent starts, and so is in the agent's copy of /var/lib.
    let [earlier] =
        stage.start([Spec::obedient("earlier").empty_dir(json!({"medium": "Memory"}))])?;
    stage.add_startup_taint()?;
    stage.set_up(Setup::DEFAULT)?;
    wait_for("the taint to go", 30, || Ok(!stage.has_startup_taint()?))?;

    let mounts = format!("/proc/{}/mountinfo", stage.agent().pid()?);
    let agent_sees_it = format!("grep {} {mounts}", earlier.uid);
    stage.lab.node.sh(&agent_sees_it)?;
    earlier.delete()?;
    earlier.await_removal(60)?;
    let released = format!("! {agent_sees_it} && ! test -e {}", earlier.data_dir());
    wait_for("the volume to be released", 30, || stage.lab.node.sh(&released).map(Some))?;

    let objects = |stage: &Stage| {
        let kinds = "daemonsets,serviceaccounts,clusterroles,clusterrolebindings,\
            validatingadmissionpolicies,validatingadmissionpolicybindings";
        let selector = "--selector=app.kubernetes.io/instance=gracecap";
        stage.lab.kubectl()?.args(["get", kinds, selector, "--all-namespaces", "-o=name"]).read()
    };
    assert!(objects(&stage)?.lines().count() >= 6);
    stage.set_up(Setup::NO_AGENT)?;
    assert_eq!(objects(&stage)?, "");
    Ok(())
}

#[test]
#[ignore = "needs the lab: cargo xtask matrix"]
fn a_dry_run_ends_nothing_and_an_upgrade_from_it_does() -> Result<()> {
    // A high threshold leaves the node well enough to start the next agent.
    let mut stage = Stage::new(Setup::with_values(&["dryRun=true", "minMemAvailable=700Mi"]))?;
    let [hog, healthy] = stage.start([Spec::stubborn("hog"), Spec::obedient("healthy")])?;
    hog.drain()?;
    hog.run(&format!("leave {NO_PRESSURE}"))?;
    let note = hog.await_event("GracePeriodCapDryRun", 30)?;
    assert!(note.contains("MemAvailable"), "{note}");
    holds_for("the pod lives", 3, || Ok(hog.is_alive()))?;
    assert_spared(&hog)?;

    stage.set_up(Setup::with_values(&["minMemAvailable=700Mi"]))?;
    hog.await_death(30)?;
    hog.await_event("GracePeriodCapped", 30)?;
    assert!(healthy.is_unharmed()?);
    Ok(())
}

#[test]
#[ignore = "needs the lab: cargo xtask test"]
fn the_whole_program_is_locked_in_memory() -> Result<()> {
    let stage = Stage::new(Setup::DEFAULT)?;
    let pid = stage.agent().pid()?;
    let number =
        |script: String| Ok::<u64, anyhow::Error>(stage.lab.node.sh(&script)?.trim().parse()?);
    let locked = number(format!("grep VmLck /proc/{pid}/status | tr -dc 0-9"))? * 1024;
    let program = number(format!("stat -L -c %s /proc/{pid}/exe"))?;
    // The file's section headers are not mapped.
    assert!(locked >= program - 8192, "{locked} bytes of {program} are locked");
    // A pod may lock 8 MiB. This fails while there is still room to make the program smaller.
    assert!(locked <= 13 << 19, "{locked} bytes are locked, which is over 6.5 MiB");
    assert!(!stage.agent().get("/readyz")?.contains("locked-memory"));
    Ok(())
}
