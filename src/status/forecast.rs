//! What will become of each terminating pod. The verdicts are the policy's own.

use std::collections::HashMap;
use std::time::Instant;

use serde::{Deserialize, Serialize};

use crate::capping::killer::Snapshot;
use crate::capping::policy::{
    CapReason, Exemption, Liveness, MeasuredPod, Resource, Shortage, SpareReason, Verdict, choose,
    rank,
};
use crate::capping::report::{explain, title};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum PodVerdict {
    Capped,
    WillBeCapped,
    Spared,
    Exempt,
    Exited,
}

pub struct Forecast {
    pub verdict: PodVerdict,
    pub reason: String,
    pub deadline: Option<Instant>,
}

pub struct Forecaster<'a> {
    snapshot: &'a Snapshot,
    /// By UID: what each shortage means for the pod, in the order in which they are answered.
    verdicts: HashMap<&'a str, Vec<(&'a Shortage, Verdict)>>,
    /// By UID: what the first byte of a memory shortfall would mean.
    if_short: HashMap<&'a str, Verdict>,
}

impl<'a> Forecaster<'a> {
    pub fn new(snapshot: &'a Snapshot) -> Self {
        let Snapshot { policy, pods, at, .. } = snapshot;
        let mut verdicts = HashMap::<_, Vec<_>>::new();
        for shortage in policy.shortages() {
            for (pod, verdict) in policy.judge(shortage, pods, *at) {
                verdicts.entry(pod.uid.as_str()).or_default().push((shortage, verdict));
            }
        }
        let ranking = rank(pods, Resource::Memory);
        let if_short = choose(&ranking, Resource::Memory, 1, policy.rules().protect).into_iter();
        let if_short = if_short.map(|(pod, verdict)| (pod.uid.as_str(), verdict)).collect();
        Self { snapshot, verdicts, if_short }
    }

    pub fn forecast(&self, pod: &MeasuredPod) -> Forecast {
        let Snapshot { policy, at, .. } = self.snapshot;
        let plain =
            |verdict, reason: &str| Forecast { verdict, reason: reason.into(), deadline: None };
        let timed = |verdict, cause: &CapReason, deadline| Forecast {
            verdict,
            reason: explain(cause),
            deadline: Some(deadline),
        };
        if pod.life != Liveness::Running {
            return plain(PodVerdict::Exited, "it has no processes");
        }
        if pod.exemption == Some(Exemption::Excluded) {
            return plain(
                PodVerdict::Exempt,
                "it matches --exclude-namespace or --exclude-selector",
            );
        }
        if pod.is_exempt() {
            return plain(PodVerdict::Exempt, "it is static, system-critical or the agent itself");
        }
        if let Some((deadline, cause)) = policy.victim(&pod.uid) {
            return timed(PodVerdict::Capped, cause, deadline);
        }
        let verdicts = self.verdicts.get(pod.uid.as_str()).map_or(&[][..], Vec::as_slice);
        let by_pressure = verdicts.iter().filter_map(|(shortage, verdict)| {
            let Verdict::Take(rule) = *verdict else { return None };
            let deadline = policy.deadline(pod, rule, shortage, shortage.due_at(rule).max(*at));
            let usage = pod.holds(shortage.resource())?;
            Some((deadline, CapReason::Pressure { rule, shortage: **shortage, usage }))
        });
        let coming = policy.without_pressure(pod, *at).into_iter().chain(by_pressure);
        if let Some((deadline, cause)) = coming.min_by_key(|(deadline, _)| *deadline) {
            return timed(PodVerdict::WillBeCapped, &cause, deadline.max(*at));
        }
        let reason = match (verdicts.first(), self.if_short.get(pod.uid.as_str())) {
            (Some((shortage, verdict)), _) => {
                format!("{}: {}", shortage.threshold.signal, self.say(verdict))
            }
            (None, Some(verdict)) => {
                format!("no pressure; if memory ran short, {}", self.say(verdict))
            }
            (None, None) => "no pressure".into(),
        };
        plain(PodVerdict::Spared, &reason)
    }

    fn say(&self, verdict: &Verdict) -> String {
        let name =
            |uid: &String| self.snapshot.objects.get(uid).map_or(uid.clone(), |it| it.path());
        match verdict {
            Verdict::Take(rule) => format!("{} would take it", title(*rule)),
            Verdict::Spare(SpareReason::UsageUnknown) => "its usage is unknown".into(),
            Verdict::Spare(SpareReason::Awaiting(uid)) => {
                format!("{} is still being measured", name(uid))
            }
            Verdict::Spare(SpareReason::CausedBy(uid)) => {
                format!("{} is the real cause", name(uid))
            }
            Verdict::Spare(SpareReason::NotNeeded) => "other pods cover the shortfall".into(),
            Verdict::Spare(SpareReason::Negligible) => "it holds under 5% of the shortfall".into(),
            Verdict::Spare(SpareReason::ProtectOff) => {
                "a healthy pod ranks ahead, and Protect is off".into()
            }
        }
    }
}
