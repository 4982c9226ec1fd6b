//! A kill waits for nothing else on the node, and an agent that dies leaves nothing stuck.

use anyhow::Result;
use xtask::stage::{HARD_PRESSURE, LabPod, SOFT_PRESSURE, Setup, Spec, Stage, Undo};
use xtask::wait_for;

use crate::not_forgotten::LONG_CAP;
use crate::record::{assert_capped, assert_kept_deadline};

/// A draining pod and a healthy one, both known to the agent.
fn start_drain(stage: &Stage, hog: Spec) -> Result<[LabPod; 2]> {
    let pods = stage.start([hog, Spec::obedient("healthy")])?;
    pods[0].delete()?;
    wait_for("the agent to see the deletion", 30, || {
        Ok(stage.agent().metric("terminating_pods", &[])? == 1.0)
    })?;
    Ok(pods)
}

fn exhaust_memory(hog: &LabPod) -> Result<()> {
    hog.begin(&format!("leave {HARD_PRESSURE}"))?;
    hog.await_death(30).map(drop)
}

/// The Event also shows that it was the agent, and not the kernel, that ended the pod.
fn assert_finished(hog: &LabPod, healthy: &LabPod) -> Result<()> {
    assert_capped(hog, "Unblock", &[])?;
    hog.await_removal(90)?;
    assert!(healthy.is_unharmed()?);
    Ok(())
}

fn cut_off_from_api(stage: &Stage) -> Result<Undo> {
    let rule = format!("from {} to 10.96.0.1 blackhole", stage.agent().ip()?);
    stage.meddle(&format!("ip rule add {rule}"), &format!("ip rule del {rule}"))
}

#[test]
#[ignore = "needs the lab: cargo xtask matrix"]
fn with_the_api_server_out_of_reach_the_kill_comes_first_and_the_record_later() -> Result<()> {
    let stage = Stage::new(Setup::DEFAULT)?;
    let [hog, healthy] = start_drain(&stage, Spec::stubborn("hog"))?;
    let outage = cut_off_from_api(&stage)?;
    exhaust_memory(&hog)?;
    hog.await_removal(60)?;
    assert_eq!(hog.events("GracePeriodCapped")?, [""; 0], "the agent was not cut off");
    stage.agent().get("/readyz")?;
    drop(outage);
    assert_finished(&hog, &healthy)
}

#[test]
#[ignore = "needs the lab: cargo xtask matrix"]
fn a_kill_needs_neither_the_kubelet_nor_containerd() -> Result<()> {
    let stage = Stage::new(Setup::DEFAULT)?;
    let [hog, healthy] = start_drain(&stage, Spec::stubborn("hog"))?;
    let stopped =
        stage.meddle("systemctl stop kubelet containerd", "systemctl start containerd kubelet")?;
    exhaust_memory(&hog)?;
    drop(stopped);
    assert_finished(&hog, &healthy)
}

#[test]
#[ignore = "needs the lab: cargo xtask matrix"]
fn a_kill_does_not_wait_for_a_log_that_nobody_reads() -> Result<()> {
    let stage = Stage::new(Setup::DEFAULT)?;
    let [hog, healthy] = start_drain(&stage, Spec::stubborn("hog"))?;
    // The agent's parent is containerd's shim, which reads both pipes.
    let pid = stage.agent().pid()?;
    let shim = format!("$(ps -o ppid= -p {pid})");
    let unread = stage.meddle(&format!("kill -STOP {shim}"), &format!("kill -CONT {shim}"))?;
    stage.lab.node.sh(&format!(
        r#"for fd in 1 2; do
             yes "$(printf %4095s)" | dd bs=4096 iflag=fullblock oflag=nonblock of=/proc/{pid}/fd/$fd 2>&1 |
               grep 'temporarily unavailable' || exit
           done"#
    ))?;
    exhaust_memory(&hog)?;
    assert_capped(&hog, "Unblock", &[])?;
    stage.agent().get("/healthz")?;
    drop(unread);
    wait_for("the log to catch up", 30, || Ok(stage.agent().log()?.contains(&hog.uid)))?;
    assert_finished(&hog, &healthy)
}

#[test]
#[ignore = "needs the lab: cargo xtask matrix"]
fn an_agent_that_is_killed_at_each_step_of_a_cap_still_ends_the_pod() -> Result<()> {
    let stage = Stage::new(LONG_CAP)?;
    let agent = stage.agent();
    let kill_agent_when = |step: &dyn Fn() -> Result<()>| {
        let pid = agent.pid()?;
        step()?;
        stage.lab.node.sh(&format!("kill -KILL {pid}")).map(drop)
    };
    // Its sidecar has no SIGTERM from the kubelet, which adds the step between the two signals.
    let [hog, healthy] = start_drain(&stage, Spec::stubborn("hog").sidecar())?;
    let sidecar = hog.sidecar.as_ref().unwrap();
    // The sidecar holds the memory, since the main container gets SIGKILL at the earlier step.
    kill_agent_when(&|| sidecar.run(&format!("leave {SOFT_PRESSURE}")).map(drop))?;
    agent.restart()?;

    kill_agent_when(&|| hog.await_deadline(30).map(drop))?;
    let recorded = hog.await_deadline(1)?;
    agent.restart()?;
    assert!(hog.is_alive(), "the restart took longer than the cap");

    kill_agent_when(&|| {
        assert_kept_deadline(recorded, hog.await_death(60)?);
        sidecar.await_sigterm().map(drop)
    })?;
    // From here on the deadline is past, so the next agent may act before it is seen to be ready.
    assert!(sidecar.is_alive(), "the agent was killed too late, after its SIGKILL");
    agent.restart()?;

    kill_agent_when(&|| sidecar.await_death(20).map(drop))?;
    agent.restart()?;
    assert_finished(&hog, &healthy)
}
