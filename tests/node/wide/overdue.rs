//! Overdue makes a shortened period true, and leaves a pod's own period to the kubelet.

use std::time::Instant;

use anyhow::Result;
use xtask::holds_for;
use xtask::stage::{Setup, Spec, Stage};

use crate::record::{assert_capped, assert_kept_deadline};

const OWN_PERIOD: u64 = 20;

#[test]
#[ignore = "needs the lab: cargo xtask matrix"]
fn a_hung_hook_is_ended_by_the_agent_only_if_its_period_was_shortened() -> Result<()> {
    let stage = Stage::new(Setup::with_values(&["enforceOverdue=true"]))?;
    let [patient, hurried, healthy] = stage.start([
        Spec::stubborn("patient")
            .hung_pre_stop()
            .spec("terminationGracePeriodSeconds", OWN_PERIOD.into()),
        Spec::stubborn("hurried").hung_pre_stop(),
        Spec::obedient("healthy"),
    ])?;
    let deleted = Instant::now();
    patient.delete()?;
    hurried.delete()?;
    holds_for("both pods live", 5, || Ok(patient.is_alive() && hurried.is_alive()))?;

    stage.lab.api.delete(&hurried.path(), Some(12))?;
    assert_kept_deadline(hurried.await_deadline(1)?, hurried.await_death(30)?);
    assert_capped(&hurried, "Overdue", &[])?;

    // After the hook the kubelet adds 2 s for SIGTERM.
    let lived = (patient.await_death(OWN_PERIOD)? - deleted).as_secs_f64();
    eprintln!("the kubelet ended the pod after {lived:.1} s");
    assert!(lived >= OWN_PERIOD as f64, "it lived for only {lived:.1} s");
    assert_eq!(patient.events("GracePeriodCapped")?, [""; 0]);
    assert!(healthy.is_unharmed()?);
    Ok(())
}
