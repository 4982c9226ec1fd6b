//! A stateful or reserved drain is treated no worse than the kubelet treats a running pod.

use super::*;

fn scene(threshold: Threshold, heads_the_ranking: bool) -> Scene {
    let mut scene = Scene::new(rules(&[threshold]));
    scene.add(healthy("web", 20));
    let database = match heads_the_ranking {
        true => scene.add_deleted("database", 300),
        false => scene.add_modest("database", 300),
    };
    database.is_stateful = true;
    scene.set(threshold.signal, 600);
    scene
}

#[test]
fn behind_a_healthy_pod_it_is_spared_even_as_the_cause() {
    for signal in [Signal::Memory, DISK] {
        let mut scene = scene(threshold(signal, 400, 0), false);
        assert_eq!(scene.grow(signal, &[("database", 5.0)], 100.0), NOTHING);
        assert_eq!(
            scene.impasses,
            [[("database".into(), Obstacle::Spared(SpareReason::Stateful))]]
        );
    }
}

#[test]
fn at_the_head_it_goes_a_look_after_the_threshold_is_met() {
    let mut scene = scene(threshold(Signal::Memory, 400, 0), true);
    assert_eq!(capped(scene.grow(Signal::Memory, &[("database", 20.0)], 30.0)), "database unblock");
    assert_eq!(scene.available(Signal::Memory), 199);
}

#[test]
fn under_a_soft_threshold_it_gets_the_period_and_the_cap() {
    let mut scene = scene(threshold(Signal::Memory, 400, 10), true);
    assert_eq!(scene.set(Signal::Memory, 300).run(11.0), ["10 database unblock until 15"]);
}

#[test]
fn on_disk_the_kubelet_first_gets_to_remove_images() {
    let mut scene = scene(threshold(DISK, 400, 60), true);
    assert_eq!(scene.set(DISK, 300).run(81.0), ["80 database unblock until 85"]);
}

#[test]
fn the_agents_own_threshold_never_ends_it_and_its_storage_limit_does() {
    let mut scene = scene(threshold(Signal::MemAvailable, 400, 0), true);
    assert_eq!(scene.grow(Signal::MemAvailable, &[("database", 20.0)], 25.0), NOTHING);
    scene.pod("database").storage = over_its_limit();
    assert_eq!(capped(scene.run(1.0)), "database limit");
}

#[test]
fn a_reserved_drain_is_spared_as_the_cause_until_it_is_force_deleted() {
    for signal in [Signal::Memory, DISK] {
        let mut scene = scene(threshold(signal, 400, 0), false);
        let drain = scene.pod("database");
        (drain.is_stateful, drain.has_reserved_memory) = (false, true);
        drain.reserved_storage = Some(CAPACITY);
        assert_eq!(scene.grow(signal, &[("database", 5.0)], 60.0), NOTHING);
        assert_eq!(scene.spared, [("database".into(), SpareReason::Reserved)]);

        scene.pod("database").termination.as_mut().unwrap().removed = true;
        assert_eq!(capped(scene.run(1.0)), "database protect");
    }
}

#[test]
fn a_drain_is_reserved_only_for_what_its_limit_holds_back() {
    // On disk it passes its limit unseen, as in a hostPath.
    for (signal, has_reserved_memory, storage) in
        [(Signal::Memory, false, Some(CAPACITY)), (DISK, true, None), (DISK, true, Some(310 * MI))]
    {
        let mut scene = scene(threshold(signal, 400, 0), false);
        let drain = scene.pod("database");
        (drain.is_stateful, drain.has_reserved_memory) = (false, has_reserved_memory);
        drain.reserved_storage = storage;
        assert_eq!(capped(scene.grow(signal, &[("database", 5.0)], 60.0)), "database protect");
    }
}
