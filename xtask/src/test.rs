//! `cargo xtask test`: every test, each suite with the lab that it needs.

use anyhow::{Result, ensure};

use crate::lab::{self, Choice, Options};
use crate::netns::outside_lab;
use crate::process::{Run, cargo};
use crate::stage::images;
use crate::tools;

/// API tests mostly wait for timers, so far more of them fit than there are cores.
const API_THREADS: usize = 32;
/// More than there are node tests: all must be in the stage's queue for it to put them in order.
const NODE_THREADS: usize = 256;

/// The node tests that gate a change: each promise, each kind of threshold and the chart, on the
/// fewest setups. The others would take an hour more, so `cargo xtask matrix` runs them.
const GATE: [&str; 23] = [
    "causes::a_steady_drain",
    "causes::of_two_growers",
    "chart::install_removes_the_taint",
    "chart::the_whole_program_is_locked",
    "disk::a_pod_over_its_limit",
    "docker::a_runner_is_ended_for_its_own_build",
    "kubelet_agreement::readings_agree",
    "kubelets_choice::the_head",
    "managed::no_bystander_is_lost_to_disk",
    "managed::no_bystander_is_lost_to_flat_out_memory",
    "managed::no_bystander_is_lost_to_slow_memory",
    "memory::a_soft_threshold",
    "no_object::",
    "not_deleted::nothing_is_ended_without",
    "not_forgotten::",
    "on_call::status_names",
    "owners::",
    "real_time::a_deadline_serves",
    "reserved::a_guaranteed",
    "stateful::one_that_heads",
    "stateful::redis",
    "writers::a_host_paths_writer_is_ended",
    "writers::drains_that_add_nothing_are_spared_when",
];

#[derive(clap::Args)]
pub struct Args {
    /// Run this suite alone
    suite: Option<Suite>,
    /// Run only tests whose names contain one of these
    filters: Vec<String>,
    #[command(flatten)]
    lab: Choice,
}

#[derive(Clone, Copy, clap::ValueEnum)]
pub enum Suite {
    /// Needs no cluster
    Unit,
    /// Against etcd and the API server
    Api,
    /// On the real node
    Node,
}

impl Args {
    pub fn run(self) -> Result<()> {
        let suites = self.suite.map_or(vec![Suite::Unit, Suite::Api, Suite::Node], |one| vec![one]);
        suites.into_iter().try_for_each(|suite| suite.run(self.lab.to_start(), &self.filters))
    }
}

impl Suite {
    /// With no `options`, uses the lab that is running.
    pub fn run(self, options: Option<&Options>, filters: &[String]) -> Result<()> {
        match self {
            Self::Unit => {
                for tool in [tools::HELM, tools::HELM_3, tools::HELM_4, tools::PROMTOOL] {
                    tool.path()?;
                }
                cargo_test(&["--workspace", "--"], filters)?;
                cargo_test(&["--test=chart", "--", "--ignored"], filters)
            }
            Self::Api => {
                each_matches("--test=api", filters)?;
                let _lab = options.map(lab::up_api).transpose()?;
                let threads = format!("--test-threads={API_THREADS}");
                cargo_test(&["--test=api", "--", "--ignored", &threads], filters)
            }
            Self::Node => {
                let gate = GATE.map(String::from);
                if filters.is_empty() {
                    eprintln!("running the gate; `cargo xtask matrix` runs the other node tests");
                }
                let filters = if filters.is_empty() { &gate } else { filters };
                each_matches("--test=node", filters)?;
                // Built now, so that the lab does not idle beside the compiler.
                images::agent()?;
                let _lab = options.map(lab::up).transpose()?;
                let threads = format!("--test-threads={NODE_THREADS}");
                cargo_test(&["--test=node", "--", "--ignored", &threads], filters)
            }
        }
    }
}

/// Builds a suite, and returns the names of its tests.
pub fn names_in(suite: &str) -> Result<Vec<String>> {
    cargo_test(&[suite, "--no-run"], &[])?;
    let list = outside_lab(|| cargo().args(["test", "--quiet", suite, "--", "--list"]).read())?;
    Ok(list.lines().filter_map(|line| line.strip_suffix(": test")).map(String::from).collect())
}

/// Refuses a filter that names none of the suite's tests, since that would pass unseen.
fn each_matches(suite: &str, filters: &[String]) -> Result<()> {
    let names = names_in(suite)?;
    for filter in filters {
        let is_named = names.iter().any(|name| name.contains(filter));
        ensure!(is_named, "no test's name contains {filter:?}");
    }
    Ok(())
}

fn cargo_test(args: &[&str], filters: &[String]) -> Result<()> {
    outside_lab(|| cargo().arg("test").args(args).args(filters).run())
}
