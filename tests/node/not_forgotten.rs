//! What a restart of the agent must not forget, and must not make up.

use anyhow::Result;
use xtask::holds_for;
use xtask::stage::{SOFT_PRESSURE, Setup, Spec, Stage};

use crate::record::assert_kept_deadline;

/// The kubelet's own soft evictions take ten minutes, and the agent's cap outlasts its restart.
pub const LONG_CAP: Setup = Setup {
    kubelet_flags: "--eviction-max-pod-grace-period=600",
    agent: Some(&["evictionMaxPodGracePeriod=30"]),
};

#[test]
#[ignore = "needs the lab: cargo xtask test"]
fn a_restart_keeps_its_own_deadline_and_takes_over_no_other() -> Result<()> {
    let stage = Stage::new(LONG_CAP)?;
    let [capped, hurried, forced, healthy] = stage.start([
        Spec::stubborn("capped"),
        Spec::stubborn("hurried"),
        Spec::stubborn("forced"),
        Spec::obedient("healthy"),
    ])?;
    for pod in [&capped, &hurried, &forced] {
        pod.drain()?;
    }
    stage.lab.api.delete(&hurried.path(), Some(20))?;
    stage.lab.api.delete(&forced.path(), Some(0))?;
    capped.run(&format!("leave {SOFT_PRESSURE}"))?;
    let deadline = capped.await_deadline(30)?;

    // With the pressure gone, nothing but the record can bring the deadline back.
    capped.run("give 100000")?;
    stage.agent().restart()?;
    assert!(capped.is_alive(), "the restart took longer than the cap");
    assert_kept_deadline(deadline, capped.await_death(60)?);
    assert_eq!(capped.events("GracePeriodCapped")?.len(), 1);
    holds_for("the others live", 2, || Ok(hurried.is_alive() && forced.is_alive()))?;
    assert!(healthy.is_unharmed()?);
    Ok(())
}
