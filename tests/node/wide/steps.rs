//! A last call comes as early for growth in steps as for a smooth ramp of the same mean.

use anyhow::{Context, Result};
use serde_json::json;
use xtask::holds_for;
use xtask::stage::{Setup, Spec, Stage};

use crate::neighbours::{A_LOOK, leave};
use crate::record::assert_capped;

/// In MiB per second.
const RATE: u32 = 10;

#[test]
#[ignore = "needs the lab: cargo xtask matrix"]
fn growth_in_steps_gets_about_the_notice_of_a_smooth_ramp() -> Result<()> {
    let stage = Stage::new(Setup::MANAGED)?;
    let steps = [1, 20, 40];
    let workers = stage.start(steps.map(|step| {
        Spec::stubborn(&format!("step-{step}"))
            .metadata("annotations", json!({"gracecap/last-call": "SIGUSR2"}))
    }))?;
    let [ballast, healthy] = stage
        .start([Spec::obedient("ballast").request("memory", "400Mi"), Spec::obedient("healthy")])?;
    leave(&stage, &ballast, (25 * RATE).into())?;

    let mut notices = Vec::new();
    for (worker, step) in workers.iter().zip(steps) {
        holds_for("the node is steady", A_LOOK, || healthy.is_unharmed())?;
        worker.drain()?;
        worker.run(&format!("rate {RATE}"))?;
        worker.run(&format!("burst {step}"))?;
        worker.begin("take 100000")?;
        let died_at = worker.await_death(90)?;
        assert_capped(worker, "", &["allocatableMemory.available"])?;
        let called_at =
            worker.sigusr2_at().with_context(|| format!("{} had no call", worker.name))?;
        notices.push((died_at - called_at).as_secs_f64());
    }
    eprintln!("steps of {steps:?} MiB had {notices:.1?} s of notice");
    // The lead is 10 s. A kill can only come at a step, and the longest of those takes 4 s.
    assert!((8.0..13.0).contains(&notices[0]), "{notices:?}");
    assert!(notices.iter().all(|notice| (notice - notices[0]).abs() < 5.0), "{notices:?}");
    assert!(healthy.is_unharmed()? && ballast.is_unharmed()?);
    Ok(())
}
