mod choosing;
mod histories;
mod releasing;
mod scaling;
mod timing;

use std::time::{Duration, Instant};

use super::*;

const MI: u64 = 1 << 20;
const CAPACITY: u64 = 4096 * MI;
const DISK: Signal = Signal::Bytes(Filesystem::Node);

fn seconds(seconds: f64) -> Duration {
    Duration::from_secs_f64(seconds)
}

fn threshold(signal: Signal, level_mi: u64, period: u64) -> Threshold {
    let (level, minimum_reclaim) = (Amount::Absolute(level_mi * MI), Amount::Absolute(0));
    Threshold { signal, level, grace_period: Duration::from_secs(period), minimum_reclaim }
}

fn rules(thresholds: &[Threshold]) -> Rules {
    Rules {
        thresholds: thresholds.to_vec(),
        cap: Some(seconds(5.0)),
        protect: true,
        enforce_overdue: false,
        disk_reclaim_wait: seconds(20.0),
        dry_run: false,
    }
}

/// Holds `mi` of memory and of nodefs, and requests nothing.
fn healthy(uid: &str, mi: u64) -> MeasuredPod {
    MeasuredPod {
        uid: uid.into(),
        priority: 0,
        memory_request: 0,
        storage_request: 0,
        exemption: None,
        deletion: None,
        life: Liveness::Running,
        usage: [(Resource::Memory, mi * MI), (DISK.resource(), mi * MI)].into(),
        processes: 1,
        over_limit: None,
        may_lack_sigterm: false,
    }
}

fn deletion(first_at: Instant) -> Termination {
    Termination { first_at, shortened_to: None, sleeps_until: None, removed: false }
}

/// A policy on a virtual clock, with a log of what it did.
struct Scene {
    policy: Policy,
    start: Instant,
    now: Instant,
    readings: Readings,
    pods: Vec<MeasuredPod>,
    log: Vec<String>,
}

impl Scene {
    fn new(rules: Rules) -> Self {
        let (policy, start) = (Policy::new(rules), Instant::now());
        Self { policy, start, now: start, readings: Readings::new(), pods: vec![], log: vec![] }
    }

    fn add(&mut self, pod: MeasuredPod) -> &mut MeasuredPod {
        self.pods.push_mut(pod)
    }

    fn add_deleted(&mut self, uid: &str, mi: u64) -> &mut MeasuredPod {
        self.add(MeasuredPod { deletion: Some(deletion(self.now)), ..healthy(uid, mi) })
    }

    fn pod(&mut self, uid: &str) -> &mut MeasuredPod {
        self.pods.iter_mut().find(|pod| pod.uid == uid).unwrap()
    }

    fn set(&mut self, signal: Signal, available_mi: u64) -> &mut Self {
        self.readings.insert(signal, Reading { available: available_mi * MI, capacity: CAPACITY });
        self
    }

    /// Wakes only when the policy asks to. Returns each step but a repeated kill.
    fn run(&mut self, duration: f64) -> Vec<String> {
        let (begin, end) = (self.now, self.now + seconds(duration));
        while self.now < end {
            self.policy.observe(self.readings.clone(), self.now);
            if self.now == begin || self.policy.wants_pods(self.now) {
                self.policy.decide(&self.pods, self.now).iter().for_each(|it| self.note(it));
            }
            self.now = self.policy.next_wake(self.now).min(end);
        }
        std::mem::take(&mut self.log)
    }

    fn note(&mut self, action: &Action) {
        let time = |at: Instant| (at - self.start).as_secs_f64().round();
        let what = match action.step {
            Step::Cap => format!("{} until {}", action.cause.rule().name(), time(action.deadline)),
            Step::Kill { first: false } => return,
            Step::Kill { first: true } => "Kill".into(),
            step => format!("{step:?}"),
        };
        self.log.push(format!("{} {} {what}", time(self.now), action.uid));
    }
}

const NOTHING: [&str; 0] = [];
