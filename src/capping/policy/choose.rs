//! Which candidates answer for a shortfall: the Unblock and Protect rules, without their timing.

use super::{Liveness, MeasuredPod, Resource, Rule};

/// When the candidates cannot cover a shortfall, Protect leaves those holding under 1/20 of it.
const NEGLIGIBLE_SHARE: u64 = 20;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Verdict {
    Take(Rule),
    Spare(SpareReason),
}

/// Why a candidate keeps its grace period.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum SpareReason {
    UsageUnknown,
    /// This running pod has not been measured, and may be the real cause.
    Awaiting(String),
    /// This pod, which nobody deleted, is the real cause.
    CausedBy(String),
    NotNeeded,
    Negligible,
    ProtectOff,
}

/// A verdict for each candidate in `ranking`.
pub fn choose<'a>(
    ranking: &[&'a MeasuredPod],
    resource: Resource,
    shortfall: u64,
    protect: bool,
) -> Vec<(&'a MeasuredPod, Verdict)> {
    let mut places: Vec<_> = ranking.iter().map(|pod| Ranked::new(pod, resource)).collect();
    if shortfall > 0 && kubelet_takes_a_healthy_pod(&places, shortfall) {
        if protect {
            take_to_protect(&mut places, resource, shortfall);
        } else {
            open(&mut places)
                .for_each(|place| place.verdict = Verdict::Spare(SpareReason::ProtectOff));
        }
    }
    let mut left = shortfall.saturating_sub(total(places.iter().filter(|place| place.is_taken())));
    for place in head(&mut places).filter(|place| !place.is_taken()) {
        if left > 0 {
            left = left.saturating_sub(place.held());
            place.verdict = Verdict::Take(Rule::Unblock);
        }
    }
    let candidates = places.into_iter().filter(|place| place.pod.is_candidate());
    candidates.map(|place| (place.pod, place.verdict)).collect()
}

/// A place in the ranking.
struct Ranked<'a> {
    pod: &'a MeasuredPod,
    usage: Option<u64>,
    verdict: Verdict,
}

impl<'a> Ranked<'a> {
    fn new(pod: &'a MeasuredPod, resource: Resource) -> Self {
        let usage = pod.holds(resource).filter(|_| pod.life == Liveness::Running);
        let reason =
            if usage.is_some() { SpareReason::NotNeeded } else { SpareReason::UsageUnknown };
        Self { pod, usage, verdict: Verdict::Spare(reason) }
    }

    fn held(&self) -> u64 {
        self.usage.unwrap_or_default()
    }

    fn is_open(&self) -> bool {
        self.usage.is_some() && self.pod.is_candidate()
    }

    fn is_taken(&self) -> bool {
        matches!(self.verdict, Verdict::Take(_))
    }
}

fn total<'s, 'a: 's>(places: impl Iterator<Item = &'s Ranked<'a>>) -> u64 {
    places.fold(0, |sum, place| sum.saturating_add(place.held()))
}

fn open<'s, 'a>(places: &'s mut [Ranked<'a>]) -> impl Iterator<Item = &'s mut Ranked<'a>> {
    places.iter_mut().filter(|place| place.is_open())
}

/// The candidates ahead of every healthy pod. A pod without stats frees nothing, so the kubelet
/// gets past it.
fn head<'s, 'a>(places: &'s mut [Ranked<'a>]) -> impl Iterator<Item = &'s mut Ranked<'a>> {
    places.iter_mut().filter(|place| place.usage.is_some()).take_while(|place| place.is_open())
}

/// Whether the kubelet would reach a healthy pod while a candidate still holds the resource.
fn kubelet_takes_a_healthy_pod(places: &[Ranked], shortfall: u64) -> bool {
    let Some(first_healthy) = places.iter().position(|place| !place.pod.is_candidate()) else {
        return false;
    };
    let (ahead, behind) = places.split_at(first_healthy);
    let unranked = |place: &Ranked| place.pod.deletion.is_some_and(|deletion| deletion.removed);
    total(ahead.iter().filter(|place| !unranked(place))) < shortfall
        && (behind.iter().any(Ranked::is_open) || ahead.iter().any(unranked))
}

fn take_to_protect(places: &mut [Ranked], resource: Resource, shortfall: u64) {
    let cause = places
        .iter()
        .find(|place| place.usage.is_some() && !place.pod.is_candidate())
        .filter(|place| place.held().saturating_sub(place.pod.request(resource)) >= shortfall)
        .map(|place| (place.pod, place.held()));
    let mut taken = Vec::new();
    let mut covered = 0_u64;
    for place in open(places) {
        match cause {
            Some((pod, held)) if pod.priority < place.pod.priority || held > place.held() => {
                place.verdict = Verdict::Spare(SpareReason::CausedBy(pod.uid.clone()));
            }
            _ if covered < shortfall => {
                covered = covered.saturating_add(place.held());
                taken.push(place);
            }
            _ => {}
        }
    }
    let can_cover = covered >= shortfall;
    // From the back, so that of two pods that could be let off, the better ranked one is.
    for place in taken.into_iter().rev() {
        let without = covered.saturating_sub(place.held());
        place.verdict = if without >= shortfall {
            covered = without;
            Verdict::Spare(SpareReason::NotNeeded)
        } else if !can_cover && place.held().saturating_mul(NEGLIGIBLE_SHARE) < shortfall {
            Verdict::Spare(SpareReason::Negligible)
        } else {
            Verdict::Take(Rule::Protect)
        };
    }
}
