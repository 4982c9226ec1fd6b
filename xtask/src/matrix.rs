//! `cargo xtask matrix`: the node tests on each version of Kubernetes, cgroup version and driver.

use std::time::Instant;

use anyhow::{Result, ensure};
use clap::Parser;

use crate::lab::Options;
use crate::test::{Suite, names_in};

/// The flags of `lab up` for each node, and the tests that it runs beside the core ones. Between
/// them they have every version, and every pairing of cgroup version and driver.
const NODES: [(&str, &str, &[&str]); 9] = [
    ("1.30", "--kubernetes=1.30.3 --cgroup=v1 --driver=cgroupfs", &[]),
    ("1.31", "--kubernetes=1.31.4 --driver=cgroupfs --image-disk", &[]),
    ("1.33", "--kubernetes=1.33.4 --cgroup=v1 --image-disk", &["the_ranking_is", "a_job_past"]),
    (USUAL, "--kubernetes=1.34.3", &[]),
    (ROOMY, "--roomy", &["wide::far"]),
    ("apparmor", "--debian=trixie --apparmor", &["a_worker_heeds"]),
    (STACKED, "--debian=trixie --runtime=crun --apparmor", &["under_stacked_apparmor"]),
    (
        "xfs",
        "--debian=forky --xfs --selinux",
        &[
            "under_selinux",
            "wide::xfs",
            "wide::jumps",
            "disk::",
            "protect::no_bystander_is_lost_to_disk",
            "while_a_drain_is_at_risk",
            "real_time::a_deadline_serves",
        ],
    ),
    (
        "erofs",
        "--debian=forky --erofs --runtime=crun --kubernetes=1.32.3",
        &["disk::a_pod_over_its_limit", "there_is_swap", "wide::gvisor"],
    ),
];

/// The lab's default node, which runs every test but those that need another.
const USUAL: &str = "1.34";
const NEED_ANOTHER_NODE: [&str; 4] =
    ["wide::confinement", "wide::far", "wide::gvisor", "wide::xfs"];
/// The chart's defaults cannot work on this node, so it runs only its own test.
const STACKED: &str = "stacked";
/// Nor does this one run the others, which are sized for the usual node.
const ROOMY: &str = "roomy";

/// Between them these touch all that differs: readings, settings, the shortened DELETE, cgroup
/// layouts, and both signals.
const CORE_TESTS: [&str; 4] = [
    "each_awkward_pod",
    "each_other_signal",
    "readings_agree",
    "no_bystander_is_lost_to_slow_memory",
];

#[derive(clap::Args)]
pub struct Args {
    /// Run the tests whose names contain one of these [default: the core tests, and the node's own]
    filters: Vec<String>,
    /// Run the node tests of `.ci/run` in place of the core ones
    #[arg(long, conflicts_with = "filters")]
    all: bool,
    /// Only these nodes
    #[arg(long, value_name = "NODE", value_delimiter = ',', value_parser = NODES.map(|node| node.0))]
    only: Vec<String>,
}

#[derive(Parser)]
struct Node {
    #[command(flatten)]
    options: Options,
}

impl Args {
    pub fn run(self) -> Result<()> {
        let is_wanted = |name: &str| self.only.is_empty() || self.only.iter().any(|it| it == name);
        let mut rows = Vec::new();
        let mut failures = 0;
        for (name, flags, own_tests) in NODES.into_iter().filter(|node| is_wanted(node.0)) {
            let node = Node::try_parse_from(std::iter::once(name).chain(flags.split(' ')))?;
            let filters = match (self.filters.is_empty(), self.all) {
                (true, _) if [STACKED, ROOMY].contains(&name) => {
                    own_tests.iter().map(|&it| it.into()).collect()
                }
                (true, _) if name == USUAL => {
                    let fits =
                        |test: &String| !NEED_ANOTHER_NODE.iter().any(|it| test.contains(it));
                    names_in("--test=node")?.into_iter().filter(fits).collect()
                }
                (true, false) => CORE_TESTS.iter().chain(own_tests).map(|&it| it.into()).collect(),
                _ => self.filters.clone(),
            };
            let start = Instant::now();
            let outcome = Suite::Node.run(Some(&node.options), &filters);
            failures += usize::from(outcome.is_err());
            let outcome = outcome.map_or_else(|error| format!("{error:#}"), |()| "passed".into());
            rows.push(format!("{flags}: {outcome} ({} s)", start.elapsed().as_secs()));
        }
        println!("{}", rows.join("\n"));
        ensure!(failures == 0, "the tests failed on {failures} of {} nodes", rows.len());
        Ok(())
    }
}
