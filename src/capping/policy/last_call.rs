//! The last call: a signal that a pod has asked for, once its end is foreseen. It sets no deadline
//! and moves none.

use std::time::{Duration, Instant};

use super::{Candidate, CapReason, MeasuredPod, Policy, Shortage, Verdict};

/// A pod, when it would end, and why.
type End<'a> = (Candidate<'a>, Instant, CapReason);

impl Policy {
    /// The pods to call now, and when the next call is due if nothing changes.
    pub(super) fn last_calls<'a>(
        &mut self,
        pods: &'a [MeasuredPod],
        now: Instant,
    ) -> (Vec<(Candidate<'a>, CapReason)>, Option<Instant>) {
        let lead = self.rules.last_call_lead;
        let is_waiting = |pod: &Candidate| {
            pod.wants_a_last_call
                && !self.rules.is_dry_run_for(pod)
                && !self.called.contains(&pod.uid)
        };
        let waiting: Vec<_> = pods.iter().filter_map(Candidate::of).filter(is_waiting).collect();
        if waiting.is_empty() || lead.is_zero() {
            return (Vec::new(), None);
        }
        let by_pressure: Vec<_> =
            self.thresholds().filter_map(|it| self.foreseen_end(it, pods, now)).collect();
        let ends = waiting.into_iter().filter_map(|pod| {
            let foreseen = by_pressure.iter().filter(|(it, ..)| it.uid == pod.uid);
            let (end, reason) = (foreseen.map(|(_, end, reason)| (*end, reason.clone())))
                .chain(self.victim(&pod.uid).map(|(deadline, reason)| (deadline, reason.clone())))
                .chain(self.without_pressure(&pod, now))
                .min_by_key(|(end, _)| *end)?;
            // Once the kill is due, there is nothing left to warn of.
            (end > now).then_some((pod, end, reason))
        });
        let (due, later): (Vec<End>, Vec<End>) = ends.partition(|(_, end, _)| *end - now <= lead);
        self.called.extend(due.iter().map(|(pod, ..)| pod.uid.clone()));
        let next = later.into_iter().map(|(_, end, _)| end - lead).min();
        (due.into_iter().map(|(pod, _, reason)| (pod, reason)).collect(), next)
    }

    /// The pod that this threshold will end, if it is met or the present rate soon reaches it.
    fn foreseen_end<'a>(
        &self,
        shortage: &Shortage,
        pods: &'a [MeasuredPod],
        now: Instant,
    ) -> Option<End<'a>> {
        let candidates = pods.iter().filter_map(Candidate::of);
        let squeezable = candidates.map(|pod| self.ledger.squeezable(pod, shortage));
        let squeezable = squeezable.fold(0, u64::saturating_add);
        let room = shortage.headroom().saturating_add(squeezable).saturating_sub(shortage.margin);
        let (judged, wait) = match shortage.met_since() {
            Some(_) => (*shortage, Duration::ZERO),
            None => (shortage.as_if_just_met(now), shortage.time_to_fall(room)?),
        };
        if !self.rules.acts_on(&shortage.threshold) || wait > 2 * self.rules.last_call_lead {
            return None;
        }
        let mut judgement = self.judge(&judged, pods, now);
        judgement.shortage = *shortage;
        judgement.verdicts.iter().find_map(|&(pod, verdict)| match verdict {
            Verdict::End { rule, deadline, .. } => {
                Some((pod, deadline + wait, judgement.cap_reason(&pod, rule)))
            }
            Verdict::Spare(_) => None,
        })
    }
}
