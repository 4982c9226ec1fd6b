//! The real killer and policy, with the model in place of the host, the disks and the API server.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, LazyLock};
use std::time::{Duration, Instant};

use clap::Parser;
use serde_json::{Value, json};

use super::model::{Gauge, History, Node, Phase, PodScript, Writes, jitter};
use crate::capping::Flags;
use crate::capping::killer::disks::{DiskPlan, DiskUpdate, Spaces, Walked};
use crate::capping::killer::{
    Enforcer, Host, Input, Killer, Mode, Notice, PodSample, Problems, Target,
};
use crate::capping::policy::{Act, Stop};
use crate::capping::report::{explain, explain_sparing};
use crate::cluster::pod::StoredDeletion;
use crate::cluster::pod::tests::pod_from;
use crate::cluster::{Deletion, Pod};
use crate::eviction::{Amount, Filesystem, Reading, Readings, Signal, Threshold};
use crate::host::{
    Enlarged, Held, MemoryUse, Outside, PodCgroup, PodDisk, RealTime, Space, Tally, Writing,
};
use crate::kubelet::{Behaviour, Origin, Settings, Source};

/// A walk takes this long, so its figure is older than the free space that comes with it.
const WALK_TAKES: f64 = 0.05;
/// The agent's default `--min-mem-available`.
const MIN_MEM_AVAILABLE: f64 = 100.0;

pub trait Agent {
    /// Looks at the node and acts on it. Returns when it wants its next turn.
    fn turn(&mut self, node: &mut Node) -> f64;
}

pub struct NoAgent;

impl Agent for NoAgent {
    fn turn(&mut self, _: &mut Node) -> f64 {
        f64::INFINITY
    }
}

pub struct Gracecap {
    killer: Killer,
    plan: Option<DiskPlan>,
    next_space: f64,
    next_walk: f64,
    next_healthy_walk: f64,
    /// When the slow walk of each of these pods is over.
    slow_walks: BTreeMap<usize, f64>,
    /// As at each of these pods' last walk.
    writes: BTreeMap<usize, Writes>,
    /// The runners whose builds have been found.
    runners: BTreeSet<usize>,
}

impl Gracecap {
    pub fn new(history: &History, act_ahead: bool) -> Self {
        #[derive(Parser)]
        struct Words {
            #[command(flatten)]
            flags: Flags,
        }
        static DEFAULTS: LazyLock<Flags> = LazyLock::new(|| Words::parse_from(["gracecap"]).flags);
        let mut killer = Killer::new(Flags { act_ahead, ..DEFAULTS.clone() }, settings(history));
        if history.lateness == 0.0 {
            killer.note_grant(Ok(RealTime::RoundRobin));
        }
        Self {
            killer,
            plan: None,
            next_space: 0.0,
            next_walk: 0.0,
            next_healthy_walk: 0.0,
            slow_walks: BTreeMap::new(),
            writes: BTreeMap::new(),
            runners: BTreeSet::new(),
        }
    }

    /// What the disk threads would have sent by now.
    fn disk_updates(&mut self, host: &ModelHost) -> Vec<DiskUpdate> {
        let (Some(plan), node) = (&self.plan, host.0) else { return Vec::new() };
        let spaces = || {
            let space = Space {
                device: 1,
                bytes: host.reading(Gauge::Disk),
                inodes: None,
                preallocates: false,
            };
            Spaces { read_at: Some(host.now()), each: [Some(Ok(space)), None, None] }
        };
        let mut updates = Vec::new();
        if self.next_space <= node.time {
            self.next_space = node.time + plan.interval.as_secs_f64();
            updates.push(DiskUpdate { spaces: spaces(), walked: None });
        }
        if self.next_walk <= node.time {
            self.next_walk = node.time + plan.walk_interval.as_secs_f64();
            let walks_healthy = self.next_healthy_walk <= node.time;
            for to_walk in plan.pods.iter().filter(|it| it.is_terminating || walks_healthy) {
                if !to_walk.is_terminating {
                    self.next_healthy_walk = node.time + 1.0;
                }
                let (pod, mut age, mut lasts) = (index(&to_walk.uid), WALK_TAKES, 20.0);
                if let Some(takes) = node.pods[pod].script.slow_walk {
                    if node.time < *self.slow_walks.entry(pod).or_insert(node.time + takes) {
                        continue;
                    }
                    // It rests for four times as long as it took.
                    self.slow_walks.insert(pod, node.time + 5.0 * takes);
                    (age, lasts) = (takes / 2.0, lasts + 5.0 * takes);
                }
                let used = node.files(pod, age);
                let config_maps =
                    Some(Tally { device: 1, bytes: bytes(used), inodes: 1, preallocated: 0 });
                let last = self.writes.remove(&pod);
                let writing = to_walk.may_fill_a_disk.then(|| {
                    let writes = *self.writes.entry(pod).or_insert(node.writes(pod, age));
                    Ok(vec![writing(last.unwrap_or(writes), writes)])
                });
                let running =
                    node.pods[pod].has_processes().then(String::new).into_iter().collect();
                let disk = Ok(PodDisk { config_maps, running, writing, ..PodDisk::default() });
                let walked = Walked { disk, good_until: instant(node.time + lasts) };
                updates.push(DiskUpdate {
                    spaces: spaces(),
                    walked: Some((to_walk.uid.clone(), walked)),
                });
            }
        }
        updates
    }

    /// What the search would have sent, if a runner has been deleted since the last.
    fn search(&mut self, node: &Node) -> Option<Input> {
        let runners = node
            .pods
            .iter()
            .enumerate()
            .filter(|(_, it)| it.is_deleted && it.script.builds.is_some());
        let is_news = runners.clone().count() > self.runners.len();
        let found = runners.map(|(index, pod)| {
            let mut outside = Outside::default();
            if self.runners.insert(index) {
                outside.memory_when_found = bytes(pod.builds);
            }
            (index.to_string(), outside)
        });
        is_news.then(|| Input::Searched(Ok(found.collect())))
    }
}

impl Agent for Gracecap {
    fn turn(&mut self, node: &mut Node) -> f64 {
        let news = std::mem::take(&mut node.news);
        let host = &mut ModelHost(node);
        for pod in news {
            self.killer.take(Input::Pod(Arc::new(host.object(pod))), host);
        }
        for update in self.disk_updates(host) {
            self.killer.take(Input::Disk(Box::new(update)), host);
        }
        let mut mode = Mode::Live(Requests::default());
        let notices = self.killer.turn(host, &mut mode);
        if let Some(plan) =
            self.killer.new_disk_plan(host).filter(|plan| Some(plan) != self.plan.as_ref())
        {
            (self.plan, self.next_space, self.next_walk) = (Some(plan), 0.0, 0.0);
        }
        if let Some(found) = self.search(host.0) {
            self.killer.take(found, host);
        }
        let wake = (self.killer.next_wake(host.now()) - *START).as_secs_f64();

        for notice in notices {
            match notice {
                Notice::Acted { pod, action, blamed, .. } if action.act == Act::Cap => {
                    let why = explain(&pod.uid, &action.reason, blamed.as_deref());
                    node.note(index(&pod.uid), &format!("is capped ({why})"));
                }
                Notice::Spared { pod, spared, blamed } => {
                    let why = explain_sparing(&spared, blamed.as_deref());
                    node.note(index(&pod.uid), &format!("is spared ({why})"));
                }
                _ => {}
            }
        }
        if let Mode::Live(requests) = mode {
            requests.kills.into_iter().for_each(|pod| node.kill(pod));
            requests.squeezes.into_iter().for_each(|pod| node.squeeze(pod));
            node.last_calls.extend(requests.last_calls.into_iter().map(|pod| (node.time, pod)));
        }
        let late = node.history.lateness * jitter(node.time);
        // The microsecond keeps rounding from waking the killer just before it is due.
        wake.min(self.next_space).min(self.next_walk).max(node.time) + late + 1e-6
    }
}

fn writing(before: Writes, now: Writes) -> Writing {
    let rise =
        |of: fn(Writes) -> f64| bytes(of(now)).cast_signed() - bytes(of(before)).cast_signed();
    Writing {
        device: 1,
        enlarged: Enlarged { bytes: rise(|it| it.in_host_path), preallocated: Vec::new() },
        by_the_pod: rise(|it| it.by_the_pod),
        by_rivals: rise(|it| it.by_rivals),
        unmounted: Vec::new(),
    }
}

fn settings(history: &History) -> Settings {
    let threshold = |signal, level, period, reclaim| {
        let (level, minimum_reclaim) =
            (Amount::Absolute(bytes(level)), Amount::Absolute(bytes(reclaim)));
        let grace_period = Duration::from_secs_f64(period);
        (Threshold { signal, level, grace_period, minimum_reclaim }, Origin::Configz)
    };
    let kubelets = history.kubelet.levels.iter();
    let kubelets =
        kubelets.map(|it| threshold(signal(it.gauge), it.level, it.period, it.minimum_reclaim));
    Settings {
        thresholds: kubelets
            .chain([threshold(Signal::MemAvailable, MIN_MEM_AVAILABLE, 0.0, 0.0)])
            .collect(),
        max_pod_grace_period: history.kubelet.cap as i64,
        enforces_storage_limits: true,
        feature_gates: Default::default(),
        source: Source::Configz,
        stale: false,
        warnings: Vec::new(),
        kubelet_root_dir: None,
        pod_logs_dir: None,
    }
}

/// The parts of its object that the agent draws conclusions from, to be read as a real one is.
fn manifest(script: &PodScript) -> Value {
    let amounts = |memory: Option<f64>, disk: Option<f64>| {
        let quantity = |mib: Option<f64>| mib.map(|mib| bytes(mib).to_string());
        json!({"memory": quantity(memory), "ephemeral-storage": quantity(disk)})
    };
    let mut main = json!({"resources": {
        "requests": amounts(Some(script.memory_request), Some(script.disk_request)),
        "limits": amounts(script.memory_limit, script.disk_limit),
    }});
    if script.has_pre_stop_hook {
        main["lifecycle"] = json!({"preStop": {"exec": {}}});
    }
    let mut metadata = json!({});
    if script.is_stateful {
        metadata["labels"] = json!({"statefulset.kubernetes.io/pod-name": script.name});
    }
    if script.is_stateful && !script.is_orphan {
        metadata["ownerReferences"] = json!([{"kind": "StatefulSet"}]);
    }
    json!({"metadata": metadata, "spec": {"priority": script.priority, "containers": [main]}})
}

static START: LazyLock<Instant> = LazyLock::new(Instant::now);

fn instant(time: f64) -> Instant {
    *START + Duration::from_secs_f64(time)
}

fn bytes(mib: f64) -> u64 {
    (mib * 1_048_576.0) as u64
}

/// A pod's UID is its place in the history.
fn index(uid: &str) -> usize {
    uid.parse().unwrap()
}

fn signal(gauge: Gauge) -> Signal {
    match gauge {
        Gauge::Memory => Signal::Memory,
        Gauge::Allocatable => Signal::AllocatableMemory,
        Gauge::Disk => Signal::Bytes(Filesystem::Node),
        Gauge::MemAvailable => Signal::MemAvailable,
    }
}

struct ModelHost<'a, 'h>(&'a Node<'h>);

impl ModelHost<'_, '_> {
    fn reading(&self, gauge: Gauge) -> Reading {
        let [available, capacity, cache] =
            [self.0.available(gauge), self.0.capacity(gauge), self.0.cache(gauge)].map(bytes);
        Reading { cache, ..Reading::new(available, capacity) }
    }

    /// The pod as the watch would report it.
    fn object(&self, index: usize) -> Pod {
        let state = &self.0.pods[index];
        let script = state.script;
        let stored = Some(StoredDeletion { timestamp: jiff::Timestamp::UNIX_EPOCH, period: 3600 });
        let deletion = script.drains.filter(|_| state.is_deleted).map(|(at, _)| Deletion {
            stored,
            first_at: instant(at),
            ends_at: instant(at + 3600.0),
            counted_from: None,
            shortened: false,
        });
        let pod = Pod {
            uid: index.to_string(),
            namespace: "default".into(),
            name: script.name.clone(),
            deletion,
            finished: state.is_finished,
            is_evicted: state.is_evicted && state.is_finished,
            is_dry_run: script.is_dry_run,
            last_call: script.wants_a_last_call.then_some(Ok(Vec::new())),
            ..pod_from(manifest(script))
        };
        if state.is_deleted && state.phase == Phase::Gone { pod.removed(self.now()) } else { pod }
    }
}

impl Host for ModelHost<'_, '_> {
    fn now(&self) -> Instant {
        instant(self.0.time)
    }

    fn read_node(&mut self, _: Behaviour, _: &mut Problems) -> Readings {
        let mut readings = Readings::default();
        for gauge in [Gauge::MemAvailable, Gauge::Memory, Gauge::Allocatable] {
            readings.set(signal(gauge), Some(self.reading(gauge)));
        }
        readings
    }

    fn find_pods(&mut self, _: &mut Problems) {}

    fn read_pod(&mut self, pod: &Pod, outside: Option<&Outside>, _: bool) -> PodSample {
        let pod = &self.0.pods[index(&pod.uid)];
        let memory = MemoryUse {
            working_set: bytes(pod.memory + pod.cache),
            page_cache: bytes(pod.cache),
            tmpfs: 0,
        };
        let memory = (pod.phase != Phase::Gone).then_some(memory);
        let outside = outside.map(|_| Held { memory: Some(bytes(pod.builds)), tasks: None });
        PodSample {
            has_processes: Some(pod.has_processes()),
            memory,
            outside,
            ..PodSample::default()
        }
    }

    fn oom_kills(&self) -> Option<u64> {
        None
    }

    fn cgroup(&self, _: &str) -> Option<&PodCgroup> {
        None
    }

    fn cgroup_uids(&self) -> Vec<&str> {
        Vec::new()
    }
}

/// What one turn asked for. The model's drains ignore SIGTERM.
#[derive(Default)]
struct Requests {
    kills: Vec<usize>,
    squeezes: Vec<usize>,
    last_calls: Vec<usize>,
}

impl Enforcer for Requests {
    fn signal(&mut self, target: &Target, stop: Stop) -> Result<(), String> {
        let pod = index(&target.pod().uid);
        self.kills.extend((stop == Stop::Kill).then_some(pod));
        Ok(())
    }

    fn call(&mut self, target: &Target) -> Vec<crate::capping::killer::Delivery> {
        self.last_calls.push(index(&target.pod().uid));
        Vec::new()
    }

    fn squeeze(&mut self, target: &Target) {
        self.squeezes.push(index(&target.pod().uid));
    }
}
