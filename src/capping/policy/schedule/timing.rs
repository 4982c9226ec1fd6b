//! When a drain that was chosen is capped, and the deadline that it gets.

use std::time::{Duration, Instant};

use super::{Candidate, Ground, KUBELET_PERIOD, Rule, Rules, Shortage};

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
    let least_wait = match ground {
        Ground::Cause | Ground::StandIn => Duration::ZERO,
        Ground::KubeletsChoice => KUBELET_PERIOD.max(wait_for_images(rules, shortage, drain)),
    };
    let met_since = shortage.met_since().unwrap_or(now);
    let after = |wait: Duration| (met_since + wait.max(least_wait)).max(now);
    if rule == Rule::Unblock {
        return (after(period), after(period) + cap);
    }
    // Protect must be done before the kubelet acts, so it counts the cap from the first delete.
    let lead = if is_disk { SOFT_DISK_LEAD } else { SOFT_MEMORY_LEAD };
    let due = after(period.saturating_sub(lead).max(period / 2));
    let due = due.max(drain.termination().began_at + cap);
    (due, due)
}

/// Before it evicts anyone for disk, the kubelet removes unused images. Under a soft threshold it
/// begins that only when the period is over, and a stateful or reserved drain must not go sooner.
fn wait_for_images(rules: &Rules, shortage: &Shortage, head: Candidate) -> Duration {
    if !shortage.resource().is_disk() {
        Duration::ZERO
    } else if head.gets_only_the_kubelets_treatment(shortage.threshold.signal) {
        shortage.threshold.grace_period + rules.disk_reclaim_wait
    } else {
        rules.disk_reclaim_wait
    }
}
