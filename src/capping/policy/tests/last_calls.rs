//! When a pod gets the signal that it has asked for.

use super::*;

fn scene(period: u64, asks: bool) -> Scene {
    let mut scene = Scene::new(rules(&[threshold(Signal::Memory, 400, period)]));
    scene.add(healthy("web", 20));
    scene.add_modest("worker", 20).wants_a_last_call = asks;
    scene.set(Signal::Memory, 1000);
    scene
}

#[test]
fn it_comes_once_ten_seconds_before_a_foreseen_kill_and_does_not_move_the_kill() {
    let grow = |scene: &mut Scene| scene.grow(Signal::Memory, &[("worker", 20.0)], 60.0);
    let mut asking = scene(0, true);
    assert_eq!(grow(&mut asking), ["20 worker called"]);
    assert_eq!(grow(&mut asking), grow(&mut scene(0, false)));
}

#[test]
fn it_comes_before_a_soft_threshold_runs_out() {
    let mut scene = scene(30, true);
    scene.run(5.0);
    let acts = scene.take(Signal::Memory, "worker", 700.0).run(28.0);
    assert_eq!(acts, ["22 worker called", "32 worker protect until 32", "32 worker Kill"]);
}

#[test]
fn none_comes_for_one_burst_for_anothers_growth_or_in_a_dry_run() {
    let mut burst = scene(0, true);
    burst.run(20.0);
    assert_eq!(burst.grow(Signal::Memory, &[("worker", 400.0)], 0.2), NOTHING);
    assert_eq!(burst.run(30.0), NOTHING);

    assert_eq!(scene(0, true).grow(Signal::Memory, &[("web", 20.0)], 40.0), NOTHING);

    let mut dry = scene(0, true);
    dry.pod("worker").is_dry_run = true;
    assert_eq!(dry.grow(Signal::Memory, &[("worker", 20.0)], 60.0), ["30 worker protect until 30"]);
}
