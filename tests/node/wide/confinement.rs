//! Security modules under which the chart's defaults cannot work.

use anyhow::{Context, Result};
use xtask::stage::{HARD_PRESSURE, Setup, Spec, Stage};

use crate::record::assert_capped;

/// crun stacks its own AppArmor profile on containerd's, which then allows no signal at all.
#[test]
#[ignore = "needs the lab: cargo xtask matrix"]
fn under_stacked_apparmor_the_agent_says_what_to_set_and_that_works() -> Result<()> {
    assert_the_advice_works(&[], &["securityContext.appArmorProfile.type=Unconfined"])
}

#[test]
#[ignore = "needs the lab: cargo xtask matrix"]
fn under_selinux_the_agent_says_what_to_set_and_that_works() -> Result<()> {
    let defaults = &["securityContext.seLinuxOptions.type="];
    assert_the_advice_works(defaults, &["securityContext.seLinuxOptions.type=spc_t"])
}

fn assert_the_advice_works(
    defaults: &'static [&'static str],
    advice: &'static [&'static str; 1],
) -> Result<()> {
    let mut stage = Stage::new(Setup::NO_AGENT)?;
    let refusal =
        stage.set_up(Setup::agent_alone(defaults)).err().context("the defaults worked")?;
    assert!(format!("{refusal:#}").contains(advice[0]), "{refusal:#}");

    stage.set_up(Setup::agent_alone(advice))?;
    let [hog, healthy] = stage.start([Spec::stubborn("hog"), Spec::obedient("healthy")])?;
    hog.drain()?;
    hog.begin(&format!("leave {HARD_PRESSURE}"))?;
    hog.await_death(30)?;
    assert_capped(&hog, "Unblock", &["MemAvailable"])?;
    hog.await_removal(60)?;
    assert!(healthy.is_unharmed()?);
    Ok(())
}
