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
                each_matches("--test=node", filters)?;
                // Built now, so that the lab does not idle beside the compiler.
                images::agent()?;
                let _lab = options.map(lab::up).transpose()?;
                let threads = format!("--test-threads={NODE_THREADS}");
                let mut args = vec!["--test=node", "--", "--ignored", &threads];
                if filters.is_empty() {
                    eprintln!("the tests under wide:: are left to `cargo xtask matrix`");
                    args.push("--skip=wide::");
                }
                cargo_test(&args, filters)
            }
        }
    }
}

/// Builds a suite, and refuses a filter that names none of its tests: that would pass unseen.
fn each_matches(suite: &str, filters: &[String]) -> Result<()> {
    cargo_test(&[suite, "--no-run"], &[])?;
    let names = outside_lab(|| cargo().args(["test", "--quiet", suite, "--", "--list"]).read())?;
    for filter in filters {
        let is_named =
            |line: &str| line.strip_suffix(": test").is_some_and(|it| it.contains(filter));
        ensure!(names.lines().any(is_named), "no test's name contains {filter:?}");
    }
    Ok(())
}

fn cargo_test(args: &[&str], filters: &[String]) -> Result<()> {
    outside_lab(|| cargo().arg("test").args(args).args(filters).run())
}
