//! Every rule that can end a pod. Pure: no I/O, no clock and no Kubernetes types.
//!
//! The policy is given readings of the node and measurements of its pods, as plain numbers, and
//! answers with steps for the killer to take. Only a *candidate* can be ended (`pod.rs`). Two rules
//! need no pressure: Limit (`limit.rs`) and Overdue (`engine.rs`). The other two, Unblock and
//! Protect, come out of four questions, which `judge.rs` asks in this order:
//!
//! 1. Is it short, or about to be? `shortage.rs`, with `fall.rs` and `low_timer.rs`.
//! 2. Is the shortage real? `page_cache.rs`.
//! 3. Who caused it? `blame.rs`, with `growth.rs`.
//! 4. Does the kill pay? `choose.rs`, with `need.rs`, `release.rs` and `rank.rs`.
//!
//! `due.rs` gives a chosen pod its deadline. It is then a *victim*, and `victim.rs` takes it to its
//! end. `engine.rs` holds the state between decisions, and `pace.rs` says when to look again.
//! `last_call.rs` warns a pod that has asked for it, and `impasse.rs` notices when the agent cannot help.

mod blame;
mod choose;
mod due;
mod engine;
mod fall;
mod growth;
mod impasse;
mod judge;
mod last_call;
mod limit;
mod low_timer;
mod need;
mod pace;
mod page_cache;
mod pod;
mod race;
mod rank;
mod release;
mod rules;
mod shortage;
#[cfg(test)]
mod tests;
mod verdict;
mod victim;

pub use blame::{Basis, Blame, Cause};
pub use engine::{Decision, Policy, Spared};
pub use impasse::{Impasse, Obstacle};
pub use judge::Judgement;
pub use limit::{ContainerKind, ContainerStorage, Overrun, Storage, StorageLimits, VolumeStorage};
pub use pace::DiskPace;
pub use pod::{Exemption, Liveness, MeasuredPod, Termination, Usage};
pub use race::{lost_races, protect_can_win};
pub use rank::rank;
pub use rules::{Rule, Rules};
pub use shortage::Shortage;
pub use verdict::{CapReason, SpareReason, Verdict};
pub use victim::{Action, Step, Stop};

use crate::eviction::{Filesystem, Reading, Readings, Resource, Signal, Threshold};

const MIB: u64 = 1 << 20;
