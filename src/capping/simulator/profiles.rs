//! The eviction settings that distributions ship.

use super::model::{Gauge, KubeletSettings, Level};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Profile {
    Kubeadm,
    Eks,
    GkeOrAks,
    AksHardened,
    Gardener,
    K3s,
}

impl Profile {
    pub const ALL: [Self; 6] =
        [Self::Kubeadm, Self::Eks, Self::GkeOrAks, Self::AksHardened, Self::Gardener, Self::K3s];

    /// `is_cautious` picks the higher level, where a distribution offers two.
    pub fn settings(self, memory: f64, disk: f64, is_cautious: bool) -> KubeletSettings {
        let by_size = (0.25 * memory).min(1024.0 + 0.06 * memory);
        let usual = |reserve| settings(&[(100.0, 0.0)], &[(0.1 * disk, 0.0)], 0.0, reserve);
        match self {
            Self::Kubeadm => usual(0.0),
            Self::Eks => usual(11.0 * (memory / 300.0).clamp(11.0, 110.0) + 255.0),
            Self::GkeOrAks => usual(by_size),
            Self::AksHardened => {
                let hard = if memory < 8192.0 || !is_cautious { 250.0 } else { 512.0 };
                settings(&[(hard, 0.0), (2.0 * hard, 30.0)], &[(0.1 * disk, 0.0)], 60.0, by_size)
            }
            Self::Gardener => {
                let on_disk = [(0.05 * disk, 0.0), (0.1 * disk, 90.0)];
                settings(&[(100.0, 0.0), (200.0, 90.0)], &on_disk, 90.0, 1024.0)
            }
            Self::K3s => {
                let mut k3s = settings(&[], &[(0.05 * disk, 0.0)], 0.0, 0.0);
                k3s.levels[0].minimum_reclaim = 0.1 * disk;
                k3s
            }
        }
    }
}

/// Thresholds are a level and a period. The pods' cgroup gets a copy of the hard one on memory.
pub fn settings(
    memory: &[(f64, f64)],
    disk: &[(f64, f64)],
    cap: f64,
    reserve: f64,
) -> KubeletSettings {
    let on = |gauge| {
        move |&(level, period): &(f64, f64)| Level { gauge, level, period, minimum_reclaim: 0.0 }
    };
    let hard = memory.iter().filter(|(_, period)| *period == 0.0);
    let levels = hard.map(on(Gauge::Allocatable)).chain(memory.iter().map(on(Gauge::Memory)));
    KubeletSettings {
        levels: levels.chain(disk.iter().map(on(Gauge::Disk))).collect(),
        cap,
        reserve,
    }
}
