//! The parts of a pod's usage that are followed over time, each by itself.

use super::{MeasuredPod, Resource, Signal};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Part {
    Held(Resource),
    /// Memory outside the pod's cgroup, which one signal of the three does not count.
    Outside,
    /// Apart from the rest, so that a squeeze leaves no peak to hide a leak.
    Cache,
}

impl Part {
    /// Those that the signal counts, but for the cache.
    pub fn counted_by(signal: Signal) -> impl Iterator<Item = Self> {
        let outside = signal.counts_all_memory().then_some(Self::Outside);
        std::iter::once(Self::Held(signal.resource())).chain(outside)
    }

    pub fn is_disk(self) -> bool {
        matches!(self, Self::Held(resource) if resource.is_disk())
    }
}

/// Each part that is known, but for the cache. What was only found is left out, so that a change in one
/// of these figures is always the pod's own doing.
pub fn parts(pod: &MeasuredPod) -> impl Iterator<Item = (Part, i64)> {
    let found = |resource| signed(pod.found.get(&resource).copied().unwrap_or_default());
    let held = pod.usage.keys().filter_map(move |&resource| {
        let found = if resource == Resource::Memory { 0 } else { found(resource) };
        Some((Part::Held(resource), signed(pod.uses_without_cache(resource)?) - found))
    });
    held.chain(pod.outside_memory.map(|it| (Part::Outside, signed(it) - found(Resource::Memory))))
}

pub fn signed(amount: u64) -> i64 {
    i64::try_from(amount).unwrap_or(i64::MAX)
}
