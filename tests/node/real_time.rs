//! The kill, and nothing else, goes ahead of the pods, and only while a drain is at risk.

use anyhow::Result;
use xtask::stage::{NO_PRESSURE, Setup, Spec, Stage};
use xtask::{holds_for, wait_for};

use crate::record::assert_capped;

const REFUSAL: &str = "running at ordinary priority";
const HURRIED: &str = "killer SCHED_RR|SCHED_RESET_ON_FORK\nrelease SCHED_RR|SCHED_RESET_ON_FORK";

#[test]
#[ignore = "needs the lab: cargo xtask matrix"]
fn two_threads_run_in_real_time_while_a_drain_is_at_risk() -> Result<()> {
    let stage = Stage::new(Setup::with_values(&["minMemAvailable=700Mi"]))?;
    assert!(!stage.agent().log()?.contains(REFUSAL));
    assert_a_drain_is_ended(&stage, HURRIED)?;
    wait_for("ordinary priority", 30, || Ok(real_time_threads(&stage)?.is_empty().then_some(())))
}

#[test]
#[ignore = "needs the lab: cargo xtask matrix"]
fn real_time_that_is_refused_or_turned_off_costs_no_kill_and_is_no_warning() -> Result<()> {
    let mut stage = Stage::new(Setup::with_values(&[
        "securityContext.capabilities.add={DAC_READ_SEARCH,KILL}",
        "minMemAvailable=700Mi",
    ]))?;
    assert_a_drain_is_ended(&stage, "")?;
    assert_eq!(stage.agent().log()?.matches(REFUSAL).count(), 1);
    assert!(!stage.agent().get("/readyz")?.contains("real"));

    stage.clear()?;
    stage.set_up(Setup::with_values(&[
        "securityContext.capabilities.add={DAC_READ_SEARCH,KILL,SYS_NICE}",
        "realTime=false",
        "minMemAvailable=700Mi",
    ]))?;
    assert_a_drain_is_ended(&stage, "")
}

/// `at_risk` is what `real_time_threads` gives while the drain is close to the threshold.
fn assert_a_drain_is_ended(stage: &Stage, at_risk: &str) -> Result<()> {
    let [drain, healthy] = stage.start([Spec::stubborn("drain"), Spec::obedient("healthy")])?;
    assert_eq!(real_time_threads(stage)?, "");
    drain.drain()?;
    holds_for("the pod lives", 2, || Ok(drain.is_alive()))?;
    assert_eq!(real_time_threads(stage)?, at_risk);
    drain.begin(&format!("leave {NO_PRESSURE}"))?;
    drain.await_death(30)?;
    assert_capped(&drain, "Unblock", &["MemAvailable"])?;
    assert!(healthy.is_unharmed()?);
    Ok(())
}

/// A line for each thread whose policy is not the ordinary one, with its name and that policy.
/// The thread of a walk may be gone before it is read.
fn real_time_threads(stage: &Stage) -> Result<String> {
    let script = format!(
        "cd /proc/{}/task && for id in *; do
            echo $(cat $id/comm) $(chrt --pid $id | grep -o 'SCHED.*')
        done 2>/dev/null | grep SCHED | grep -v SCHED_OTHER | sort",
        stage.agent().pid()?
    );
    Ok(stage.lab.node.sh(&script)?.trim().to_owned())
}
