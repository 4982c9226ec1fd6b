//! A history from a seed: a node, its kubelet, its drains and healthy pods, and a workload.
//!
//! Every choice is uniform over its range, or over the logarithm where the range spans orders of
//! magnitude. Nodes start close to a threshold, so most histories reach one.

use super::dice::Dice;
use super::model::{Curve, Gauge, History, Node, PodScript};
use super::profiles::Profile;
use super::workloads::{Growth, Workload, reserve};

/// 1 GB/s, in MiB per second.
const FASTEST_DISK: f64 = 1e9 / 1_048_576.0;
/// With less `MemAvailable` than this a node is short, whatever its kubelet's thresholds are.
pub const LITTLE_MEMORY: f64 = 100.0;
/// The agent has run for this long when the first pod is deleted.
pub const WARM_UP: f64 = 15.0;

pub struct Case {
    pub profile: Profile,
    pub workload: Workload,
    pub is_on_disk: bool,
    /// How fast the workload grows.
    pub rate: f64,
    pub history: History,
}

impl Case {
    /// Whether the pod is to get only the kubelet's own treatment.
    pub fn is_promised(&self, pod: &PodScript) -> bool {
        pod.is_stateful || pod.is_reserved(self.is_on_disk)
    }

    /// Whether the only causes are drains that an agent may end, growing at a finite rate.
    pub fn is_caused_by_stateless_drains(&self) -> bool {
        let mut causes = self.history.pods.iter().filter(|pod| pod.is_cause).peekable();
        causes.peek().is_some()
            && causes.all(|pod| pod.drains.is_some() && !pod.is_dry_run && !self.is_promised(pod))
            && self.rate.is_finite()
    }
}

pub fn generate(seed: u64) -> Case {
    let dice = &mut Dice::new(seed);
    let (profile, workload) = (dice.pick(&Profile::ALL), dice.pick(&Workload::ALL));
    let is_on_disk = dice.chance(workload.share_on_disk());
    let mut history = empty_node(profile, dice);
    add_pods(&mut history, workload.drains(dice), dice);

    // A large node has more processors to fill its memory with.
    let fastest_memory = (history.memory / 25.0).clamp(2048.0, 10_240.0);
    let rate =
        workload.rate(is_on_disk, if is_on_disk { FASTEST_DISK } else { fastest_memory }, dice);
    let first = &history.pods[0];
    let wanted = match workload {
        Workload::Steady | Workload::Jump => dice.scaled(32.0, 8192.0),
        Workload::Replace if is_on_disk => first.disk.base / dice.between(0.3, 2.0),
        Workload::Replace => first.memory.base / dice.between(0.3, 2.0),
        _ => (rate * dice.scaled(2.0, 60.0)).max(dice.between(24.0, 64.0)),
    };
    fill(&mut history, is_on_disk, wanted);
    let room =
        headroom(&history, is_on_disk, matches!(workload, Workload::Daemon | Workload::Runners));
    workload.add_to(&mut history, Growth { is_on_disk, rate, room }, dice);
    reserve_steady_drains(&mut history, dice);
    if dice.chance(0.1) {
        for pod in &mut history.pods {
            pod.slow_walk = pod.slow_walk.or(dice.chance(0.3).then(|| dice.scaled(0.2, 10.0)));
        }
    }
    let ends = history.pods.iter().filter_map(|pod| Some(pod.drains?.1));
    history.length = ends.fold(0.0, f64::max) + 40.0;
    Case { profile, workload, is_on_disk, rate, history }
}

fn empty_node(profile: Profile, dice: &mut Dice) -> History {
    let (memory, disk) = (dice.scaled(2048.0, 1_048_576.0), dice.scaled(20_000.0, 2_000_000.0));
    let kubelet = profile.settings(memory, disk, dice.chance(0.5));
    let daemons = (kubelet.reserve * dice.between(0.3, 1.0)).max(dice.between(150.0, 300.0));
    History {
        first_look: dice.between(0.0, 10.0),
        volume_stats_period: dice.between(60.0, 120.0),
        teardown: dice.between(4.0, 6.0),
        space_lag: dice.between(0.0, 2.0),
        noise: dice.scaled(0.5, 12.0),
        squeezes_fail: dice.chance(0.15),
        lateness: if dice.chance(0.25) { dice.scaled(0.02, 0.4) } else { 0.0 },
        memory,
        kernel_memory: dice.between(60.0, 140.0) + memory * dice.between(0.0, 0.002),
        is_cgroup_v1: dice.chance(0.25),
        daemons_memory: Curve { drift: dice.between(0.0, 6.0), ..Curve::flat(daemons) },
        disk,
        daemons_disk: Curve { drift: dice.between(0.0, 2.0), ..Curve::flat(0.2 * disk) },
        unused_images: if dice.chance(0.5) { disk * dice.between(0.0, 0.1) } else { 0.0 },
        kubelet,
        ..History::default()
    }
}

/// The drains come first, and then the healthy pods. With the five that may follow, at most 110.
fn add_pods(history: &mut History, drains: usize, dice: &mut Dice) {
    let rooms = [false, true].map(|is_on_disk| headroom(history, is_on_disk, false));
    let has_a_dry_run = dice.chance(0.15);
    for index in 0..drains {
        let rooms = rooms.map(|room| room * 3.0 / drains.max(3) as f64);
        // Whatever the node's size, a drain may be too small for its end to cure anything.
        let rooms = rooms.map(|room| dice.scaled(room.min(400.0), room));
        let mut drain = pod(format!("drain-{index}"), rooms, (0.02, 0.12), 0.7, dice);
        let deleted = WARM_UP + if index == 0 { 0.0 } else { dice.between(0.0, 10.0) };
        drain.drains = Some((deleted, deleted + dice.between(40.0, 200.0)));
        drain.has_pre_stop_hook = dice.chance(0.2);
        drain.is_stateful = dice.chance(0.25);
        drain.is_orphan = drain.is_stateful && dice.chance(0.25);
        drain.memory_limit = dice
            .chance(0.25)
            .then(|| (drain.memory.base * dice.scaled(1.3, 4.0)).max(drain.memory_request) + 4.0);
        if dice.chance(0.1) {
            drain.priority = 1_000_000;
        }
        if has_a_dry_run && index > 0 {
            drain.is_dry_run = true;
            drain.disk_limit = dice.chance(0.5).then_some(drain.disk.base / 2.0);
        }
        history.pods.push(drain);
    }
    let healthy = dice.scaled(2.0, (106 - drains) as f64) as usize;
    for index in 0..healthy {
        let rooms = rooms.map(|room| room * 8.0 / healthy.max(8) as f64);
        history.pods.push(pod(format!("healthy-{index}"), rooms, (0.005, 0.03), 0.3, dice));
    }
    if dice.chance(0.25) {
        let (name, memory) = ("placeholder".into(), Curve::flat(1.0));
        history.pods.push(PodScript { name, priority: -100, memory, ..PodScript::default() });
    }
    if dice.chance(0.25) {
        let completes = Some(WARM_UP + dice.between(0.0, 40.0));
        history
            .pods
            .push(PodScript { completes, ..pod("job".into(), rooms, (0.01, 0.1), 0.7, dice) });
    }
}

/// A drain that grows within its reservation is a workload of its own.
fn reserve_steady_drains(history: &mut History, dice: &mut Dice) {
    for pod in &mut history.pods {
        if pod.drains.is_some() && !pod.has_grown_by(f64::INFINITY) && dice.chance(0.2) {
            reserve(pod, 0.0);
        }
    }
}

/// A steady pod with this share of each room, which is within its request by this chance.
fn pod(
    name: String,
    rooms: [f64; 2],
    share: (f64, f64),
    within: f64,
    dice: &mut Dice,
) -> PodScript {
    let [memory, disk] = rooms.map(|room| room * dice.scaled(share.0, share.1));
    let request =
        if dice.chance(within) { dice.between(1.5, 10.0) } else { dice.pick(&[0.0, 0.5]) };
    let drift = dice.between(0.0, 2.0_f64.min(memory / 10.0));
    PodScript {
        name,
        priority: dice.pick(&[-10, 0, 0, 0, 0, 0, 0, 0, 0, 10]),
        memory_request: request * memory,
        disk_request: request * disk,
        memory: Curve { drift, ..Curve::flat(memory) },
        cache: Curve::flat(memory * dice.between(-0.2, 0.2).max(0.0)),
        rereads: dice.pick(&[0.0, 1.0, 100.0]),
        disk: Curve::flat(disk),
        ..PodScript::default()
    }
}

/// How much can be taken at the start before the first threshold is met.
fn headroom(history: &History, is_on_disk: bool, outside_the_pods: bool) -> f64 {
    let node = Node::new(history);
    let levels = history.kubelet.levels.iter().map(|level| (level.gauge, level.level));
    let levels = levels.chain([(Gauge::MemAvailable, LITTLE_MEMORY)]).filter(|(gauge, _)| {
        (*gauge == Gauge::Disk) == is_on_disk && !(outside_the_pods && *gauge == Gauge::Allocatable)
    });
    levels.map(|(gauge, level)| node.available(gauge) - level).fold(f64::INFINITY, f64::min)
}

/// Adds two pods, within their requests, that leave at most this much headroom.
fn fill(history: &mut History, is_on_disk: bool, wanted: f64) {
    let each = (headroom(history, is_on_disk, false) - wanted).max(0.0) / 2.0;
    for name in ["large-0", "large-1"] {
        let (memory, disk) = if is_on_disk { (0.0, each) } else { (each, 0.0) };
        history.pods.push(PodScript {
            name: name.into(),
            memory_request: 1.1 * memory + 1.0,
            disk_request: 1.1 * disk + 1.0,
            memory: Curve::flat(memory),
            disk: Curve::flat(disk),
            ..PodScript::default()
        });
    }
}
