//! A node: its kernel, its kubelet and its pods. Amounts are MiB, and times are seconds.
//!
//! It imports nothing of the agent's, so a mistake in the policy cannot be repeated here unseen.

mod entitlement;
mod history;
mod kernel;
mod kubelet;
mod node;
mod writes;

pub use history::{Curve, Gauge, History, KubeletSettings, Level, PodScript, Shape, jitter};
pub use node::{Damage, Node, Phase, PodState};
pub use writes::Writes;
