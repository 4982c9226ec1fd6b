//! From the first release's chart and image, with its values, to today's.

use anyhow::Result;
use xtask::stage::images::{self, FIRST_RELEASE};
use xtask::stage::{NO_PRESSURE, Setup, Spec, Stage};
use xtask::{project_root, wait_for};

use crate::record::{assert_capped, assert_spared};

const VALUES: [&str; 7] = [
    "minMemAvailable=700Mi",
    "excludeSelector=app=database",
    "excludeNamespaces={storage}",
    "waitFor={condition=Ready}",
    "restoreTaint=true",
    "taintEvictionBackstop=true",
    "logFormat=json",
];

#[test]
#[ignore = "needs the lab: cargo xtask matrix"]
fn each_step_of_an_upgrade_ends_the_hog_and_spares_the_excluded_drain() -> Result<()> {
    let (first, binary) = images::first_release()?;
    let mut stage = Stage::new(Setup::DEFAULT)?;
    stage.set_up(Setup::NO_AGENT)?;
    stage.lab.node.import(&images::agent_from(&binary, FIRST_RELEASE)?)?;
    let excluded =
        Spec::stubborn("database").metadata("labels", serde_json::json!({"app": "database"}));
    let [database, healthy] = stage.start([excluded, Spec::obedient("healthy")])?;
    database.drain()?;

    let first_image = format!("image.tag={FIRST_RELEASE}");
    let first_values = [&VALUES[..], &[&first_image]].concat();
    // The second step is today's agent with the first release's rights.
    let steps = [(&*first, &first_values[..]), (&*first, &[]), (project_root(), &[])];
    let outcome = steps.into_iter().enumerate().try_for_each(|(step, (checkout, values))| {
        stage.agent().install_from(checkout, "--reuse-values", values)?;
        stage.add_startup_taint()?;
        wait_for("the taint to go", 30, || Ok(!stage.has_startup_taint()?))?;
        let [hog] = stage.start([Spec::stubborn(&format!("hog-{step}"))])?;
        hog.drain()?;
        hog.begin(&format!("leave {NO_PRESSURE}"))?;
        hog.await_death(30)?;
        assert_capped(&hog, "", &["MemAvailable"])?;
        assert_spared(&database)?;
        assert_eq!(stage.agent().get("/readyz")?, "ready\n");
        assert_eq!(stage.agent().status()?["exclusions"].is_null(), step == 0);
        assert!(healthy.is_unharmed()?);
        anyhow::Ok(())
    });
    stage.agent().uninstall()?;
    outcome
}
