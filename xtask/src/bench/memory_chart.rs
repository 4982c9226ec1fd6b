//! Draws `docs/memory.svg`: the memory that is left for pods on a managed node while a deleted pod
//! grows, with and without the agent.

use std::fs;
use std::time::Duration;

use anyhow::Result;

use crate::lab::Choice;
use crate::project_root;
use crate::stage::scene::{Harm, Run, Scene};
use crate::stage::{Setup, Spec, Stage};

const SECONDS: f64 = 36.0;
const SAMPLE_EVERY: Duration = Duration::from_millis(250);

/// The plot's area in `memory.svg.in`, whose axes end at `SECONDS` and `TOP_MIB`.
const LEFT: f64 = 70.0;
const WIDTH: f64 = 660.0;
const BOTTOM: f64 = 300.0;
const HEIGHT: f64 = 240.0;
const TOP_MIB: f64 = 600.0;

/// Times are in seconds since the pod was deleted.
struct Recording {
    free_mib: Vec<(f64, f64)>,
    evictions: Vec<f64>,
    harm: Harm,
}

pub fn run(lab: &Choice) -> Result<()> {
    let _lab = lab.up()?;
    let (without, with) = (record(Setup::MANAGED.without_agent())?, record(Setup::MANAGED)?);
    let mut chart = include_str!("memory.svg.in").to_owned();
    for (name, recording) in [("WITHOUT", without), ("WITH", with)] {
        chart = chart
            .replace(&format!("@{name}_LINE@"), &recording.line())
            .replace(&format!("@{name}_MARKS@"), &recording.marks())
            .replace(&format!("@{name}_HARM@"), &recording.harm.to_string());
    }
    fs::write(project_root().join("docs/memory.svg"), chart)?;
    println!("wrote docs/memory.svg");
    Ok(())
}

fn record(setup: Setup) -> Result<Recording> {
    let stage = Stage::new(setup)?;
    let mut run = Run::prepare(&stage, Scene::Slow, Vec::new())?;
    let [gauge] =
        stage.start([Spec::obedient("gauge").critical().host_path("cgroup", "/sys/fs/cgroup")])?;
    run.begin()?;
    let mut free_mib = Vec::new();
    while run.began_at.elapsed().as_secs_f64() < SECONDS {
        free_mib.push((run.began_at.elapsed().as_secs_f64(), gauge.run("allocatable")? as f64));
        std::thread::sleep(SAMPLE_EVERY);
    }
    let evictions = run.healthy.iter().filter_map(|pod| run.lifetime(pod)).collect();
    Ok(Recording { free_mib, evictions, harm: run.finish()? })
}

impl Recording {
    fn line(&self) -> String {
        self.free_mib.iter().map(point).collect::<Vec<_>>().join(" ")
    }

    /// A cross on the line at each eviction.
    fn marks(&self) -> String {
        let nearest = |at: &f64| self.free_mib.iter().rfind(|(time, _)| time <= at);
        let cross = |sample| format!("M{} m-5,-5 l10,10 m0,-10 l-10,10", point(sample));
        self.evictions.iter().filter_map(nearest).map(cross).collect::<Vec<_>>().join(" ")
    }
}

fn point(&(seconds, mib): &(f64, f64)) -> String {
    format!("{:.0},{:.0}", LEFT + WIDTH * seconds / SECONDS, BOTTOM - HEIGHT * mib / TOP_MIB)
}
