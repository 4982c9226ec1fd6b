//! Settings under which Protect cannot get ahead of the kubelet.

use std::time::Duration;

use super::{Resource, Rules, Signal, Threshold};

/// From the kill until the kubelet has removed a pod's emptyDirs.
const TEARDOWN: Duration = Duration::from_secs(6);

/// Whether there is a soft threshold, and Protect acts in time under each.
pub fn protect_can_win(rules: &Rules) -> bool {
    let mut soft = rules.thresholds.iter().filter(|threshold| !threshold.is_hard()).peekable();
    rules.protect && soft.peek().is_some() && soft.all(|it| too_short(it, rules).is_none())
}

/// One sentence for each way in which the kubelet may evict a healthy pod first.
pub fn lost_races(rules: &Rules) -> Vec<String> {
    if !rules.protect {
        return vec![
            "Protect is off, so the kubelet may evict healthy pods for a deleted one".into(),
        ];
    }
    let soft = || rules.thresholds.iter().filter(|threshold| !threshold.is_hard());
    let mut reasons: Vec<_> = soft()
        .filter(|threshold| !is_derived(threshold.signal))
        .filter_map(|threshold| {
            Some(format!("{}: {}", threshold.signal, too_short(threshold, rules)?))
        })
        .collect();
    let hard_only: Vec<_> = (rules.thresholds.iter().map(|threshold| threshold.signal))
        .filter(|signal| !is_derived(*signal) && !soft().any(|it| it.signal == *signal))
        .map(Signal::name)
        .collect();
    if !hard_only.is_empty() {
        let signals = hard_only.join(", ");
        reasons
            .push(format!("{signals}: only a hard threshold, at which the kubelet may act first"));
    }
    reasons.into_iter().map(|reason| format!("Protect cannot be sure to win on {reason}")).collect()
}

/// Signals whose thresholds nobody writes into the kubelet's settings.
fn is_derived(signal: Signal) -> bool {
    use super::Filesystem::Container;
    matches!(signal, Signal::MemAvailable | Signal::AllocatableMemory)
        || matches!(signal.resource(), Resource::Bytes(Container) | Resource::Inodes(Container))
}

fn too_short(threshold: &Threshold, rules: &Rules) -> Option<String> {
    let Some(cap) = rules.cap else { return Some("the cap is negative".into()) };
    let (needed, what) = if threshold.signal.resource().is_disk() {
        (cap.max(rules.disk_reclaim_wait) + TEARDOWN, "the cap or the reclaim wait, plus teardown")
    } else {
        (cap, "the cap")
    };
    let period = threshold.grace_period;
    (period <= needed)
        .then(|| format!("the soft period ({period:?}) is not longer than {what} ({needed:?})"))
}
