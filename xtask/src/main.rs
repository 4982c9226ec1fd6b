//! `cargo xtask`: each verb is a file of the library.

use std::process::ExitCode;

use clap::Parser;

/// Development tasks for gracecap.
#[derive(Parser)]
#[command(bin_name = "cargo xtask")]
enum Verb {
    /// Show the agent ending a deleted pod on a real node
    Demo(xtask::demo::Args),
    /// Run the tests, starting the lab for those that need it
    Test(xtask::test::Args),
    /// Run node tests across versions of Kubernetes, cgroup versions and drivers
    Matrix(xtask::matrix::Args),
    /// Cross-build the unit and process tests for arm64, and run them under emulation
    Arm64,
    /// Measure the agent beside its peers
    #[command(subcommand)]
    Bench(xtask::bench::Benchmark),
    /// Start, use and stop a one-node cluster by hand
    #[command(subcommand)]
    Lab(xtask::lab_verb::Verb),
    /// Score the agent on many histories of a simulated node
    Simulate(xtask::simulate::Args),
    /// Rewrite the generated files: deploy/ and docs/reference/
    Generate,
    /// Build the image, its SBOM and the chart into target/dist, with no Docker
    Dist(xtask::dist::Args),
    /// Check a release: licences, workflows, `cargo install`, reproducibility and signing
    Package(xtask::package::Args),
}

fn main() -> ExitCode {
    let outcome = match Verb::parse() {
        Verb::Demo(args) => args.run(),
        Verb::Test(args) => args.run(),
        Verb::Matrix(args) => args.run(),
        Verb::Arm64 => xtask::arm64::run(),
        Verb::Bench(benchmark) => benchmark.run(),
        Verb::Lab(verb) => verb.run(),
        Verb::Simulate(args) => args.run(),
        Verb::Generate => xtask::generate::run(),
        Verb::Dist(args) => args.run(),
        Verb::Package(args) => args.run(),
    };
    match outcome {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error:#}");
            ExitCode::FAILURE
        }
    }
}
