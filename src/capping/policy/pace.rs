//! How often to look.

use std::time::{Duration, Instant};

use super::{Readings, Resource, Rule, Rules, Shortage};

const GIB: f64 = (1_u64 << 30) as f64;

/// The time that the nearest memory threshold could take to be crossed. With no candidate there
/// is nobody to kill, and samples only start the soft timers.
pub fn sample_interval(rules: &Rules, readings: &Readings, has_candidate: bool) -> Duration {
    let (fill_rate, longest) = if has_candidate { (10.0 * GIB, 1.0) } else { (GIB, 5.0) };
    let seconds = rules.effective_thresholds().filter_map(|threshold| {
        let reading = readings.get(&threshold.signal)?;
        let headroom = reading.available.checked_sub(threshold.level.of(reading.capacity));
        let shortest = match threshold.signal.resource() {
            Resource::Memory if has_candidate && threshold.is_hard() && headroom.is_some() => 0.01,
            Resource::Memory if has_candidate => 0.2,
            Resource::Memory => 1.0,
            // A soft timer must not start later than Protect's lead allows.
            Resource::Pids if !threshold.is_hard() => return Some(1.0),
            _ => return None,
        };
        Some((headroom.unwrap_or_default() as f64 / fill_rate).max(shortest))
    });
    Duration::from_secs_f64(seconds.fold(longest, f64::min))
}

/// How long pods' usage stays good enough while some pod is terminating.
pub fn decision_interval(
    shortages: &[Shortage],
    has_candidate: bool,
    victim_dying: bool,
    now: Instant,
) -> Duration {
    let acute = |shortage: &Shortage| {
        shortage.threshold.is_hard()
            && !shortage.resource().is_disk()
            && shortage.due_at(Rule::Protect) <= now
    };
    Duration::from_millis(if victim_dying || (has_candidate && shortages.iter().any(acute)) {
        100
    } else {
        1_000
    })
}
