//! The kill, and nothing else, goes ahead of the pods, and only while a drain is at risk.

use anyhow::{Result, ensure};
use xtask::stage::{NO_PRESSURE, Setup, Spec, Stage, seccomp};
use xtask::{holds_for, wait_for};

use crate::record::assert_capped;

const THRESHOLD: &str = "minMemAvailable=700Mi";
const REFUSAL: &str = "real-time: the kernel refuses";

#[test]
#[ignore = "needs the lab: cargo xtask matrix"]
fn three_threads_run_in_real_time_while_a_drain_is_at_risk() -> Result<()> {
    let stage = Stage::new(Setup::with_values(&[THRESHOLD]))?;
    assert_a_drain_is_ended(&stage, Some("SCHED_RR"))?;
    assert!(!is_refused(&stage)?);
    Ok(())
}

#[test]
#[ignore = "needs the lab: cargo xtask test"]
fn a_deadline_serves_where_round_robin_is_refused_and_its_reservation_is_given_back() -> Result<()>
{
    let stage = Stage::new(Setup::with_values(&[seccomp::NO_ROUND_ROBIN, THRESHOLD]))?;
    assert_a_drain_is_ended(&stage, Some("SCHED_DEADLINE"))?;
    assert!(!is_refused(&stage)?);
    await_no_reservation(&stage)
}

#[test]
#[ignore = "needs the lab: cargo xtask matrix"]
fn a_deadline_hinders_no_exclusive_pod_and_is_refused_only_while_there_is_one() -> Result<()> {
    let setup = Setup::with_flags("--cpu-manager-policy=static --kube-reserved=cpu=500m");
    let stage = Stage::new(setup.and_values(&[seccomp::NO_ROUND_ROBIN, THRESHOLD]))?;
    let await_processors = |expected: &str| {
        let script = format!("taskset -pc {} | cut -d: -f2", stage.agent().pid()?);
        wait_for("the CPU manager", 60, || Ok(stage.lab.node.sh(&script)?.trim() == expected))
    };
    let [first] = stage.start([Spec::stubborn("first")])?;
    first.drain()?;
    await_policy(&stage, Some("SCHED_DEADLINE"))?;
    let [exclusive] = stage.start([Spec::obedient("exclusive").guaranteed("50Mi")])?;
    await_processors("0")?;
    first.begin("exit")?;
    first.await_removal(60)?;
    await_policy(&stage, None)?;
    await_no_reservation(&stage)?;

    let [second] = stage.start([Spec::stubborn("second")])?;
    second.drain()?;
    wait_for("the refusal", 30, || is_refused(&stage))?;
    assert!(exclusive.is_unharmed()?);
    exclusive.delete()?;
    await_processors("0,1")?;
    await_policy(&stage, Some("SCHED_DEADLINE"))?;
    wait_for("the warning to go", 30, || Ok(!is_refused(&stage)?))
}

#[test]
#[ignore = "needs the lab: cargo xtask matrix"]
fn real_time_that_is_refused_or_turned_off_costs_no_kill_and_only_a_refusal_warns() -> Result<()> {
    let mut stage = Stage::new(Setup::with_values(&[
        "securityContext.capabilities.add={DAC_READ_SEARCH,KILL}",
        THRESHOLD,
    ]))?;
    assert!(is_refused(&stage)?);
    assert_a_drain_is_ended(&stage, None)?;
    assert_eq!(stage.agent().log()?.matches("the kernel refuses").count(), 1);

    stage.clear()?;
    stage.set_up(Setup::with_values(&[
        "securityContext.capabilities.add={DAC_READ_SEARCH,KILL,SYS_NICE}",
        "realTime=false",
        THRESHOLD,
    ]))?;
    assert_a_drain_is_ended(&stage, None)?;
    assert!(!is_refused(&stage)?);
    Ok(())
}

fn await_no_reservation(stage: &Stage) -> Result<()> {
    wait_for("the kernel to hold no reservation", 30, || {
        let script = "awk '/total_bw/ { print $3 / 1048576; exit }' /sys/kernel/debug/sched/debug";
        let processors: f64 = stage.lab.node.sh(script)?.trim().parse()?;
        // Newer kernels reserve a little for themselves.
        ensure!(processors < 0.25, "it holds {processors} processors");
        Ok(true)
    })
}

/// By `status` and by the metric alike.
fn is_refused(stage: &Stage) -> Result<bool> {
    let is_warned_of = stage.agent().status()?["warnings"].to_string().contains(REFUSAL);
    let metric = stage.agent().metric("real_time_refused", &[])?;
    ensure!(metric == f64::from(is_warned_of), "the metric is {metric}");
    Ok(is_warned_of)
}

/// The threads have this `policy` while the drain is close to the threshold, and only then.
fn assert_a_drain_is_ended(stage: &Stage, policy: Option<&str>) -> Result<()> {
    let [drain, healthy] = stage.start([Spec::stubborn("drain"), Spec::obedient("healthy")])?;
    await_policy(stage, None)?;
    drain.drain()?;
    holds_for("the pod lives", 2, || Ok(drain.is_alive()))?;
    await_policy(stage, policy)?;
    if let Some(policy) = policy {
        assert_eq!(stage.agent().metric("real_time_granted", &[("policy", policy)])?, 1.0);
    }
    drain.begin(&format!("leave {NO_PRESSURE}"))?;
    drain.await_death(30)?;
    assert_capped(&drain, "Unblock", &["MemAvailable"])?;
    assert!(healthy.is_unharmed()?);
    await_policy(stage, None)
}

/// Until the killer and the releasers have it, and every other is an ordinary one.
fn await_policy(stage: &Stage, policy: Option<&str>) -> Result<()> {
    let expected =
        policy.map(|it| format!("killer {it}\nrelease {it}\nrelease {it}")).unwrap_or_default();
    let script = format!(
        "cd /proc/{}/task && for id in *; do
            echo $(cat $id/comm) $(chrt --pid $id | grep -o 'policy: SCHED_[A-Z]*' | cut -c9-)
        done 2>/dev/null | grep SCHED | grep -v SCHED_OTHER | sort",
        stage.agent().pid()?
    );
    wait_for(&format!("the threads in real time to be {expected:?}"), 30, || {
        let found = stage.lab.node.sh(&script)?;
        ensure!(found.trim() == expected, "they are {found:?}");
        Ok(true)
    })
}
