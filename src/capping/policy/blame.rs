//! Question 3: who caused it?

use std::cmp::Reverse;
use std::time::Instant;

use super::growth::{Growth, History, LOOK_BACKS, LookBack};
use super::{MIB, MeasuredPod, Resource, Shortage};

/// Growth of this many times the noise is clear enough that blame looks no further back.
const CLEAR: u64 = 4;
/// A drain shares the blame if it has grown by at least a quarter as much as the fastest drain,
/// and the kubelet's first choice if it has grown by a quarter as much as anything else.
const SHARE: u64 = 4;

#[derive(Clone, Debug, PartialEq)]
pub struct Blame {
    pub cause: Cause,
    pub basis: Basis,
}

/// Pods are given by UID.
#[derive(Clone, Debug, PartialEq)]
pub enum Cause {
    /// Terminating pods, the most to blame first.
    Drains(Vec<String>),
    /// A pod that the agent may not end, and that the kubelet will evict first.
    FirstToEvict(String),
    /// Such a pod that the kubelet will not evict first.
    OtherPod(String),
    PageCache,
    /// No pod accounts for it.
    Unexplained,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Basis {
    /// The cause's growth, and the share of all growth that belongs to the fastest drain.
    Growth { growth: Growth, drains_share: f64 },
    /// Nothing has grown, so the cause is the pod that holds the most.
    Size,
}

impl Cause {
    /// The UID of the pod that is most to blame.
    pub fn pod(&self) -> Option<&str> {
        match self {
            Self::Drains(uids) => uids.first().map(String::as_str),
            Self::FirstToEvict(uid) | Self::OtherPod(uid) => Some(uid),
            Self::PageCache | Self::Unexplained => None,
        }
    }
}

impl Blame {
    pub(super) fn growth(&self) -> Option<Growth> {
        match self.basis {
            Basis::Growth { growth, .. } => Some(growth),
            Basis::Size => None,
        }
    }

    /// The share of the fall that ends with the drain that is most to blame.
    pub(super) fn share_a_kill_stops(&self) -> f64 {
        match self.basis {
            Basis::Growth { drains_share, .. } if self.is_on_growing_drains() => drains_share,
            _ => 0.0,
        }
    }

    pub(super) fn is_on_growing_drains(&self) -> bool {
        matches!((&self.cause, self.basis), (Cause::Drains(_), Basis::Growth { .. }))
    }
}

/// Less growth than this is what an idle pod or daemon drifts by.
pub fn noise(resource: Resource) -> u64 {
    if resource.is_sized() { 8 * MIB } else { 16 }
}

/// Looks back until something has grown by enough to account for the shortage. `first` is the pod
/// at the head of the kubelet's ranking.
pub fn blame(
    shortage: &Shortage,
    pods: &[MeasuredPod],
    first: Option<&MeasuredPod>,
    history: &History,
    now: Instant,
) -> Blame {
    let noise = noise(shortage.resource());
    let below_level = shortage.level().saturating_sub(shortage.reading.available);
    let enough = (below_level / 2).max(noise * CLEAR);
    let mut found = None;
    for slots in LOOK_BACKS {
        let (blame, largest) = by_growth(shortage, pods, first, &history.look_back(slots, now));
        if largest >= enough {
            return blame;
        }
        if largest >= noise {
            found = Some(blame);
        }
    }
    found.unwrap_or_else(|| by_size(shortage.resource(), below_level, pods, first))
}

/// Blames whatever has grown most, with all drains counted as one. Also returns by how much.
fn by_growth(
    shortage: &Shortage,
    pods: &[MeasuredPod],
    first: Option<&MeasuredPod>,
    past: &LookBack,
) -> (Blame, u64) {
    let (signal, resource) = (shortage.threshold.signal, shortage.resource());
    let mut grown: Vec<_> = pods.iter().map(|pod| (pod, past.of_pod(pod, resource))).collect();
    grown.sort_by_key(|(_, growth)| Reverse(growth.amount));
    let (drains, others): (Vec<_>, Vec<_>) = grown.into_iter().partition(|(pod, _)| pod.is_drain());
    let sum =
        |pods: &[(_, Growth)]| pods.iter().fold(0_u64, |sum, it| sum.saturating_add(it.1.amount));

    let fastest_drain = drains.first().map(|(_, growth)| *growth).unwrap_or_default();
    let causing = drains.iter().filter(|(_, it)| it.amount >= fastest_drain.amount / SHARE);
    let mut cause = Cause::Drains(causing.map(|(pod, _)| pod.uid.clone()).collect());
    let mut growth = Growth { amount: sum(&drains), ..fastest_drain };

    let unexplained = past.unexplained(signal);
    // The node is read more often than pods are, so the last second's fall looks like nobody's.
    let nobodys = unexplained.amount.saturating_sub(shortage.fall_per_second as u64);
    let total = sum(&drains).saturating_add(sum(&others)).saturating_add(nobodys);
    let rivals = others.first().map(|(pod, growth)| (Cause::OtherPod(pod.uid.clone()), *growth));
    let rivals = rivals
        .into_iter()
        .chain([(Cause::Unexplained, unexplained), (Cause::PageCache, past.of_page_cache(signal))]);
    for rival in rivals {
        if rival.1.amount > growth.amount {
            (cause, growth) = rival;
        }
    }
    let largest = growth.amount;
    if let Some((pod, own)) = others.iter().find(|(pod, _)| is(pod, first))
        && !matches!(cause, Cause::Drains(_))
        && own.amount >= largest / SHARE
    {
        (cause, growth) = (Cause::FirstToEvict(pod.uid.clone()), *own);
    }
    let drains_share = fastest_drain.amount as f64 / total.max(1) as f64;
    (Blame { cause, basis: Basis::Growth { growth, drains_share } }, largest)
}

fn by_size(
    resource: Resource,
    below_level: u64,
    pods: &[MeasuredPod],
    first: Option<&MeasuredPod>,
) -> Blame {
    let of_drains = pods.iter().filter(|pod| pod.is_drain()).filter_map(|pod| pod.holds(resource));
    let drains_hold_little = of_drains.fold(0, u64::saturating_add) < below_level;
    let sized = pods.iter().filter_map(|pod| Some((pod, pod.holds(resource)?)));
    let cause = match sized.max_by_key(|(_, held)| *held) {
        // Much of a disk is no pod's, so the largest pod may hold next to nothing of it.
        Some((pod, _)) if pod.is_drain() && resource.is_disk() && drains_hold_little => {
            Cause::Unexplained
        }
        Some((pod, _)) if pod.is_drain() => Cause::Drains(vec![pod.uid.clone()]),
        Some((pod, _)) if is(pod, first) => Cause::FirstToEvict(pod.uid.clone()),
        Some((pod, _)) => Cause::OtherPod(pod.uid.clone()),
        None => Cause::Unexplained,
    };
    Blame { cause, basis: Basis::Size }
}

fn is(pod: &MeasuredPod, other: Option<&MeasuredPod>) -> bool {
    other.is_some_and(|other| other.uid == pod.uid)
}
