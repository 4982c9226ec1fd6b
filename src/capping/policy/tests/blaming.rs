//! Question 3: growth decides who pays.

use super::*;

const MEMORY: Signal = Signal::Memory;

fn scene() -> Scene {
    let mut scene = Scene::new(rules(&[threshold(MEMORY, 100, 0)]));
    scene.set(MEMORY, 500);
    scene
}

#[test]
fn no_neighbours_size_or_priority_shields_a_drain_that_leaks() {
    let mut scene = scene();
    scene.add(healthy("large", 1500));
    scene.add_deleted("innocent", 900);
    scene.add_deleted("leaker", 10).priority = 10;
    assert_eq!(capped(scene.grow(MEMORY, &[("leaker", 20.0)], 30.0)), "leaker protect");
}

#[test]
fn a_healthy_leaker_that_goes_first_spares_every_drain_and_that_is_said_once() {
    let mut scene = scene();
    scene.add(healthy("leaker", 10));
    scene.add_modest("drain", 900);
    assert_eq!(scene.grow(MEMORY, &[("leaker", 10.0)], 48.0), NOTHING);
    assert_eq!(scene.spared, [("drain".into(), SpareReason::CauseGoesFirst)]);
}

#[test]
fn no_drain_is_spent_on_a_healthy_pod_that_leaks_past_its_request() {
    let mut scene = scene();
    scene.add(healthy("bystander", 20)).priority = -10;
    scene.add(healthy("leaker", 10));
    scene.add_modest("drain", 900);
    assert_eq!(scene.grow(MEMORY, &[("leaker", 5.0)], 90.0), NOTHING);
    assert_eq!(scene.spared, [("drain".into(), SpareReason::CannotHelp)]);
}

#[test]
fn the_kubelet_is_freed_for_a_leaker_by_as_few_drains_as_clear_the_shortage() {
    let mut scene = scene();
    scene.add(healthy("leaker", 10));
    scene.add_deleted("first", 900);
    scene.add_deleted("second", 800);
    assert_eq!(capped(scene.grow(MEMORY, &[("leaker", 5.0)], 90.0)), "first unblock");
}

#[test]
fn a_drain_goes_in_a_bystanders_place_when_its_replacement_grows() {
    let mut scene = scene();
    scene.add(healthy("bystander", 20));
    scene.add(healthy("replacement", 0)).memory_request = 900 * MI;
    scene.add_modest("drain", 900);
    assert_eq!(capped(scene.grow(MEMORY, &[("replacement", 100.0)], 9.0)), "drain protect");
}

#[test]
fn a_drain_that_would_buy_only_a_moment_is_spared() {
    let mut scene = scene();
    scene.add(healthy("bystander", 20));
    scene.add_modest("drain", 200);
    assert_eq!(scene.grow(MEMORY, &[("daemon", 100.0)], 4.5), NOTHING);
    assert_eq!(scene.spared, [("drain".into(), SpareReason::CannotHelp)]);
}

#[test]
fn a_heap_that_rises_and_falls_does_not_hide_a_slow_leak() {
    let mut scene = scene();
    scene.add(healthy("heap", 100));
    scene.add_modest("leaker", 100);
    let steps = (0..40).find_map(|_| {
        let steps = scene.grow(MEMORY, &[("heap", 50.0), ("leaker", 2.0)], 4.0);
        scene.take(MEMORY, "heap", -200.0);
        (!steps.is_empty()).then_some(steps)
    });
    assert_eq!(capped(steps.unwrap()), "leaker protect");
}

#[test]
fn size_decides_only_where_nothing_has_grown() {
    for (healthy_mi, expected) in [(600, ""), (200, "drain protect")] {
        let mut scene = scene();
        scene.add(healthy("first", healthy_mi));
        scene.add_modest("drain", 300);
        assert_eq!(capped(scene.set(MEMORY, 50).run(60.0)), expected);
    }
}

#[test]
fn a_small_drain_is_not_ended_for_a_tmpfs_that_a_sleep_hook_holds() {
    let mut scene = scene();
    scene.add(healthy("bystander", 20));
    scene.add_deleted("small", 32);
    let sleeps_until = Some(scene.now + seconds(600.0));
    scene.add_deleted("culprit", 0).termination.as_mut().unwrap().sleeps_until = sleeps_until;
    scene.set(MEMORY, 900).run(1.0);
    scene.pod("culprit").tmpfs = 880 * MI;
    assert_eq!(capped(scene.take(MEMORY, "culprit", 880.0).run(1.0)), "culprit unblock");
    scene.pod("culprit").has_processes = Some(false);
    assert_eq!(capped(scene.run(500.0)), "");
}

#[test]
fn disk_that_no_pod_accounts_for_ends_a_drain_only_if_no_drain_can_be_hiding_it() {
    for (deleted_files, expected) in [(None, ""), (Some(Usage::new()), "innocent protect")] {
        let mut scene = Scene::new(rules(&[threshold(DISK, 400, 0)]));
        scene.add(healthy("web", 20));
        scene.add_modest("innocent", 300).deleted_files = Some(Usage::new());
        scene.add_modest("hider", 0).deleted_files = deleted_files;
        scene.set(DISK, 1200).run(10.0);
        assert_eq!(capped(scene.take(DISK, "nobody", 900.0).run(60.0)), expected);
    }
}

#[test]
fn a_small_drain_is_not_blamed_for_a_disk_that_was_full_from_the_start() {
    let mut scene = Scene::new(rules(&[threshold(DISK, 400, 0)]));
    scene.add(healthy("web", 1));
    scene.add_modest("innocent", 20);
    assert_eq!(scene.set(DISK, 300).run(60.0), NOTHING);
    assert_eq!(scene.spared, [("innocent".into(), SpareReason::Unexplained)]);
}

#[test]
fn deleted_files_earn_their_holder_the_blame_and_no_place_in_the_ranking() {
    let mut scene = Scene::new(rules(&[threshold(DISK, 400, 0)]));
    scene.add(healthy("web", 20));
    scene.add_deleted("hider", 0);
    scene.set(DISK, 1200).run(10.0);
    scene.take(DISK, "hider", 900.0).pod("hider").deleted_files =
        Some([(DISK.resource(), 900 * MI)].into());
    assert_eq!(capped(scene.run(5.0)), "hider protect");
}
