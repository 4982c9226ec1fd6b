//! Pods with processes and no object. Only one that the agent saw go is known to be deleted.

use anyhow::{Result, ensure};
use xtask::stage::{NO_PRESSURE, Setup, Spec, Stage};
use xtask::{holds_for, wait_for};

use crate::record::assert_capped;

#[test]
#[ignore = "needs the lab: cargo xtask test"]
fn a_static_or_force_deleted_pod_that_is_found_at_start_is_named_and_never_ended() -> Result<()> {
    let mut stage = Stage::new(Setup::NO_AGENT)?;
    // With a UID in its file, nothing on the host tells it from a pod of the API server.
    let uid = format!("5ca1ab1e-0000-4000-8000-{:012x}", std::process::id());
    let (from_file, _manifest) =
        stage.start_static_without_mirror(Spec::stubborn("static").metadata("uid", uid.into()))?;
    let [unseen, seen, healthy] = stage.start([
        Spec::stubborn("unseen"),
        Spec::stubborn("seen"),
        Spec::obedient("healthy"),
    ])?;
    seen.drain()?;
    unseen.drain()?;
    stage.lab.api.delete(&unseen.path(), Some(0))?;
    stage.set_up(Setup::with_values(&["enforceOverdue=true", "minMemAvailable=700Mi"]))?;

    stage.lab.api.delete(&seen.path(), Some(0))?;
    seen.await_death(30)?;
    assert_capped(&seen, "Overdue", &[])?;
    assert!(from_file.is_alive(), "the static pod was taken for force-deleted");
    unseen.run(&format!("leave {NO_PRESSURE}"))?;
    holds_for("both live", 3, || Ok(from_file.is_alive() && unseen.is_alive()))?;
    assert_eq!(stage.agent().metric("threshold_met", &[("signal", "MemAvailable")])?, 1.0);

    let names = ["absent/static-node1", "default/unseen"];
    wait_for("the log to name both", 30, || {
        let log = stage.agent().log()?;
        ensure!(log.lines().any(|line| names.iter().all(|it| line.contains(it))), "{log}");
        Ok(true)
    })?;
    let warnings = stage.agent().status()?["warnings"].to_string();
    assert!(names.iter().all(|it| warnings.contains(it)), "{warnings}");
    assert!(!warnings.contains("default/seen") && !warnings.contains("default/healthy"));
    assert!(from_file.is_alive() && from_file.sigterm_at().is_none() && unseen.is_alive());
    assert!(healthy.is_unharmed()?);
    Ok(())
}
