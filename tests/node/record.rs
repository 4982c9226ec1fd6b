//! What the agent leaves behind for each victim.

use std::time::Instant;

use anyhow::Result;
use xtask::stage::LabPod;

/// Waits for the Event of a cap, which starts with the rule and has each of `details`.
pub fn assert_capped(pod: &LabPod, rule: &str, details: &[&str]) -> Result<()> {
    let note = pod.await_event("GracePeriodCapped", 60)?;
    assert!(note.starts_with(rule), "{}: expected {rule} in: {note}", pod.name);
    for detail in details {
        assert!(note.contains(detail), "{}: expected {detail} in: {note}", pod.name);
    }
    Ok(())
}

pub fn assert_spared(pod: &LabPod) -> Result<()> {
    assert!(pod.keeps_its_grace()?, "{} lost its grace period", pod.name);
    assert_eq!(pod.events("GracePeriodCapped")?, [""; 0], "{}", pod.name);
    Ok(())
}

/// `deletionTimestamp` is in whole seconds, and the emulated node may be slow but not early.
pub fn assert_kept_deadline(deadline: Instant, died_at: Instant) {
    let lag = (died_at - deadline).as_secs_f64() - (deadline - died_at).as_secs_f64();
    assert!((-1.0..10.0).contains(&lag), "died {lag:.1} s after its deletionTimestamp");
}
