//! A pod in gVisor's sandbox, which only the forky nodes have.

use anyhow::Result;
use serde_json::json;
use xtask::stage::{NO_PRESSURE, Setup, Spec, Stage};
use xtask::{holds_for, wait_for};

use crate::record::assert_capped;

#[test]
#[ignore = "needs the lab: cargo xtask matrix"]
fn a_sandboxed_drain_is_measured_spared_and_then_ended() -> Result<()> {
    const CLASSES: &str = "/apis/node.k8s.io/v1/runtimeclasses";
    let stage = Stage::new(Setup::with_values(&["minMemAvailable=700Mi"]))?;
    if stage.lab.api.find(&format!("{CLASSES}/gvisor"))?.is_none() {
        stage
            .lab
            .api
            .create(CLASSES, &json!({"metadata": {"name": "gvisor"}, "handler": "runsc"}))?;
    }
    let sandboxed = Spec::stubborn("sandboxed").spec("runtimeClassName", json!("gvisor"));
    let [drain, healthy] = stage.start([sandboxed, Spec::obedient("healthy")])?;
    drain.run("take 100")?;
    drain.drain()?;
    holds_for("the drain lives", 3, || drain.keeps_its_grace())?;
    let candidate = stage.agent().candidate(&drain)?;
    assert_eq!(candidate["verdict"], "spared", "{candidate}");
    assert!(candidate["memoryBytes"].as_u64() > Some(100 << 20), "{candidate}");

    let sandboxes = || {
        let count = stage.lab.node.sh("pgrep --count --full ^runsc-sandbox; true")?;
        anyhow::Ok(count.trim().to_owned())
    };
    assert_eq!(sandboxes()?, "1");

    // The sandbox has a /proc of its own, so it cannot see the node's memory.
    drain.begin(&format!("take {}", healthy.run("look")? - NO_PRESSURE))?;
    drain.await_death(60)?;
    assert_capped(&drain, "Unblock", &["MemAvailable"])?;
    // runc's shim never learns that a container in the sandbox has exited, so with or without the
    // agent the kubelet cannot remove this pod.
    wait_for("the sandbox to be gone", 10, || Ok(sandboxes()? == "0"))?;
    assert!(healthy.is_unharmed()?);
    Ok(())
}
