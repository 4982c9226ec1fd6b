//! A history from a seed: a node, its kubelet, one to three drains, and one thing that grows.
//!
//! Every choice is uniform over its range, or over the logarithm where the range spans orders of
//! magnitude. Nodes start close to a threshold, so most histories reach one.

use fastrand::Rng;

use super::model::{Curve, Gauge, History, Node, PodScript, Shape};
use super::profiles::Profile;

/// The fastest fills, in MiB per second: 2 GiB/s and 1 GB/s.
pub const FASTEST_MEMORY: f64 = 2048.0;
pub const FASTEST_DISK: f64 = 1e9 / 1_048_576.0;
/// The agent's default `--min-mem-available`.
pub const MIN_MEM_AVAILABLE: f64 = 100.0;
/// The agent has run for this long when the first pod is deleted.
const WARM_UP: f64 = 15.0;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Workload {
    /// Nothing grows.
    Steady,
    /// A drain grows until it is stopped, or finishes after one to five minutes.
    Leak,
    /// A drain grows by 0.3 to 2 times the headroom, and stays there.
    Plateau,
    /// A drain rises as far and falls back, again and again.
    Saw,
    /// A drain takes as much at the fastest rate, which for disk is in no time at all.
    Jump,
    /// A drain grows, and finishes by itself within a minute.
    Finish,
    /// A drain or a healthy pod reads as much into the page cache.
    Cache,
    /// A drain's replacement grows to the drain's size, within its request.
    Replace,
    /// A healthy pod grows without end.
    HealthyLeak,
    /// A system daemon grows as a plateau does.
    Daemon,
}

impl Workload {
    pub const ALL: [Self; 10] = [
        Self::Steady,
        Self::Leak,
        Self::Plateau,
        Self::Saw,
        Self::Jump,
        Self::Finish,
        Self::Cache,
        Self::Replace,
        Self::HealthyLeak,
        Self::Daemon,
    ];
}

pub struct Case {
    pub profile: Profile,
    pub workload: Workload,
    pub is_on_disk: bool,
    /// How fast the one thing grows.
    pub rate: f64,
    pub history: History,
}

impl Case {
    /// Whether a drain is the cause, at a rate that the agent is meant to keep up with.
    pub fn is_caused_by_a_drain(&self) -> bool {
        use Workload::{Finish, Jump, Leak, Plateau, Saw};
        matches!(self.workload, Leak | Plateau | Saw | Jump | Finish) && self.rate.is_finite()
    }
}

struct Dice(Rng);

impl Dice {
    fn between(&mut self, low: f64, high: f64) -> f64 {
        low + (high - low) * self.0.f64()
    }

    fn scaled(&mut self, low: f64, high: f64) -> f64 {
        self.between(low.ln(), high.ln()).exp()
    }

    fn chance(&mut self, probability: f64) -> bool {
        self.0.f64() < probability
    }

    fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.0.usize(..choices.len())]
    }
}

pub fn generate(seed: u64) -> Case {
    let dice = &mut Dice(Rng::with_seed(seed));
    let (profile, workload) = (dice.pick(&Profile::ALL), dice.pick(&Workload::ALL));
    let is_on_disk = workload != Workload::Cache && dice.chance(0.4);
    let mut history = empty_node(profile, dice);
    let rooms = [false, true].map(|is_on_disk| headroom(&history, is_on_disk, false));
    for index in 0..dice.pick(&[1, 2, 3]) {
        let deleted = WARM_UP + if index == 0 { 0.0 } else { dice.between(0.0, 20.0) };
        let mut drain = pod(format!("drain-{index}"), rooms, (0.02, 0.12), 0.7, dice);
        drain.drains = Some((deleted, deleted + dice.between(60.0, 300.0)));
        drain.has_pre_stop_hook = dice.chance(0.2);
        history.pods.push(drain);
    }
    for index in 0..dice.pick(&[2, 3, 4]) {
        history.pods.push(pod(format!("healthy-{index}"), rooms, (0.005, 0.03), 0.3, dice));
    }

    let fastest = if is_on_disk { FASTEST_DISK } else { FASTEST_MEMORY };
    let rate = match workload {
        Workload::Steady => 0.0,
        Workload::Jump if is_on_disk => f64::INFINITY,
        Workload::Jump => fastest,
        _ => dice.scaled(1.0, fastest),
    };
    let wanted = match workload {
        Workload::Steady | Workload::Jump => dice.scaled(32.0, 8192.0),
        Workload::Replace => size_of(&history.pods[0], is_on_disk) / dice.between(0.3, 2.0),
        _ => (rate * dice.scaled(2.0, 100.0)).max(64.0),
    };
    fill(&mut history, is_on_disk, wanted);
    add_growth(&mut history, workload, is_on_disk, rate, dice);
    let ends = history.pods.iter().filter_map(|pod| Some(pod.drains?.1));
    history.length = ends.fold(0.0, f64::max) + 60.0;
    Case { profile, workload, is_on_disk, rate, history }
}

fn empty_node(profile: Profile, dice: &mut Dice) -> History {
    let (memory, disk) = (dice.scaled(2048.0, 1_048_576.0), dice.scaled(20_000.0, 2_000_000.0));
    let kubelet = profile.settings(memory, disk, &mut dice.0);
    let daemons = (kubelet.reserve * dice.between(0.3, 1.0)).max(dice.between(150.0, 300.0));
    History {
        first_look: dice.between(0.0, 10.0),
        volume_stats_period: dice.between(60.0, 120.0),
        teardown: dice.between(4.0, 6.0),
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
    PodScript {
        name,
        priority: dice.pick(&[-10, 0, 0, 0, 0, 10]),
        memory_request: request * memory,
        disk_request: request * disk,
        memory: Curve { drift: dice.between(0.0, 2.0), ..Curve::flat(memory) },
        cache: Curve::flat(memory * dice.between(0.0, 0.2)),
        rereads: dice.pick(&[0.0, 1.0]),
        disk: Curve::flat(disk),
        ..PodScript::default()
    }
}

fn size_of(pod: &PodScript, is_on_disk: bool) -> f64 {
    if is_on_disk { pod.disk.base } else { pod.memory.base }
}

/// How much can be taken at the start before the first threshold is met.
fn headroom(history: &History, is_on_disk: bool, by_a_daemon: bool) -> f64 {
    let node = Node::new(history);
    let levels = history.kubelet.levels.iter().map(|level| (level.gauge, level.level));
    let levels = levels.chain([(Gauge::MemAvailable, MIN_MEM_AVAILABLE)]).filter(|(gauge, _)| {
        (*gauge == Gauge::Disk) == is_on_disk && !(by_a_daemon && *gauge == Gauge::Allocatable)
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

fn add_growth(
    history: &mut History,
    workload: Workload,
    is_on_disk: bool,
    rate: f64,
    dice: &mut Dice,
) {
    let from = WARM_UP + dice.scaled(0.1, 20.0);
    let amount =
        headroom(history, is_on_disk, workload == Workload::Daemon) * dice.between(0.3, 2.0);
    let (bounded, endless) =
        (Shape::Ramp { rate, amount }, Shape::Ramp { rate, amount: f64::INFINITY });
    let healthy = history.pods.iter().position(|pod| pod.drains.is_none()).unwrap();
    let (index, shape) = match workload {
        Workload::Steady => return,
        Workload::Leak => (0, endless),
        Workload::Plateau | Workload::Jump => (0, bounded),
        Workload::Saw => {
            let hold = dice.between(0.0, 2.0);
            (
                0,
                Shape::Saw {
                    rate,
                    amount,
                    hold,
                    period: amount / rate + hold + dice.between(1.0, 10.0),
                },
            )
        }
        Workload::Finish => {
            history.pods[0].drains = Some((WARM_UP, from + dice.between(0.0, 60.0)));
            (0, endless)
        }
        Workload::Cache => {
            let reader = &mut history.pods[dice.pick(&[0, healthy])];
            reader.cache = Curve { from, shape: bounded, ..reader.cache };
            (reader.rereads, reader.is_cause) = (dice.pick(&[0.0, rate]), true);
            return;
        }
        Workload::Replace => {
            let old = history.pods[0].clone();
            let shape = Shape::Ramp { rate, amount: size_of(&old, is_on_disk) };
            let (memory_request, disk_request) = (1.2 * old.memory.base, 1.2 * old.disk.base);
            let name = "replacement".into();
            history.pods.push(PodScript {
                name,
                priority: old.priority,
                memory_request,
                disk_request,
                ..PodScript::default()
            });
            (history.pods.len() - 1, shape)
        }
        Workload::HealthyLeak => (healthy, endless),
        Workload::Daemon => {
            let curve =
                if is_on_disk { &mut history.daemons_disk } else { &mut history.daemons_memory };
            (curve.from, curve.shape) = (from, bounded);
            return;
        }
    };
    let pod = &mut history.pods[index];
    let curve = if is_on_disk { &mut pod.disk } else { &mut pod.memory };
    (curve.from, curve.shape, pod.is_cause) = (from, shape, true);
}
