//! What a node is like, and what its pods would do if nothing stopped them.

/// The kubelet's signals that the model has, and the kernel's own estimate.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Gauge {
    Memory,
    Allocatable,
    Disk,
    MemAvailable,
}

/// An eviction threshold. A period of 0 makes it hard.
#[derive(Clone, Copy, Debug)]
pub struct Level {
    pub gauge: Gauge,
    pub level: f64,
    pub period: f64,
    pub minimum_reclaim: f64,
}

#[derive(Clone, Debug, Default)]
pub struct KubeletSettings {
    /// Memory first, which is the order in which the kubelet answers them.
    pub levels: Vec<Level>,
    pub cap: f64,
    pub reserve: f64,
}

#[derive(Clone, Debug, Default)]
pub struct History {
    pub kubelet: KubeletSettings,
    pub first_look: f64,
    /// Between two measurements of the pods' disk usage by the kubelet.
    pub volume_stats_period: f64,
    /// From a pod's exit until its volumes and its object are gone.
    pub teardown: f64,
    /// A pod's files vanish this long before their space is free again.
    pub space_lag: f64,
    /// The node's memory counters are off by up to this much, and by another amount each moment.
    pub noise: f64,
    /// The kernel takes nothing back when it is asked to.
    pub squeezes_fail: bool,
    /// An agent gets each of its turns up to this late. Any lateness means that it was refused real time.
    pub lateness: f64,
    pub memory: f64,
    pub kernel_memory: f64,
    /// On cgroup v1 `memory.available` counts the kernel's memory.
    pub is_cgroup_v1: bool,
    pub daemons_memory: Curve,
    pub disk: f64,
    pub daemons_disk: Curve,
    /// The daemons' files grow in the folder that pods mount as a hostPath.
    pub daemons_use_host_path: bool,
    /// Whatever the daemons and the healthy pods add on disk, they take with `fallocate`, and never write.
    pub others_fallocate: bool,
    pub unused_images: f64,
    pub pods: Vec<PodScript>,
    pub length: f64,
}

#[derive(Clone, Debug, Default)]
pub struct PodScript {
    pub name: String,
    pub priority: i32,
    pub memory_request: f64,
    pub disk_request: f64,
    /// Past this, the OOM killer of its own cgroup ends it, which is no harm to the node.
    pub memory_limit: Option<f64>,
    /// Past this, the kubelet picks it before it looks at any threshold.
    pub disk_limit: Option<f64>,
    pub memory: Curve,
    /// The active page cache that it would have if there were room and nobody squeezed it.
    pub cache: Curve,
    /// How fast its cache comes back after a squeeze.
    pub rereads: f64,
    pub disk: Curve,
    /// What it adds to the node's one hostPath, if it mounts that. Those files outlast it.
    pub host_path: Option<Curve>,
    /// How fast it overwrites its files, and how fast it writes to a second disk.
    pub overwrites: f64,
    pub writes_elsewhere: f64,
    /// The memory of the containers that its own dockerd runs, outside the pods' cgroups.
    pub builds: Option<Curve>,
    /// When it is deleted, and when it then exits by itself.
    pub drains: Option<(f64, f64)>,
    /// When it exits although nobody has deleted it, as a Job's pod does. Its files stay.
    pub completes: Option<f64>,
    pub has_pre_stop_hook: bool,
    pub is_stateful: bool,
    /// It is stateful, and its StatefulSet has been deleted without it.
    pub is_orphan: bool,
    /// How long a walk of its files takes, if it has very many.
    pub slow_walk: Option<f64>,
    /// Its namespace is in a dry run.
    pub is_dry_run: bool,
    pub wants_a_last_call: bool,
    /// It brings the shortage about, and so is no bystander.
    pub is_cause: bool,
}

impl PodScript {
    /// Whether its limit is no more than its request.
    pub fn is_reserved(&self, on_disk: bool) -> bool {
        match on_disk {
            true => self.disk_limit.is_some_and(|limit| limit <= self.disk_request),
            false => self.memory_limit.is_some_and(|limit| limit <= self.memory_request),
        }
    }

    pub fn has_grown_by(&self, time: f64) -> bool {
        let mut curves = [self.memory, self.cache, self.disk]
            .into_iter()
            .chain(self.host_path)
            .chain(self.builds);
        curves.any(|it| !matches!(it.shape, Shape::Flat) && it.from < time)
    }
}

/// From 0 to 1. It is the same for the same moment in every replay, and new every 20 ms.
pub fn jitter(time: f64) -> f64 {
    fastrand::Rng::with_seed((time * 50.0) as u64).f64()
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Curve {
    pub base: f64,
    /// It wanders up to this far above the base and back, about every 10 s.
    pub drift: f64,
    pub from: f64,
    pub shape: Shape,
}

#[derive(Clone, Copy, Debug, Default)]
pub enum Shape {
    #[default]
    Flat,
    /// Either may be infinite.
    Ramp { rate: f64, amount: f64 },
    /// A ramp that starts again from nothing after each period.
    Saw { rate: f64, amount: f64, hold: f64, period: f64 },
    /// A ramp of `amount` that is added in each period.
    Stairs { rate: f64, amount: f64, period: f64 },
}

impl Curve {
    pub fn flat(base: f64) -> Self {
        Self { base, ..Self::default() }
    }

    pub fn at(&self, time: f64) -> f64 {
        let phase = time / 10.0 + self.base;
        let drift = self.drift * (2.0 * (phase - phase as i64 as f64) - 1.0).abs();
        let age = time - self.from;
        let grown = match self.shape {
            _ if age <= 0.0 => 0.0,
            Shape::Flat => 0.0,
            Shape::Ramp { rate, amount } => amount.min(rate * age),
            Shape::Saw { rate, amount, hold, period } => match age % period {
                age if age < amount / rate + hold => amount.min(rate * age),
                _ => 0.0,
            },
            Shape::Stairs { rate, amount, period } => {
                (age / period).floor() * amount + amount.min(rate * (age % period))
            }
        };
        self.base + drift + grown
    }
}
