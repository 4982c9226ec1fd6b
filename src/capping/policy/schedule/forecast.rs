//! When each candidate ends, if nothing changes. The kill, the last call and `status` all ask this.

use std::time::{Duration, Instant};

use super::timing::due_and_deadline;
use super::{
    Blame, Candidate, CapReason, Cause, Choice, End, Estimates, Excerpt, Grounds, Judgement,
    MeasuredPod, Rule, Rules, Sheet, Shortage, SpareReason, Verdict, Victims, choose, tabulate,
    why_spared,
};

/// The policy's state at one moment, with every pod of the node. It changes nothing.
#[derive(Clone, Copy)]
pub struct Forecast<'p, 'a> {
    pub rules: &'p Rules,
    pub estimates: &'p Estimates,
    pub victims: &'p Victims,
    pub pods: &'a [MeasuredPod],
    pub now: Instant,
}

impl<'a> Forecast<'_, 'a> {
    /// The decision on the table as it is. Only this one ends a pod.
    pub fn judge(&self, shortage: &Shortage) -> Judgement<'a> {
        self.judge_as(shortage, shortage, self.now)
    }

    /// The decision on the table as it will be when the kubelet has seen the threshold, if that is
    /// met after `wait`.
    pub fn foresee(&self, shortage: &Shortage, wait: Duration) -> Judgement<'a> {
        let at = self.now + wait;
        self.judge_as(shortage, &shortage.as_it_will_be(at), at)
    }

    /// The same for each threshold that is met, or that the present rate reaches within `horizon`.
    pub fn foresee_within(&self, horizon: Duration) -> Vec<Judgement<'a>> {
        let thresholds = self.estimates.shortages.all();
        let each = thresholds.filter(|it| self.rules.acts_on(&it.threshold)).filter_map(|it| {
            let wait = self.time_until_short(it).filter(|wait| *wait <= horizon)?;
            Some(self.foresee(it, wait))
        });
        each.collect()
    }

    /// The first of the pod's ends: its deadline, one that needs no pressure, or one of `judgements`.
    pub fn end_of(&self, pod: Candidate, judgements: &[Judgement]) -> Option<End> {
        let set = self.victims.get(&pod.uid).map(|victim| End {
            due: self.now,
            deadline: victim.deadline,
            reason: victim.reason.clone(),
        });
        let by_pressure = judgements.iter().filter_map(|it| match it.of(&pod)? {
            Verdict::End(end) => Some(end.clone()),
            Verdict::Spare(_) => None,
        });
        let ends = set.into_iter().chain(self.without_pressure(pod)).chain(by_pressure);
        ends.min_by_key(|end| end.deadline)
    }

    /// A deadline from before a restart, and the rules Limit and Overdue.
    pub fn without_pressure(&self, pod: Candidate) -> impl Iterator<Item = End> + use<> {
        let (now, termination) = (self.now, pod.termination());
        let recorded = (termination.recorded_deadline).map(|deadline| End {
            due: now,
            deadline,
            reason: CapReason::Recorded,
        });
        let at = |due: Instant, reason| End { due, deadline: due.max(now), reason };

        // A kubelet that hangs over a mere preallocation is left to hang until it has other work.
        let is_kubelet_needed = self.estimates.shortages.all().any(Shortage::calls_for_an_eviction);
        let storage = pod.written.as_ref().filter(|_| !is_kubelet_needed).or(pod.storage.as_ref());
        let overrun = storage.and_then(|it| it.overrun(self.rules.storage_limits));
        let limit = overrun.map(|overrun| at(now, CapReason::Limit(overrun)));

        let shortened_to = termination.shortened_to.filter(|_| self.rules.enforce_overdue);
        recorded.into_iter().chain(limit.or(shortened_to.map(|due| at(due, CapReason::Overdue))))
    }

    /// Until the candidates' page cache is squeezed out too, and the margin is reached.
    fn time_until_short(&self, shortage: &Shortage) -> Option<Duration> {
        if shortage.met_since().is_some() {
            return Some(Duration::ZERO);
        }
        let candidates = self.pods.iter().filter_map(Candidate::of);
        let room = (candidates.map(|pod| self.estimates.ledger.squeezable(pod, shortage)))
            .fold(shortage.headroom(), u64::saturating_add);
        shortage.time_to_fall(room.saturating_sub(shortage.margin))
    }

    /// `shown` is the threshold as it is now, for the messages, and `judged` as it is `at` that time.
    fn judge_as(&self, shown: &Shortage, judged: &Shortage, at: Instant) -> Judgement<'a> {
        let Self { rules, estimates, victims, pods, now } = *self;
        let resource = judged.resource();
        let is_doomed = |pod: &MeasuredPod| {
            victims.get(&pod.uid).is_some_and(|it| judged.can_wait_for(it.deadline, now))
        };
        let sheet = tabulate(rules, estimates, judged, pods, is_doomed, now);
        let Sheet { table, subjects, starves_nobody } = &sheet;
        let (choice, shortage, blame) =
            (choose(table), shown.with_margin(table.margin), blame(&sheet));

        let end = |row: usize, pod: Candidate, ground| {
            let rule = if table.blocks_the_kubelet(row) { Rule::Unblock } else { Rule::Protect };
            let (due, deadline) = due_and_deadline(rules, judged, pod, (rule, ground), at);
            let reason = CapReason::Pressure(Box::new(Grounds {
                rule,
                ground,
                shortage,
                blame: blame.clone(),
                held: pod.holds(judged.threshold.signal).unwrap_or_default(),
                own_growth: table.rows[row].growth,
                excerpt: excerpt(&sheet, row),
            }));
            End { due, deadline, reason }
        };
        let verdict = |row: usize, pod: Candidate| {
            Verdict::Spare(match choice {
                Choice::End(chosen, ground) if chosen == row => {
                    return Verdict::End(end(row, pod, ground));
                }
                _ if pod.uses(resource).is_none() => SpareReason::UsageUnknown,
                Choice::NobodyIsNeeded => why_nobody_is_needed(judged),
                Choice::NobodyMayGo if *starves_nobody => SpareReason::KernelMakesRoom,
                Choice::NobodyMayGo | Choice::End(..) => why_spared(table, choice, row),
            })
        };
        let candidates =
            subjects.iter().enumerate().filter_map(|(row, it)| Some((row, Candidate::of(it.0?)?)));
        let undecided = candidates.filter(|(_, pod)| !is_doomed(pod));
        let verdicts = undecided.map(|(row, pod)| (pod, verdict(row, pod))).collect();
        Judgement { shortage, blame, verdicts }
    }
}

fn why_nobody_is_needed(shortage: &Shortage) -> SpareReason {
    if shortage.met_since().is_none() {
        SpareReason::NotMetYet
    } else if !shortage.is_real() {
        SpareReason::KernelMakesRoom
    } else if shortage.below_level() == 0 {
        SpareReason::OnlyTheReclaimIsMissing
    } else {
        SpareReason::NotNeeded
    }
}

/// Whoever is ended or spared, the largest grower is the one that is named.
fn blame(Sheet { table, subjects, .. }: &Sheet) -> Blame {
    let Some((pod, growth)) = table.largest_grower().map(|row| subjects[row]) else {
        return Blame::default();
    };
    Blame { cause: pod.map_or(Cause::Daemons, |pod| Cause::Pod(pod.uid.clone())), growth }
}

fn excerpt(Sheet { table, subjects, .. }: &Sheet, chosen: usize) -> Excerpt {
    let rows = table.deciding_rows(chosen);
    let uids = rows.iter().map(|row| subjects[*row].0.map(|pod| pod.uid.clone())).collect();
    Excerpt { table: table.with_only(&rows), uids }
}
