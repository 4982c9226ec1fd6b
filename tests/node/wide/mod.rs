//! Tests that only `cargo xtask matrix` runs: each needs another node, or is too slow for `.ci/run`.

mod adoption;
mod exhaustion;
mod gvisor;
mod taints;
mod upgrade;
