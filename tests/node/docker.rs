//! CI runners with a real dockerd, which puts their builds outside their cgroups.

use anyhow::Result;
use serde_json::json;
use xtask::stage::{LabPod, Process, Setup, Spec, Stage};
use xtask::{holds_for, wait_for};

use crate::neighbours::A_LOOK;
use crate::record::{assert_capped, assert_spared, await_spared_because};
use crate::writers::{Bystanders, assert_stopped_in_time};

/// Two runners that share `/docker`, and a steady drain. The first runner's build is yet to grow.
pub struct Runners {
    pub runner: LabPod,
    pub build: Process,
    twin: LabPod,
    steady_build: Process,
    steady: LabPod,
    healthy: LabPod,
}

impl Runners {
    pub fn start(stage: &Stage) -> Result<Self> {
        stage.import_docker()?;
        let [runner, twin, steady, healthy] = stage.start([
            Spec::runner("runner").request("memory", "300Mi"),
            Spec::runner("twin").request("memory", "300Mi"),
            Spec::stubborn("steady").request("memory", "100Mi"),
            Spec::obedient("healthy"),
        ])?;
        let (build, steady_build) = (stage.start_build(&runner)?, stage.start_build(&twin)?);
        steady_build.run("take 150")?;
        steady.run("take 50")?;
        healthy.run("take 20")?;
        let cgroups = stage.lab.node.sh("cat /proc/$(pgrep -n -x workload)/cgroup")?;
        assert!(cgroups.starts_with("0::/docker/"), "the build is in {cgroups}");
        [&runner, &twin, &steady].into_iter().try_for_each(LabPod::drain)?;
        Ok(Self { runner, build, twin, steady_build, steady, healthy })
    }

    fn assert_others_live(&self) -> Result<()> {
        holds_for("the others live", A_LOOK, || {
            Ok(self.healthy.is_unharmed()? && self.steady_build.is_alive())
        })?;
        [&self.twin, &self.steady].into_iter().try_for_each(assert_spared)
    }
}

#[test]
#[ignore = "needs the lab: cargo xtask test"]
fn a_runner_is_ended_for_its_own_build_and_not_for_its_twins() -> Result<()> {
    let stage = Stage::new(Setup::HARD_ONLY)?;
    let (scene, oom_kills) = (Runners::start(&stage)?, stage.oom_kills()?);
    scene.build.run("rate 15")?;
    scene.build.begin("take 100000")?;
    scene.build.await_death(120)?;
    assert_eq!(stage.oom_kills()?, oom_kills);
    scene.runner.await_death(5)?;
    assert_capped(&scene.runner, "Protect", &["this pod grew"])?;
    scene.assert_others_live()?;
    let outside = &stage.agent().candidate(&scene.twin)?["outsideMemoryBytes"];
    assert!((150..170).contains(&(outside.as_u64().unwrap_or_default() >> 20)), "{outside}");
    Ok(())
}

#[test]
#[ignore = "needs the lab: cargo xtask matrix"]
fn a_runner_is_ended_for_the_pids_of_its_build() -> Result<()> {
    let stage = Stage::new(Setup::agent_alone(&["evictionHard=pid.available<500"]))?;
    let scene = Runners::start(&stage)?;
    let limit = stage.lab.node.sh("sysctl -n kernel.threads-max")?;
    let _limit = stage.meddle(
        "sysctl kernel.threads-max=$(($(cut -d/ -f2 /proc/loadavg | cut -d' ' -f1) + 800))",
        &format!("sysctl kernel.threads-max={limit}"),
    )?;
    // The lower limit is a fall too, and nobody's.
    std::thread::sleep(std::time::Duration::from_secs(A_LOOK));
    scene.build.begin("spawn 450")?;
    scene.build.await_death(120)?;
    assert_capped(&scene.runner, "", &["pid.available", "this pod grew"])?;
    scene.assert_others_live()
}

#[test]
#[ignore = "needs the lab: cargo xtask matrix"]
fn a_build_that_would_outlive_its_runner_is_nobodys() -> Result<()> {
    let stage = Stage::new(Setup::agent_alone(&["minMemAvailable=300Mi"]))?;
    stage.import_docker()?;
    // A dockerd among the node's own processes, as the node's own would be, and a user of its socket.
    let _socket = stage.meddle("mkdir /var/tmp/run", "rm -r /var/tmp/run")?;
    let [daemon, client] = stage.start([
        Spec::runner("daemon").spec("hostPID", true.into()).host_path("run", "/var/tmp/run"),
        Spec::docker_client("client").host_path("run", "/var/tmp/run"),
    ])?;
    let build = stage.start_build(&client)?;
    daemon.drain()?;
    client.drain()?;
    build.run("rate 30")?;
    build.run("leave 250")?;
    for pod in [&daemon, &client] {
        await_spared_because(&stage, pod, "usage that no pod accounts for")?;
    }
    holds_for("the build lives", 5, || Ok(build.is_alive()))?;
    [&daemon, &client].into_iter().try_for_each(assert_spared)
}

#[test]
#[ignore = "needs the lab: cargo xtask matrix"]
fn a_runner_is_ended_for_its_builds_layers_in_an_empty_dir_or_its_images_volume() -> Result<()> {
    let stage = Stage::new(Setup::MANAGED)?;
    stage.import_docker()?;
    let runner = |name| Spec::runner(name).request("ephemeral-storage", "550Mi");
    let mount = json!([{"name": "data", "mountPath": "/var/lib/docker"}]);
    let runners =
        [runner("volume"), runner("dir").empty_dir(json!({})).container("volumeMounts", mount)];
    let (bystanders, runners) = Bystanders::start(&stage, &runners)?;
    let builds = [stage.start_build(&runners[0])?, stage.start_build(&runners[1])?];
    runners.iter().try_for_each(LabPod::drain)?;
    for (runner, build) in runners.iter().zip(&builds) {
        assert_spared(runner)?;
        assert_stopped_in_time(&stage, runner, 150, || build.begin("write /fill 400 10"))?;
        runner.await_removal(60)?;
        wait_for("the layer to be removed", 90, || {
            Ok(stage.lab.node.sh("find /var/lib -xdev -name fill")?.is_empty())
        })?;
    }
    bystanders.assert_unharmed()
}
