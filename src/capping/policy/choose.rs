//! Which candidates answer for a shortfall: the Unblock and Protect rules, without their timing.

use super::{Life, Pod, Resource, Rule};

/// When the candidates cannot cover a shortfall, Protect leaves those holding under 1/20 of it.
const NEGLIGIBLE_SHARE: u64 = 20;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Verdict {
    Take(Rule),
    Spare(Mercy),
}

/// Why a candidate keeps its grace period.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Mercy {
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
    ranking: &[&'a Pod],
    resource: Resource,
    shortfall: u64,
    protect: bool,
) -> Vec<(&'a Pod, Verdict)> {
    let mut seats: Vec<_> = ranking.iter().map(|pod| Seat::new(pod, resource)).collect();
    if shortfall > 0 && kubelet_takes_a_healthy_pod(&seats, shortfall) {
        if protect {
            take_to_protect(&mut seats, resource, shortfall);
        } else {
            open(&mut seats).for_each(|seat| seat.verdict = Verdict::Spare(Mercy::ProtectOff));
        }
    }
    let mut left = shortfall.saturating_sub(total(seats.iter().filter(|seat| seat.is_taken())));
    for seat in head(&mut seats).filter(|seat| !seat.is_taken()) {
        if left > 0 {
            left = left.saturating_sub(seat.held());
            seat.verdict = Verdict::Take(Rule::Unblock);
        }
    }
    let candidates = seats.into_iter().filter(|seat| seat.pod.is_candidate());
    candidates.map(|seat| (seat.pod, seat.verdict)).collect()
}

/// A place in the ranking.
struct Seat<'a> {
    pod: &'a Pod,
    usage: Option<u64>,
    verdict: Verdict,
}

impl<'a> Seat<'a> {
    fn new(pod: &'a Pod, resource: Resource) -> Self {
        let usage = pod.holds(resource).filter(|_| pod.life == Life::Running);
        let mercy = if usage.is_some() { Mercy::NotNeeded } else { Mercy::UsageUnknown };
        Self { pod, usage, verdict: Verdict::Spare(mercy) }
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

fn total<'s, 'a: 's>(seats: impl Iterator<Item = &'s Seat<'a>>) -> u64 {
    seats.fold(0, |sum, seat| sum.saturating_add(seat.held()))
}

fn open<'s, 'a>(seats: &'s mut [Seat<'a>]) -> impl Iterator<Item = &'s mut Seat<'a>> {
    seats.iter_mut().filter(|seat| seat.is_open())
}

/// The candidates ahead of every healthy pod. A pod without stats frees nothing, so the kubelet
/// gets past it.
fn head<'s, 'a>(seats: &'s mut [Seat<'a>]) -> impl Iterator<Item = &'s mut Seat<'a>> {
    seats.iter_mut().filter(|seat| seat.usage.is_some()).take_while(|seat| seat.is_open())
}

/// Whether the kubelet would reach a healthy pod while a candidate still holds the resource.
fn kubelet_takes_a_healthy_pod(seats: &[Seat], shortfall: u64) -> bool {
    let Some(first_healthy) = seats.iter().position(|seat| !seat.pod.is_candidate()) else {
        return false;
    };
    let (ahead, behind) = seats.split_at(first_healthy);
    let unranked = |seat: &Seat| seat.pod.deletion.is_some_and(|deletion| deletion.removed);
    total(ahead.iter().filter(|seat| !unranked(seat))) < shortfall
        && (behind.iter().any(Seat::is_open) || ahead.iter().any(unranked))
}

fn take_to_protect(seats: &mut [Seat], resource: Resource, shortfall: u64) {
    let cause = seats
        .iter()
        .find(|seat| seat.usage.is_some() && !seat.pod.is_candidate())
        .filter(|seat| seat.held().saturating_sub(seat.pod.request(resource)) >= shortfall)
        .map(|seat| (seat.pod, seat.held()));
    let mut taken = Vec::new();
    let mut covered = 0_u64;
    for seat in open(seats) {
        match cause {
            Some((pod, held)) if pod.priority < seat.pod.priority || held > seat.held() => {
                seat.verdict = Verdict::Spare(Mercy::CausedBy(pod.uid.clone()));
            }
            _ if covered < shortfall => {
                covered = covered.saturating_add(seat.held());
                taken.push(seat);
            }
            _ => {}
        }
    }
    let can_cover = covered >= shortfall;
    // From the back, so that of two pods that could be let off, the better ranked one is.
    for seat in taken.into_iter().rev() {
        let without = covered.saturating_sub(seat.held());
        seat.verdict = if without >= shortfall {
            covered = without;
            Verdict::Spare(Mercy::NotNeeded)
        } else if !can_cover && seat.held().saturating_mul(NEGLIGIBLE_SHARE) < shortfall {
            Verdict::Spare(Mercy::Negligible)
        } else {
            Verdict::Take(Rule::Protect)
        };
    }
}
