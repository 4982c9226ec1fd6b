//! `realTime` puts the kill, and nothing else, ahead of the pods.

use anyhow::Result;
use xtask::holds_for;
use xtask::stage::{NO_PRESSURE, Setup, Spec, Stage};

use crate::record::assert_capped;

const WARNING: &str = "--real-time has no effect";

#[test]
#[ignore = "needs the lab: cargo xtask matrix"]
fn by_default_no_thread_runs_in_real_time() -> Result<()> {
    let stage = Stage::new(Setup::DEFAULT)?;
    assert_eq!(real_time_threads(&stage)?, "");
    assert!(!stage.agent().get("/readyz")?.contains(WARNING));
    Ok(())
}

#[test]
#[ignore = "needs the lab: cargo xtask matrix"]
fn two_threads_run_in_real_time_if_asked_and_a_refusal_is_a_warning() -> Result<()> {
    let mut stage = Stage::new(Setup::with_values(&[
        "realTime=true",
        "securityContext.capabilities.add={DAC_READ_SEARCH,KILL}",
    ]))?;
    assert_eq!(real_time_threads(&stage)?, "");
    assert!(stage.agent().get("/readyz")?.contains(WARNING));

    stage.set_up(Setup::with_values(&["realTime=true", "minMemAvailable=700Mi"]))?;
    assert!(!stage.agent().get("/readyz")?.contains(WARNING));
    let [drain, healthy] = stage.start([Spec::stubborn("drain"), Spec::obedient("healthy")])?;
    drain.drain()?;
    holds_for("the pod lives", 2, || Ok(drain.is_alive()))?;
    drain.begin(&format!("leave {NO_PRESSURE}"))?;
    drain.await_death(30)?;
    assert_capped(&drain, "Unblock", &["MemAvailable"])?;
    assert!(healthy.is_unharmed()?);
    let policy = "SCHED_RR|SCHED_RESET_ON_FORK";
    assert_eq!(real_time_threads(&stage)?, format!("killer {policy}\nrelease {policy}"));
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
