//! A dry run's price: each shutdown that it would have cut short, and that then finished by itself.

use anyhow::{Context, Result};
use serde_json::json;
use xtask::stage::{Setup, Spec, Stage};
use xtask::{holds_for, wait_for};

const REASON: &str = "PodWouldHaveBeenCutShort";
const NEEDS: u64 = 15;

#[test]
#[ignore = "needs the lab: cargo xtask matrix"]
fn a_shutdown_that_finishes_is_counted_and_one_that_the_kubelet_kills_is_not() -> Result<()> {
    let stage = Stage::new(Setup::MANAGED.and_values(&["dryRun=true"]))?;
    let limited = Spec::stubborn("hopeless").empty_dir(json!({"sizeLimit": "1Mi"}));
    let [hopeless, grower, healthy] = stage.start([
        limited.spec("terminationGracePeriodSeconds", 25.into()),
        Spec::obedient("grower").request("memory", "500Mi"),
        Spec::obedient("healthy"),
    ])?;
    let name = format!("saver-{}", &healthy.uid[..8]);
    let (saver, deployment) = stage.start_deployment(Spec::stubborn(&name))?;
    let counted = |was_cause| {
        let labels = [("pod_namespace", "default"), ("was_cause", was_cause)];
        stage.agent().metric("namespace_dry_run_cut_short_total", &labels)
    };

    saver.run("take 200")?;
    stage.scale(&deployment, 0)?;
    saver.await_sigterm()?;
    // Growth is judged over the last seconds, and this pod's must be over.
    holds_for("the drain is steady", 20, || saver.keeps_its_grace())?;
    grower.run("rate 30")?;
    grower.run(&format!("take {}", stage.room()? + 30))?;
    let note = saver.await_event("GracePeriodCapDryRun", 30)?;
    assert!(note.contains("default/grower grew"), "{note}");
    grower.run("give 200")?;

    hopeless.drain()?;
    hopeless.run("file /data/file 5")?;
    hopeless.await_event("GracePeriodCapDryRun", 20)?;
    holds_for("the drain goes on", NEEDS, || saver.keeps_its_grace())?;
    saver.begin("exit")?;
    hopeless.await_death(60)?;

    let note = wait_for(REASON, 90, || Ok(stage.events(&deployment, REASON)?.pop()))?;
    eprintln!("{note}");
    let needed = note.split("needed ").nth(1).and_then(|it| it.split(' ').next());
    assert!(needed.context("no figure")?.parse::<u64>()? >= NEEDS, "{note}");
    assert!(note.contains("It was not the cause"), "{note}");
    holds_for("only that pod counts", 35, || {
        let in_all = |was_cause| {
            stage.agent().metric("dry_run_cut_short_total", &[("was_cause", was_cause)])
        };
        Ok([counted("false")?, in_all("false")?, in_all("true")?] == [1.0, 1.0, 0.0])
    })
}
