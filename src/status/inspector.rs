//! Explains terminating pods unasked: in two gauges, and in an Event on each that is stuck.

use std::sync::Arc;
use std::time::Duration;

use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use tokio::sync::Mutex;

use super::Report;
use super::holders::{Kind, holders};
use super::stuck::{HeldPod, StuckPods};
use crate::capping::CappingJob;
use crate::capping::killer::Snapshot;
use crate::cluster::{Event, Events, Pod, Severity, Subject};
use crate::observe::{Labels, Metrics};

const LOOK_INTERVAL: Duration = Duration::from_secs(10);

pub struct Inspector {
    capping: Arc<CappingJob>,
    events: Events,
    by_holder: Family<Labels<1>, Gauge>,
    longest_past_period: Gauge,
    /// Held while procfs is read, so that this never takes more than one thread of the pool.
    turn: Arc<Mutex<()>>,
}

impl Inspector {
    pub fn start(capping: Arc<CappingJob>, events: &Events, metrics: &Metrics) -> Arc<Self> {
        let inspector = Arc::new(Self {
            capping,
            events: events.clone(),
            by_holder: metrics.register(
                "held_pods",
                "Terminating pods, with or without processes, by the first thing that holds each",
                Family::default(),
            ),
            longest_past_period: metrics.register(
                "longest_overdue_seconds",
                "The longest that any terminating pod has outstayed its grace period, or 0",
                Gauge::default(),
            ),
            turn: Arc::default(),
        });
        inspector.set_gauges(&[]);
        tokio::spawn(inspector.clone().run());
        inspector
    }

    /// The capping job's part of `gracecap status`.
    pub async fn report(&self) -> Result<Report, String> {
        Ok(self.inspect(true, Report::of).await?.1)
    }

    async fn run(self: Arc<Self>) {
        let (mut pods, mut stuck_pods) = (self.capping.pods.clone(), StuckPods::default());
        loop {
            tokio::time::sleep(LOOK_INTERVAL).await;
            pods.mark_unchanged();
            let Ok((snapshot, mut held)) = self.inspect(false, held_pods).await else { continue };
            stuck_pods.correct(&mut held, snapshot.at);
            self.set_gauges(&held);
            for (pod, id) in stuck_pods.due(&held, self.events.waiting(), snapshot.at) {
                if let Some(object) = snapshot.objects.get(&pod.uid) {
                    self.tell(object, pod, id);
                }
            }
            drop(snapshot);
            if held.is_empty() && pods.changed().await.is_err() {
                return;
            }
        }
    }

    /// The killer only hands over a copy of its state, as it does for a scrape.
    async fn inspect<T: Send + 'static>(
        &self,
        every_pod: bool,
        explain: fn(&Snapshot) -> T,
    ) -> Result<(Snapshot, T), String> {
        let turn = self.turn.clone().lock_owned().await;
        let snapshot = self.capping.look(every_pod).await?;
        let explained = tokio::task::spawn_blocking(move || {
            let explanation = explain(&snapshot);
            drop(turn);
            (snapshot, explanation)
        });
        explained.await.map_err(|error| error.to_string())
    }

    fn set_gauges(&self, pods: &[HeldPod]) {
        for kind in Kind::ALL {
            let held =
                pods.iter().filter(|pod| pod.holders.first().is_some_and(|it| it.kind == kind));
            self.by_holder.get_or_create(&[("holder", kind.name())]).set(held.count() as i64);
        }
        let longest = pods.iter().map(|pod| pod.past_period).max().unwrap_or_default();
        self.longest_past_period.set(longest.as_secs().try_into().unwrap_or(i64::MAX));
    }

    fn tell(&self, object: &Pod, pod: &HeldPod, id: u64) {
        let each = pod.holders.iter().map(|it| format!(" Held: {}. {}", it.detail, it.advice));
        let note =
            format!("Still there over a minute after its grace period.{}", String::from_iter(each));
        tracing::warn!(pod = object.path(), uid = pod.uid, note, "stuck terminating");
        let (subject, severity) = (Subject::pod(object), Severity::Warning);
        let event =
            Event { subject, severity, reason: "StuckTerminating", action: "Explain", note };
        self.events.publish_once(event, id);
    }
}

fn held_pods(snapshot: &Snapshot) -> Vec<HeldPod> {
    // With neither an object nor processes, nothing is left of a pod.
    let present =
        snapshot.pods.iter().filter(|it| !it.is_removed() || it.has_processes == Some(true));
    let held = present.filter_map(|pod| {
        let object = snapshot.objects.get(&pod.uid)?;
        let past_period = snapshot.at.saturating_duration_since(object.own_deadline()?);
        Some(HeldPod { uid: pod.uid.clone(), past_period, holders: holders(pod, object, snapshot) })
    });
    held.collect()
}
