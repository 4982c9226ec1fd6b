//! From the last release's chart and image to today's, and back, while pods drain.

use anyhow::Result;
use xtask::stage::images::{self, LAST_RELEASE};
use xtask::stage::{NO_PRESSURE, SOFT_PRESSURE, Setup, Spec, Stage};
use xtask::{project_root, wait_for};

use crate::record::{assert_capped, assert_kept_deadline, assert_spared};

/// The cap is long enough for a rollout to fit in it.
const VALUES: [&str; 8] = [
    "evictionMaxPodGracePeriod=60",
    "excludeSelector=app=database",
    "excludeNamespaces={storage}",
    "enforceNamespaces={default}",
    "waitFor={condition=Ready}",
    "restoreTaint=true",
    "taintEvictionBackstop=true",
    "logFormat=json",
];

#[test]
#[ignore = "needs the lab: cargo xtask matrix"]
fn an_upgrade_and_a_rollback_keep_each_deadline_and_each_exclusion() -> Result<()> {
    let mut stage = Stage::new(Setup::DEFAULT)?;
    // Only now, when no other test can be building the agent in the same folder.
    let (checkout, binary) = images::release(images::LAST_RELEASE)?;
    stage.set_up(Setup::NO_AGENT)?;
    stage.lab.node.import(&images::agent_from(&binary, LAST_RELEASE)?)?;
    let old_image = format!("image.tag={LAST_RELEASE}");
    let values = [&VALUES[..], &[&old_image]].concat();
    stage.agent().install_from(&checkout, "--reset-values", &values)?;

    let outcome = upgrade_and_roll_back(&stage);
    stage.agent().uninstall()?;
    outcome
}

fn upgrade_and_roll_back(stage: &Stage) -> Result<()> {
    let excluded =
        Spec::stubborn("database").metadata("labels", serde_json::json!({"app": "database"}));
    let [database, healthy] = stage.start([excluded, Spec::obedient("healthy")])?;
    database.drain()?;
    let agent = stage.agent();
    let upgrade = || agent.install_from(project_root(), "--reuse-values", &[]);
    let steps: [(&str, &dyn Fn() -> Result<()>); 2] =
        [(images::AGENT_TAG, &upgrade), (LAST_RELEASE, &|| agent.roll_back())];

    for (tag, step) in steps {
        let [hog] = stage.start([Spec::stubborn(&format!("hog-{tag}"))])?;
        hog.drain()?;
        hog.run(&format!("leave {SOFT_PRESSURE}"))?;
        let deadline = hog.await_deadline(40)?;
        assert_capped(&hog, "Unblock", &["soft"])?;
        // With the pressure gone, only the recorded deadline can end the pod.
        hog.run(&format!("give {}", NO_PRESSURE - SOFT_PRESSURE))?;

        step()?;
        let image = agent.pod()?["spec"]["containers"][0]["image"].to_string();
        assert!(image.contains(tag), "{image}");
        assert!(hog.is_alive(), "the rollout took longer than the cap");
        assert_kept_deadline(deadline, hog.await_death(70)?);

        stage.add_startup_taint()?;
        wait_for("the taint to go", 30, || Ok(!stage.has_startup_taint()?))?;
        assert!(agent.status()?["exclusions"].to_string().contains("app=database"));
        assert_spared(&database)?;
        assert!(healthy.is_unharmed()?);
    }
    Ok(())
}
