//! Who is capped, and when. Pure: no I/O, no clock and no Kubernetes types.

mod alarm;
mod choose;
mod engine;
mod pace;
mod pod;
mod race;
mod rank;
mod release;
mod rules;
mod sentence;
#[cfg(test)]
mod tests;

pub use alarm::Alarm;
pub use choose::{Mercy, Verdict, choose};
pub use engine::Policy;
pub use pod::{Deletion, Immunity, Life, Overrun, Pod, Usage};
pub use race::{lost_races, protect_can_win};
pub use rank::rank;
pub use rules::{Rule, Rules};
pub use sentence::{Action, Cause, Step};

pub use crate::eviction::{Amount, Filesystem, Reading, Readings, Resource, Signal, Threshold};
