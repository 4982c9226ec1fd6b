//! What the taint job tells operators: log lines, a warning, Events on the Node and metrics.

use std::sync::atomic::AtomicU64;
use std::time::{Duration, Instant};

use prometheus_client::metrics::{counter::Counter, family::Family, gauge::Gauge};

use super::patch::Write;
use super::planner::Plan;
use super::status::Status;
use crate::cluster::{ApiError, Event, Events, Node, Severity, Subject, Taint};
use crate::observe::{Health, Labels, Metrics};

/// A restart of the API server is over by then, and is not worth an Event on every Node.
const LASTING_FAILURE: Duration = Duration::from_secs(30);
const WARNING: &str = "taint";

pub struct Reporter {
    health: Health,
    events: Events,
    held: Gauge,
    wait_seconds: Gauge<f64, AtomicU64>,
    gate_open: Family<Labels<1>, Gauge>,
    writes: Family<Labels<1>, Counter>,
    /// Why the latest plan holds the taint or wants it back.
    blocker: Option<String>,
    held_since: Option<Instant>,
    timed_out: bool,
    failure: Option<Failure>,
}

struct Failure {
    since: Instant,
    text: String,
    announced: bool,
}

impl Reporter {
    pub fn new(health: &Health, events: &Events, metrics: &Metrics) -> Self {
        let writes = Family::<Labels<1>, Counter>::default();
        for result in ["removed", "restored", "raced", "failed"] {
            writes.get_or_create_owned(&[("result", result.into())]);
        }
        Self {
            health: health.clone(),
            events: events.clone(),
            held: metrics.register(
                "taint_held",
                "1 while the Node has a startup taint of the agent",
                Gauge::default(),
            ),
            wait_seconds: metrics.register(
                "taint_wait_seconds",
                "How long the startup taint has been held, or how long it last was",
                Gauge::default(),
            ),
            gate_open: metrics.register(
                "taint_gate_open",
                "1 while this --wait-for gate is open",
                Family::default(),
            ),
            writes: metrics.register(
                "taint_writes",
                "Attempts to write the startup taint, by result",
                writes,
            ),
            blocker: None,
            held_since: None,
            timed_out: false,
            failure: None,
        }
    }

    /// Why the wanted write keeps failing, if it does.
    pub fn failure(&self) -> Option<&str> {
        self.failure.as_ref().map(|failure| failure.text.as_str())
    }

    pub fn planned(&mut self, node: Option<&Node>, plan: &Plan, status: &Status, now: Instant) {
        self.held.set(plan.held_for.is_some().into());
        for gate in &status.gates {
            let open = gate.open == Some(true);
            self.gate_open.get_or_create(&[("gate", gate.gate.clone())]).set(open.into());
        }
        if let Some(held_for) = plan.held_for {
            self.wait_seconds.set(held_for.as_secs_f64());
            let is_news = self.held_since.is_none() || self.blocker != status.blocker;
            if is_news && plan.write.is_none() {
                tracing::info!(blocker = status.blocker, "startup taint held");
            }
        } else if self.held_since.is_some() {
            // Someone else removed it, or the agent did and the answer was lost.
            tracing::info!("startup taint is gone");
        }
        self.held_since = plan.held_for.and_then(|held_for| now.checked_sub(held_for));
        self.blocker.clone_from(&status.blocker);

        if plan.timed_out
            && !self.timed_out
            && let Some(node) = node
        {
            let blocker =
                status.blocker.as_deref().unwrap_or("other writers keep changing the Node");
            tracing::warn!(blocker, "startup taint timed out");
            let (taints, seconds) =
                (status.taints.join(", "), plan.held_for.unwrap_or_default().as_secs());
            let note = format!("{taints} still held after {seconds} s: {blocker}");
            self.publish(node, Severity::Warning, "StartupTaintTimeout", Write::Remove, note);
        }
        self.timed_out = plan.timed_out;
    }

    pub fn written(&mut self, write: Write, node: &Node, taints: &[Taint]) {
        let blocker = self.blocker.take().filter(|blocker| Some(&**blocker) != self.failure());
        self.not_failing();
        let taints = taints.iter().map(Taint::to_string).collect::<Vec<_>>().join(", ");
        match write {
            Write::Remove => {
                let held_for =
                    self.held_since.take().map(|since| since.elapsed()).unwrap_or_default();
                self.wait_seconds.set(held_for.as_secs_f64());
                self.count("removed");
                tracing::info!(
                    taints,
                    held_ms = held_for.as_millis() as u64,
                    "startup taint removed"
                );
                let despite =
                    blocker.map(|b| format!(", on timeout, although {b}")).unwrap_or_default();
                let note =
                    format!("Removed {taints} after {:.1} s{despite}", held_for.as_secs_f64());
                self.publish(node, Severity::Normal, "StartupTaintRemoved", write, note);
            }
            Write::Restore => {
                self.count("restored");
                tracing::warn!(taints, blocker, "startup taint restored");
                let note = format!("Restored {taints}: {}", blocker.unwrap_or_default());
                self.publish(node, Severity::Warning, "StartupTaintRestored", write, note);
            }
        }
    }

    pub fn raced(&self) {
        self.count("raced");
    }

    pub fn failed(&mut self, write: Write, node: &Node, error: &ApiError) {
        self.count("failed");
        let text = match write {
            Write::Remove => format!("cannot remove the startup taint: {error}"),
            Write::Restore => format!("cannot restore the startup taint: {error}"),
        };
        self.health.warn(WARNING, &text);
        let (since, announced) =
            self.failure.take().map_or((Instant::now(), false), |f| (f.since, f.announced));
        let lasting = since.elapsed() >= LASTING_FAILURE;
        if lasting && !announced {
            let note = format!("Failing for {} s: {text}", since.elapsed().as_secs());
            self.publish(node, Severity::Warning, "StartupTaintWriteFailing", write, note);
        }
        self.failure = Some(Failure { since, text, announced: lasting });
    }

    pub fn not_failing(&mut self) {
        if self.failure.take().is_some() {
            self.health.clear(WARNING);
        }
    }

    fn count(&self, result: &str) {
        self.writes.get_or_create(&[("result", result.into())]).inc();
    }

    fn publish(
        &self,
        node: &Node,
        severity: Severity,
        reason: &'static str,
        write: Write,
        note: String,
    ) {
        let action = match write {
            Write::Remove => "RemoveTaint",
            Write::Restore => "RestoreTaint",
        };
        let subject = Subject::Node { uid: node.uid.clone() };
        self.events.publish(Event { subject, severity, reason, action, note });
    }
}
