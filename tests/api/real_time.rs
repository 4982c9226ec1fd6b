//! What this machine's own kernel grants in a child cgroup, where a pod runs. `chrt` shows what can be had.
//! The agent is in a dry run on a fixture, so nothing can be killed.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};
use serde_json::json;
use xtask::agent::Agent;
use xtask::process::Run;
use xtask::wait_for;

use crate::scene::{SOON, Scene};

const POLICIES: [(&str, &str); 2] = [
    ("SCHED_RR", "--rr 1"),
    ("SCHED_DEADLINE", "--deadline --sched-runtime 4000000 --sched-period 10000000 0"),
];

/// Of the CPU controller. It is removed when dropped, which must be after its processes have ended.
struct Cgroup(PathBuf);

impl Cgroup {
    fn create(name: &str) -> Result<Self> {
        let of_v1 = Path::new("/sys/fs/cgroup/cpu");
        let path = if of_v1.exists() { of_v1 } else { Path::new("/sys/fs/cgroup") }.join(name);
        fs::create_dir(&path)?;
        Ok(Self(path))
    }

    /// The first policy that a process gets in here, on these processors.
    fn grants(&self, processors: &str) -> Option<&'static str> {
        let procs = self.0.join("cgroup.procs");
        let is_granted = |(_, flags): &(_, &str)| {
            let script =
                format!("echo $$ >\"$0\" && exec taskset -c {processors} chrt {flags} true");
            Command::new("sh").args(["-c", &script]).arg(&procs).read().is_ok()
        };
        POLICIES.into_iter().find(is_granted).map(|(name, _)| name)
    }
}

impl Drop for Cgroup {
    fn drop(&mut self) {
        let _ = fs::remove_dir(&self.0);
    }
}

#[test]
#[ignore = "needs the lab: cargo xtask test"]
fn the_agent_gets_whatever_the_kernel_grants_and_warns_while_that_is_nothing() -> Result<()> {
    let scene = Scene::with_taints("real-time", &[])?;
    let pod = scene.create_pod(json!({"name": "drain"}), json!({}))?;
    let uid = pod["metadata"]["uid"].as_str().context("no uid")?;
    let host = tempfile::tempdir()?;
    let cgroups = host.path().join("sys/fs/cgroup");
    let container = cgroups.join(format!("kubepods/pod{uid}/main"));
    fs::create_dir_all(&container)?;
    fs::create_dir(host.path().join("proc"))?;
    fs::write(container.join("cgroup.procs"), "5000000")?;
    fs::write(cgroups.join("memory.stat"), "anon 1\nfile 1\ninactive_file 1")?;
    // No fall is seen, since an unknown reading lies between any two.
    let set_available = |agent: &Agent, gib: u64| {
        fs::write(host.path().join("proc/meminfo"), "")?;
        wait_for("no reading", SOON, || Ok(agent.get("/readyz")?.body.contains("MemAvailable")))?;
        let text = format!("MemTotal: 99000000 kB\nMemAvailable: {} kB", gib << 20);
        fs::write(host.path().join("proc/meminfo"), text)?;
        wait_for("a reading", SOON, || Ok(!agent.get("/readyz")?.body.contains("MemAvailable")))
    };

    let cgroup = Cgroup::create(&scene.name)?;
    let flags = format!("--no-pressure=false --dry-run --host-root={}", host.path().display());
    let agent = scene.start_directly(&flags)?;
    let pid = agent.pid().to_string();
    fs::write(cgroup.0.join("cgroup.procs"), &pid)?;
    scene.api.delete(&scene.pod_path("drain"), Some(3600))?;
    let run_on = |processors| Command::new("taskset").args(["-apc", processors, &pid]).read();
    let all = fs::read_to_string("/sys/devices/system/cpu/online")?;

    // The second is what the static CPU manager does.
    for processors in [all.trim(), "0"] {
        set_available(&agent, 64)?;
        await_policy(&agent, "SCHED_OTHER")?;
        run_on(processors)?;
        set_available(&agent, 1)?;
        await_grant(&agent, cgroup.grants(processors))?;
    }
    // With the drain still at risk.
    run_on(all.trim())?;
    await_grant(&agent, cgroup.grants(all.trim()))
}

fn await_grant(agent: &Agent, expected: Option<&str>) -> Result<()> {
    eprintln!("the kernel grants {expected:?}");
    wait_for("the metrics and the warning to agree with the kernel", SOON, || {
        for (policy, _) in POLICIES {
            let granted = agent.metric(&format!("real_time_granted{{policy=\"{policy}\"}}"))?;
            ensure!(granted == f64::from(expected == Some(policy)), "{policy} is {granted}");
        }
        let is_warned_of = agent.get("/status")?.body.contains("real-time: the kernel refuses");
        let refused = agent.metric("real_time_refused")?;
        Ok(is_warned_of == expected.is_none() && refused == f64::from(is_warned_of))
    })?;
    await_policy(agent, expected.unwrap_or("SCHED_OTHER"))
}

fn await_policy(agent: &Agent, expected: &str) -> Result<()> {
    let tasks = PathBuf::from(format!("/proc/{}/task", agent.pid()));
    let is_killer =
        |id: &_| fs::read_to_string(tasks.join(id).join("comm")).is_ok_and(|it| it == "killer\n");
    let killer = agent.threads()?.into_iter().find(is_killer).context("no killer")?;
    wait_for(&format!("the killer to have {expected}"), SOON, || {
        Ok(Command::new("chrt").arg("--pid").arg(&killer).read()?.contains(expected))
    })
}
