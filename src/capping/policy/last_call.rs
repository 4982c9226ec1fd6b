//! The last call: a signal that a pod has asked for, once its end is foreseen.
//!
//! It sets no deadline and moves none. A pod that is called may stop its work, so the forecast goes
//! by growth over seconds, and not by the fall of the last moment.

use std::time::{Duration, Instant};

use super::{MeasuredPod, Policy, Shortage, Verdict};

/// Growth is spread over at least this long, so that one burst is no trend.
const LEAST_TREND: Duration = Duration::from_secs(2);

impl Policy {
    /// The UIDs of the pods to call now, and when the next call is due if nothing changes.
    pub(super) fn last_calls(
        &mut self,
        pods: &[MeasuredPod],
        now: Instant,
    ) -> (Vec<String>, Option<Instant>) {
        let lead = self.rules.last_call_lead;
        let is_waiting = |pod: &&MeasuredPod| {
            pod.wants_a_last_call
                && pod.is_candidate()
                && !self.rules.is_dry_run_for(pod)
                && !self.called.contains(&pod.uid)
        };
        let waiting: Vec<_> = pods.iter().filter(is_waiting).collect();
        if waiting.is_empty() || lead.is_zero() {
            return (Vec::new(), None);
        }
        let by_pressure = self.foreseen_ends(pods, now);
        let ends = waiting.into_iter().filter_map(|pod| {
            let foreseen = by_pressure.iter().filter(|(uid, _)| *uid == pod.uid).map(|(_, at)| *at);
            let deadline = self.victims.get(&pod.uid).map(|victim| victim.deadline);
            let end = foreseen
                .chain(deadline)
                .chain(self.without_pressure(pod, now).map(|it| it.0))
                .min()?;
            // Once the kill is due, there is nothing left to warn of.
            (end > now).then(|| (pod.uid.clone(), end))
        });
        let (due, later): (Vec<_>, Vec<_>) = ends.partition(|(_, end)| *end - now <= lead);
        let due: Vec<_> = due.into_iter().map(|(uid, _)| uid).collect();
        self.called.extend(due.iter().cloned());
        (due, later.into_iter().map(|(_, end)| end - lead).min())
    }

    /// When each pod would be ended under each threshold that is short, or soon will be.
    fn foreseen_ends<'a>(&self, pods: &'a [MeasuredPod], now: Instant) -> Vec<(&'a str, Instant)> {
        let is_coming = |it: &&Shortage| {
            self.rules.acts_on(&it.threshold)
                && (it.is_short() || it.is_reached_within(self.rules.last_call_lead))
        };
        let mut ends = Vec::new();
        for shortage in self.thresholds().filter(is_coming) {
            let (judgement, wait) = if shortage.is_short() {
                (self.judge(shortage, pods, now), Duration::ZERO)
            } else {
                let judgement = self.judge(&shortage.as_if_just_met(now), pods, now);
                let Some(growth) = judgement.blame.growth() else { continue };
                let rate = growth.amount as f64 / growth.over.max(LEAST_TREND).as_secs_f64();
                let room = shortage.headroom().saturating_sub(shortage.margin) as f64;
                let Ok(wait) =
                    Duration::try_from_secs_f64(room / rate.min(shortage.fall_per_second))
                else {
                    continue;
                };
                (judgement, wait)
            };
            ends.extend(judgement.verdicts.into_iter().filter_map(
                |(pod, verdict)| match verdict {
                    Verdict::End { deadline, .. } => Some((&*pod.uid, deadline.checked_add(wait)?)),
                    Verdict::Spare(_) => None,
                },
            ));
        }
        ends
    }
}
