//! The agent must not count on memory that is never coming back.

use anyhow::Result;
use serde_json::json;
use xtask::stage::{Setup, Spec, Stage};
use xtask::{holds_for, wait_for};

use crate::neighbours::{A_LOOK, Neighbours};
use crate::record::{assert_capped, assert_spared};

#[test]
#[ignore = "needs the lab: cargo xtask matrix"]
fn the_victim_of_a_dry_run_covers_no_shortfall() -> Result<()> {
    let stage = Stage::new(Setup::MANAGED.and_values(&["enforceNamespaces={default}"]))?;
    if stage.lab.api.find("/api/v1/namespaces/dry")?.is_none() {
        stage.lab.api.create_namespace("dry")?;
    }
    let [dry, leaker, healthy] = stage.start([
        Spec::stubborn("dry")
            .metadata("namespace", "dry".into())
            .empty_dir(json!({"sizeLimit": "20Mi"})),
        Spec::stubborn("leaker"),
        Spec::obedient("healthy"),
    ])?;
    let oom_kills = stage.oom_kills()?;
    dry.run("take 200")?;
    dry.drain()?;
    dry.run("file /data/big 40")?;
    dry.await_event("GracePeriodCapDryRun", 60)?;

    leaker.drain()?;
    leaker.run("rate 20")?;
    leaker.begin("take 100000")?;
    leaker.await_death(120)?;
    assert_eq!(stage.oom_kills()?, oom_kills);
    assert_capped(&leaker, "", &["allocatableMemory.available"])?;
    assert!(healthy.is_unharmed()?);
    assert_spared(&dry)
}

#[test]
#[ignore = "needs the lab: cargo xtask matrix"]
fn cache_that_returns_after_each_squeeze_costs_no_healthy_pod() -> Result<()> {
    let stage = Stage::new(Setup::MANAGED)?;
    let reader = Spec::stubborn("reader").request("memory", "200Mi").empty_dir(json!({}));
    let (neighbours, [reader]) = Neighbours::start(&stage, [reader])?;
    reader.run("file /data/own 110")?;
    reader.run("reread /data/own")?;
    reader.run("keep-reading /data/own")?;
    neighbours.leave(22)?;
    holds_for("the node is steady", 2 * A_LOOK, || neighbours.are_unharmed())?;
    let pressure = stage.kubelet().pressure_changes()?;

    reader.drain()?;
    reader.run("rate 1.5")?;
    // This takes it well past the threshold, and leaves it within its request.
    reader.begin("take 85")?;
    wait_for("a pod to go", 90, || Ok(!reader.is_alive() || !neighbours.are_unharmed()?))?;
    holds_for("nobody is evicted", A_LOOK, || neighbours.are_unharmed())?;
    assert_eq!(stage.kubelet().pressure_changes()?, pressure, "the node was tainted");
    assert_capped(&reader, "Protect", &["allocatableMemory.available"])
}
