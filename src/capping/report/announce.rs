//! What the killer did, told to the log, the metrics and the API server after the fact.

use std::time::Instant;

use tokio::sync::mpsc::UnboundedReceiver;
use tokio::sync::watch;

use super::fleet::FleetCounters;
use super::last_call::{Telling, tell_of_call, tell_of_kill};
use super::metrics::Counters;
use super::{explain, explain_impasse, explain_sparing};
use crate::capping::killer::{Delivery, KILL_PATH, MEMORY, Notice, Outcome};
use crate::capping::policy::{Act, Action, CapReason, Excerpt, Stop};
use crate::cluster::{Cluster, Event, Events, Node, Pod, Pods, Seen, Severity, Subject};
use crate::observe::Metrics;

pub struct Announcer {
    cluster: Cluster,
    events: Events,
    counters: Counters,
    fleet: FleetCounters,
    pods: watch::Receiver<Option<Pods>>,
    node: watch::Receiver<Seen<Node>>,
    dry_run: bool,
}

impl Announcer {
    pub fn new(
        cluster: &Cluster,
        events: &Events,
        metrics: &Metrics,
        pods: watch::Receiver<Option<Pods>>,
        node: watch::Receiver<Seen<Node>>,
        dry_run: bool,
    ) -> Self {
        let counters = Counters::new(metrics);
        Self {
            cluster: cluster.clone(),
            events: events.clone(),
            counters,
            fleet: FleetCounters::new(metrics),
            pods,
            node,
            dry_run,
        }
    }

    pub async fn run(self, mut notices: UnboundedReceiver<Notice>) {
        while let Some(notice) = notices.recv().await {
            match notice {
                Notice::Acted { pod, action, blamed, at } => {
                    self.acted(&pod, &action, blamed.as_deref(), at)
                }
                Notice::Spared { pod, spared, blamed } => {
                    let note = explain_sparing(&spared, blamed.as_deref());
                    tracing::info!(pod = pod.path(), uid = pod.uid, note, "spared");
                }
                Notice::CannotHelp { impasse, pods } => {
                    self.cannot_help(explain_impasse(&impasse, &pods))
                }
                Notice::LastCall { pod, deliveries, reason, blamed } => {
                    self.counters
                        .last_calls
                        .inc_by(deliveries.iter().any(Delivery::arrived).into());
                    let why = explain(&pod.uid, &reason, blamed.as_deref());
                    self.tell_the_owner(
                        &pod,
                        "last call",
                        "Signal",
                        tell_of_call(&deliveries, &why),
                    );
                }
                Notice::LastCallOver { pod, notice, lead } => {
                    if let Some(telling) = tell_of_kill(notice, lead) {
                        self.tell_the_owner(&pod, "last call missed", "Kill", telling);
                    }
                }
                Notice::InvalidLastCall(pod) => self.invalid_last_call(&pod),
                Notice::Outcome(outcome) => self.outcome(&outcome),
                Notice::Squeezing(pod) => {
                    tracing::info!(pod = pod.path(), uid = pod.uid, "squeezing its page cache");
                }
                Notice::SignalFailed { pod, action, cause } => {
                    // The pod's other containers may well have been reached.
                    self.count_kill(&pod, &action.reason);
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

    fn acted(&self, object: &Pod, action: &Action, blamed: Option<&Pod>, at: Instant) {
        let (pod, uid, rule) = (object.path(), &action.uid, action.reason.rule().name());
        let lag = at.saturating_duration_since(action.deadline);
        let lag_ms = lag.as_millis() as u64;
        match action.act {
            // The agent that set it has announced it.
            Act::Cap if action.reason == CapReason::Recorded => {
                tracing::info!(pod, uid, "deadline recovered");
            }
            Act::Cap => self.capped(object, action, blamed, at),
            Act::Signal { stop: Stop::Terminate, .. } => {
                self.count_kill(object, &action.reason);
                tracing::info!(pod, uid, rule, "sent SIGTERM; SIGKILL follows in 2 s");
            }
            Act::Signal { stop: Stop::Kill, first: true } => {
                self.count_kill(object, &action.reason);
                tracing::info!(pod, uid, rule, "killed");
            }
            Act::Signal { .. } => {}
            Act::Exited => {
                self.counters.deadline_lag.observe(lag.as_secs_f64());
                tracing::info!(pod, uid, lag_ms, "victim exited");
            }
            Act::DidNotDie => self.stuck(object, "still has processes after SIGKILL"),
            Act::DidNotRelease => self.stuck(object, "has exited, but still holds what it used"),
        }
    }

    fn capped(&self, object: &Pod, action: &Action, blamed: Option<&Pod>, at: Instant) {
        let (deadlines, seconds) = deadlines(object, action.deadline, at);
        let dry_run = self.dry_run || object.is_dry_run;
        let (reason, end) = match dry_run {
            true => ("GracePeriodCapDryRun", "but for the dry run, the pod would end"),
            false => ("GracePeriodCapped", "the pod ends"),
        };
        let why = explain(&action.uid, &action.reason, blamed);
        let note = format!("{why}. {deadlines}; {end} in {seconds} s.");
        let (pod, uid, rule) = (object.path(), &action.uid, action.reason.rule().name());
        let lost = object.own_deadline().map(|own| own.saturating_duration_since(action.deadline));
        let lost_grace_seconds = lost.unwrap_or_default().as_secs();
        let owner = object.controller.as_ref().map(|it| <[_; 2]>::from(it.workload()).join("/"));
        tracing::warn!(
            pod,
            uid,
            owner,
            rule,
            dry_run,
            lost_grace_seconds,
            note,
            "grace period capped"
        );
        if let Some(grounds) = action.reason.grounds() {
            self.log_table(object, &grounds.excerpt);
        }
        self.fleet.count_cap(&object.namespace, lost_grace_seconds, dry_run);
        let (on_workload, loses) = match dry_run {
            true => ("PodGracePeriodCapDryRun", "would lose"),
            false => ("PodGracePeriodCapped", "loses"),
        };
        let text = format!("{loses} {lost_grace_seconds} s of its grace period. {why}.");
        self.tell_the_workload(object, on_workload, "CapGracePeriod", &text);
        self.counters.count_cap(&action.reason, dry_run);
        if !dry_run {
            let (cluster, pods) = (self.cluster.clone(), self.pods.clone());
            tokio::spawn(cluster.record_deadline(
                pods,
                self.node_uid(),
                uid.clone(),
                action.deadline,
            ));
        }
        self.publish(object, reason, "CapGracePeriod", note);
    }

    /// The table is as the decision's tests read one, so that a report can be pasted into a test.
    fn log_table(&self, object: &Pod, Excerpt { table, uids }: &Excerpt) {
        let known = self.pods.borrow();
        let name = |uid: &String| {
            known.as_ref().and_then(|it| it.get(uid)).map_or_else(|| uid.clone(), |it| it.path())
        };
        let rows =
            Vec::from_iter(uids.iter().map(|uid| uid.as_ref().map_or("daemons".into(), name)));
        let (rows, table) = (rows.join(" "), serde_json::to_string(table).unwrap_or_default());
        tracing::info!(pod = object.path(), uid = object.uid, rows, table, "decided by");
    }

    /// The pod is soon gone, and its own Events are then hard to find.
    fn tell_the_workload(
        &self,
        object: &Pod,
        reason: &'static str,
        action: &'static str,
        text: &str,
    ) {
        let note = format!("Pod {} on {} {text}", object.name, self.cluster.node_name());
        let (cluster, events, pod) = (self.cluster.clone(), self.events.clone(), object.clone());
        tokio::spawn(async move {
            if let Some(subject) = cluster.workload_of(&pod).await {
                events.publish(Event {
                    subject,
                    severity: Severity::Warning,
                    reason,
                    action,
                    note,
                });
            }
        });
    }

    /// Tells the pod, its workload and the log.
    fn tell_the_owner(&self, object: &Pod, message: &str, action: &'static str, telling: Telling) {
        let ([on_pod, on_workload], text) = telling;
        let note = format!("The pod {text}");
        tracing::info!(pod = object.path(), uid = object.uid, note, "{message}");
        self.publish(object, on_pod, action, note);
        self.tell_the_workload(object, on_workload, action, &text);
    }

    fn count_kill(&self, object: &Pod, reason: &CapReason) {
        self.counters.count_kill(reason);
        self.fleet.count_kill(&object.namespace, reason);
    }

    fn outcome(&self, outcome: &Outcome) {
        self.fleet.count(outcome);
        if let Outcome::CutShort { pod, needed, was_cause } = outcome {
            let text = format!(
                "finished its shutdown by itself, and needed {} s more than it would have had but \
                 for the dry run. It was {}the cause of that deadline.",
                needed.as_secs_f64().ceil(),
                if *was_cause { "" } else { "not " },
            );
            let reasons = ["WouldHaveBeenCutShort", "PodWouldHaveBeenCutShort"];
            self.tell_the_owner(
                pod,
                "would have been cut short",
                "CapGracePeriod",
                (reasons, text),
            );
        }
    }

    fn invalid_last_call(&self, object: &Pod) {
        let Some(Err(mistake)) = &object.last_call else { return };
        let note = format!(
            "The annotation gracecap/last-call has no effect, since {mistake}. Write it as SIGUSR1, \
             or as worker=SIGQUIT,shipper=SIGUSR1."
        );
        self.publish(object, "InvalidLastCall", "Signal", note);
    }

    fn cannot_help(&self, note: String) {
        tracing::warn!(note, "cannot help");
        self.counters.impasses.inc();
        self.events.publish(Event {
            subject: Subject::Node { uid: self.node_uid() },
            severity: Severity::Warning,
            reason: "CannotHelp",
            action: "CapGracePeriod",
            note,
        });
    }

    fn stuck(&self, object: &Pod, how: &str) {
        let note = format!("The pod {how}. The agent no longer counts on it, and measures again.");
        tracing::warn!(pod = object.path(), uid = object.uid, note, "victim stuck");
        self.counters.victims_stuck.inc();
        self.publish(object, "VictimStuck", "Kill", note);
    }

    fn node_uid(&self) -> String {
        self.node.borrow().get().map(|node| node.uid.clone()).unwrap_or_default()
    }

    fn publish(&self, pod: &Pod, reason: &'static str, action: &'static str, note: String) {
        let subject = Subject::pod(pod);
        self.events.publish(Event { subject, severity: Severity::Warning, reason, action, note });
    }
}

/// What a cap does to the pod's object, and the whole seconds from `now` until the pod ends.
fn deadlines(pod: &Pod, deadline: Instant, now: Instant) -> (String, f64) {
    let (text, end) = match pod.deletion.and_then(|it| Some((it, it.stored?))) {
        None if pod.deletion.is_none() => {
            let end = pod.own_deadline().map_or(deadline, |own| own.min(deadline));
            ("The kubelet is stopping the pod, and its object stays".to_owned(), end)
        }
        None => ("The pod's object is already gone".to_owned(), deadline),
        Some((deletion, old)) => {
            match deletion.period_until(deadline).and_then(|it| old.timestamp_with(it.get().into()))
            {
                Some(new) => {
                    (format!("The deadline moves from {} to {new}", old.timestamp), deadline)
                }
                None => {
                    // The kubelet keeps the pod's own period, but not one that was shortened.
                    let end =
                        if deletion.shortened { deadline } else { deadline.min(deletion.ends_at) };
                    (format!("The deletionTimestamp stays at {}", old.timestamp), end)
                }
            }
        }
    };
    (text, end.saturating_duration_since(now).as_secs_f64().round())
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;
    use crate::cluster::pod::{Deletion, StoredDeletion};

    #[test]
    fn a_cap_that_is_longer_than_the_pods_period_does_not_promise_more_time() {
        let now = Instant::now();
        let after = |seconds| now + Duration::from_secs(seconds);
        let stored = Some(StoredDeletion { timestamp: jiff::Timestamp::UNIX_EPOCH, period: 40 });
        let deletion = Deletion {
            stored,
            first_at: now,
            ends_at: after(40),
            counted_from: Some(now),
            shortened: false,
        };
        let pod = Pod { deletion: Some(deletion), ..Pod::default() };
        assert_eq!(deadlines(&pod, after(600), after(10)).1, 30.0);
        assert_eq!(deadlines(&pod, after(15), after(10)).1, 5.0);
    }
}
