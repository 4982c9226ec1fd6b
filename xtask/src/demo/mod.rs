//! `cargo xtask demo`: a deleted pod fills a node, with the agent or without it.

mod managed;
mod soft;

use std::time::Instant;

use anyhow::Result;

use crate::lab::{self, Options};
use crate::stage::{Setup, Stage, images};
use crate::wait_for;

#[derive(clap::Args)]
pub struct Args {
    /// Show what the kubelet does by itself
    #[arg(long)]
    without_agent: bool,
    /// Show a soft threshold and its cap, with a pod that the kubelet hangs on
    #[arg(long)]
    soft: bool,
    #[command(flatten)]
    lab: Options,
}

struct Timeline(Instant);

impl Timeline {
    fn say(&self, what: &str) {
        self.say_at(Instant::now(), what);
    }

    fn say_at(&self, at: Instant, what: &str) {
        println!("{:>6.1} s  {what}", (at - self.0).as_secs_f64());
    }
}

impl Args {
    pub fn run(self) -> Result<()> {
        lab::prepare(&self.lab)?;
        if !self.without_agent {
            images::agent()?;
        }
        let _lab = lab::up(&self.lab)?;
        let setup = if self.soft { Setup::DEFAULT } else { Setup::MANAGED };
        let mut stage = Stage::new(setup.without_agent())?;
        let timeline = Timeline(Instant::now());
        if !self.without_agent {
            stage.add_startup_taint()?;
            timeline.say("the node has the startup taint; installing the chart");
            stage.set_up(setup)?;
            wait_for("the taint to go", 60, || Ok(!stage.has_startup_taint()?))?;
            timeline.say("taint removed");
        }

        let play = if self.soft { soft::play } else { managed::play };
        play(&stage, &timeline, self.without_agent)
    }
}
