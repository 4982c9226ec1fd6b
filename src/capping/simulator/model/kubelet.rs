//! The kubelet's eviction loop: its look every 10 s, its timers, its ranking, and its hang.

use super::{Gauge, History, Level, Node, Phase, Shape};

/// Its period, and the time that collecting statistics adds to it.
const LOOKS_EVERY: f64 = 10.1;
/// A healthy pod obeys SIGTERM in this long.
const STOPPING_TAKES: f64 = 1.0;
/// After it gives up on a kill, it waits this much longer for the pod to be cleaned up.
const CLEANUP_TIMEOUT: f64 = 30.0;

pub struct Kubelet {
    next_look: f64,
    /// The pod that it waits for until `next_look`, and the threshold that it was picked for.
    evicting: Option<(usize, Level)>,
    /// For each threshold: since when it has been seen met, and whether it has been acted on.
    timers: Vec<(Option<f64>, bool)>,
    stuck_for: f64,
    volume_stats: Vec<f64>,
    next_volume_stats: f64,
}

impl Kubelet {
    pub fn new(history: &History) -> Self {
        Self {
            next_look: history.first_look,
            evicting: None,
            timers: vec![(None, false); history.kubelet.levels.len()],
            stuck_for: 0.0,
            volume_stats: Vec::new(),
            next_volume_stats: 0.0,
        }
    }
}

impl Node<'_> {
    pub(super) fn run_kubelet(&mut self, tick: f64) {
        if self.kubelet.next_volume_stats <= self.time {
            self.kubelet.volume_stats = self.pods.iter().map(|pod| pod.disk).collect();
            self.kubelet.next_volume_stats = self.time + self.history.volume_stats_period;
        }
        if let Some((index, level)) = self.kubelet.evicting {
            let pod = &self.pods[index];
            if pod.phase == Phase::Gone {
                self.kubelet.next_look = self.time;
            } else if pod.is_deleted && pod.phase == Phase::Running && self.is_real(&level) {
                self.kubelet.stuck_for += tick;
                if self.kubelet.stuck_for > self.grace(&level) + 10.0 {
                    self.count(|damage| damage.stuck += tick);
                }
            }
        }
        if self.kubelet.next_look <= self.time {
            self.look();
        }
    }

    fn look(&mut self) {
        (self.kubelet.evicting, self.kubelet.next_look) = (None, self.time + LOOKS_EVERY);
        let levels = &self.history.kubelet.levels;
        let mut due = Vec::new();
        for (index, level) in levels.iter().enumerate() {
            let (since, _) = self.kubelet.timers[index];
            let since = self.is_met(index).then(|| since.unwrap_or(self.time));
            let is_due = since.is_some_and(|since| self.time - since >= level.period);
            self.kubelet.timers[index] = (since, is_due);
            due.extend(is_due.then_some(*level));
        }
        let Some(&level) = due.first() else { return };
        let on_disk = |index| self.kubelet.volume_stats[index];
        let over_its_limit = (0..self.pods.len()).find(|index| {
            let pod = &self.pods[*index];
            pod.has_processes() && pod.script.disk_limit.is_some_and(|it| on_disk(*index) > it)
        });
        let first = over_its_limit.or_else(|| self.first_in_ranking(level.gauge, on_disk));
        // To hang on a drain over page cache alone, with nothing else grown, harms nobody.
        let is_cache_alone =
            self.history.pods.iter().any(|pod| !matches!(pod.cache.shape, Shape::Flat));
        let is_harmless = is_cache_alone && first.is_some_and(|it| self.pods[it].is_deleted);
        if due.iter().any(|level| level.period == 0.0) && !is_harmless {
            self.count(|damage| damage.tainted = true);
        }
        if level.gauge == Gauge::Disk && self.unused_images > 0.0 {
            self.available[Gauge::Disk as usize] += std::mem::take(&mut self.unused_images);
            self.timeline.push((self.time, "the kubelet collects images".into()));
            if !levels.iter().any(|level| self.is_below(level, true)) {
                return;
            }
        }
        let Some(first) = first else { return };
        self.kubelet.evicting = Some((first, level));
        self.kubelet.next_look = self.time + (1.5 * self.grace(&level)).max(10.0) + CLEANUP_TIMEOUT;
        if self.pods[first].is_deleted {
            self.note(first, "is picked by the kubelet, which hangs");
        } else {
            self.pods[first].is_evicted = true;
            self.end(first, STOPPING_TAKES, "is evicted");
        }
    }

    /// Whether the threshold with this index is met, as the kubelet would find it now.
    pub(super) fn is_met(&self, index: usize) -> bool {
        self.is_below(&self.history.kubelet.levels[index], self.kubelet.timers[index].1)
    }

    fn is_below(&self, level: &Level, with_reclaim: bool) -> bool {
        self.available(level.gauge)
            < level.level + if with_reclaim { level.minimum_reclaim } else { 0.0 }
    }

    fn is_real(&self, level: &Level) -> bool {
        self.available(level.gauge) + self.cache(level.gauge) < level.level
    }

    pub(super) fn grace(&self, level: &Level) -> f64 {
        if level.period > 0.0 { self.history.kubelet.cap } else { 0.0 }
    }

    /// Over its request, then of lower priority, then further over.
    pub(super) fn first_in_ranking(
        &self,
        gauge: Gauge,
        on_disk: impl Fn(usize) -> f64,
    ) -> Option<usize> {
        let key = |index: &usize| {
            let pod = &self.pods[*index];
            let excess = match gauge {
                Gauge::Disk => on_disk(*index) - pod.script.disk_request,
                _ => pod.memory + pod.cache - pod.script.memory_request,
            };
            (excess <= 0.0, pod.script.priority, (-excess * 1024.0) as i64)
        };
        (0..self.pods.len()).filter(|index| self.pods[*index].has_processes()).min_by_key(key)
    }
}
