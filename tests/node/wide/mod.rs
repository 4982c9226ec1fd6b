//! Tests that only `cargo xtask matrix` runs: each needs another node, or is too slow for `.ci/run`.

mod adoption;
mod apparmor;
mod clock;
mod costs;
mod credit;
mod exhaustion;
mod gvisor;
mod kubelet_syntax;
mod last_call;
mod overdue;
mod postgres;
mod price;
mod steps;
mod stuck;
mod taints;
mod upgrade;
mod writers;
