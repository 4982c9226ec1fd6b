//! Every rule that can end a pod. Pure: no I/O, no clock and no Kubernetes types.
//!
//! ```text
//! readings ─▶ estimate/ ─ the table ─▶ decide/ ─ a choice ─▶ schedule/ ─▶ deadlines, signals, notices
//! ```
//!
//! Start at `decide/choose.rs`, which is the whole decision under pressure. It sees one plain table
//! for one threshold, and remembers nothing. `estimate/` follows the node over time and fills that
//! table in. `schedule/` turns a choice into a deadline, and takes a *victim*, a pod with a deadline,
//! to its end. `engine.rs` calls the three in turn.
//!
//! Only a [`Candidate`] can be touched. The rules Limit (`limit.rs`) and Overdue need no pressure.

mod candidate;
mod decide;
mod engine;
mod estimate;
mod limit;
mod pod;
mod race;
mod rules;
mod schedule;
#[cfg(test)]
mod tests;

pub use candidate::{Candidate, Exemption};
pub use decide::{Ground, SpareReason};
pub use engine::{Decision, Policy};
pub use estimate::{Growth, Shortage, noise, rank};
pub use limit::{ContainerKind, ContainerStorage, Overrun, Storage, StorageLimits, VolumeStorage};
use pod::ByUid;
pub use pod::{Liveness, MeasuredPod, Suspicion, Termination, Usage, by_uid};
pub use race::{lost_races, protect_can_win};
pub use rules::{Rule, Rules};
pub use schedule::{
    Act, Action, Blame, CapReason, Cause, DiskPace, End, Excerpt, Forecast, Grounds, Impasse,
    Judgement, Obstacle, Spared, Stop, Verdict,
};

use crate::eviction::{Filesystem, NextStep, Reading, Readings, Resource, Signal, Threshold};

const MIB: u64 = 1 << 20;
