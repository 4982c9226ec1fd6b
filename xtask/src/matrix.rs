//! `cargo xtask matrix`: the node tests on each version of Kubernetes, cgroup version and driver.

use std::time::Instant;

use anyhow::{Result, ensure};

use crate::lab::{Cgroup, Driver, Options};
use crate::test::Suite;

/// Every version, and every pairing of cgroup version and driver, in five boots. The last field
/// puts images on a disk of their own.
const NODES: [(&str, Cgroup, Driver, bool); 5] = [
    ("1.30.3", Cgroup::V1, Driver::Cgroupfs, false),
    ("1.31.4", Cgroup::V2, Driver::Cgroupfs, true),
    ("1.32.3", Cgroup::V2, Driver::Systemd, false),
    ("1.33.4", Cgroup::V1, Driver::Systemd, true),
    ("1.34.3", Cgroup::V2, Driver::Systemd, false),
];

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
    /// Run the tests whose names contain one of these
    #[arg(default_values = CORE_TESTS)]
    filters: Vec<String>,
    /// Run every node test
    #[arg(long, conflicts_with = "filters")]
    all: bool,
    /// Only the nodes of these versions, such as 1.30
    #[arg(long, value_name = "VERSION", value_delimiter = ',')]
    only: Vec<String>,
}

impl Args {
    pub fn run(self) -> Result<()> {
        let filters = if self.all { &[] } else { &self.filters[..] };
        let wanted = |version: &str| {
            self.only.is_empty() || self.only.iter().any(|prefix| version.starts_with(prefix))
        };
        let mut rows = Vec::new();
        let mut failures = 0;
        for (version, cgroup, driver, image_disk) in NODES.into_iter().filter(|node| wanted(node.0))
        {
            let options = Options {
                kubernetes: version.into(),
                cgroup,
                driver,
                image_disk,
                ..Options::default()
            };
            let start = Instant::now();
            let outcome = Suite::Node.run(Some(&options), filters);
            failures += usize::from(outcome.is_err());
            let outcome = outcome.map_or_else(|error| format!("{error:#}"), |()| "passed".into());
            let took = start.elapsed().as_secs();
            rows.push(format!("{version}  cgroup {cgroup:?}  {driver:?}: {outcome} ({took} s)"));
        }
        ensure!(!rows.is_empty(), "--only takes some of {:?}", NODES.map(|node| node.0));
        println!("{}", rows.join("\n"));
        ensure!(failures == 0, "the tests failed on {failures} of {} nodes", rows.len());
        Ok(())
    }
}
