//! A pod takes memory ever faster. Who ends it: the agent, earlyoom, or the kernel?

use std::time::Instant;

use anyhow::Result;

use super::Sample;
use crate::lab::Choice;
use crate::stage::{Setup, Spec, Stage};

/// The agent's default `--min-mem-available`, in MiB, which earlyoom is given too.
const THRESHOLD: u64 = 100;
/// The commands that set each pace. Huge pages fill several times as fast as small ones.
const PACES: [&[&str]; 3] = [&[], &["block 16", "rate 600"], &["block 64"]];

#[derive(clap::Args)]
pub struct Args {
    /// Runs for each contender and pace
    #[arg(long, default_value_t = 5)]
    runs: usize,
    #[command(flatten)]
    lab: Choice,
}

impl Args {
    pub fn run(self) -> Result<()> {
        let _lab = self.lab.up()?;
        // With no reserve the whole node runs out, which is all that earlyoom can see.
        let stage = Stage::new(Setup::HARD_ONLY)?;
        for pace in PACES {
            self.repeat(&stage, "gracecap", pace, true)?;
            let _running = stage.start_earlyoom(THRESHOLD)?;
            self.repeat(&stage, "earlyoom", pace, false)?;
        }
        Ok(())
    }

    /// The agent ends only a pod that is `terminating`.
    fn repeat(&self, stage: &Stage, title: &str, pace: &[&str], terminating: bool) -> Result<()> {
        let hogs = (0..self.runs).map(|_| Spec::stubborn(&format!("hog-{}", fastrand::u32(..))));
        let (mut survived, mut rates) = (0, Vec::new());
        for hog in stage.start_all(&Vec::from_iter(hogs))? {
            pace.iter().try_for_each(|command| hog.run(command).map(drop))?;
            if terminating {
                hog.drain()?;
            }
            let (before, free, start) = (stage.oom_kills()?, hog.run("look")?, Instant::now());
            hog.begin("take 100000")?;
            let lived = hog.await_death(120)? - start;
            rates.push(free.saturating_sub(THRESHOLD) as f64 / lived.as_secs_f64());
            survived += usize::from(stage.oom_kills()? == before);
            if !terminating {
                hog.delete()?;
            }
            hog.await_removal(60)?;
        }
        let rates = Sample::from_iter(rates);
        println!("{title} at {rates:.0} MiB/s: no OOM kill in {survived} runs of {}", self.runs);
        Ok(())
    }
}
