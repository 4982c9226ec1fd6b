//! `cargo xtask simulate`: the closed-loop simulator's scoreboard.

use std::path::PathBuf;
use std::process::Command;

use anyhow::Result;

use crate::process::{Run, cargo};

/// Only the agent's own crate is optimised, so the dependencies need no second build.
const OPTIMISED: [&str; 4] = [
    "--config=profile.dev.package.gracecap.opt-level=3",
    "--config=profile.dev.package.gracecap.incremental=false",
    "--config=profile.dev.package.gracecap.codegen-units=2",
    "--config=profile.dev.package.gracecap.debug-assertions=false",
];

#[derive(clap::Args)]
pub struct Args {
    #[arg(default_value_t = 10_000)]
    histories: u64,
    /// The seed of the first history. Those from 1,000,000 on are never used for tuning
    #[arg(long, default_value_t = 0)]
    first_seed: u64,
    /// Also write every kill, squeeze and last call to this file, to compare two policies
    #[arg(long, value_name = "FILE")]
    record: Option<PathBuf>,
    /// Print the timeline of this one history instead
    #[arg(long)]
    seed: Option<u64>,
    /// Also score the same histories with no agent, and with --act-ahead=false
    #[arg(long)]
    peers: bool,
}

impl Args {
    pub fn run(self) -> Result<()> {
        let mut test = optimised_test("simulator::tests::scoreboard");
        test.env("SIMULATE_HISTORIES", self.histories.to_string());
        test.env("SIMULATE_FIRST_SEED", self.first_seed.to_string());
        test.envs(self.record.map(|file| ("SIMULATE_RECORD", file)));
        test.envs(self.peers.then_some(("SIMULATE_PEERS", "1")));
        test.envs(self.seed.map(|seed| ("SIMULATE_SEED", seed.to_string()))).run()
    }
}

/// The policy is private to the crate, so what measures it is one of the crate's ignored tests.
pub fn optimised_test(name: &str) -> Command {
    let mut test = cargo();
    test.args(["test", "--quiet", "--lib", name]).args(OPTIMISED);
    test.args(["--", "--ignored", "--nocapture"]);
    test
}
