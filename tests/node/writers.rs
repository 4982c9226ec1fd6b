//! Drains that fill a disk outside their own files, and those that only seem to.

use std::time::Instant;

use anyhow::{Result, ensure};
use serde_json::json;
use xtask::lab::image;
use xtask::stage::{LabPod, NODE, Setup, Spec, Stage, Undo};
use xtask::{holds_for, wait_for};

use crate::neighbours::A_LOOK;
use crate::record::{assert_capped, assert_spared};

/// The agent has the first of these mounted, and not the second.
pub const LOCAL: &str = "/var/lib/local";
const UNSEEN: &str = "/var/tmp/local";
const SECOND_DISK: &str = "/mnt/second";
pub const AGENT_ALONE: Setup = Setup::agent_alone(&["evictionHard=nodefs.available<10%"]);

/// A drain that only holds 100 MiB, and two healthy pods that the kubelet would evict before it.
pub struct Bystanders {
    idle: LabPod,
    pub healthy: [LabPod; 2],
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
pub fn leave(stage: &Stage, room: u64) -> Result<[Undo; 2]> {
    let ballast =
        [stage.add_ballast(room)?, stage.meddle("true", &format!("rm -f {LOCAL}/* {UNSEEN}/*"))?];
    std::thread::sleep(std::time::Duration::from_secs(A_LOOK));
    Ok(ballast)
}

pub fn assert_stopped_in_time(
    stage: &Stage,
    writer: &LabPod,
    room: u64,
    write: impl Fn() -> Result<()>,
) -> Result<()> {
    let _ballast = leave(stage, room)?;
    write()?;
    writer.await_death(90)?;
    let (room, note) = (stage.room_above("/", 10)?, writer.await_event("GracePeriodCapped", 60)?);
    assert!(room > 0, "{} passed the threshold: {note}", writer.name);
    assert_capped(writer, "Protect", &["fs.available", "Cause: this pod"])
}

/// It lies in memory, so that writing to it writes nothing to the first.
fn add_second_disk(stage: &Stage) -> Result<Undo> {
    let image = "/dev/shm/second.img";
    stage.meddle(
        &format!("truncate -s 400M {image} && busybox mke2fs -F {image} && mount -m -o loop {image} {SECOND_DISK}"),
        &format!("umount --lazy {SECOND_DISK}; rm {image}"),
    )
}

fn await_cannot_help(stage: &Stage, pod: &LabPod, words: &str) -> Result<()> {
    wait_for(&format!("a CannotHelp Event that says {words:?} of {}", pod.name), 40, || {
        let notes = stage.events(NODE, "CannotHelp")?;
        ensure!(notes.iter().any(|it| it.contains(&pod.name) && it.contains(words)), "{notes:#?}");
        Ok(true)
    })
}

/// A drain that mounts a hostPath, while a healthy pod is writing more to a second disk and another
/// drain overwrites a file in a hostPath of its own.
pub struct Hidden {
    pub bystanders: Bystanders,
    pub writer: LabPod,
    other: LabPod,
    twin: LabPod,
    _disk: Undo,
}

impl Hidden {
    pub fn start(stage: &Stage) -> Result<Self> {
        let _disk = add_second_disk(stage)?;
        let specs = [
            within_its_request("writer").host_path("local", LOCAL),
            within_its_request("other").host_path("second", SECOND_DISK),
            within_its_request("twin").host_path("local", "/var/lib/twin"),
        ];
        let (bystanders, pods) = Bystanders::start(stage, &specs)?;
        let Ok([writer, other, twin]) = <[_; 3]>::try_from(pods) else { unreachable!() };
        twin.run("write /local/own 2 50")?;
        twin.run("keep-overwriting /local/own 5")?;
        writer.drain()?;
        twin.drain()?;
        Ok(Self { bystanders, writer, other, twin, _disk })
    }

    pub fn write(&self) -> Result<()> {
        self.other.begin("write /second/fill 250 5.2")?;
        self.writer.begin("write /local/fill 400 4.2")
    }
}

#[test]
#[ignore = "needs the lab: cargo xtask test"]
fn a_host_paths_writer_is_ended_though_others_overwrite_or_write_to_another_disk() -> Result<()> {
    let stage = Stage::new(Setup::MANAGED)?;
    let scene = Hidden::start(&stage)?;
    assert_stopped_in_time(&stage, &scene.writer, 80, || scene.write())?;
    scene.bystanders.assert_unharmed()?;
    assert_spared(&scene.twin)
}

/// What a drain does to seem guilty.
type Pastime = fn(&LabPod) -> Result<()>;
/// Takes 100 MiB of the drain's hostPath. It is given a healthy pod that mounts that too.
type Fill = fn(&Stage, &LabPod) -> Result<()>;

/// The drain is the only pod that writes, so that no other's writes explain the fall for it.
fn an_innocent_writer_is_spared(setup: Setup, room: u64, scenes: &[(Pastime, Fill)]) -> Result<()> {
    let stage = Stage::new(setup)?;
    let _disk = add_second_disk(&stage)?;
    let sharer = |name| within_its_request(name).host_path("local", LOCAL);
    let specs = [sharer("innocent").host_path("second", SECOND_DISK), sharer("filler")];
    let (bystanders, pods) = Bystanders::start(&stage, &specs)?;
    let [innocent, filler] = &pods[..] else { unreachable!() };
    innocent.drain()?;
    for (pastime, fill) in scenes {
        let _ballast = leave(&stage, room)?;
        pastime(innocent)?;
        fill(&stage, filler)?;
        assert_spared(innocent)?;
        bystanders.assert_unharmed()?;
    }
    assert_spared(innocent)
}

/// Until the file is removed, with the ballast.
fn overwrites(pod: &LabPod) -> Result<()> {
    pod.run("write /local/own 2 50")?;
    pod.run("keep-overwriting /local/own 15").map(drop)
}

fn writes_elsewhere(pod: &LabPod) -> Result<()> {
    pod.run("aside write /second/fill 200 15").map(drop)
}

fn a_pod_allocates(_: &Stage, pod: &LabPod) -> Result<()> {
    pod.run("allocate /local/fill 100 10").map(drop)
}

fn a_daemon_allocates(stage: &Stage, _: &LabPod) -> Result<()> {
    let script =
        format!("for n in $(seq 5 5 100); do fallocate -l ${{n}}M {LOCAL}/fill; sleep 0.4; done");
    stage.lab.node.sh(&script).map(drop)
}

#[test]
#[ignore = "needs the lab: cargo xtask test"]
fn drains_that_add_nothing_are_spared_when_others_allocate_nearly_all_the_room() -> Result<()> {
    an_innocent_writer_is_spared(
        Setup::MANAGED,
        110,
        &[(overwrites, a_pod_allocates), (writes_elsewhere, a_daemon_allocates)],
    )
}

#[test]
#[ignore = "needs the lab: cargo xtask matrix"]
fn drains_that_add_nothing_are_spared_however_others_pass_the_threshold() -> Result<()> {
    let a_pod_appends = |_: &Stage, pod: &LabPod| pod.run("write /local/fill 100 10").map(drop);
    let a_daemon_appends = |stage: &Stage, _: &LabPod| {
        let script =
            format!("for _ in $(seq 20); do head -c 5M /dev/zero; sleep 0.4; done >{LOCAL}/fill");
        stage.lab.node.sh(&script).map(drop)
    };
    an_innocent_writer_is_spared(
        AGENT_ALONE,
        60,
        &[
            (writes_elsewhere, a_daemon_allocates),
            (overwrites, a_pod_appends),
            (overwrites, a_daemon_appends),
        ],
    )
}

#[test]
#[ignore = "needs the lab: cargo xtask matrix"]
fn a_suspect_is_named_with_the_setting_that_then_has_it_ended() -> Result<()> {
    const MOUNTED: Setup = AGENT_ALONE.and_values(&[
        "evictionHard=nodefs.available<10%",
        "pressure.hostPaths={/var/lib,/var/log/pods,/etc,/var/tmp/local}",
        "pressure.countDeletedFiles=true",
    ]);
    let mut stage = Stage::new(AGENT_ALONE)?;
    let specs =
        [within_its_request("unseen").host_path("local", UNSEEN), within_its_request("hider")];
    let (bystanders, pods) = Bystanders::start(&stage, &specs)?;
    let [unseen, hider] = &pods[..] else { unreachable!() };
    unseen.drain()?;
    hider.drain()?;
    for (pod, command, advice) in [
        (unseen, "write /local/fill 100 10", "add /var/tmp/local to pressure.hostPaths"),
        (
            hider,
            "write-hidden /data/fill 100 10",
            "To see more, set pressure.countDeletedFiles=true",
        ),
    ] {
        let _ballast = leave(&stage, 60)?;
        pod.run(command)?;
        await_cannot_help(&stage, pod, advice)?;
        assert_spared(pod)?;
    }

    stage.set_up(MOUNTED)?;
    assert_stopped_in_time(&stage, unseen, 100, || unseen.begin("write /local/fill 400 10"))?;
    assert_spared(hider)?;
    assert_stopped_in_time(&stage, hider, 100, || hider.begin("write-hidden /data/fill 400 10"))?;
    bystanders.assert_unharmed()
}

#[test]
#[ignore = "needs the lab: cargo xtask matrix"]
fn a_writer_in_a_local_volume_is_named_and_one_that_counts_as_stateless_is_ended() -> Result<()> {
    let stage = Stage::new(
        AGENT_ALONE.and_values(&["evictionHard=nodefs.available<10%", "statelessSelector=cache"]),
    )?;
    let (api, claims) = (&stage.lab.api, "/api/v1/namespaces/default/persistentvolumeclaims");
    let with_claim = |role: &str| -> Result<Spec> {
        let name = format!("{role}-{}", std::process::id());
        let (path, size, modes) =
            (format!("{UNSEEN}-{role}"), json!({"storage": "1Gi"}), ["ReadWriteOnce"]);
        stage.lab.node.sh(&format!("mkdir -p {path}"))?;
        let anywhere =
            json!([{"matchExpressions": [{"key": "kubernetes.io/os", "operator": "Exists"}]}]);
        let volume = json!({"capacity": size, "accessModes": modes, "local": {"path": path},
            "nodeAffinity": {"required": {"nodeSelectorTerms": anywhere}}});
        api.create(
            "/api/v1/persistentvolumes",
            &json!({"metadata": {"name": name}, "spec": volume}),
        )?;
        let claim =
            json!({"accessModes": modes, "resources": {"requests": size}, "volumeName": name});
        api.create(claims, &json!({"metadata": {"name": name}, "spec": claim}))?;
        let spec = within_its_request(role).metadata("labels", json!({role: ""}));
        Ok(spec.volume("local", "persistentVolumeClaim", json!({"claimName": name})))
    };
    let _files = stage.meddle("true", &format!("rm -f {UNSEEN}-*/fill"))?;
    let (bystanders, pods) =
        Bystanders::start(&stage, &[with_claim("database")?, with_claim("cache")?])?;
    let [database, cache] = &pods[..] else { unreachable!() };
    database.drain()?;
    cache.drain()?;
    let ballast = leave(&stage, 60)?;
    database.run("write /local/fill 100 10")?;
    await_cannot_help(&stage, database, "Cause: default/database grew")?;
    assert_spared(cache)?;
    drop(ballast);
    assert_stopped_in_time(&stage, cache, 100, || cache.begin("write /local/fill 400 10"))?;
    assert_spared(database)?;
    bystanders.assert_unharmed()
}

#[test]
#[ignore = "needs the lab: cargo xtask matrix"]
fn a_writer_among_very_many_files_is_ended_by_the_next_walks() -> Result<()> {
    let stage = Stage::new(AGENT_ALONE)?;
    let (bystanders, pods) = Bystanders::start(&stage, &[within_its_request("many")])?;
    let many = &pods[0];
    many.run("links /data 280000")?;
    many.drain()?;
    wait_for("the agent's first walk", 120, || {
        Ok(!stage.agent().candidate(many)?["diskBytes"].is_null())
    })?;
    let _ballast = leave(&stage, 200)?;
    let began = Instant::now();
    many.begin("write /data/fill 450 10")?;
    let lived = (many.await_death(90)? - began).as_secs_f64();
    eprintln!("the threshold came after 21 s, and the writer was ended after {lived:.1} s");
    assert_capped(many, "Protect", &["fs.available", "this pod grew"])?;
    bystanders.assert_unharmed()?;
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
    let stage = Stage::new(AGENT_ALONE)?;
    let [healthy] = stage.start([Spec::obedient("healthy").empty_dir(json!({}))])?;
    healthy.run("file /data/own 20")?;
    let (writer, set) =
        stage.start_stateful_set(within_its_request("database").host_path("local", LOCAL))?;
    stage.scale(&set, 0)?;
    writer.await_sigterm()?;
    let _ballast = leave(&stage, 80)?;
    writer.run("write /local/fill 140 10")?;

    await_cannot_help(&stage, &writer, "stateful")?;
    assert_spared(&writer)
}
