//! Deadlines hold on a node whose clock is wrong.

use std::time::{SystemTime, UNIX_EPOCH};

use anyhow::Result;
use serde_json::json;
use xtask::stage::{SOFT_PRESSURE, Setup, Spec, Stage};

use crate::record::{assert_capped, assert_kept_deadline};

/// With `enforceOverdue`, a deadline that is misread would end a pod with no pressure at all.
const SETUP: Setup = Setup::with_values(&["enforceOverdue=true", "excludeSelector=spared=always"]);

fn deadlines_hold(offset: i64) -> Result<()> {
    let stage = Stage::new(SETUP)?;
    let [overdue, excluded, hog] = stage.start([
        Spec::stubborn("overdue"),
        Spec::stubborn("excluded").metadata("labels", json!({"spared": "always"})),
        Spec::stubborn("hog"),
    ])?;
    let wrong = SystemTime::now().duration_since(UNIX_EPOCH)?.as_secs() as i64 + offset;
    // The kubelet's statistics would stay frozen until the clock had caught up with them.
    let restore = format!("date -s @$(($(date +%s) - {offset})); systemctl restart kubelet");
    let _clock = stage.meddle(&format!("date -s @{wrong}"), &restore)?;

    for pod in [&overdue, &excluded, &hog] {
        pod.drain()?;
    }
    for pod in [&overdue, &excluded] {
        stage.lab.api.delete(&pod.path(), Some(8))?;
    }
    let deadline = overdue.await_deadline(1)?;
    hog.run(&format!("leave {SOFT_PRESSURE}"))?;
    assert_kept_deadline(deadline, overdue.await_death(30)?);
    assert_capped(&overdue, "Overdue", &[])?;

    assert_kept_deadline(hog.await_deadline(30)?, hog.await_death(30)?);
    assert_capped(&hog, "Unblock", &["soft"])?;
    assert!(excluded.is_alive());
    Ok(())
}

#[test]
#[ignore = "needs the lab: cargo xtask matrix"]
fn an_hour_ahead() -> Result<()> {
    deadlines_hold(3600)
}

#[test]
#[ignore = "needs the lab: cargo xtask matrix"]
fn an_hour_behind() -> Result<()> {
    deadlines_hold(-3600)
}
