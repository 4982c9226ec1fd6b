//! One `fallocate` is no trend, even when the agent reads the disk while it is under way.

use std::thread::sleep;
use std::time::Duration;

use anyhow::{Result, ensure};
use serde_json::json;
use xtask::stage::{Setup, Spec, Stage};

use crate::record::{assert_capped, assert_spared};
use crate::writers::Bystanders;

/// Only a few of them are read under way.
const JUMPS: u64 = 40;

#[test]
#[ignore = "needs the lab: cargo xtask matrix"]
fn a_drain_that_jumps_is_spared_until_it_lands_past_the_threshold() -> Result<()> {
    let stage = Stage::new(Setup::agent_alone(&["evictionHard=nodefs.available<10%"]))?;
    let (bystanders, drains) =
        Bystanders::start(&stage, &[Spec::stubborn("jumper").empty_dir(json!({}))])?;
    let jumper = &drains[0];
    jumper.drain()?;
    let room = stage.room_above("/", 10)?;

    // Each goes further than the last, or it would not count as growth.
    for short_by in (0..JUMPS).rev().map(|left| 50 + 10 * left) {
        for size in [room - short_by, 1] {
            let outcome = jumper.run(&format!("file /data/fill {size}"));
            ensure!(outcome.is_ok(), "{}", jumper.await_event("GracePeriodCapped", 30)?);
            sleep(Duration::from_millis(900));
        }
    }
    assert_spared(jumper)?;

    jumper.begin(&format!("file /data/fill {}", room + 50))?;
    jumper.await_death(30)?;
    assert_capped(jumper, "Unblock", &["fs.available", "below the hard threshold"])?;
    bystanders.assert_unharmed()
}
