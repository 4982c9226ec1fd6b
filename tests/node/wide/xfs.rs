//! XFS preallocates space ahead of a file that is appended to, in steps that double.

use std::time::Instant;

use anyhow::{Result, ensure};
use serde_json::json;
use xtask::holds_for;
use xtask::stage::{Setup, Spec, Stage};

use crate::neighbours::A_LOOK;
use crate::record::{assert_capped, assert_spared};
use crate::writers::{AGENT_ALONE, Bystanders, LOCAL, leave, within_its_request};

fn on_xfs(setup: Setup) -> Result<Stage> {
    let stage = Stage::new(setup)?;
    let kind = stage.lab.node.sh("stat --file-system --format=%T /var/lib/kubelet")?;
    ensure!(kind.trim() == "xfs", "this test needs a node that was started with --xfs");
    Ok(stage)
}

#[test]
#[ignore = "needs the lab: cargo xtask matrix"]
fn an_appender_is_ended_just_before_the_step_that_would_pass_the_threshold() -> Result<()> {
    let stage = on_xfs(Setup::MANAGED)?;
    let writers = [within_its_request("fits"), within_its_request("overflows")];
    let (bystanders, writers) = Bystanders::start(&stage, &writers)?;
    let [fits, overflows] = &writers[..] else { unreachable!() };
    let pressure = stage.kubelet().pressure_changes()?;

    // Its last step, to 256 MiB, leaves less room than any margin that is sized by such steps.
    fits.drain()?;
    let ballast = leave(&stage, 295)?;
    fits.run("write /data/fill 200 10")?;
    assert_spared(fits)?;
    fits.begin("exit")?;
    fits.await_removal(60)?;
    drop(ballast);

    overflows.drain()?;
    let _ballast = leave(&stage, 480)?;
    let began = Instant::now();
    overflows.begin("write /data/fill 600 10")?;
    let written = (overflows.await_death(90)? - began).as_secs_f64() * 10e6 / f64::from(1 << 20);
    eprintln!("it was ended with {written:.0} MiB written");
    assert!(written > 200.0);
    assert_capped(overflows, "Protect", &["within a margin of", "this pod is appending", "XFS"])?;
    bystanders.assert_unharmed()?;
    assert_eq!(stage.kubelet().pressure_changes()?, pressure, "the node was tainted");
    Ok(())
}

#[test]
#[ignore = "needs the lab: cargo xtask matrix"]
fn a_limit_is_passed_by_what_is_written_and_not_by_what_is_preallocated() -> Result<()> {
    let stage = on_xfs(Setup::MANAGED)?;
    let limited = Spec::stubborn("drain").empty_dir(json!({"sizeLimit": "100Mi"}));
    let [drain, healthy] = stage.start([limited, Spec::obedient("healthy")])?;
    drain.drain()?;
    // From 64 MiB on, the file takes up 128.
    drain.run("write /data/fits 90 5")?;
    assert_spared(&drain)?;
    drain.begin("write /data/excess 90 5")?;
    drain.await_death(30)?;
    assert_capped(&drain, "Limit", &[])?;
    assert!(healthy.is_unharmed()?);
    Ok(())
}

#[test]
#[ignore = "needs the lab: cargo xtask matrix"]
fn a_step_in_a_host_path_is_blamed_on_its_writer_alone() -> Result<()> {
    let stage = on_xfs(AGENT_ALONE)?;
    let drains =
        ["overwriter", "local"].map(|name| within_its_request(name).host_path("local", LOCAL));
    let (bystanders, drains) = Bystanders::start(&stage, &drains)?;
    let [overwriter, local] = &drains[..] else { unreachable!() };
    overwriter.run("write /data/own 20 50")?;
    overwriter.drain()?;
    overwriter.run("keep-overwriting /data/own 20")?;
    let _ballast = leave(&stage, 200)?;

    // A daemon's file passes the threshold with its step to 256 MiB.
    stage.lab.node.sh(&format!(
        "for _ in $(seq 40); do head -c 5M /dev/zero; sleep 0.4; done >{LOCAL}/own; rm {LOCAL}/own"
    ))?;
    // Clones make files larger too, and nobody writes them.
    stage.lab.node.sh(&format!(
        "cd {LOCAL}; head -c 10M /dev/zero >0; for n in $(seq 20); do cp --reflink 0 $n; sleep 0.4; done"
    ))?;
    let charged = stage.agent().candidate(overwriter)?["diskBytes"].as_u64();
    assert!(charged.is_some_and(|bytes| bytes < 40 << 20), "it is charged with {charged:?}");
    holds_for("the overwriter lives", A_LOOK, || overwriter.keeps_its_grace())?;
    assert_spared(overwriter)?;
    overwriter.begin("exit")?;
    overwriter.await_removal(60)?;

    local.drain()?;
    local.begin("write /local/fill 250 5")?;
    local.await_death(60)?;
    assert_capped(local, "Protect", &["within a margin of", "this pod is appending"])?;
    bystanders.assert_unharmed()
}

#[test]
#[ignore = "needs the lab: cargo xtask matrix"]
fn a_file_that_is_larger_than_the_free_space_is_not_expected_to_double() -> Result<()> {
    let stage = on_xfs(Setup::MANAGED)?;
    let writer =
        Spec::stubborn("large").request("ephemeral-storage", "1000Mi").empty_dir(json!({}));
    let (bystanders, writers) = Bystanders::start(&stage, &[writer])?;
    let large = &writers[0];
    let pressure = stage.kubelet().pressure_changes()?;
    large.drain()?;

    // With 512 MiB taken there are 170 to go, and under 512 free. XFS then takes steps of 32.
    let _ballast = leave(&stage, 512 + 170)?;
    let began = Instant::now();
    large.begin("write /data/fill 900 15")?;
    let written = (large.await_death(120)? - began).as_secs_f64() * 15e6 / f64::from(1 << 20);
    eprintln!("it was ended with {written:.0} MiB written");
    assert!(written > 560.0);
    assert_capped(large, "Protect", &["within a margin of"])?;
    bystanders.assert_unharmed()?;
    assert_eq!(stage.kubelet().pressure_changes()?, pressure, "the node was tainted");
    Ok(())
}
