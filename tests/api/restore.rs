//! `--restore-taint`.

use std::fs;
use std::time::Duration;

use anyhow::Result;
use serde_json::json;
use xtask::holds_for;
use xtask::proxy::Fault;

use crate::scene::{FIRST, LAST, OWN, SOON, Scene, first};

const FLAGS: &str = "--wait-for condition=Fit --restore-taint --restore-taint-after 1s";

#[test]
#[ignore = "needs the lab: cargo xtask test"]
fn comes_back_as_no_schedule_and_goes_again() -> Result<()> {
    let scene = Scene::with_taints("restore", &["a:NoExecute"])?;
    scene.set_condition("Fit", "True")?;
    let _agent = scene.start(&format!("{FLAGS} --taint a:NoExecute,b"))?;
    scene.await_taints(&[], SOON)?;
    scene.set_condition("Fit", "False")?;
    scene.await_taints(&["a:NoSchedule", "b:NoSchedule"], SOON)?;
    let note = scene.await_event("StartupTaintRestored", SOON)?;
    assert!(note.contains("condition=Fit"), "{note}");
    scene.set_condition("Fit", "True")?;
    scene.await_taints(&[], SOON)
}

#[test]
#[ignore = "needs the lab: cargo xtask test"]
fn restoring_loses_no_taint_that_lands_just_before_it() -> Result<()> {
    let scene = Scene::with_taints("restore-race", &[])?;
    scene.set_condition("Fit", "True")?;
    let rival = scene.clone();
    let hook = first(1, "patch nodes", move |_| rival.set_taints(&[FIRST]).map(|()| Fault::None));
    let agent = scene.start_with(FLAGS, hook)?;
    agent.await_page("/status", r#""open":true"#)?;
    scene.set_condition("Fit", "False")?;
    scene.await_taints(&[FIRST, OWN], SOON)?;
    assert_eq!(agent.node_verbs(), ["list", "patch", "get", "patch"]);
    Ok(())
}

#[test]
#[ignore = "needs the lab: cargo xtask test"]
fn a_rolling_update_taints_nothing_even_with_a_gate_shut() -> Result<()> {
    let scene = Scene::new("restore-update")?;
    scene.set_condition("Fit", "True")?;
    let mut old = scene.start(FLAGS)?;
    scene.await_taints(&[FIRST, LAST], SOON)?;
    assert!(old.terminate()?.success());
    scene.set_condition("Fit", "False")?;
    let new = scene.start(FLAGS)?;
    new.await_page("/status", "the condition is False")?;
    holds_for("the Node stays untainted", 4, || Ok(scene.taints()? == [FIRST, LAST]))
}

#[test]
#[ignore = "needs the lab: cargo xtask test"]
fn a_taint_removed_on_timeout_does_not_flap() -> Result<()> {
    let scene = Scene::with_taints("restore-timeout", &[FIRST, LAST])?;
    scene.set_condition("Fit", "True")?;
    let agent = scene.start(&format!("{FLAGS} --taint-timeout 2s --on-taint-timeout remove"))?;
    agent.await_page("/status", r#""open":true"#)?;
    scene.set_condition("Fit", "False")?;
    scene.await_event("StartupTaintTimeout", SOON)?;
    let note = scene.await_event("StartupTaintRemoved", SOON)?;
    assert!(note.contains("on timeout, although gate condition=Fit"), "{note}");
    holds_for("the Node stays untainted", 5, || Ok(scene.taints()? == [FIRST, LAST]))?;
    assert_eq!((agent.writes("restored")?, agent.writes("removed")?), (1.0, 1.0));
    Ok(())
}

#[test]
#[ignore = "needs the lab: cargo xtask test"]
fn a_node_that_has_just_rebooted_is_tainted_while_a_gate_is_shut() -> Result<()> {
    // The seconds since the machine booted. Its Node is 4 s old.
    for (uptime, expected) in [(0, &[OWN][..]), (300, &[])] {
        let scene = Scene::with_taints(&format!("reboot-{uptime}"), &[])?;
        let status = json!({"status": {"nodeInfo": {"bootID": "this-boot"}}});
        scene.api.patch(&format!("{}/status", scene.node_path()), &status)?;
        let host = tempfile::tempdir()?;
        fs::create_dir_all(host.path().join("proc/sys/kernel/random"))?;
        fs::write(host.path().join("proc/sys/kernel/random/boot_id"), "this-boot\n")?;
        fs::write(host.path().join("proc/uptime"), format!("{uptime}.5 9.0\n"))?;
        std::thread::sleep(Duration::from_secs(4));

        let agent = scene.start(&format!(
            "--wait-for condition=Fit --restore-taint --host-root={}",
            host.path().display()
        ))?;
        agent.await_page("/status", "no such condition")?;
        scene.await_taints(expected, 20)?;
        holds_for("it stays so", 2, || Ok(scene.taints()? == expected))?;
        scene.set_condition("Fit", "True")?;
        scene.await_taints(&[], SOON)?;
    }
    Ok(())
}
