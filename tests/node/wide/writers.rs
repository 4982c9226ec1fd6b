//! Drains that write where no walk finds it in time, and one that only seems to.

use anyhow::Result;
use serde_json::json;
use xtask::lab::image;
use xtask::stage::{LabPod, Setup, Spec, Stage, Undo};
use xtask::{holds_for, wait_for};

use crate::neighbours::A_LOOK;
use crate::record::{assert_capped, assert_spared};

pub const LOCAL: &str = "/var/tmp/local";

/// A drain that only holds 100 MiB, and two healthy pods that the kubelet would evict before it.
pub struct Bystanders {
    idle: LabPod,
    healthy: [LabPod; 2],
}

impl Bystanders {
    pub fn start(stage: &Stage, others: &[Spec]) -> Result<(Self, Vec<LabPod>)> {
        let others = stage.start_all(others)?;
        let [idle, first, second] = stage.start([
            within_its_request("idle"),
            Spec::obedient("first").empty_dir(json!({})),
            Spec::obedient("second").empty_dir(json!({})),
        ])?;
        idle.run("file /data/own 100")?;
        first.run("file /data/own 20")?;
        second.run("file /data/own 20")?;
        idle.drain()?;
        Ok((Self { idle, healthy: [first, second] }, others))
    }

    pub fn assert_unharmed(&self) -> Result<()> {
        holds_for("nobody is evicted", A_LOOK, || {
            Ok(self.healthy[0].is_unharmed()? && self.healthy[1].is_unharmed()?)
        })?;
        assert_spared(&self.idle)
    }
}

pub fn within_its_request(name: &str) -> Spec {
    Spec::stubborn(name).request("ephemeral-storage", "550Mi").empty_dir(json!({}))
}

/// Leaves this many MiB above the threshold, for longer than the agent looks back.
pub fn leave(stage: &Stage, room: u64) -> Result<Undo> {
    let size = stage.room_above("/", 10)? - room;
    let undo = format!("rm -f /ballast {LOCAL}/*");
    let ballast = stage.meddle(&format!("fallocate -l {size}M /ballast"), &undo)?;
    std::thread::sleep(std::time::Duration::from_secs(A_LOOK));
    Ok(ballast)
}

fn assert_stopped_in_time(stage: &Stage, writer: &LabPod, room: u64, command: &str) -> Result<()> {
    let _ballast = leave(stage, room)?;
    writer.begin(command)?;
    writer.await_death(90)?;
    let (room, note) = (stage.room_above("/", 10)?, writer.await_event("GracePeriodCapped", 60)?);
    assert!(room > 0, "{} passed the threshold: {note}", writer.name);
    assert_capped(writer, "Protect", &["fs.available", "this pod grew"])
}

#[test]
#[ignore = "needs the lab: cargo xtask matrix"]
fn a_writer_is_stopped_in_a_host_path_a_deleted_file_or_among_many_files() -> Result<()> {
    let stage = Stage::new(Setup::MANAGED)?;
    let writers = [
        within_its_request("local").host_path("local", LOCAL),
        within_its_request("hidden"),
        within_its_request("many"),
    ];
    let (bystanders, writers) = Bystanders::start(&stage, &writers)?;
    let [local, hidden, many] = &writers[..] else { unreachable!() };
    let pressure = stage.kubelet().pressure_changes()?;

    local.drain()?;
    assert_stopped_in_time(&stage, local, 80, "write /local/fill 400 3")?;
    hidden.drain()?;
    assert_stopped_in_time(&stage, hidden, 150, "write-hidden /data/fill 400 10")?;
    hidden.await_removal(60)?;
    many.run("links /data 280000")?;
    many.drain()?;
    wait_for("the agent's first walk", 120, || {
        Ok(!stage.agent().candidate(many)?["diskBytes"].is_null())
    })?;
    assert_stopped_in_time(&stage, many, 200, "write /data/fill 600 30")?;

    bystanders.assert_unharmed()?;
    assert_eq!(stage.kubelet().pressure_changes()?, pressure, "the node was tainted");
    many.await_removal(120)
}

#[test]
#[ignore = "needs the lab: cargo xtask matrix"]
fn a_drain_that_overwrites_its_files_while_an_image_is_pulled_is_spared() -> Result<()> {
    let stage = Stage::new(Setup::MANAGED)?;
    let (bystanders, others) = Bystanders::start(&stage, &[within_its_request("overwriter")])?;
    let overwriter = &others[0];
    overwriter.run("write /data/own 20 50")?;
    overwriter.drain()?;
    overwriter.run("keep-overwriting /data/own 10")?;
    let files = tempfile::tempdir()?;
    std::fs::write(files.path().join("large"), vec![1; 60 << 20])?;
    let archive = image::archive("lab/large:1", files.path(), &[])?;

    // The image is stored once packed and once unpacked, which ends well within the margin.
    let _ballast = leave(&stage, 135)?;
    let _image = stage.meddle("true", "ctr -n k8s.io images rm --sync docker.io/lab/large:1")?;
    stage.lab.node.import(&archive)?;
    let room = stage.room_above("/", 10)?;
    assert!((1..30).contains(&room), "the node was left {room} MiB above its threshold");
    bystanders.assert_unharmed()?;
    assert_spared(overwriter)
}

#[test]
#[ignore = "needs the lab: cargo xtask matrix"]
fn a_stateful_writer_is_spared_and_named() -> Result<()> {
    let stage = Stage::new(Setup::agent_alone(&["evictionHard=nodefs.available<10%"]))?;
    let [healthy] = stage.start([Spec::obedient("healthy").empty_dir(json!({}))])?;
    healthy.run("file /data/own 20")?;
    let (writer, set) =
        stage.start_stateful_set(within_its_request("database").host_path("local", LOCAL))?;
    stage.scale(&set, 0)?;
    writer.await_sigterm()?;
    let _ballast = leave(&stage, 80)?;
    writer.run("write /local/fill 140 10")?;

    wait_for("a CannotHelp Event that names the writer", 30, || {
        let notes = stage.events(xtask::stage::NODE, "CannotHelp")?;
        Ok(notes.iter().any(|note| note.contains(&writer.name) && note.contains("stateful")))
    })?;
    assert_spared(&writer)
}
