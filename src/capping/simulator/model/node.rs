//! The node's state as time passes, and what has gone wrong on it.

use super::entitlement::Looks;
use super::kubelet::Kubelet;
use super::{Gauge, History, PodScript};

/// The longest tick. An agent's turns fall between ticks, and make them shorter.
const TICK: f64 = 0.1;
/// From a decision until the victim stops: a little over the median of `bench reaction`.
const SIGKILL_TAKES: f64 = 0.03;
/// From a pod's exit until its status says so.
const STATUS_TAKES: f64 = 1.5;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Phase {
    Running,
    /// It has stopped, and its memory is being freed.
    Exiting,
    Exited {
        at: f64,
    },
    Gone,
}

#[derive(Clone, Debug)]
pub struct PodState<'a> {
    pub script: &'a PodScript,
    pub phase: Phase,
    pub is_deleted: bool,
    pub is_evicted: bool,
    /// Its status says that it has exited.
    pub is_finished: bool,
    /// From when a kubelet could have ended it, had it not been deleted.
    pub evictable_from: f64,
    pub memory: f64,
    pub cache: f64,
    pub disk: f64,
    pub builds: f64,
    pub(super) stops_at: f64,
    /// What a squeeze has taken off its cache, and whether one is under way.
    pub(super) squeezed: f64,
    pub(super) is_squeezed: bool,
}

impl PodState<'_> {
    pub fn has_processes(&self) -> bool {
        matches!(self.phase, Phase::Running | Phase::Exiting)
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Damage {
    pub bystanders_lost: u32,
    pub oom_kills: u32,
    /// The kubelet saw a hard threshold met. A soft one taints the node before any cap is up.
    pub tainted: bool,
    /// For how long the kubelet hung on drains over a real shortage, beyond what an eviction takes.
    pub stuck: f64,
}

impl Damage {
    /// A hang counts as longer if it is so by one look of the kubelet's.
    pub fn is_worse_than(self, other: Self) -> bool {
        self.bystanders_lost > other.bystanders_lost
            || self.oom_kills > other.oom_kills
            || (self.tainted && !other.tainted)
            || self.stuck > other.stuck + 10.0
    }
}

pub struct Node<'a> {
    pub history: &'a History,
    pub time: f64,
    pub pods: Vec<PodState<'a>>,
    pub damage: Damage,
    /// The part of the damage that was done while a drain was on the node.
    pub harm: Damage,
    /// Bystanders and causes alike.
    pub healthy_lost: u32,
    /// The least that each [`Gauge`] has had available.
    pub least: [f64; 4],
    /// Each SIGKILL, squeeze and last call of an agent's: the time and the pod.
    pub kills: Vec<(f64, usize)>,
    pub squeezes: Vec<(f64, usize)>,
    pub last_calls: Vec<(f64, usize)>,
    /// The pods whose object has changed since an agent last emptied this.
    pub news: Vec<usize>,
    pub timeline: Vec<(f64, String)>,
    pub(super) unused_images: f64,
    pub(super) available: [f64; 4],
    pub(super) kubelet: Kubelet,
    pub(super) looks: Looks,
}

impl<'a> Node<'a> {
    pub fn new(history: &'a History) -> Self {
        let pods = history.pods.iter().map(|script| PodState {
            script,
            phase: Phase::Running,
            is_deleted: false,
            is_evicted: false,
            is_finished: false,
            evictable_from: f64::INFINITY,
            memory: 0.0,
            cache: 0.0,
            disk: 0.0,
            builds: 0.0,
            stops_at: script.drains.map(|it| it.1).or(script.completes).unwrap_or(f64::INFINITY),
            squeezed: 0.0,
            is_squeezed: false,
        });
        let mut node = Self {
            history,
            time: 0.0,
            pods: pods.collect(),
            damage: Damage::default(),
            harm: Damage::default(),
            healthy_lost: 0,
            least: [f64::INFINITY; 4],
            kills: Vec::new(),
            squeezes: Vec::new(),
            last_calls: Vec::new(),
            news: (0..history.pods.len()).collect(),
            timeline: Vec::new(),
            unused_images: history.unused_images,
            available: [0.0; 4],
            kubelet: Kubelet::new(history),
            looks: Looks::new(history),
        };
        node.run_kernel(0.0);
        node
    }

    pub fn available(&self, gauge: Gauge) -> f64 {
        self.available[gauge as usize].max(0.0)
    }

    /// What a walk of the pod's files would have found `ago` seconds ago.
    pub fn files(&self, pod: usize, ago: f64) -> f64 {
        let (pod, History { teardown, space_lag, .. }) = (&self.pods[pod], self.history);
        let is_kept = pod.script.completes.is_some();
        match pod.phase {
            Phase::Running => pod.script.disk.at(self.time - ago),
            Phase::Exited { at } if !is_kept && at + teardown - space_lag <= self.time => 0.0,
            _ => pod.disk,
        }
    }

    pub fn kill(&mut self, pod: usize) {
        if self.pods[pod].stops_at > self.time + SIGKILL_TAKES {
            self.pods[pod].stops_at = self.time + SIGKILL_TAKES;
            self.kills.push((self.time, pod));
            self.note(pod, "gets SIGKILL from the agent");
        }
    }

    pub fn squeeze(&mut self, pod: usize) {
        self.pods[pod].is_squeezed = !self.history.squeezes_fail;
        self.squeezes.push((self.time, pod));
    }

    /// Returns early when a pod's object changes.
    pub fn run_until(&mut self, until: f64) {
        let news = self.news.len();
        while self.time < until && self.news.len() == news {
            let stops = self
                .pods
                .iter()
                .flat_map(|pod| [pod.stops_at, pod.script.drains.map_or(0.0, |it| it.0)]);
            let next =
                stops.filter(|at| *at > self.time).fold(until.min(self.time + TICK), f64::min);
            let tick = next - std::mem::replace(&mut self.time, next);
            self.run_kernel(tick);
            self.run_pods();
            self.run_kubelet(tick);
            self.note_who_is_evictable();
        }
    }

    fn run_pods(&mut self) {
        for index in 0..self.pods.len() {
            let (pod, time) = (&mut self.pods[index], self.time);
            if !pod.is_deleted && pod.script.drains.is_some_and(|(deleted, _)| deleted <= time) {
                pod.is_deleted = true;
                self.news.push(index);
                self.note(index, "is deleted");
                continue;
            }
            match pod.phase {
                Phase::Running if pod.stops_at <= time => {
                    pod.phase = Phase::Exiting;
                    self.note(index, "stops");
                }
                Phase::Exiting if pod.memory + pod.builds <= 0.0 => {
                    pod.phase = Phase::Exited { at: time }
                }
                Phase::Exited { at } if !pod.is_finished && at + STATUS_TAKES <= time => {
                    pod.is_finished = true;
                    self.news.push(index);
                }
                Phase::Exited { at } if at + self.history.teardown <= time => {
                    (pod.phase, pod.cache) = (Phase::Gone, 0.0);
                    if pod.script.completes.is_none() {
                        pod.disk = 0.0;
                    }
                    self.news.push(index);
                    self.run_kernel(0.0);
                }
                _ => {}
            }
        }
    }

    pub(super) fn count(&mut self, add: impl Fn(&mut Damage)) {
        add(&mut self.damage);
        if self.pods.iter().any(|pod| pod.is_deleted && pod.phase != Phase::Gone) {
            add(&mut self.harm);
        }
    }

    /// The kubelet or the kernel ends a pod.
    pub(super) fn end(&mut self, index: usize, after: f64, how: &str) {
        let pod = &mut self.pods[index];
        let is_first = pod.stops_at == f64::INFINITY;
        pod.stops_at = pod.stops_at.min(self.time + after);
        if is_first {
            self.healthy_lost += 1;
            if !pod.script.is_cause {
                self.count(|damage| damage.bystanders_lost += 1);
            }
        }
        self.note(index, how);
    }

    pub fn note(&mut self, pod: usize, what: &str) {
        let ([node, pods, disk, kernel], pod) = (self.available, &self.pods[pod]);
        let line = format!(
            "{} {what}. It has {:.0} of memory, {:.0} of cache and {:.0} of disk. Available: node \
             {node:.0}, pods {pods:.0}, MemAvailable {kernel:.0}, disk {disk:.0}",
            pod.script.name, pod.memory, pod.cache, pod.disk
        );
        self.timeline.push((self.time, line));
    }
}
