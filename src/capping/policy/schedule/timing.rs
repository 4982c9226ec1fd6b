//! When a drain that was chosen is capped, and the deadline that it gets.

use std::time::{Duration, Instant};

use super::{Candidate, Ground, Rule, Rules, Shortage};

/// How far ahead of the end of a soft period Protect acts: long enough for the resource to come
/// back, which for disk takes the kubelet's teardown and then its next statistics.
const SOFT_MEMORY_LEAD: Duration = Duration::from_secs(3);
const SOFT_DISK_LEAD: Duration = Duration::from_secs(15);

pub fn due_and_deadline(
    rules: &Rules,
    shortage: &Shortage,
    drain: Candidate,
    (rule, ground): (Rule, Ground),
    now: Instant,
) -> (Instant, Instant) {
    let (period, is_disk) = (shortage.threshold.grace_period, shortage.resource().is_disk());
    let cap = rules.cap.filter(|_| !period.is_zero()).unwrap_or_default();
    // Before it evicts anyone for disk, the kubelet removes unused images. Under a soft threshold it
    // begins that only when the period is over, and a stateful drain must not go sooner.
    let for_images = match ground == Ground::KubeletsChoice && is_disk {
        true if drain.is_stateful => period + rules.disk_reclaim_wait,
        true => rules.disk_reclaim_wait,
        false => Duration::ZERO,
    };
    let met_since = shortage.met_since().unwrap_or(now);
    let after = |wait: Duration| (met_since + wait.max(for_images)).max(now);
    if rule == Rule::Unblock {
        return (after(period), after(period) + cap);
    }
    // Protect must be done before the kubelet acts, so it counts the cap from the first delete.
    let lead = if is_disk { SOFT_DISK_LEAD } else { SOFT_MEMORY_LEAD };
    let due = after(period.saturating_sub(lead).max(period / 2));
    let due = due.max(drain.termination().began_at + cap);
    (due, due)
}
