//! The thread that tracks pods, measures them, asks the policy and signals.
//!
//! [`Killer`] is one turn of that loop. It owns no clock and opens no file: it is handed a [`Host`]
//! to read and a [`Mode`] that may hold an [`Enforcer`]. `thread.rs` hands it the real ones, and
//! the simulator a model. It hears from the rest of the agent and answers through queues alone,
//! so nothing that the rest waits for can hold up a kill. Disks may hang, so `disks/` reads them on
//! threads of its own, and so does `runners.rs` search
//! for what lies outside a pod's cgroup.

mod appending;
pub mod disks;
mod enforce;
mod host;
mod measure;
mod messages;
mod outcomes;
mod priority;
mod problems;
mod queue;
mod releasers;
mod rules;
mod runners;
mod snapshot;
#[cfg(test)]
mod tests;
mod thread;
mod tracked;
mod turn;
mod writers;

pub use enforce::Delivery;
#[cfg(test)]
pub use enforce::{Enforcer, Mode, Target};
#[cfg(test)]
pub use host::{Host, PodSample};
pub use messages::{Input, Notice};
pub use outcomes::Outcome;
#[cfg(test)]
pub use problems::Problems;
pub use problems::{KILL_PATH, MEMORY};
pub use queue::Queue;
pub use snapshot::Snapshot;
pub use thread::{look_once, spawn};
#[cfg(test)]
pub use turn::Killer;
