//! Tests that only `cargo xtask matrix` runs: each needs another node, or is too slow for `.ci/run`.

mod gvisor;
mod taints;
