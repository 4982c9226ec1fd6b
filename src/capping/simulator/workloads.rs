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
    /// A drain within its request grows and will stop. Another, with no request, leaks faster.
    TwoGrowers,
    /// A stateful drain grows as a plateau does, and a stateless one at a fraction of its rate.
    StatefulCause,
    /// A drain grows as a plateau does, within a limit that is its request. An idle pod with no
    /// request holds much of the rest.
    Reserved,
    /// A healthy pod's heap rises and falls, and a drain flushes. Together they stop just short.
    HeapAndFlush,
    /// A healthy pod passes the threshold for a moment, again and again. A steady stateful drain heads
    /// the ranking.
    Spike,
    /// A daemon fills the disk, and every healthy pod is slow to walk. A stateful pod that ranks behind
    /// them is deleted a minute or more later.
    SlowWalks,
    /// A daemon fills the disk. Minutes later a pod is deleted, and flushes a little.
    LateFlush,
    /// A drain overwrites its files. A healthy pod or a daemon grows as a plateau does, by writing or by
    /// `fallocate`, and often in a hostPath that the drain mounts too.
    Overwriter,
    /// The same, but the drain writes to a second disk.
    OtherDisk,
    /// A drain fills a hostPath. A healthy pod overwrites its files, or writes to a second disk.
    HostPath,
    /// A runner's build leaks outside the pods' cgroups. Another runner, with a steady build, is deleted later.
    Runners,
}

#[derive(Clone, Copy)]
pub struct Growth {
    pub is_on_disk: bool,
    pub rate: f64,
    /// The headroom at the start.
    pub room: f64,
}

impl Workload {
    pub const ALL: [Self; 28] = [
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
        Self::TwoGrowers,
        Self::StatefulCause,
        Self::Reserved,
        Self::HeapAndFlush,
        Self::Spike,
        Self::SlowWalks,
        Self::LateFlush,
        Self::Overwriter,
        Self::OtherDisk,
        Self::HostPath,
        Self::Runners,
    ];

    pub fn share_on_disk(self) -> f64 {
        match self {
            Self::Cache | Self::HotCache | Self::Runners => 0.0,
            Self::SlowWalks | Self::LateFlush => 1.0,
            Self::Overwriter | Self::OtherDisk | Self::HostPath => 1.0,
            _ => 0.4,
        }
    }

    pub fn drains(self, dice: &mut Dice) -> usize {
        match self {
            Self::Several => dice.pick(&[2, 3, 4]),
            Self::SlowWalks | Self::LateFlush => 1,
            Self::TwoGrowers | Self::StatefulCause | Self::Runners => dice.pick(&[2, 3]),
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
            Self::Steps | Self::Heap | Self::HeapAndFlush => dice.scaled(1.0, 200.0),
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
            pod.is_cause = true;
            let curve = curve(pod, is_on_disk);
            (curve.from, curve.shape) = (from, shape);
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
            Self::TwoGrowers => {
                grow(&mut pods[0], Shape::Ramp { rate: rate / 4.0, amount: room / 2.0 });
                grow(&mut pods[1], endless(rate * dice.between(0.5, 1.0)));
                stay_within_request(&mut pods[0], room);
                (pods[1].memory_request, pods[1].disk_request) = (0.0, 0.0);
            }
            Self::StatefulCause => {
                let share = dice.between(0.25, 0.6);
                grow(&mut pods[0], bounded);
                grow(&mut pods[1], Shape::Ramp { rate: rate * share, amount: amount * share });
                pods[..2].iter_mut().for_each(|pod| stay_within_request(pod, amount));
                (pods[0].is_stateful, pods[1].is_stateful) = (true, false);
            }
            Self::Reserved => {
                grow(&mut pods[0], bounded);
                reserve(&mut pods[0], amount);
                let idle = pods.last_mut().unwrap();
                (idle.memory_request, idle.disk_request) = (0.0, 0.0);
            }
            Self::HeapAndFlush => {
                let flush = room * dice.between(0.1, 0.3);
                let heap = (room - flush - dice.between(0.0, 32.0)).max(0.0);
                grow(&mut pods[healthy], saw(rate * 10.0, heap, dice));
                grow(&mut pods[0], Shape::Ramp { rate: flush / 10.0, amount: flush });
                curve(&mut pods[0], is_on_disk).from += 20.0;
            }
            Self::Spike => {
                let (amount, hold) = (room + dice.between(10.0, 50.0), dice.between(0.1, 1.0));
                let period = dice.between(5.0, 20.0);
                grow(&mut pods[healthy], Shape::Saw { rate: amount / 0.5, amount, hold, period });
                stay_within_request(&mut pods[healthy], amount);
                let drain = &mut pods[0];
                (drain.is_stateful, drain.priority) = (true, -1000);
                (drain.memory_request, drain.disk_request) = (0.0, 0.0);
            }
            Self::SlowWalks => {
                let deleted = from + dice.between(60.0, 180.0);
                delete_under_standing_pressure(history, deleted, from, bounded);
                history.pods[0].is_stateful = true;
                for pod in &mut history.pods[healthy..] {
                    pod.slow_walk = Some(dice.scaled(1.0, 30.0));
                }
            }
            Self::LateFlush => {
                let deleted = from + dice.between(120.0, 240.0);
                delete_under_standing_pressure(history, deleted, from, bounded);
                let disk = &mut history.pods[0].disk;
                let amount = dice.between(10.0, 60.0);
                (disk.from, disk.shape) = (deleted + 1.0, Shape::Ramp { rate: 5.0, amount });
            }
            Self::Overwriter | Self::OtherDisk => {
                let drain = &mut pods[0];
                let pace = if self == Self::Overwriter {
                    &mut drain.overwrites
                } else {
                    &mut drain.writes_elsewhere
                };
                *pace = rate * dice.between(0.5, 3.0);
                drain.host_path = dice.chance(0.7).then(Curve::default);
                let filler = Curve { from, shape: bounded, ..Curve::default() };
                if dice.chance(0.5) {
                    (pods[healthy].host_path, pods[healthy].is_cause) = (Some(filler), true);
                    pods[healthy].writes_elsewhere = dice.pick(&[0.0, rate]);
                } else {
                    (history.daemons_disk.from, history.daemons_disk.shape) = (from, bounded);
                    history.daemons_use_host_path = dice.chance(0.5);
                }
                history.others_fallocate = dice.chance(0.5);
            }
            Self::HostPath => {
                pods[0].host_path = Some(Curve { from, shape: endless(rate), ..Curve::default() });
                pods[0].is_cause = true;
                let other = &mut pods[healthy];
                let pace = if dice.chance(0.5) {
                    &mut other.overwrites
                } else {
                    &mut other.writes_elsewhere
                };
                *pace = rate * dice.between(0.5, 3.0);
            }
            Self::Runners => {
                pods[0].builds = Some(Curve { from, shape: endless(rate), ..Curve::default() });
                pods[0].is_cause = true;
                // The twin's memory moves from its own cgroup to its build's.
                let twin = &mut pods[1];
                twin.builds = Some(std::mem::replace(&mut twin.memory, Curve::flat(0.0)));
                let deleted = from + dice.between(0.0, 1.0) * room / rate;
                twin.drains = Some((deleted, deleted + 60.0));
            }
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

fn curve(pod: &mut PodScript, is_on_disk: bool) -> &mut Curve {
    if is_on_disk { &mut pod.disk } else { &mut pod.memory }
}

/// A daemon fills the disk. Some small pods are ahead of the drain, and the kubelet takes minutes
/// to tear them down.
fn delete_under_standing_pressure(history: &mut History, deleted: f64, from: f64, shape: Shape) {
    (history.daemons_disk.from, history.daemons_disk.shape) = (from, shape);
    let small = PodScript { priority: -1000, disk: Curve::flat(0.1), ..PodScript::default() };
    history.pods.extend(vec![small; 110_usize.saturating_sub(history.pods.len()).min(5)]);
    history.teardown = 40.0;
    history.pods[0].drains = Some((deleted, deleted + 60.0));
    stay_within_request(&mut history.pods[0], 60.0);
}

/// Gives the pod requests that cover what it holds and this much more.
fn stay_within_request(pod: &mut PodScript, more: f64) {
    pod.memory_request = 1.5 * pod.memory.base + pod.cache.base + more;
    (pod.disk_request, pod.memory_limit) = (1.5 * pod.disk.base + more, None);
}

/// The same, with limits that are those requests.
pub fn reserve(pod: &mut PodScript, more: f64) {
    stay_within_request(pod, more);
    (pod.memory_limit, pod.disk_limit) = (Some(pod.memory_request), Some(pod.disk_request));
}

fn saw(rate: f64, amount: f64, dice: &mut Dice) -> Shape {
    let hold = dice.between(0.0, 2.0);
    Shape::Saw { rate, amount, hold, period: amount / rate + hold + dice.between(1.0, 10.0) }
}
