//! Which thresholds are met, since when, and when each rule may act on them.

use std::time::{Duration, Instant};

use super::{Reading, Readings, Resource, Rule, Rules, Signal, Threshold};

/// The kubelet's sampling period: a shorter rise above a soft threshold may never reach it.
const SOFT_TIMER_LINGER: Duration = Duration::from_secs(10);
/// Active page cache counts as used until the kernel demotes it, which makes brief dips.
const HARD_MEMORY_PROOF: Duration = Duration::from_secs(2);
/// How far ahead of the kubelet Protect acts: long enough for the resource to come back.
const MEMORY_LEAD: Duration = Duration::from_secs(3);
const DISK_LEAD: Duration = Duration::from_secs(15);

/// A threshold that is met.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Shortage {
    pub threshold: Threshold,
    pub reading: Reading,
    protect_at: Instant,
    unblock_at: Instant,
    last_met: Instant,
}

impl Shortage {
    pub fn resource(&self) -> Resource {
        self.threshold.signal.resource()
    }

    pub fn is_hard_memory(&self) -> bool {
        self.threshold.is_hard() && self.resource() == Resource::Memory
    }

    pub fn level(&self) -> u64 {
        self.threshold.level.of(self.reading.capacity)
    }

    pub fn shortfall(&self) -> u64 {
        reclaim_target(&self.threshold, self.reading).saturating_sub(self.reading.available)
    }

    pub fn due_at(&self, rule: Rule) -> Instant {
        if rule == Rule::Protect { self.protect_at } else { self.unblock_at }
    }
}

fn reclaim_target(threshold: &Threshold, reading: Reading) -> u64 {
    let reclaim = threshold.minimum_reclaim.of(reading.capacity);
    threshold.level.of(reading.capacity).saturating_add(reclaim)
}

/// How long a threshold must have been met before `rule` acts on it.
fn delay(threshold: &Threshold, rule: Rule, rules: &Rules) -> Duration {
    let (resource, period) = (threshold.signal.resource(), threshold.grace_period);
    let lead = if resource.is_disk() { DISK_LEAD } else { MEMORY_LEAD };
    let wait = match rule {
        Rule::Protect => period.saturating_sub(lead).max(period / 2),
        _ => period,
    };
    match resource {
        Resource::Memory if threshold.is_hard() => HARD_MEMORY_PROOF,
        _ if resource.is_disk() => wait.max(rules.disk_reclaim_wait),
        _ => wait,
    }
}

#[derive(Clone, Debug, Default)]
pub struct Shortages {
    met: Vec<Shortage>,
    /// Soft shortages whose signal has recovered, but whose timers still run.
    resting: Vec<Shortage>,
}

impl Shortages {
    /// Hard before soft, then memory before the rest: the order in which they are answered.
    pub fn met(&self) -> &[Shortage] {
        &self.met
    }

    pub fn concern(&self, resource: Resource) -> bool {
        self.met.iter().any(|shortage| shortage.resource() == resource)
    }

    pub fn observe(&mut self, rules: &Rules, readings: &Readings, now: Instant) {
        let were_met = std::mem::take(&mut self.met);
        let were_resting = std::mem::take(&mut self.resting);
        for threshold in rules.effective_thresholds() {
            let same = |shortage: &&Shortage| shortage.threshold == *threshold;
            let was_met = were_met.iter().find(same);
            let earlier = was_met.or_else(|| were_resting.iter().find(same)).copied();
            // Once it has fired, a threshold stays met until the minimum reclaim is made.
            let reclaiming =
                was_met.is_some_and(|shortage| shortage.unblock_at <= shortage.last_met);
            let low = readings.get(&threshold.signal).copied().filter(|reading| {
                let level = threshold.level.of(reading.capacity);
                reading.available
                    < if reclaiming { reclaim_target(threshold, *reading) } else { level }
            });
            let Some(reading) = low else {
                self.resting.extend(earlier.filter(|shortage| {
                    !threshold.is_hard() && now < shortage.last_met + SOFT_TIMER_LINGER
                }));
                continue;
            };
            let due = |rule| match earlier {
                Some(shortage) => shortage.due_at(rule),
                None => now + delay(threshold, rule, rules),
            };
            let (protect_at, unblock_at) = (due(Rule::Protect), due(Rule::Unblock));
            let mut shortage =
                Shortage { threshold: *threshold, reading, protect_at, unblock_at, last_met: now };
            let kernel = readings.get(&Signal::MemAvailable);
            if shortage.is_hard_memory() && kernel.is_some_and(|it| it.available < shortage.level())
            {
                shortage.unblock_at = unblock_at.min(now);
                shortage.protect_at = shortage.unblock_at;
            }
            self.met.push(shortage);
        }
        self.met.sort_by_key(|shortage| (!shortage.threshold.is_hard(), shortage.threshold.signal));
    }
}
