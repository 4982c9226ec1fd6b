//! How often the agent looks.

use super::*;

const FAR: u64 = 64 << 10;

/// One drain and one healthy pod, with this many MiB above a hard threshold of 100 MiB.
fn scene(signal: Signal, room: u64) -> Scene {
    let mut scene = Scene::new(rules(&[threshold(signal, 100, 0)]));
    scene.add(healthy("neighbour", 20));
    scene.add_modest("drain", 10);
    scene.readings.set(signal, Some(Reading::new((100 + room) * MI, 2 * FAR * MI)));
    scene.run(1.0);
    scene
}

fn seconds_between_decisions(scene: &Scene) -> f64 {
    scene.policy.pace().decision_interval(scene.now).unwrap().as_secs_f64()
}

#[test]
fn sampling_quickens_as_headroom_shrinks() {
    let mut scene = Scene::new(super::timing::soft_memory());
    let interval = |scene: &mut Scene, available| {
        scene.set(Signal::MemAvailable, available).run(100.0);
        scene.run(0.001);
        (scene.policy.next_wake(scene.now) - scene.now).as_millis()
    };
    assert_eq!([20_000, 120].map(|mi| interval(&mut scene, mi)), [5000, 1000]);
    scene.add_deleted("drainer", 1);
    assert_eq!([20_000, 1636, 120].map(|mi| interval(&mut scene, mi)), [1000, 100, 10]);
    scene.pod("drainer").has_processes = Some(false);
    assert_eq!(interval(&mut scene, 120), 1000, "a pod that only a finalizer holds costs nothing");
}

#[test]
fn it_is_urgent_only_with_a_drain_that_is_close_to_a_threshold() {
    let is_urgent = |has_a_drain, available| {
        let mut scene = Scene::new(rules(&[threshold(Signal::Memory, 100, 0)]));
        scene.add(healthy("bystander", 20));
        if has_a_drain {
            scene.add_deleted("drain", 10);
        }
        scene.set(Signal::Memory, available).run(1.0);
        scene.policy.pace().is_urgent(scene.now)
    };
    assert!(is_urgent(true, 600));
    assert!(!is_urgent(true, 3000));
    assert!(!is_urgent(false, 50));
}

#[test]
fn pods_are_measured_seldom_only_with_much_room_no_fall_and_no_deadline() {
    assert_eq!(seconds_between_decisions(&scene(Signal::Memory, 1000)), 5.0);
    let mut scene = scene(Signal::Memory, 4000);
    assert_eq!(seconds_between_decisions(&scene), 30.0);
    for (rate, expected) in [(1.0, 30.0), (30.0, 5.0), (120.0, 1.0), (0.0, 1.0), (0.0, 1.0)] {
        assert_eq!(scene.grow(Signal::Memory, &[("neighbour", rate)], 15.0), NOTHING);
        assert_eq!(seconds_between_decisions(&scene), expected, "{rate}");
    }
    scene.run(60.0);
    assert_eq!(seconds_between_decisions(&scene), 30.0);
    let recorded_deadline = Some(scene.now + seconds(100.0));
    scene.pod("drain").termination =
        Some(Termination { recorded_deadline, ..termination(scene.now) });
    scene.run(1.0);
    assert_eq!(seconds_between_decisions(&scene), 5.0);
}

#[test]
fn files_are_walked_as_often_as_the_distance_calls_for() {
    let interval = |it: &Scene| it.policy.pace().on_disk(it.now).walk_interval.as_secs_f64();
    assert_eq!([FAR, 3000].map(|room| interval(&scene(DISK, room))), [5.0, 1.0]);
    for (rate, expected) in [(1.0, 5.0), (100.0, 1.0), (400.0, 0.4)] {
        let mut scene = scene(DISK, 15_000);
        assert_eq!(scene.grow(DISK, &[("neighbour", rate)], 20.0), NOTHING);
        assert_eq!(interval(&scene), expected, "{rate}");
    }
}

#[test]
fn a_sudden_fill_from_far_away_is_blamed_on_its_maker_before_the_threshold() {
    for quiet in [60.0, 66.0, 89.0] {
        for (grower, expected) in [("drain", "drain protect"), ("neighbour", "")] {
            let mut scene = scene(Signal::Memory, 4000);
            scene.run(quiet);
            assert_eq!(capped(scene.grow(Signal::Memory, &[(grower, 4000.0)], 1.0)), expected);
        }
    }
}

#[test]
fn rare_measurements_do_not_let_an_old_peak_hide_a_healthy_pods_growth() {
    let mut scene = scene(Signal::Memory, 6000);
    // Each trade leaves the signal as it was, so the measurements stay rare.
    let trade = |scene: &mut Scene, mi: f64| {
        scene.take(Signal::Memory, "neighbour", mi).take(Signal::Memory, "a daemon", -mi).run(45.0)
    };
    trade(&mut scene, 6000.0);
    trade(&mut scene, -6000.0);
    let growers = [("neighbour", 2900.0), ("drain", 100.0)];
    assert_eq!(scene.grow(Signal::Memory, &growers, 2.1), NOTHING);
}
