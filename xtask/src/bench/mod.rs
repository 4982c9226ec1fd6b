//! `cargo xtask bench`: one file per benchmark.

mod big_volume;
mod bystanders;
mod fill_rate;
mod footprint;
mod image_size;
mod memory_back;
mod memory_chart;
mod outage;
mod reaction;
mod sample;
mod stopwatch;
mod taint;

use anyhow::Result;

pub use sample::Sample;

use crate::process::Run;
use crate::simulate::optimised_test;

#[derive(clap::Subcommand)]
pub enum Benchmark {
    /// The agent's memory and processor time, with 110 and 1,100 pods
    Footprint(footprint::Args),
    /// Time of start-up, the taint's removal, `status` and `/metrics`, with 110 and 1,100 pods
    Scale(footprint::scale::Args),
    /// Memory, descriptors and metric series while 10,000 pods come and go
    Soak(footprint::soak::Args),
    /// Requests of an idle agent with all jobs on, beside the last release
    Idle(footprint::idle::Args),
    /// A fleet's recovery from an outage of the API server, beside the last release
    Outage(outage::Args),
    /// Time from a hard memory threshold until the memory is back, beside earlyoom and systemd-oomd
    MemoryBack(memory_back::Args),
    /// Taint removal in a fleet and after a gate opens, beside a model of the usual remover
    Taint(taint::Args),
    /// Healthy pods lost to a deleted one, with and without the agent
    Bystanders(bystanders::Args),
    /// Time from a hard memory threshold to the signal, beside earlyoom and the kubelet
    Reaction(reaction::Args),
    /// The fastest fill that brings no OOM kill, beside earlyoom
    FillRate(fill_rate::Args),
    /// Memory and reaction beside an emptyDir of a million files, and one 10,000 deep
    BigVolume(big_volume::Args),
    /// Time of one decision, with more pods and more terminating ones
    Decision,
    /// Time of one walk, beside `du`
    Walk,
    /// Size of the compressed image
    ImageSize,
    /// Draw docs/memory.svg: free memory with and without the agent
    MemoryChart(crate::lab::Choice),
}

impl Benchmark {
    pub fn run(self) -> Result<()> {
        match self {
            Self::Footprint(args) => args.run(),
            Self::Scale(args) => args.run(),
            Self::Soak(args) => args.run(),
            Self::Idle(args) => args.run(),
            Self::Outage(args) => args.run(),
            Self::MemoryBack(args) => args.run(),
            Self::Taint(args) => args.run(),
            Self::Bystanders(args) => args.run(),
            Self::Reaction(args) => args.run(),
            Self::FillRate(args) => args.run(),
            Self::BigVolume(args) => args.run(),
            Self::Decision => optimised_test("decision_time_scales").run(),
            Self::Walk => optimised_test("walk_time_beside_du").run(),
            Self::ImageSize => image_size::run(),
            Self::MemoryChart(lab) => memory_chart::run(&lab),
        }
    }
}
