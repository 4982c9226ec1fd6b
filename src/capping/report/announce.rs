//! What the killer did, told to the log, the metrics and the API server after the fact.

use std::time::Instant;

use tokio::sync::mpsc::UnboundedReceiver;
use tokio::sync::watch;

use super::metrics::Counters;
use super::{explain, explain_sparing};
use crate::capping::killer::{KILL_PATH, MEMORY, Notice};
use crate::capping::policy::{Action, Step, Stop};
use crate::cluster::{Cluster, Event, Events, Pod, Pods, Severity, Subject};
use crate::observe::Metrics;

pub struct Announcer {
    cluster: Cluster,
    events: Events,
    counters: Counters,
    pods: watch::Receiver<Option<Pods>>,
    dry_run: bool,
}

impl Announcer {
    pub fn new(
        cluster: &Cluster,
        events: &Events,
        metrics: &Metrics,
        pods: watch::Receiver<Option<Pods>>,
        dry_run: bool,
    ) -> Self {
        let counters = Counters::new(metrics, dry_run);
        Self { cluster: cluster.clone(), events: events.clone(), counters, pods, dry_run }
    }

    pub async fn run(self, mut notices: UnboundedReceiver<Notice>) {
        while let Some(notice) = notices.recv().await {
            match notice {
                Notice::Step { pod, action, blamed, at } => {
                    self.step(&pod, &action, blamed.as_deref(), at)
                }
                Notice::Spared { pod, spared, blamed } => {
                    let note = explain_sparing(&spared, blamed.as_deref());
                    tracing::info!(pod = pod.path(), uid = pod.uid, note, "spared");
                }
                Notice::Squeezing(pod) => {
                    tracing::info!(pod = pod.path(), uid = pod.uid, "squeezing its page cache");
                }
                Notice::SignalFailed { pod, action, cause } => {
                    // The pod's other containers may well have been reached.
                    self.counters.count_kill(&action.reason);
                    tracing::warn!(
                        pod = pod.path(),
                        uid = pod.uid,
                        cause,
                        "signal failed; trying again"
                    );
                }
                Notice::Problem(part, problem) => self.problem(part, problem),
            }
        }
    }

    fn problem(&self, part: &str, problem: Option<String>) {
        let health = self.cluster.health();
        match (problem, [MEMORY, KILL_PATH].contains(&part)) {
            // Once the agent has been ready, a bad reading is only a warning.
            (Some(problem), true) if !health.is_ready() => health.require(part, problem),
            (Some(problem), _) => health.warn(part, problem),
            (None, _) => {
                health.satisfy(part);
                health.clear(part);
            }
        }
    }

    fn step(&self, object: &Pod, action: &Action, blamed: Option<&Pod>, at: Instant) {
        let (pod, uid, rule) = (object.path(), &action.uid, action.reason.rule().name());
        let lag = at.saturating_duration_since(action.deadline);
        let lag_ms = lag.as_millis() as u64;
        match action.step {
            Step::Cap => self.capped(object, action, blamed, at),
            Step::Signal { stop: Stop::Terminate, .. } => {
                self.counters.count_kill(&action.reason);
                tracing::info!(pod, uid, rule, "sent SIGTERM; SIGKILL follows in 2 s");
            }
            Step::Signal { stop: Stop::Kill, first: true } => {
                self.counters.count_kill(&action.reason);
                tracing::info!(pod, uid, rule, "killed");
            }
            Step::Signal { stop: Stop::Kill, first: false } => {}
            Step::Exited => {
                self.counters.deadline_lag.observe(lag.as_secs_f64());
                tracing::info!(pod, uid, lag_ms, "victim exited");
            }
            Step::DidNotDie => self.stuck(object, "still has processes after SIGKILL"),
            Step::DidNotRelease => self.stuck(object, "has exited, but still holds what it used"),
        }
    }

    fn capped(&self, object: &Pod, action: &Action, blamed: Option<&Pod>, at: Instant) {
        // A cap that is longer than what is left of the pod's own period changes nothing.
        let own_end =
            object.deletion.filter(|it| it.stored.is_some() && !it.shortened).map(|it| it.ends_at);
        let end = own_end.map_or(action.deadline, |own| own.min(action.deadline));
        let seconds = end.saturating_duration_since(at).as_secs_f64().round();
        let stored = object.deletion.and_then(|deletion| deletion.stored);
        let period = object.deletion.and_then(|deletion| deletion.period_until(action.deadline));
        let new =
            stored.zip(period).and_then(|(it, period)| it.timestamp_with(period.get().into()));
        let deadlines = match (stored, new) {
            (Some(old), Some(new)) => format!("The deadline moves from {} to {new}", old.timestamp),
            (Some(old), None) => format!("The deletionTimestamp stays at {}", old.timestamp),
            (None, _) => "The pod's object is already gone".to_owned(),
        };
        let (reason, end) = match self.dry_run {
            true => ("GracePeriodCapDryRun", "but for the dry run, the pod would end"),
            false => ("GracePeriodCapped", "the pod ends"),
        };
        let note = format!(
            "{}. {deadlines}; {end} in {seconds} s.",
            explain(&action.uid, &action.reason, blamed)
        );
        let (pod, uid, rule, dry_run) =
            (object.path(), &action.uid, action.reason.rule().name(), self.dry_run);
        tracing::warn!(pod, uid, rule, dry_run, note, "grace period capped");
        self.counters.count_cap(&action.reason);
        if !self.dry_run {
            let (cluster, pods) = (self.cluster.clone(), self.pods.clone());
            tokio::spawn(cluster.record_deadline(pods, uid.clone(), action.deadline));
        }
        self.publish(object, reason, "CapGracePeriod", note);
    }

    fn stuck(&self, object: &Pod, how: &str) {
        let note = format!("The pod {how}. The agent no longer counts on it, and measures again.");
        tracing::warn!(pod = object.path(), uid = object.uid, note, "victim stuck");
        self.counters.victims_stuck.inc();
        self.publish(object, "VictimStuck", "Kill", note);
    }

    fn publish(&self, pod: &Pod, reason: &'static str, action: &'static str, note: String) {
        let (namespace, name, uid) = (pod.namespace.clone(), pod.name.clone(), pod.uid.clone());
        let subject = Subject::Pod { namespace, name, uid };
        self.events.publish(Event { subject, severity: Severity::Warning, reason, action, note });
    }
}
