//! crun stacks its own AppArmor profile on containerd's, which then allows no signal at all.

use anyhow::Result;
use xtask::stage::{HARD_PRESSURE, Setup, Spec, Stage};

use crate::record::assert_capped;

#[test]
#[ignore = "needs the lab: cargo xtask matrix"]
fn a_profile_that_forbids_signals_is_named_and_the_advice_works() -> Result<()> {
    let mut stage = Stage::new(Setup::NO_AGENT)?;
    let refusal = stage.set_up(Setup::agent_alone(&[])).unwrap_err();
    assert!(format!("{refusal:#}").contains("appArmorProfile.type=Unconfined"), "{refusal:#}");

    stage.set_up(Setup::agent_alone(&["securityContext.appArmorProfile.type=Unconfined"]))?;
    let [hog, healthy] = stage.start([Spec::stubborn("hog"), Spec::obedient("healthy")])?;
    hog.drain()?;
    hog.begin(&format!("leave {HARD_PRESSURE}"))?;
    hog.await_death(30)?;
    assert_capped(&hog, "Unblock", &["MemAvailable"])?;
    hog.await_removal(60)?;
    assert!(healthy.is_unharmed()?);
    Ok(())
}
