//! What the agent leaves behind for each pod that it ends or spares.

use std::time::Instant;

use anyhow::{Result, ensure};
use xtask::stage::{LabPod, Stage};
use xtask::wait_for;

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

/// Waits for the log line that gives the agent's reason for sparing the pod.
pub fn await_spared_because(stage: &Stage, pod: &LabPod, reason: &str) -> Result<()> {
    wait_for(&format!("the log to say that {} is spared: {reason}", pod.name), 20, || {
        let log = stage.agent().log()?;
        let is_it = |line: &str| ["spared", &pod.uid, reason].iter().all(|it| line.contains(it));
        ensure!(log.lines().any(is_it), "the log is:\n{log}");
        Ok(true)
    })
}

/// `deletionTimestamp` is in whole seconds, and the emulated node takes about a second more.
pub fn assert_kept_deadline(deadline: Instant, died_at: Instant) {
    let lag = (died_at - deadline).as_secs_f64() - (deadline - died_at).as_secs_f64();
    assert!((-1.0..3.0).contains(&lag), "died {lag:.1} s after its deletionTimestamp");
}
