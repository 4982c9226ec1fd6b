//! The figures by which a fleet judges the agent, beside what really happened.

use anyhow::Result;
use xtask::stage::scene::{Harm, Run, Scene};
use xtask::stage::{NO_PRESSURE, Setup, Spec, Stage};
use xtask::wait_for;

#[derive(Debug, Default, PartialEq)]
struct Figures {
    evictions: usize,
    oom_kills: usize,
    ended: usize,
    would_end: usize,
    needless: usize,
}

fn figures(stage: &Stage) -> Result<Figures> {
    let count = |name, labels: &[_]| anyhow::Ok(stage.agent().metric(name, labels)? as usize);
    Ok(Figures {
        evictions: count("avoidable_evictions_total", &[])?,
        oom_kills: count("avoidable_oom_kills_total", &[])?,
        ended: count("victims_total", &[("dry_run", "false")])?,
        would_end: count("victims_total", &[("dry_run", "true")])?,
        needless: count("dry_run_needless_victims_total", &[])?,
    })
}

/// Plays a scene before a new agent, and waits until that has judged every victim.
fn play(scene: Scene, values: &'static [&'static str]) -> Result<(Harm, Figures)> {
    let mut stage = Stage::new(Setup::MANAGED.without_agent())?;
    stage.set_up(Setup { agent: Some(values), ..Setup::MANAGED })?;
    let mut run = Run::prepare(&stage, scene, Vec::new())?;
    run.begin()?;
    let harm = run.finish()?;
    for pod in run.healthy.iter().filter(|pod| !pod.is_alive()) {
        wait_for("the kubelet to report the pod's end", 60, || {
            Ok(pod.object()?.is_some_and(|it| it["status"]["phase"] != "Running"))
        })?;
    }
    drop(run);
    std::thread::sleep(std::time::Duration::from_secs(40));
    Ok((harm, figures(&stage)?))
}

#[test]
#[ignore = "needs the lab: cargo xtask matrix"]
fn a_dry_run_counts_the_evictions_that_a_live_agent_then_prevents() -> Result<()> {
    let (harm, counted) = play(Scene::Disk, &["dryRun=true"])?;
    assert_eq!(harm.healthy_lost, 3);
    assert_eq!(counted, Figures { evictions: 3, would_end: 1, ..Figures::default() });

    let live = play(Scene::Disk, &["enforceNamespaces={default}"])?;
    assert_eq!(live, (Harm::default(), Figures { ended: 1, ..Figures::default() }));
    Ok(())
}

#[test]
#[ignore = "needs the lab: cargo xtask matrix"]
fn a_dry_run_counts_an_oom_kill() -> Result<()> {
    let (harm, counted) = play(Scene::Brisk, &["dryRun=true"])?;
    assert!(harm.oom_kills > 0);
    let evictions = harm.healthy_lost;
    assert_eq!(counted, Figures { evictions, oom_kills: 1, would_end: 1, ..Figures::default() });
    Ok(())
}

#[test]
#[ignore = "needs the lab: cargo xtask matrix"]
fn outside_the_enforced_namespaces_a_victim_lives_and_is_counted_as_needless() -> Result<()> {
    let stage =
        Stage::new(Setup::with_values(&["enforceNamespaces={other}", "minMemAvailable=700Mi"]))?;
    let [drain, healthy] = stage.start([Spec::stubborn("drain"), Spec::obedient("healthy")])?;
    drain.drain()?;
    drain.run(&format!("leave {NO_PRESSURE}"))?;
    drain.await_event("GracePeriodCapDryRun", 30)?;
    assert!(drain.keeps_its_grace()?);
    drain.begin("exit")?;
    let expected = Figures { would_end: 1, needless: 1, ..Figures::default() };
    wait_for("the victim to be judged", 60, || Ok(figures(&stage)? == expected))?;
    assert!(healthy.is_unharmed()?);
    Ok(())
}
