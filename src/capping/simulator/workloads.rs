//! What grows in a generated history.

use super::dice::Dice;
use super::generate::WARM_UP;
use super::model::{Curve, History, PodScript, Shape};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Workload {
    /// Nothing grows.
    Steady,
    /// A drain grows until it is stopped, or until it finishes a few minutes later.
    Leak,
    /// The same, in steps that are 1 to 6 s apart.
    Steps,
    /// Two to four drains leak at once.
    Several,
    /// A drain grows by 0.3 to 2 times the headroom, and stays there.
    Plateau,
    /// A drain rises as far and falls back, again and again.
    Saw,
    /// A drain takes as much at the fastest rate, which for disk is in no time at all.
    Jump,
    /// A drain grows, and finishes by itself within a minute.
    Finish,
    /// Four to twelve drains flush slowly for a while and finish, beside a healthy pod that leaks.
    NodeDrain,
    /// A drain or a healthy pod reads as much as a plateau into the page cache.
    Cache,
    /// A drain leaks slowly, and its page cache comes straight back after a squeeze.
    HotCache,
    /// A drain's replacement grows to the drain's size, within its request.
    Replace,
    /// A healthy pod grows as a plateau does, within its request.
    Neighbour,
    /// The same, but it stops up to 32 MiB short of the threshold.
    NearMiss,
    /// A healthy pod's heap rises and falls. In half of the histories a drain leaks slowly too.
    Heap,
    /// A healthy pod grows without end.
    HealthyLeak,
    /// A system daemon grows as a plateau does.
    Daemon,
}

#[derive(Clone, Copy)]
pub struct Growth {
    pub is_on_disk: bool,
    pub rate: f64,
    /// The headroom at the start.
    pub room: f64,
}

impl Workload {
    pub const ALL: [Self; 17] = [
        Self::Steady,
        Self::Leak,
        Self::Steps,
        Self::Several,
        Self::Plateau,
        Self::Saw,
        Self::Jump,
        Self::Finish,
        Self::NodeDrain,
        Self::Cache,
        Self::HotCache,
        Self::Replace,
        Self::Neighbour,
        Self::NearMiss,
        Self::Heap,
        Self::HealthyLeak,
        Self::Daemon,
    ];

    pub fn is_about_cache(self) -> bool {
        matches!(self, Self::Cache | Self::HotCache)
    }

    pub fn drains(self, dice: &mut Dice) -> usize {
        match self {
            Self::Several => dice.pick(&[2, 3, 4]),
            Self::NodeDrain => dice.pick(&[4, 6, 8, 12]),
            _ => dice.pick(&[1, 2, 3]),
        }
    }

    pub fn rate(self, is_on_disk: bool, fastest: f64, dice: &mut Dice) -> f64 {
        match self {
            Self::Steady => 0.0,
            Self::Jump if is_on_disk => f64::INFINITY,
            Self::Jump => fastest,
            Self::NodeDrain | Self::HotCache => dice.scaled(1.0, 50.0),
            Self::Steps | Self::Heap => dice.scaled(1.0, 200.0),
            _ => dice.scaled(1.0, fastest),
        }
    }

    /// The history's drains are its first pods.
    pub fn add_to(self, history: &mut History, growth: Growth, dice: &mut Dice) {
        let Growth { is_on_disk, rate, room } = growth;
        let from = WARM_UP + dice.scaled(0.1, 20.0);
        let amount = match self {
            Self::NearMiss => (room - dice.between(0.0, 32.0)).max(0.0),
            _ => room * dice.between(0.3, 2.0),
        };
        let healthy = history.pods.iter().position(|pod| pod.drains.is_none()).unwrap();
        let grow = |pod: &mut PodScript, shape| {
            let curve = if is_on_disk { &mut pod.disk } else { &mut pod.memory };
            (curve.from, curve.shape, pod.is_cause) = (from, shape, true);
        };
        let endless = |rate| Shape::Ramp { rate, amount: f64::INFINITY };
        let bounded = Shape::Ramp { rate, amount };
        let pods = &mut history.pods;
        match self {
            Self::Steady => {}
            Self::Leak => grow(&mut pods[0], endless(rate)),
            Self::Steps => {
                let period = dice.between(1.0, 6.0);
                grow(&mut pods[0], Shape::Stairs { rate: 2048.0, amount: rate * period, period });
            }
            Self::Several => {
                for pod in &mut pods[..healthy] {
                    grow(pod, endless(rate * dice.between(0.3, 1.7) / healthy as f64));
                }
            }
            Self::Plateau | Self::Jump => grow(&mut pods[0], bounded),
            Self::Saw => grow(&mut pods[0], saw(rate, amount, dice)),
            Self::Finish => {
                pods[0].drains = Some((WARM_UP, from + dice.between(0.0, 60.0)));
                grow(&mut pods[0], endless(rate));
            }
            Self::NodeDrain => {
                let leak = rate * dice.between(0.2, 0.6);
                for pod in &mut pods[..healthy] {
                    pod.drains = Some((WARM_UP, from + dice.between(10.0, 60.0)));
                    grow(pod, endless((rate - leak) / healthy as f64));
                }
                // It has leaked for long enough to be the kubelet's first choice.
                let leaker = &mut pods[healthy];
                (leaker.priority, leaker.memory_request, leaker.disk_request) = (-10, 0.0, 0.0);
                grow(leaker, endless(leak));
            }
            Self::Cache => {
                let reader = &mut pods[dice.pick(&[0, healthy])];
                reader.cache = Curve { from, shape: bounded, ..reader.cache };
                (reader.rereads, reader.is_cause) = (dice.pick(&[0.0, rate]), true);
            }
            Self::HotCache => {
                let drain = &mut pods[0];
                let cache = drain.memory.base * dice.between(0.3, 0.9);
                (drain.memory.base, drain.cache.base) =
                    (drain.memory.base - cache, drain.cache.base + cache);
                drain.rereads = dice.scaled(100.0, 1000.0);
                grow(drain, endless(rate));
            }
            Self::Replace => {
                let PodScript { priority, memory, disk, .. } = pods[0];
                let amount = if is_on_disk { disk.base } else { memory.base };
                let (memory_request, disk_request) = (1.2 * memory.base, 1.2 * disk.base);
                let name = "replacement".into();
                let new = PodScript {
                    name,
                    priority,
                    memory_request,
                    disk_request,
                    ..PodScript::default()
                };
                grow(pods.push_mut(new), Shape::Ramp { rate, amount });
            }
            Self::Neighbour | Self::NearMiss => {
                let pod = &mut pods[healthy];
                let spare = amount * dice.between(1.0, 1.5);
                pod.memory_request = 1.2 * pod.memory.base + spare;
                pod.disk_request = pod.disk.base + spare;
                grow(pod, bounded);
            }
            Self::Heap => {
                grow(&mut pods[healthy], saw(rate * 10.0, amount / 2.0, dice));
                if dice.chance(0.5) {
                    grow(&mut pods[0], endless(room / dice.between(30.0, 120.0)));
                }
            }
            Self::HealthyLeak => grow(&mut pods[healthy], endless(rate)),
            Self::Daemon => {
                let curve = if is_on_disk {
                    &mut history.daemons_disk
                } else {
                    &mut history.daemons_memory
                };
                (curve.from, curve.shape) = (from, bounded);
            }
        }
    }
}

fn saw(rate: f64, amount: f64, dice: &mut Dice) -> Shape {
    let hold = dice.between(0.0, 2.0);
    Shape::Saw { rate, amount, hold, period: amount / rate + hold + dice.between(1.0, 10.0) }
}
