//! Development tasks, and the lab that the tests and benchmarks run in.

pub mod agent;
pub mod api;
pub mod arm64;
pub mod bench;
pub mod demo;
pub mod dist;
pub mod generate;
pub mod lab;
pub mod lab_verb;
pub mod matrix;
mod netns;
pub mod package;
pub mod process;
pub mod prometheus;
pub mod proxy;
pub mod simulate;
pub mod stage;
pub mod test;
pub mod tools;
mod wait;

use std::path::{Path, PathBuf};

pub use wait::{holds_for, wait_for};

/// The root of the checkout.
pub fn project_root() -> &'static Path {
    let xtask = Path::new(env!("CARGO_MANIFEST_DIR"));
    xtask.parent().unwrap_or(xtask)
}

/// Where downloads and the running lab's files are kept. Every checkout on a machine shares it.
pub fn cache_dir() -> PathBuf {
    std::env::var_os("GRACECAP_LAB_DIR").map_or("/var/tmp/gracecap-lab".into(), PathBuf::from)
}
