//! Who is capped, and when. Pure: no I/O, no clock and no Kubernetes types.

mod choose;
mod engine;
mod pace;
mod pod;
mod race;
mod rank;
mod release;
mod rules;
mod shortage;
#[cfg(test)]
mod tests;
mod victim;

pub use choose::{SpareReason, Verdict, choose};
pub use engine::Policy;
pub use pod::{Exemption, Liveness, MeasuredPod, Overrun, Termination, Usage};
pub use race::{lost_races, protect_can_win};
pub use rank::rank;
pub use rules::{Rule, Rules};
pub use shortage::Shortage;
pub use victim::{Action, CapReason, Step};

pub use crate::eviction::{Amount, Filesystem, Reading, Readings, Resource, Signal, Threshold};
