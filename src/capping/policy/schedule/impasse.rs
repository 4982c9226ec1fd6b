//! Pressure that stands although a terminating pod holds what is short. It ends nothing.

use std::time::{Duration, Instant};

use super::{
    Blame, Cause, Exemption, Forecast, KUBELET_PERIOD, Liveness, MeasuredPod, Shortage,
    SpareReason, Suspicion, Verdict, noise, patience, rank, statistic,
};

/// A threshold that has counted for this long is no passing dip.
const STANDING: Duration = Duration::from_secs(3);

#[derive(Clone, Debug)]
pub struct Impasse {
    pub shortage: Shortage,
    pub blame: Blame,
    /// By UID: the suspects, and then the pod that holds most first.
    pub pods: Vec<(String, Obstacle)>,
}

/// Why the agent gets nothing from a pod.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Obstacle {
    Exempt(Exemption),
    Spared(SpareReason),
    /// It has written enough to be the cause, and nothing proves that it is.
    Suspected(Suspicion),
    /// It is past its deadline, and is no longer counted on.
    KilledInVain,
    /// It has no processes left, and the kubelet has not removed its volumes.
    Exited,
    /// The kubelet should have evicted it by now, and so is probably waiting out its grace period.
    ProbablyBeingEvicted,
}

impl Impasse {
    pub fn find(forecast: &Forecast) -> Option<Self> {
        let shortages = forecast.estimates.shortages.current().iter();
        let mut standing = shortages.filter(|it| has_counted(it, STANDING, forecast.now));
        standing.find_map(|shortage| Self::of(shortage, forecast))
    }

    fn of(shortage: &Shortage, forecast: &Forecast) -> Option<Self> {
        let Forecast { rules, estimates, pods, now, .. } = *forecast;
        let (judgement, resource) = (forecast.judge(shortage), shortage.resource());
        let least = noise(resource, shortage.reading);
        let Blame { cause, growth } = &judgement.blame;
        let suspicion = |pod: &MeasuredPod| {
            let is_enough = |it: &&Suspicion| {
                *cause == Cause::Daemons && it.written >= least.max(growth.amount / 2)
            };
            pod.suspicions.get(&resource).filter(is_enough).cloned()
        };
        let share = |pod: &MeasuredPod| {
            (suspicion(pod).map(|it| it.written), pod.holds(shortage.threshold.signal))
        };
        let mut holders: Vec<_> = (pods.iter())
            .filter(|pod| {
                pod.termination.is_some()
                    && (suspicion(pod).is_some()
                        || pod.holds(shortage.threshold.signal) >= Some(least))
            })
            .collect();
        holders.sort_by_key(|pod| std::cmp::Reverse(share(pod)));

        // Healthy pods' files are walked only once a pod is terminating.
        let has_waited = |pod: &MeasuredPod| {
            pod.termination.is_some_and(|it| now >= it.began_at + patience(resource))
        };
        let mut obstacles = Vec::new();
        for pod in holders {
            let obstacle = match (pod.exemption(), judgement.of(pod)) {
                (None, Some(&Verdict::Spare(reason))) if is_final(reason, has_waited(pod)) => {
                    // Proof would change nothing for a pod that is spared for another reason.
                    let suspicion = suspicion(pod).filter(|_| reason == SpareReason::NotTheCause);
                    suspicion.map_or(Obstacle::Spared(reason), Obstacle::Suspected)
                }
                (_, Some(Verdict::Spare(SpareReason::NotNeeded | SpareReason::AnotherGoes))) => {
                    continue;
                }
                // Help is on its way, or may be.
                (_, Some(_)) => return None,
                _ if estimates.ledger.counts_on(pod, shortage, now) => return None,
                // Page cache starves nobody.
                _ if !shortage.is_real() && judgement.blame.growth.is_cache => continue,
                (Some(exemption), _) => Obstacle::Exempt(exemption),
                _ if pod.liveness() == Liveness::Exited => Obstacle::Exited,
                _ if rules.is_dry_run_for(pod) => continue,
                _ => Obstacle::KilledInVain,
            };
            obstacles.push((pod.uid.clone(), obstacle));
        }
        if !shortage.threshold.is_hard()
            && shortage.is_real()
            && has_counted(shortage, 2 * KUBELET_PERIOD, now)
            && let Some(first) =
                rank(pods, resource, now).into_iter().find(|it| statistic(it, resource).is_some())
            && first.termination.is_none()
        {
            obstacles.insert(0, (first.uid.clone(), Obstacle::ProbablyBeingEvicted));
        }
        (!obstacles.is_empty()).then_some(Self {
            shortage: *shortage,
            blame: judgement.blame,
            pods: obstacles,
        })
    }
}

/// Whether the threshold has been met for its period and `time` more.
fn has_counted(shortage: &Shortage, time: Duration, now: Instant) -> bool {
    shortage.met_since().is_some_and(|since| now >= since + shortage.threshold.grace_period + time)
}

/// Whether the pod will still be spared for this in a moment.
fn is_final(reason: SpareReason, has_waited: bool) -> bool {
    use SpareReason::*;
    match reason {
        Stateful
        | Reserved
        | ProtectOff
        | NotTheCause
        | HigherPriority
        | TooSmall
        | Sleeping
        | OnlyTheReclaimIsMissing => true,
        RankingIncomplete => has_waited,
        NotNeeded | AnotherGoes | NotMetYet | NotSeenYet | UsageUnknown | KernelMakesRoom => false,
    }
}
