//! The last call: a signal that a pod has asked for, once its end is foreseen. It sets no deadline
//! and moves none.

use std::collections::BTreeSet;
use std::time::Instant;

use super::{Candidate, CapReason, Forecast};

/// The pods to call now, and when the next call is due if nothing changes. `called` has the UIDs of
/// those that have had theirs.
pub fn last_calls<'a>(
    forecast: &Forecast<'_, 'a>,
    called: &BTreeSet<String>,
) -> (Vec<(Candidate<'a>, CapReason)>, Option<Instant>) {
    let Forecast { rules, pods, now, .. } = *forecast;
    let lead = rules.last_call_lead;
    let is_waiting = |pod: &Candidate| {
        pod.wants_a_last_call && !rules.is_dry_run_for(pod) && !called.contains(&pod.uid)
    };
    let waiting: Vec<_> = pods.iter().filter_map(Candidate::of).filter(is_waiting).collect();
    if waiting.is_empty() || lead.is_zero() {
        return (Vec::new(), None);
    }
    let judgements = forecast.foresee_within(2 * lead);
    let ends =
        waiting.into_iter().filter_map(|pod| Some((pod, forecast.end_of(pod, &judgements)?)));
    // Once the kill is due, there is nothing left to warn of.
    let (due, later): (Vec<_>, Vec<_>) =
        ends.filter(|(_, end)| end.deadline > now).partition(|(_, end)| end.deadline - now <= lead);
    let next = later.into_iter().map(|(_, end)| end.deadline - lead).min();
    (due.into_iter().map(|(pod, end)| (pod, end.reason)).collect(), next)
}
