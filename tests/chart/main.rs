//! The Helm chart and what is generated from it, without a cluster.

#![allow(clippy::expect_used, clippy::panic, clippy::unwrap_used)]

mod alerts;
mod daemonset;
mod flags;
mod manifest;
mod refusals;
mod render;
mod values;
