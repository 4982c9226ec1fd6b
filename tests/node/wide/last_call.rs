//! A last call reaches those that it is meant for, and its Events say what really happened.

use anyhow::Result;
use serde_json::json;
use xtask::stage::{Setup, Spec, Stage, images};
use xtask::wait_for;

const PROXY_PORT: u16 = 19_081;

fn asking_for(name: &str, call: &str) -> Spec {
    Spec::stubborn(name).metadata("annotations", json!({"gracecap/last-call": call}))
}

fn behind_nginx(worker: Spec) -> Spec {
    let config = format!(
        "daemon off; pid /pid; user postgres; events {{}} http {{ access_log off; \
         client_body_temp_path /t; proxy_temp_path /t; fastcgi_temp_path /t; uwsgi_temp_path /t; \
         scgi_temp_path /t; server {{ listen 127.0.0.1:{PROXY_PORT}; return 200; }} }}"
    );
    let script = format!(
        "echo postgres:x:999: >/etc/group; echo '{config}' >/conf; \
         exec /usr/sbin/nginx -e stderr -c /conf"
    );
    let nginx = json!({
        "name": "nginx",
        "image": images::NGINX,
        "restartPolicy": "Always",
        "command": ["sh", "-c", script],
        "startupProbe": {"httpGet": {"host": "127.0.0.1", "port": PROXY_PORT}, "periodSeconds": 1,
            "failureThreshold": 120},
    });
    worker.spec("initContainers", json!([nginx]))
}

#[test]
#[ignore = "needs the lab: cargo xtask matrix"]
fn a_worker_behind_nginx_is_called_alone_and_a_call_that_is_lost_is_not_reported_as_sent()
-> Result<()> {
    let nginx = images::nginx()?;
    let stage = Stage::new(Setup::MANAGED)?;
    stage.lab.node.import(&nginx)?;
    let [deaf, named, healthy] = stage.start([
        asking_for("deaf", "main=SIGHUP"),
        asking_for("named", "sidecar=SIGUSR1").sidecar(),
        Spec::obedient("healthy"),
    ])?;
    let name = format!("queue-{}", &deaf.uid[..8]);
    let (worker, deployment) = stage.start_deployment(behind_nginx(Spec::stubborn(&name)))?;
    let metadata = json!({"annotations": {"gracecap/last-call": "SIGQUIT"}, "finalizers": ["example.com/keep"]});
    stage.lab.api.patch(&worker.path(), &json!({"metadata": metadata}))?;
    worker.run(&format!("last-request {PROXY_PORT}"))?;
    wait_for("the worker to be reported as running", 60, || {
        Ok(worker.object()?.is_some_and(|it| it["status"]["phase"] == "Running"))
    })?;

    stage.scale(&deployment, 0)?;
    worker.await_sigterm()?;
    worker.run("rate 25")?;
    worker.begin("take 100000")?;
    worker.await_death(90)?;
    let exit_code = wait_for("the worker's exit code", 60, || {
        let pod = worker.object()?.unwrap();
        Ok(pod["status"]["containerStatuses"][0]["state"]["terminated"]["exitCode"].as_u64())
    })?;
    assert_eq!((exit_code, worker.events("GracePeriodCapped")?.len()), (0, 0));
    let on_workload = wait_for("an Event on the Deployment", 30, || {
        Ok(stage.events(&deployment, "PodLastCall")?.pop())
    })?;
    for note in [worker.await_event("LastCall", 30)?, on_workload] {
        eprintln!("{note}");
        assert!(note.contains("Sent SIGQUIT to main.") && note.contains("this pod grew"), "{note}");
        assert!(!note.contains("nginx"), "{note}");
    }

    deaf.drain()?;
    deaf.run("rate 25")?;
    deaf.begin("take 100000")?;
    deaf.await_death(90)?;
    let note = deaf.await_event("LastCallFailed", 30)?;
    assert!(note.contains("SIGHUP did not reach main: its main process is PID 1"), "{note}");
    assert!(deaf.await_event("LastCallMissed", 30)?.contains("with no last call"));
    assert_eq!(deaf.events("LastCall")?, [""; 0]);
    assert_eq!(
        stage.agent().metric("namespace_kills_total", &[("pod_namespace", "default")])?,
        1.0
    );

    named.drain()?;
    named.run("rate 100")?;
    named.begin("take 100000")?;
    named.await_death(90)?;
    assert!(named.await_event("LastCall", 30)?.contains("Sent SIGUSR1 to sidecar."));

    assert_eq!(worker.events("LastCallMissed")?, [""; 0]);
    assert!(healthy.is_unharmed()?);
    Ok(())
}
