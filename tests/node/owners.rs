//! What a pod's owner gets: a last call before the kill, and a record after it.

use anyhow::Result;
use serde_json::json;
use xtask::stage::{Setup, Spec, Stage};
use xtask::wait_for;

use crate::record::{assert_capped, assert_spared};

fn asking_for(name: &str, signal: &str) -> Spec {
    Spec::stubborn(name).metadata("annotations", json!({"gracecap/last-call": signal}))
}

#[test]
#[ignore = "needs the lab: cargo xtask test"]
fn a_worker_heeds_its_last_call_and_a_pod_that_is_killed_leaves_a_record() -> Result<()> {
    let stage = Stage::new(Setup::MANAGED)?;
    let [worker, steady, mistaken, healthy] = stage.start([
        asking_for("worker", "SIGUSR1").metadata("finalizers", json!(["example.com/keep"])),
        asking_for("steady", "SIGUSR1"),
        asking_for("mistaken", "SIGKILL"),
        Spec::obedient("healthy"),
    ])?;
    let name = format!("web-{}", &worker.uid[..8]);
    let (web, deployment) = stage.start_deployment(Spec::stubborn(&name))?;
    assert!(mistaken.await_event("InvalidLastCall", 30)?.contains("SIGKILL"));

    steady.drain()?;
    worker.drain()?;
    worker.run("rate 30")?;
    worker.begin("take 100000")?;
    worker.await_death(60)?;
    worker.await_event("LastCall", 30)?;
    let exit_code = wait_for("the worker's exit code", 60, || {
        let pod = worker.object()?.unwrap();
        Ok(pod["status"]["containerStatuses"][0]["state"]["terminated"]["exitCode"].as_u64())
    })?;
    assert_eq!((exit_code, worker.events("GracePeriodCapped")?.len()), (0, 0));

    stage.lab.api.patch(&deployment, &json!({"spec": {"replicas": 0}}))?;
    web.await_sigterm()?;
    web.begin("take 100000")?;
    web.await_death(60)?;
    assert_capped(&web, "Unblock", &["this pod grew"])?;
    let note = wait_for("an Event on the Deployment", 30, || {
        Ok(stage.events(&deployment, "PodGracePeriodCapped")?.pop())
    })?;
    assert!(note.starts_with(&format!("Pod {} on node1 loses 35", web.name)), "{note}");
    let labels = [("pod_namespace", "default"), ("dry_run", "false")];
    assert!(stage.agent().metric("namespace_lost_grace_seconds_total", &labels)? > 3500.0);

    assert_spared(&steady)?;
    assert!(healthy.is_unharmed()? && mistaken.is_unharmed()?);
    Ok(())
}
