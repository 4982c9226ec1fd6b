//! Settings under which Protect cannot get ahead of the kubelet.

use std::time::Duration;

use super::{Filesystem, Resource, Rules, Signal, Threshold};

/// From a kill until the kubelet has removed the pod's volumes: 4 to 6 s on the lab's node.
const TEARDOWN: Duration = Duration::from_secs(6);

/// Whether the kubelet has a threshold, and Protect acts in time under each.
pub fn protect_can_win(rules: &Rules) -> bool {
    written(rules).next().is_some() && lost_races(rules).is_empty()
}

/// One sentence for each way in which the kubelet may evict a healthy pod first.
pub fn lost_races(rules: &Rules) -> Vec<String> {
    if !rules.protect {
        return vec![
            "Protect is off, so the kubelet may evict healthy pods for a deleted one".into(),
        ];
    }
    let soft = || written(rules).filter(|threshold| !threshold.is_hard());
    let mut reasons: Vec<_> =
        soft().filter_map(|it| Some(format!("{}: {}", it.signal, too_short(it, rules)?))).collect();
    let hard_only: Vec<_> = (written(rules).map(|threshold| threshold.signal))
        .filter(|signal| !soft().any(|it| it.signal == *signal))
        .map(Signal::name)
        .collect();
    if !rules.act_ahead && !hard_only.is_empty() {
        let signals = hard_only.join(", ");
        reasons.push(format!("{signals}: only a hard threshold, and --act-ahead is off"));
    }
    reasons.into_iter().map(|reason| format!("Protect cannot be sure to win on {reason}")).collect()
}

/// The thresholds that someone wrote into the kubelet's settings. The others derive from them, or
/// are the agent's own.
fn written(rules: &Rules) -> impl Iterator<Item = &Threshold> {
    use Filesystem::Container;
    rules.thresholds.iter().filter(|it| {
        !matches!(it.signal, Signal::MemAvailable | Signal::AllocatableMemory)
            && !matches!(
                it.signal.resource(),
                Resource::Bytes(Container) | Resource::Inodes(Container)
            )
    })
}

fn too_short(threshold: &Threshold, rules: &Rules) -> Option<String> {
    let Some(cap) = rules.cap else { return Some("the cap is negative".into()) };
    let (needed, what) = if threshold.signal.resource().is_disk() {
        (cap + TEARDOWN, "the cap plus teardown")
    } else {
        (cap, "the cap")
    };
    let period = threshold.grace_period;
    (period <= needed)
        .then(|| format!("the soft period ({period:?}) is not longer than {what} ({needed:?})"))
}
