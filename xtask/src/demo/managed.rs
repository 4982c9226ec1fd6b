//! On a kubelet as EKS, GKE and AKS ship it, a deleted pod fills the disk beside healthy pods.

use anyhow::{Result, ensure};

use super::Timeline;
use crate::stage::Stage;
use crate::stage::scene::{Harm, Run, Scene};

pub fn play(stage: &Stage, timeline: &Timeline, without_agent: bool) -> Result<()> {
    let mut run = Run::prepare(stage, Scene::Disk, Vec::new())?;
    let room = run.room()?;
    timeline.say(&format!(
        "four pods are running, and the disk is {room} MiB above its hard threshold"
    ));
    run.begin()?;
    timeline
        .say(&format!("{} is deleted with an hour's grace, and writes 10 MB/s", run.drain.name));
    let harm = run.finish()?;
    let mut evictions =
        Vec::from_iter(run.healthy.iter().filter_map(|pod| Some((pod.died_at()?, &pod.name))));
    evictions.sort();
    for (at, name) in evictions {
        timeline.say_at(at, &format!("the kubelet evicts {name}"));
    }
    match run.drain.died_at() {
        Some(at) => {
            let note = run.drain.await_event("GracePeriodCapped", 60)?;
            timeline.say_at(at, &format!("gracecap ends {}. {note}", run.drain.name));
        }
        None => timeline.say(&format!("{} is still running", run.drain.name)),
    }
    timeline.say(&harm.to_string());
    ensure!(without_agent || harm == Harm::default(), "the agent did not save the node");
    Ok(())
}
