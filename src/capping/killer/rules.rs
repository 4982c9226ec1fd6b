//! From flags and settings to the policy's rules.

use std::time::Duration;

use super::disks::Spaces;
use crate::capping::Flags;
use crate::capping::policy::{Rules, StorageLimits};
use crate::eviction::{Filesystem, Signal, Threshold};
use crate::kubelet::{Behaviour, Settings};

/// Every threshold in force, each with where it came from.
pub fn thresholds(settings: &Settings, spaces: &Spaces) -> Vec<(Threshold, String)> {
    let device = |filesystem| spaces.get(filesystem).map(|space| space.device);
    // containerfs has no thresholds of its own, but those of the filesystem that it shares.
    let shared = [Filesystem::Node, Filesystem::Image]
        .into_iter()
        .find(|it| device(*it).is_some() && device(*it) == device(Filesystem::Container));
    let copies = settings.thresholds.iter().filter_map(|(threshold, _)| {
        let signal = match threshold.signal {
            Signal::Bytes(of) if Some(of) == shared => Signal::Bytes(Filesystem::Container),
            Signal::Inodes(of) if Some(of) == shared => Signal::Inodes(Filesystem::Container),
            Signal::Bytes(_)
            | Signal::Inodes(_)
            | Signal::MemAvailable
            | Signal::Memory
            | Signal::AllocatableMemory
            | Signal::Pids => return None,
        };
        Some((Threshold { signal, ..*threshold }, format!("as {}", threshold.signal)))
    });
    let written = settings.thresholds.iter().map(|(it, origin)| (*it, origin.to_string()));
    written.chain(copies).collect()
}

pub fn rules(
    flags: &Flags,
    settings: &Settings,
    kubelet: Behaviour,
    spaces: &Spaces,
    is_real_time: bool,
) -> Rules {
    Rules {
        thresholds: thresholds(settings, spaces).into_iter().map(|(it, _)| it).collect(),
        cap: u64::try_from(settings.max_pod_grace_period).ok().map(Duration::from_secs),
        storage_limits: match settings.enforces_storage_limits {
            false => StorageLimits::None,
            true if kubelet.limits_sidecar_storage => StorageLimits::WithSidecars,
            true => StorageLimits::WithoutSidecars,
        },
        act_ahead: flags.act_ahead,
        is_real_time,
        protect: flags.protect_healthy_pods,
        stand_ins: flags.stand_ins,
        enforce_overdue: flags.enforce_overdue,
        disk_reclaim_wait: flags.disk_reclaim_wait,
        last_call_lead: flags.last_call_lead,
        dry_run: flags.dry_run,
    }
}
