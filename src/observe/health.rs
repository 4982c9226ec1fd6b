//! Readiness conditions, warnings and the heartbeat behind `/readyz` and `/healthz`.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant};

use tokio::sync::watch;

use super::log::OneLine;

/// Far above the longest sleep of a healthy loop, so that a busy node causes no restart.
const STALLED_AFTER: Duration = Duration::from_secs(30);

/// Unmet until every job has named its own conditions, so that the agent is never ready early.
const START_UP: &str = "start-up";

/// A cloneable handle that any thread may use.
#[derive(Clone)]
pub struct Health(Arc<Shared>);

struct Shared {
    report: watch::Sender<HealthReport>,
    created: Instant,
    /// Milliseconds after `created`. `u64::MAX` until the first beat.
    last_beat: AtomicU64,
}

/// What keeps the agent from being ready, and what else is wrong: each a name and a reason.
#[derive(Clone, Debug, Default)]
pub struct HealthReport {
    pub unmet: BTreeMap<String, String>,
    pub warnings: BTreeMap<String, String>,
}

impl Health {
    pub fn new() -> Self {
        let mut report = HealthReport::default();
        report.unmet.insert(START_UP.into(), "the jobs have not been started".into());
        Self(Arc::new(Shared {
            report: watch::Sender::new(report),
            created: Instant::now(),
            last_beat: AtomicU64::new(u64::MAX),
        }))
    }

    /// Says that every readiness condition has been named.
    pub fn started(&self) {
        self.satisfy(START_UP);
    }

    /// Keeps the agent unready until [`Health::satisfy`] is called with the same name.
    pub fn require(&self, name: &str, reason: impl fmt::Display) {
        let reason = reason.to_string();
        if self.0.report.send_if_modified(|report| set(&mut report.unmet, name, &reason)) {
            tracing::info!(condition = name, reason, "not ready");
        }
    }

    pub fn satisfy(&self, name: &str) {
        let changed = self.0.report.send_if_modified(|report| report.unmet.remove(name).is_some());
        if changed && self.is_ready() {
            tracing::info!("ready");
        }
    }

    /// Shows a problem until [`Health::clear`]. The same text is logged only once in a row.
    pub fn warn(&self, name: &str, text: impl fmt::Display) {
        let text = text.to_string();
        if self.0.report.send_if_modified(|report| set(&mut report.warnings, name, &text)) {
            tracing::warn!(warning = name, "{text}");
        }
    }

    pub fn clear(&self, name: &str) {
        if self.0.report.send_if_modified(|report| report.warnings.remove(name).is_some()) {
            tracing::info!(warning = name, "warning cleared");
        }
    }

    pub fn is_ready(&self) -> bool {
        self.0.report.borrow().is_ready()
    }

    pub fn report(&self) -> HealthReport {
        self.0.report.borrow().clone()
    }

    /// Wakes on each change of a condition or a warning.
    pub fn subscribe(&self) -> watch::Receiver<HealthReport> {
        self.0.report.subscribe()
    }

    /// Shows that the caller's loop is turning. Takes no lock and allocates nothing.
    pub fn beat(&self) {
        let millis = u64::try_from(self.0.created.elapsed().as_millis()).unwrap_or(u64::MAX);
        self.0.last_beat.store(millis, Ordering::Relaxed);
    }

    /// How long a loop that once beat has been silent, if that is too long.
    pub fn stalled_for(&self, now: Instant) -> Option<Duration> {
        let last_beat = Duration::from_millis(self.0.last_beat.load(Ordering::Relaxed));
        let silence = now.saturating_duration_since(self.0.created).saturating_sub(last_beat);
        (silence > STALLED_AFTER).then_some(silence)
    }
}

fn set(map: &mut BTreeMap<String, String>, name: &str, text: &str) -> bool {
    map.insert(name.to_owned(), text.to_owned()).is_none_or(|old| old != text)
}

impl HealthReport {
    pub fn is_ready(&self) -> bool {
        self.unmet.is_empty()
    }
}

/// The body of `/readyz`.
impl fmt::Display for HealthReport {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "{}", if self.is_ready() { "ready" } else { "not ready" })?;
        for (name, reason) in &self.unmet {
            writeln!(f, "missing: {name}: {}", OneLine(reason))?;
        }
        for (name, text) in &self.warnings {
            writeln!(f, "warning: {name}: {}", OneLine(text))?;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn conditions_decide_readiness_and_warnings_do_not() {
        let health = Health::new();
        assert!(!health.is_ready());
        health.require("pods", "not listed");
        health.warn("disk", "cannot\nbe read");
        health.started();
        assert_eq!(
            health.report().to_string(),
            "not ready\nmissing: pods: not listed\nwarning: disk: cannot\\nbe read\n"
        );
        health.satisfy("pods");
        assert!(health.is_ready());
    }

    #[test]
    fn only_a_loop_that_has_beaten_can_stall() {
        let health = Health::new();
        let later = Instant::now() + 2 * STALLED_AFTER;
        assert_eq!(health.stalled_for(later), None);
        health.beat();
        assert_eq!(health.stalled_for(Instant::now()), None);
        assert!(health.stalled_for(later).is_some());
    }
}
