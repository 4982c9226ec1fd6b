mod blaming;
mod credit;
mod histories;
mod impasses;
mod last_calls;
mod limits;
mod margins;
mod pace;
mod page_cache;
mod ranking;
mod scaling;
mod standing_in;
mod stateful;
mod timing;

use std::time::{Duration, Instant};

use super::*;
use crate::eviction::Amount;

const MI: u64 = MIB;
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
        storage_limits: StorageLimits::WithoutSidecars,
        act_ahead: true,
        is_real_time: false,
        protect: true,
        stand_ins: false,
        enforce_overdue: false,
        disk_reclaim_wait: seconds(20.0),
        last_call_lead: seconds(10.0),
        dry_run: false,
    }
}

/// Holds `mi` of memory and of nodefs, and requests nothing.
fn healthy(uid: &str, mi: u64) -> MeasuredPod {
    MeasuredPod {
        uid: uid.into(),
        has_processes: Some(true),
        usage: [(Resource::Memory, mi * MI), (DISK.resource(), mi * MI)].into(),
        processes: Some(1),
        ..MeasuredPod::default()
    }
}

fn termination(began_at: Instant) -> Termination {
    Termination {
        began_at,
        shortened_to: None,
        recorded_deadline: None,
        sleeps_until: None,
        removed: false,
    }
}

fn over_its_limit() -> Option<Storage> {
    Some(Storage { limit: Some(1), config_maps: 2, ..Storage::default() })
}

/// A policy on a virtual clock, with a log of what it did.
struct Scene {
    policy: Policy,
    start: Instant,
    now: Instant,
    readings: Readings,
    pods: Vec<MeasuredPod>,
    squeezed: Vec<String>,
    impasses: Vec<Vec<(String, Obstacle)>>,
    spared: Vec<(String, SpareReason)>,
}

impl Scene {
    fn new(rules: Rules) -> Self {
        let (policy, start, readings) = (Policy::new(rules), Instant::now(), Readings::default());
        Self {
            policy,
            start,
            now: start,
            readings,
            pods: vec![],
            squeezed: vec![],
            impasses: vec![],
            spared: vec![],
        }
    }

    fn add(&mut self, pod: MeasuredPod) -> &mut MeasuredPod {
        self.pods.push_mut(pod)
    }

    fn add_deleted(&mut self, uid: &str, mi: u64) -> &mut MeasuredPod {
        let termination = Some(termination(self.now));
        self.add(MeasuredPod { termination, will_be_torn_down: true, ..healthy(uid, mi) })
    }

    /// A drain that ranks behind every pod which exceeds its request.
    fn add_modest(&mut self, uid: &str, mi: u64) -> &mut MeasuredPod {
        let pod = self.add_deleted(uid, mi);
        (pod.memory_request, pod.storage_request) = (CAPACITY, CAPACITY);
        pod
    }

    fn pod(&mut self, uid: &str) -> &mut MeasuredPod {
        self.pods.iter_mut().find(|pod| pod.uid == uid).unwrap()
    }

    fn set(&mut self, signal: Signal, available_mi: u64) -> &mut Self {
        self.readings.set(signal, Some(Reading::new(available_mi * MI, CAPACITY)));
        self
    }

    fn available(&self, signal: Signal) -> u64 {
        self.readings.get(signal).unwrap().available / MI
    }

    /// Has a pod take, or give back, what `signal` watches. An unknown UID stands for a daemon.
    fn take(&mut self, signal: Signal, uid: &str, mi: f64) -> &mut Self {
        let (bytes, mut reading) = ((mi * MI as f64) as i64, self.readings.get(signal).unwrap());
        reading.available = reading.available.saturating_add_signed(-bytes);
        self.readings.set(signal, Some(reading));
        if let Some(pod) = self.pods.iter_mut().find(|pod| pod.uid == uid) {
            let used = pod.usage.get_mut(&signal.resource()).unwrap();
            *used = used.saturating_add_signed(bytes);
        }
        self
    }

    /// Has each pod grow by its MiB per second, for `duration` or until the first act.
    fn grow(&mut self, signal: Signal, growers: &[(&str, f64)], duration: f64) -> Vec<String> {
        const TICK: f64 = 0.05;
        for _ in 0..(duration / TICK).round() as u32 {
            let acts = self.run(TICK);
            if !acts.is_empty() {
                return acts;
            }
            for (uid, rate) in growers {
                self.take(signal, uid, rate * TICK);
            }
        }
        Vec::new()
    }

    /// Wakes only when the policy asks to. Returns each act but a repeated kill.
    fn run(&mut self, duration: f64) -> Vec<String> {
        let (begin, end, mut log) = (self.now, self.now + seconds(duration), Vec::new());
        while self.now < end {
            self.policy.observe(self.readings, self.now);
            if self.now == begin || self.policy.wants_pods(self.now) {
                let Decision { actions, squeezes, spared, impasse, last_calls, .. } =
                    self.policy.decide(&self.pods, self.now);
                log.extend(actions.iter().filter_map(|(action, _)| self.describe(action)));
                let time = (self.now - self.start).as_secs_f64().round();
                log.extend(last_calls.iter().map(|(pod, _)| format!("{time} {} called", pod.uid)));
                self.squeezed.extend(squeezes.iter().map(|pod| pod.uid.clone()));
                self.impasses.extend(impasse.map(|it| it.pods));
                self.spared.extend(spared.into_iter().map(|it| (it.uid, it.reason)));
            }
            self.now = self.policy.next_wake(self.now).min(end);
        }
        log
    }

    fn describe(&self, action: &Action) -> Option<String> {
        let time = |at: Instant| (at - self.start).as_secs_f64().round();
        let what = match action.act {
            Act::Cap => format!("{} until {}", action.reason.rule().name(), time(action.deadline)),
            Act::Signal { first: false, .. } => return None,
            Act::Signal { stop, .. } => format!("{stop:?}"),
            act => format!("{act:?}"),
        };
        Some(format!("{} {} {what}", time(self.now), action.uid))
    }
}

/// The UID and the rule of each cap among `acts`.
fn capped(acts: Vec<String>) -> String {
    let caps = acts.iter().filter_map(|act| Some(act.split_once(" until")?.0.split_once(' ')?.1));
    caps.collect::<Vec<_>>().join(", ")
}

const NOTHING: [&str; 0] = [];
