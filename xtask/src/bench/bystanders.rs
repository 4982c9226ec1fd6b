//! What a deleted pod costs its neighbours, with the agent and with the kubelet alone.

use anyhow::Result;

use super::Sample;
use crate::lab::Choice;
use crate::stage::scene::{Harm, Run, Scene};
use crate::stage::{Setup, Stage};

#[derive(clap::Args)]
pub struct Args {
    #[arg(default_values = ["disk", "slow", "brisk", "flat-out"])]
    scenes: Vec<Scene>,
    /// Runs with the agent
    #[arg(long, default_value_t = 10)]
    runs: usize,
    /// Runs with the kubelet alone
    #[arg(long, default_value_t = 3)]
    stock_runs: usize,
    #[command(flatten)]
    lab: Choice,
}

impl Args {
    pub fn run(self) -> Result<()> {
        let _lab = self.lab.up()?;
        for &scene in &self.scenes {
            repeat(scene, "kubelet alone", scene.setup().without_agent(), self.stock_runs)?;
        }
        for &scene in &self.scenes {
            repeat(scene, "with the agent", scene.setup(), self.runs)?;
        }
        Ok(())
    }
}

fn repeat(scene: Scene, title: &str, setup: Setup, runs: usize) -> Result<()> {
    if runs == 0 {
        return Ok(());
    }
    let stage = Stage::new(setup)?;
    let (mut healthy, mut harms, mut shares) = (Vec::new(), Vec::new(), Vec::new());
    for number in 1..=runs {
        let mut run = Run::prepare(&stage, scene, healthy)?;
        let affordable = match scene.rate() {
            Some(rate) if setup.agent.is_some() => Some(run.room()? as f64 / rate),
            _ => None,
        };
        run.begin()?;
        if scene == Scene::Dips {
            run.dip(|| Ok(()))?;
        }
        let (harm, lived) = (run.finish()?, run.lifetime(&run.drain));
        let others = run.healthy.iter().chain(&run.leaker).filter_map(|pod| run.lifetime(pod));
        let others = Vec::from_iter(others);
        eprintln!(
            "{scene:?} {number}: {harm}; the drain died at {lived:.1?} s, others at {others:.0?} s"
        );
        shares.extend(lived.zip(affordable).map(|(lived, affordable)| 100.0 * lived / affordable));
        harms.push(harm);
        healthy = run.healthy;
    }
    let count = |is_so: fn(&&Harm) -> bool| harms.iter().filter(is_so).count();
    println!("{scene:?}, {title}, {runs} runs");
    println!(
        "  healthy pods lost of 3: {:?}",
        Vec::from_iter(harms.iter().map(|it| it.healthy_lost))
    );
    println!("  runs with an OOM kill: {}", count(|harm| harm.oom_kills > 0));
    println!("  runs with a pressure taint: {}", count(|harm| harm.tainted));
    if !shares.is_empty() {
        println!(
            "  percent of the affordable grace that the drain got: {}",
            Sample::from_iter(shares)
        );
    }
    Ok(())
}
