//! The agent and a model of its node, in one closed loop in virtual time.
//!
//! `model/` is the kubelet and the kernel, and shares no code with the agent. `generate.rs` and
//! `workloads.rs` make a history for it from a seed.
//! `agent.rs` connects the real killer and policy to it, in place of the
//! host. `score.rs` plays a history with and without an agent and counts both failures: harm, and
//! needless kills. `scoreboard.rs` adds those up and holds them to the targets.
//!
//! The model is believed only as far as `tests/real_node.rs` shows it to predict the real node, and
//! the scoring only as far as `tests/wrong_agents.rs` shows it to reject a wrong policy.

mod agent;
mod dice;
mod generate;
mod model;
mod profiles;
mod score;
mod scoreboard;
mod tests;
mod workloads;
