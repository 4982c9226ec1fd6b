//! The fields of `gracecap status -o json`. All of them are a promise to users.

use std::collections::HashMap;

use serde::{Deserialize, Serialize};

use super::forecast::{Forecaster, PodVerdict};
use super::holders::{Holder, holders};
use crate::capping::killer::Snapshot;
use crate::capping::policy::{Impasse, Liveness, MeasuredPod, lost_races, rank};
use crate::capping::report::explain_impasse;
use crate::eviction::{Amount, Resource, Signal};
use crate::startup_taint;

#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Report {
    /// `agent` or `direct`.
    pub source: String,
    pub node: Option<String>,
    pub dry_run: bool,
    /// `None` without the capping job.
    pub settings: Option<SettingsInUse>,
    pub signals: Vec<SignalState>,
    /// The threshold that is nearest to being met.
    pub nearest: Option<Nearest>,
    /// Each as its flag.
    pub exclusions: Vec<String>,
    pub ranked_by: Option<String>,
    pub ranking: Vec<RankedPod>,
    pub candidates: Vec<Candidate>,
    /// `None` without a cluster.
    pub taint: Option<startup_taint::Status>,
    pub warnings: Vec<String>,
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct SettingsInUse {
    pub source: String,
    pub max_pod_grace_period_seconds: i64,
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct SignalState {
    pub name: String,
    pub available: Option<u64>,
    pub capacity: Option<u64>,
    #[serde(default)]
    pub fall_per_second: Option<u64>,
    pub thresholds: Vec<ThresholdState>,
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ThresholdState {
    pub kind: String,
    /// `None` for a percentage of an unknown capacity.
    pub level: Option<u64>,
    pub headroom: Option<i64>,
    /// How far above the level the agent would act now, at the most.
    #[serde(default)]
    pub margin: Option<u64>,
    pub minimum_reclaim: Option<u64>,
    pub grace_period_seconds: f64,
    pub source: String,
    pub met: bool,
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Nearest {
    pub signal: String,
    pub kind: String,
    pub headroom: u64,
    /// At the present fall. `None` if that is over an hour.
    pub seconds_to_go: Option<u64>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct RankedPod {
    pub namespace: String,
    pub name: String,
    pub uid: String,
    pub usage: Option<u64>,
    pub request: u64,
    pub priority: i32,
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Candidate {
    pub namespace: String,
    pub name: String,
    pub uid: String,
    /// The place in `ranking`, from 1.
    pub rank: Option<usize>,
    pub memory_bytes: Option<u64>,
    /// In other cgroups than its own that die with it. `None` unless those were searched for.
    #[serde(default)]
    pub outside_memory_bytes: Option<u64>,
    pub disk_bytes: Option<u64>,
    pub verdict: PodVerdict,
    pub reason: String,
    pub deadline_in_seconds: Option<u64>,
    /// Nothing is done to this pod, whatever its verdict.
    #[serde(default)]
    pub dry_run: bool,
    #[serde(default)]
    pub terminating_for_seconds: u64,
    /// Of its own grace period, as its object shows it.
    #[serde(default)]
    pub grace_left_seconds: u64,
    #[serde(default)]
    pub holders: Vec<Holder>,
}

impl Report {
    /// The capping job's part; the caller knows the rest.
    pub fn of(snapshot: &Snapshot) -> Self {
        let Snapshot { policy, settings, pods, objects, at, .. } = snapshot;
        let ranked_by = policy.shortages().first().map_or(Signal::Memory, |it| it.threshold.signal);
        let resource = ranked_by.resource();
        let ranking = rank(pods, resource, *at).into_iter().filter_map(|pod| {
            let object = objects.get(&pod.uid)?;
            Some(RankedPod {
                namespace: object.namespace.clone(),
                name: object.name.clone(),
                uid: pod.uid.clone(),
                usage: pod.uses(resource),
                request: pod.request(resource),
                priority: pod.priority,
            })
        });
        let ranking: Vec<_> = ranking.collect();
        let places: HashMap<_, _> = ranking.iter().map(|it| &it.uid).zip(1..).collect();

        let forecaster = Forecaster::new(snapshot);
        let lingers = |pod: &MeasuredPod| pod.is_removed() && pod.liveness() != Liveness::Running;
        let terminating = pods.iter().filter(|pod| pod.termination.is_some() && !lingers(pod));
        let candidates = terminating.filter_map(|pod| {
            let (object, forecast) = (objects.get(&pod.uid)?, forecaster.forecast(pod));
            let time_left = forecast.deadline.map(|it| it.saturating_duration_since(*at));
            Some(Candidate {
                namespace: object.namespace.clone(),
                name: object.name.clone(),
                uid: pod.uid.clone(),
                rank: places.get(&pod.uid).copied(),
                memory_bytes: pod.uses(Resource::Memory),
                outside_memory_bytes: pod.outside_memory,
                disk_bytes: snapshot.disk_bytes.get(&pod.uid).copied(),
                dry_run: policy.rules().is_dry_run_for(pod),
                terminating_for_seconds: at
                    .saturating_duration_since(object.terminating_since()?)
                    .as_secs(),
                grace_left_seconds: object.own_deadline()?.saturating_duration_since(*at).as_secs(),
                holders: holders(pod, object, snapshot),
                verdict: forecast.verdict,
                reason: forecast.reason,
                deadline_in_seconds: time_left.map(|left| left.as_secs_f64().round() as u64),
            })
        });
        let mut candidates: Vec<_> = candidates.collect();
        candidates.sort_by_key(|candidate| candidate.rank.unwrap_or(usize::MAX));

        let impasse =
            Impasse::find(&policy.forecast(pods, *at)).map(|it| explain_impasse(&it, objects));
        Self {
            dry_run: policy.rules().dry_run,
            settings: Some(SettingsInUse {
                source: settings.source.name().into(),
                max_pod_grace_period_seconds: settings.max_pod_grace_period,
            }),
            signals: Signal::ALL.map(|signal| SignalState::of(signal, snapshot)).into(),
            nearest: policy.nearest().map(|it| Nearest {
                signal: it.threshold.signal.name().into(),
                kind: it.threshold.kind().into(),
                headroom: it.headroom(),
                seconds_to_go: it.time_to_go().map(|time| time.as_secs()),
            }),
            ranked_by: Some(ranked_by.name().into()),
            ranking,
            candidates,
            warnings: impasse.into_iter().chain(lost_races(policy.rules())).collect(),
            ..Self::default()
        }
    }
}

impl SignalState {
    fn of(signal: Signal, snapshot: &Snapshot) -> Self {
        let reading = snapshot.policy.readings().get(signal);
        let (available, capacity) = reading.map(|it| (it.available, it.capacity)).unzip();
        let amount = |amount: Amount| match amount {
            Amount::Absolute(amount) => Some(amount),
            share => capacity.map(|capacity| share.of(capacity)),
        };
        let own = snapshot.thresholds.iter().filter(|(threshold, _)| threshold.signal == signal);
        let thresholds = own.map(|(threshold, source)| {
            let state = snapshot.policy.thresholds().find(|it| it.threshold == *threshold);
            let level = amount(threshold.level);
            let headroom =
                available.zip(level).and_then(|(it, level)| it.checked_signed_diff(level));
            ThresholdState {
                kind: threshold.kind().into(),
                level,
                headroom,
                margin: state.map(|it| it.margin),
                minimum_reclaim: amount(threshold.minimum_reclaim),
                grace_period_seconds: threshold.grace_period.as_secs_f64(),
                source: source.clone(),
                met: state.is_some_and(|it| it.met_since().is_some()),
            }
        });
        let fall_per_second = reading.map(|_| snapshot.policy.fall_per_second(signal) as u64);
        Self {
            name: signal.name().into(),
            available,
            capacity,
            fall_per_second,
            thresholds: thresholds.collect(),
        }
    }
}
