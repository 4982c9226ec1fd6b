//! The third job, off by default, and the only code that deletes a running pod.
//!
//! The taint-eviction controller sometimes misses a pod. `timers.rs`, which is pure, works out when
//! it should have deleted each one, and adds a head start. This file deletes a pod whose time is up,
//! gracefully and by UID, and only while the pod watch is live and a fresh read of the Node still
//! shows the taint. It sends no signal.

mod flags;
mod timers;

use std::collections::BTreeSet;
use std::num::NonZeroU32;
use std::time::Instant;

use prometheus_client::metrics::counter::Counter;
use tokio::sync::watch;

use crate::cluster::{ApiError, Backoff, Cluster, Event, Events, Node, Pod, Severity, Subject};
use crate::cluster::{Deleted, Pods, Seen, WatchState};
use crate::observe::Metrics;
use timers::{MARGIN, Timers};

pub use flags::Flags;

const WARNING: &str = "backstop";

pub struct Backstop {
    cluster: Cluster,
    events: Events,
    deletes: Counter,
    dry_run: bool,
    watched_node: watch::Receiver<Seen<Node>>,
    pods: watch::Receiver<Option<Pods>>,
    /// From the watch or from a read, whichever came last.
    node: Option<Node>,
    timers: Timers,
    /// Pods that are dealt with, whether or not the watch shows it yet.
    done: BTreeSet<String>,
}

impl Backstop {
    pub fn new(
        cluster: &Cluster,
        events: &Events,
        metrics: &Metrics,
        node: watch::Receiver<Seen<Node>>,
        pods: watch::Receiver<Option<Pods>>,
        dry_run: bool,
    ) -> Self {
        let help = "Pods deleted because the taint-eviction controller missed them";
        Self {
            cluster: cluster.clone(),
            events: events.clone(),
            deletes: metrics.register("backstop_deletes", help, Counter::default()),
            dry_run,
            watched_node: node,
            pods,
            node: None,
            timers: Timers::default(),
            done: BTreeSet::new(),
        }
    }

    pub async fn run(mut self) {
        let (mut backoff, mut retry_at) = (Backoff::for_failures(), None);
        self.watched_node.mark_changed();
        loop {
            if self.watched_node.has_changed().unwrap_or_default() {
                self.node = self.watched_node.borrow_and_update().get().cloned();
            }
            let now = self.update_timers();
            let due = self.timers.earliest();
            if due.is_none_or(|due| due > now) && retry_at.take().is_some() {
                backoff.reset();
                self.cluster.health().clear(WARNING);
            }
            let wake = due.max(retry_at);
            if wake.is_some_and(|wake| wake <= now) {
                if let Err(cause) = self.delete_missed(now).await {
                    self.cluster.health().warn(WARNING, cause);
                    retry_at = Some(Instant::now() + backoff.next_delay());
                }
                continue;
            }
            tokio::select! {
                Ok(()) = self.watched_node.changed() => self.watched_node.mark_changed(),
                Ok(()) = self.pods.changed() => {}
                () = tokio::time::sleep_until(wake.unwrap_or(now).into()), if wake.is_some() => {}
                else => return,
            }
        }
    }

    /// Returns the time that they were set by.
    fn update_timers(&mut self) -> Instant {
        let (now, pods) = (Instant::now(), self.pods.borrow_and_update());
        self.done.retain(|uid| pods.as_ref().is_some_and(|pods| pods.contains_key(uid)));
        // Deleting a mirror pod ends nothing: the kubelet makes it again.
        let deletable = pods.iter().flat_map(Pods::values).filter(|pod| {
            let spared = pod.mirror_of.is_some() || pod.excluded;
            !spared && pod.deletion.is_none() && !self.done.contains(&pod.uid)
        });
        let deletable = deletable.map(|pod| (&*pod.uid, &*pod.tolerations));
        self.timers.update(self.node.as_ref(), deletable, now);
        now
    }

    /// A pod that cannot be deleted does not hold up the others.
    async fn delete_missed(&mut self, now: Instant) -> Result<(), String> {
        if *self.cluster.watches().borrow().of(Pod::COLLECTION) != WatchState::Live {
            return Err("deleting nothing while the pods cannot be watched".into());
        }
        let missed: Vec<_> = (self.pods.borrow().iter().flat_map(Pods::values))
            .filter(|pod| self.timers.is_due(&pod.uid, now))
            .cloned()
            .collect();
        let mut outcome = Ok(());
        for pod in missed {
            // The watch may have stalled since the taint went.
            let node = self.cluster.get_node().await;
            let node = node.map_err(|error| format!("cannot read the Node: {error}"))?;
            self.node = Some(node.ok_or("the Node was not found")?);
            self.update_timers();
            if self.timers.is_due(&pod.uid, now) {
                match self.delete(&pod).await {
                    Ok(()) => drop(self.done.insert(pod.uid.clone())),
                    Err(error) => outcome = Err(format!("cannot delete {}: {error}", pod.path())),
                }
            }
        }
        outcome
    }

    async fn delete(&self, pod: &Pod) -> Result<(), ApiError> {
        let period = u32::try_from(pod.grace_period_seconds.max(0)).unwrap_or(u32::MAX);
        let period = NonZeroU32::new(period).unwrap_or(NonZeroU32::MIN);
        if !self.dry_run && !pod.is_dry_run {
            match self.cluster.mark_disruption(pod).await {
                // Without the right the pod goes unmarked. The delete finds out if it is gone.
                Err(error) if !matches!(error.code, Some(403 | 404 | 409 | 422)) => {
                    return Err(error);
                }
                _ => {}
            }
            match self.cluster.delete_pod(pod, period).await? {
                Deleted::WithPeriod(_) => {}
                Deleted::AlreadyGone => return Ok(()),
                // The server removes a finished pod at once, and answers with it as it was.
                Deleted::Unconfirmed if pod.finished => {}
                Deleted::Unconfirmed => {
                    return Err(ApiError::unanswered("the answer shows no deletion"));
                }
            }
            self.deletes.inc();
        }
        self.announce(pod, period);
        Ok(())
    }

    fn announce(&self, pod: &Pod, period: NonZeroU32) {
        let taints: Vec<_> = self.timers.taints().iter().map(ToString::to_string).collect();
        let (taints, dry_run) = (taints.join(", "), self.dry_run || pod.is_dry_run);
        tracing::warn!(pod = pod.path(), uid = pod.uid, taints, dry_run, "missed taint eviction");
        let deleted = if dry_run { "Dry run: would be deleted" } else { "Deleted" };
        let Pod { namespace, name, uid, .. } = pod.clone();
        self.events.publish(Event {
            subject: Subject::Pod { namespace, name, uid },
            severity: Severity::Warning,
            reason: "TaintEvictionBackstop",
            action: "Delete",
            note: format!(
                "{deleted} with a grace period of {period} s: the pod outstayed its toleration of \
                 {taints} by {MARGIN:?}, and the taint-eviction controller has not deleted it"
            ),
        });
    }
}
