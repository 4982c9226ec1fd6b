//! The agent outlives a node that has no pid, descriptor or disk block left for it.

use anyhow::Result;
use xtask::holds_for;
use xtask::stage::{NO_PRESSURE, Setup, Spec, Stage};

use crate::record::assert_capped;

#[test]
#[ignore = "needs the lab: cargo xtask matrix"]
fn with_nothing_left_it_stays_up_and_kills_once_it_has_descriptors() -> Result<()> {
    let stage = Stage::new(Setup::agent_alone(&["minMemAvailable=700Mi"]))?;
    let [drain, healthy] = stage.start([Spec::stubborn("drain"), Spec::obedient("healthy")])?;
    drain.drain()?;
    let pid = stage.agent().pid()?;
    let pids_max = format!("/sys/fs/cgroup$(cut -d: -f3 /proc/{pid}/cgroup)/pids.max");
    let no_pids = stage.meddle(&format!("echo 1 >{pids_max}"), &format!("echo max >{pids_max}"))?;
    let no_disk =
        stage.meddle("fallocate -l 3G /all; cat /dev/zero >/rest; true", "rm /all /rest")?;
    let limit = |count: u32| format!("prlimit --pid {pid} --nofile={count}:");
    let no_descriptors = stage.meddle(&limit(3), &limit(1024))?;

    // That is longer than the longest pause between two reloads of the settings.
    holds_for("nothing ends", 75, || Ok(stage.agent().pid()? == pid && drain.is_alive()))?;
    drop(no_descriptors);
    drain.begin(&format!("leave {NO_PRESSURE}"))?;
    drain.await_death(30)?;
    assert_capped(&drain, "Unblock", &["MemAvailable"])?;

    drop((no_pids, no_disk));
    assert!(stage.agent().pid()? == pid && healthy.is_unharmed()?);
    Ok(())
}
