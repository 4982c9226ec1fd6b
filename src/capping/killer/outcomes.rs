//! What came of the pressure: harm that the end of a victim could have prevented, and what became of a
//! dry run's victims. It is for counting alone, and no decision rests on it.

use std::cell::LazyCell;
use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::tracked::TrackedPods;
use crate::capping::policy::{CapReason, Ground, Liveness, MeasuredPod, Policy, by_uid};
use crate::cluster::Pod;
use crate::eviction::{Resource, Signal};

/// An evicted pod's status may come this long after the pressure is over.
const EVICTION_LAG: Duration = Duration::from_secs(30);
/// The OOM killer ends the pressure at once, so it counts only if that was this recent.
const OOM_LAG: Duration = Duration::from_secs(3);
/// Half of the kubelet's period: it has more likely than not seen the threshold, and tainted the node.
const TAINTS_AFTER: Duration = Duration::from_secs(5);
/// An exit this near to the end of the kubelet's timer may be the kubelet's kill.
const TIMER_DOUBT: Duration = Duration::from_secs(2);

#[derive(Clone, Debug, PartialEq)]
pub enum Outcome {
    AvoidableEviction,
    AvoidableOomKill,
    /// A pod has its first deadline.
    Victim {
        dry_run: bool,
    },
    /// A dry run's victim has finished by itself, and no harm was done.
    NeedlessVictim,
    /// A dry run's victim has outlived its deadline by `needed` and finished by itself, harm or not.
    CutShort {
        pod: Arc<Pod>,
        needed: Duration,
        was_cause: bool,
    },
}

#[derive(Default)]
pub struct Outcomes {
    /// The last time that victims could have covered a shortfall, and one of memory.
    coverable_at: Option<Instant>,
    memory_coverable_at: Option<Instant>,
    /// The pod that was last blamed. Its eviction is no bystander's.
    cause: Option<String>,
    oom_kills: Option<u64>,
    harmed_at: Option<Instant>,
    /// By UID.
    victims: BTreeMap<String, Watched>,
}

struct Watched {
    capped_at: Instant,
    exited_at: Option<Instant>,
    is_dry_run: bool,
    deadline: Instant,
    was_cause: bool,
    /// As last seen. Its final status comes after its exit.
    pod: Arc<Pod>,
}

impl Watched {
    fn cut_short(&self) -> Option<Outcome> {
        let Self { pod, was_cause, .. } = self;
        let exited_at = self.exited_at.filter(|_| self.is_dry_run)?;
        // A force-deleted pod gets no final status.
        let finished_by_itself = match pod.finished {
            true => !pod.was_killed,
            false => exited_at + TIMER_DOUBT < pod.kubelets_deadline()?,
        };
        let needed = exited_at.checked_duration_since(self.deadline)?;
        finished_by_itself.then(|| Outcome::CutShort {
            pod: pod.clone(),
            needed,
            was_cause: *was_cause,
        })
    }
}

impl Outcomes {
    /// The kubelet has evicted a pod that nobody had deleted.
    pub fn note_eviction(&mut self, uid: &str, now: Instant) -> Option<Outcome> {
        let is_avoidable = is_recent(self.coverable_at, EVICTION_LAG, now)
            && self.cause.as_deref() != Some(uid)
            && !self.victims.contains_key(uid);
        is_avoidable.then(|| {
            self.harmed_at = Some(now);
            Outcome::AvoidableEviction
        })
    }

    pub fn note_object(&mut self, pod: &Arc<Pod>) {
        if let Some(victim) = self.victims.get_mut(&pod.uid) {
            victim.pod = pod.clone();
        }
    }

    /// After each decision. `oom_kills` is the kernel's count.
    pub fn note_decision(
        &mut self,
        policy: &Policy,
        pods: &[MeasuredPod],
        tracked: &TrackedPods,
        oom_kills: Option<u64>,
        now: Instant,
    ) -> Vec<Outcome> {
        let mut outcomes = Vec::new();
        self.note_shortages(policy, pods, now);
        // The kernel may count one container several times, so a rise counts once.
        let before = std::mem::replace(&mut self.oom_kills, oom_kills);
        if before.is_some()
            && oom_kills > before
            && is_recent(self.memory_coverable_at, OOM_LAG, now)
        {
            (self.harmed_at, self.memory_coverable_at) = (Some(now), None);
            outcomes.push(Outcome::AvoidableOomKill);
        }
        for pod in pods.iter().filter(|pod| pod.liveness() == Liveness::Running) {
            let Some((deadline, reason)) = policy.victim(&pod.uid) else { continue };
            let Some(object) = tracked.object(&pod.uid) else { continue };
            let was_cause = matches!(reason, CapReason::Limit(_))
                || reason.grounds().is_some_and(|it| {
                    it.ground == Ground::Cause || it.blame.cause.pod() == Some(&pod.uid)
                });
            let victim = self.victims.entry(pod.uid.clone()).or_insert_with(|| {
                let is_dry_run = policy.rules().is_dry_run_for(pod);
                outcomes.push(Outcome::Victim { dry_run: is_dry_run });
                Watched {
                    capped_at: now,
                    exited_at: None,
                    is_dry_run,
                    deadline,
                    was_cause,
                    pod: object,
                }
            });
            (victim.deadline, victim.was_cause) = (deadline, was_cause);
        }
        let known = LazyCell::new(|| by_uid(pods));
        for (uid, victim) in &mut self.victims {
            let is_running =
                known.get(&**uid).is_some_and(|pod| pod.liveness() == Liveness::Running);
            victim.exited_at = (!is_running).then(|| victim.exited_at.unwrap_or(now));
        }
        outcomes
    }

    /// Judges each victim that has been gone for long enough for all harm to have shown.
    pub fn settle(&mut self, now: Instant) -> Vec<Outcome> {
        let is_settled =
            |_: &String, it: &mut Watched| it.exited_at.is_some_and(|at| now >= at + EVICTION_LAG);
        let mut outcomes = Vec::new();
        for (_, victim) in self.victims.extract_if(.., is_settled) {
            let was_needless = victim.is_dry_run && self.harmed_at < Some(victim.capped_at);
            outcomes.extend(was_needless.then_some(Outcome::NeedlessVictim));
            outcomes.extend(victim.cut_short());
        }
        outcomes
    }

    fn note_shortages(&mut self, policy: &Policy, pods: &[MeasuredPod], now: Instant) {
        for shortage in policy.shortages() {
            let (resource, threshold) = (shortage.resource(), shortage.threshold);
            let running = pods.iter().filter(|pod| pod.liveness() == Liveness::Running);
            let victims = running.filter(|pod| policy.victim(&pod.uid).is_some());
            let frees = victims
                .map(|pod| pod.would_free(threshold.signal, now))
                .fold(0, u64::saturating_add);
            if frees < shortage.shortfall() {
                continue;
            }
            self.coverable_at = Some(now);
            if resource == Resource::Memory && threshold.is_hard() {
                self.memory_coverable_at = Some(now);
            }
            if threshold.is_hard()
                && threshold.signal != Signal::MemAvailable
                && shortage.met_since().is_some_and(|since| now >= since + TAINTS_AFTER)
            {
                self.harmed_at = Some(now);
            }
        }
    }

    pub fn note_cause(&mut self, uid: &str) {
        self.cause = Some(uid.into());
    }
}

fn is_recent(at: Option<Instant>, within: Duration, now: Instant) -> bool {
    at.is_some_and(|at| now <= at + within)
}
