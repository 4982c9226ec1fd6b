//! Every rule that can end a pod. Pure: no I/O, no clock and no Kubernetes types.
//!
//! The policy is given readings of the node and measurements of its pods, as plain numbers, and
//! answers with steps for the killer to take. Only a [`Candidate`] can be touched.
//!
//! Start at `choose` in `choose.rs`, which is the whole decision under pressure. It is given a
//! threshold's state (`shortage.rs`, with `rate.rs` and `low_timer.rs`), who has grown (`growth.rs`),
//! the kubelet's ranking (`rank.rs`) and what is already on its way back (`credit.rs`). The rules
//! Limit (`limit.rs`) and Overdue need no pressure.
//!
//! `engine.rs` holds the state between decisions and sets the deadlines. A pod with a deadline is a
//! *victim*, and `victim.rs` takes it to its end. `last_call.rs` warns a pod that has asked for it,
//! and `pace.rs` says when to look again. `impasse.rs` and `race.rs` only explain.

mod candidate;
mod choose;
mod credit;
mod engine;
mod growth;
mod impasse;
mod last_call;
mod limit;
mod low_timer;
mod pace;
mod pod;
mod race;
mod rank;
mod rate;
mod rules;
mod shortage;
#[cfg(test)]
mod tests;
mod verdict;
mod victim;

pub use candidate::{Candidate, Exemption};
pub use engine::{Decision, Policy};
pub use impasse::{Impasse, Obstacle};
pub use limit::{ContainerKind, ContainerStorage, Overrun, Storage, StorageLimits, VolumeStorage};
pub use pace::DiskPace;
pub use pod::{Liveness, MeasuredPod, Termination, Usage};
pub use race::{lost_races, protect_can_win};
pub use rank::rank;
pub use rules::{Rule, Rules};
pub use shortage::Shortage;
pub use verdict::{Blame, CapReason, Cause, Growth, Judgement, SpareReason, Spared, Verdict};
pub use victim::{Act, Action, Stop};

use crate::eviction::{Filesystem, NextStep, Reading, Readings, Resource, Signal, Threshold};

const MIB: u64 = 1 << 20;
/// What an idle pod or daemon drifts by, in bytes, and in inodes or pids.
const NOISE_BYTES: u64 = 8 * MIB;
const NOISE_COUNT: u64 = 16;

fn noise(resource: Resource, reading: Reading) -> u64 {
    let drift = if resource.is_sized() { NOISE_BYTES } else { NOISE_COUNT };
    drift.max(reading.error.saturating_mul(2))
}
