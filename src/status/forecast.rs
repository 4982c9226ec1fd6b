//! What will become of each terminating pod. The verdicts are the policy's own.

use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};

use crate::capping::killer::Snapshot;
use crate::capping::policy::{
    Blame, Candidate, CapReason, Judgement, Liveness, MeasuredPod, SpareReason, Verdict,
};
use crate::capping::report::{explain, explain_sparing, title, why_exempt, why_spared};
use crate::cluster::Pod;

/// Further from a threshold than this, pods are measured too seldom to show who grows.
const HORIZON: Duration = Duration::from_secs(30);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum PodVerdict {
    Capped,
    WillBeCapped,
    Spared,
    Exempt,
    Exited,
}

pub struct Prospect {
    pub verdict: PodVerdict,
    pub reason: String,
    pub deadline: Option<Instant>,
}

pub struct Forecaster<'a> {
    snapshot: &'a Snapshot,
    /// Of each threshold that is met or soon will be, as the kill and the last call see it.
    coming: Vec<Judgement<'a>>,
    /// Of the shortage that is answered first.
    present: Option<Judgement<'a>>,
    /// Of the first byte of a shortfall on the threshold that is nearest.
    if_short: Option<Judgement<'a>>,
}

impl<'a> Forecaster<'a> {
    pub fn new(snapshot: &'a Snapshot) -> Self {
        let Snapshot { policy, pods, at, .. } = snapshot;
        let forecast = policy.forecast(pods, *at);
        Self {
            snapshot,
            coming: forecast.foresee_within(HORIZON),
            present: policy.shortages().first().map(|it| forecast.judge(it)),
            if_short: policy.nearest().map(|it| forecast.foresee(it, Duration::ZERO)),
        }
    }

    pub fn forecast(&self, pod: &MeasuredPod) -> Prospect {
        let Snapshot { policy, pods, at, .. } = self.snapshot;
        let plain =
            |verdict, reason: &str| Prospect { verdict, reason: reason.into(), deadline: None };
        let timed = |verdict, reason: &CapReason, deadline| {
            let blamed = reason.blame().and_then(|blame| self.blamed(blame));
            Prospect {
                verdict,
                reason: explain(&pod.uid, reason, blamed),
                deadline: Some(deadline),
            }
        };
        // The processes of these two are not where the agent looks.
        if pod.liveness() != Liveness::Running && !pod.is_static && !pod.is_out_of_reach {
            return plain(PodVerdict::Exited, "it has no processes");
        }
        if let Some(exemption) = pod.exemption() {
            return plain(PodVerdict::Exempt, why_exempt(exemption));
        }
        if let Some((deadline, reason)) = policy.victim(&pod.uid) {
            return timed(PodVerdict::Capped, reason, deadline);
        }
        let forecast = policy.forecast(pods, *at);
        match Candidate::of(pod).and_then(|pod| forecast.end_of(pod, &self.coming)) {
            Some(end) => timed(PodVerdict::WillBeCapped, &end.reason, end.deadline.max(*at)),
            None => plain(PodVerdict::Spared, &self.why_spared(pod)),
        }
    }

    fn why_spared(&self, pod: &MeasuredPod) -> String {
        if let Some(judgement) = &self.present
            && let Some(&Verdict::Spare(reason)) = judgement.of(pod)
        {
            return explain_sparing(&judgement.spared(pod, reason), self.blamed(&judgement.blame));
        }
        let Some((judgement, verdict)) =
            self.if_short.as_ref().and_then(|it| Some((it, it.of(pod)?)))
        else {
            return "no pressure".into();
        };
        let signal = judgement.shortage.threshold.signal;
        let outcome = match verdict {
            Verdict::End(end) => format!("{} would end it", title(end.reason.rule())),
            // Healthy pods' files are walked only near a threshold.
            Verdict::Spare(SpareReason::RankingIncomplete) => {
                "it would be ended only as the cause, or if it headed the kubelet's ranking".into()
            }
            Verdict::Spare(reason) => format!("it would be spared, since {}", why_spared(*reason)),
        };
        format!("no pressure; if {signal} ran short, {outcome}")
    }

    fn blamed(&self, blame: &Blame) -> Option<&Pod> {
        self.snapshot.objects.get(blame.cause.pod()?).map(|pod| &**pod)
    }
}
