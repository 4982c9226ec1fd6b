//! A drain whose limit is no more than its request gets only the kubelet's own treatment.

use anyhow::Result;
use xtask::holds_for;
use xtask::stage::{LabPod, Setup, Spec, Stage};

use crate::causes::{finish, grow};
use crate::neighbours::{A_LOOK, Neighbours};
use crate::record::{assert_capped, await_spared_because};

/// The drain grows from 100 to 260 MiB, past the threshold. An idle pod with no request holds the rest.
fn grow_within_its_request(stage: &Stage, drain: Spec) -> Result<(Neighbours<'_>, LabPod)> {
    let (neighbours, [drain]) = Neighbours::start_without_requests(stage, [drain])?;
    drain.run("take 100")?;
    neighbours.leave(130)?;
    drain.drain()?;
    neighbours.settle()?;
    stage.kubelet().await_measuring(&neighbours.grower, 80)?;
    grow(&drain, 160, 20)?;
    Ok((neighbours, drain))
}

pub fn the_idle_pod_is_evicted(setup: Setup) -> Result<()> {
    let stage = Stage::new(setup)?;
    let (neighbours, drain) =
        grow_within_its_request(&stage, Spec::stubborn("drain").guaranteed("300Mi"))?;
    finish(&drain)?;
    neighbours.grower.await_event("Evicted", 60)?;
    assert!(drain.keeps_its_grace()? && neighbours.web.iter().all(|pod| pod.is_alive()));
    setup.agent.map_or(Ok(()), |_| await_spared_because(&stage, &drain, "its request"))
}

#[test]
#[ignore = "needs the lab: cargo xtask test"]
fn a_guaranteed_drain_finishes_and_the_kubelet_evicts_an_idle_pod() -> Result<()> {
    the_idle_pod_is_evicted(Setup::MANAGED)
}

#[test]
#[ignore = "needs the lab: cargo xtask matrix"]
fn with_a_limit_above_its_request_the_same_drain_is_ended() -> Result<()> {
    let stage = Stage::new(Setup::MANAGED)?;
    let drain = Spec::stubborn("drain").request("memory", "300Mi").limit("memory", "400Mi");
    let (neighbours, drain) = grow_within_its_request(&stage, drain)?;
    drain.await_death(30)?;
    assert_capped(&drain, "Protect", &["this pod grew"])?;
    holds_for("nobody is evicted", A_LOOK, || neighbours.are_unharmed())
}
