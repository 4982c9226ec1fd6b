//! Growth and the ranking say who pays.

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
    assert_eq!(scene.spared, [("drain".into(), SpareReason::NotTheCause)]);
}

#[test]
fn a_healthy_leaker_that_outgrows_each_drain_spares_them_all() {
    for (leak, expected) in [(2.5, ""), (0.0, "c protect")] {
        let mut scene = scene();
        scene.add(healthy("leaker", 200));
        for (uid, mi) in [("a", 10), ("b", 20), ("c", 30)] {
            scene.add_modest(uid, mi);
        }
        let growers = [("leaker", leak), ("a", 2.0), ("b", 2.0), ("c", 2.0)];
        assert_eq!(capped(scene.grow(MEMORY, &growers, 67.0)), expected);
    }
}

#[test]
fn a_drain_that_grows_a_little_does_not_go_early_for_anothers_growth() {
    let mut scene = scene();
    scene.add(healthy("web", 20));
    scene.add(healthy("neighbour", 0)).memory_request = CAPACITY;
    scene.add_modest("drain", 900);
    assert_eq!(scene.grow(MEMORY, &[("neighbour", 7.0), ("drain", 3.0)], 39.5), NOTHING);
    assert_eq!(scene.run(200.0), NOTHING);
}

#[test]
fn an_old_peak_hides_nothing() {
    let mut scene = scene();
    scene.add(healthy("web", 20));
    scene.add_modest("drain", 900);
    scene.run(10.0);
    scene.pod("drain").usage.insert(Resource::Memory, 10 * MI);
    scene.run(30.0);
    assert_eq!(capped(scene.grow(MEMORY, &[("drain", 50.0)], 7.9)), "drain protect");
}

#[test]
fn the_kubelet_is_freed_for_a_leaker_by_as_few_drains_as_clear_the_shortage() {
    let mut scene = scene();
    scene.add(healthy("leaker", 10));
    scene.add_deleted("first", 900);
    scene.add_deleted("second", 800);
    assert_eq!(capped(scene.grow(MEMORY, &[("leaker", 5.0)], 95.0)), "first unblock");
    assert_eq!(capped(scene.run(10.0)), "");
}

#[test]
fn a_heap_that_rises_and_falls_does_not_hide_a_slow_leak() {
    let mut scene = scene();
    scene.add(healthy("heap", 100));
    scene.add_modest("leaker", 100);
    let acts = (0..40).find_map(|_| {
        let acts = scene.grow(MEMORY, &[("heap", 50.0), ("leaker", 2.0)], 4.0);
        scene.take(MEMORY, "heap", -200.0);
        (!acts.is_empty()).then_some(acts)
    });
    assert_eq!(capped(acts.unwrap()), "leaker protect");
}

#[test]
fn a_small_drain_is_not_ended_for_a_tmpfs_that_a_sleep_hook_holds() {
    let mut scene = scene();
    scene.add(healthy("bystander", 20));
    scene.add_deleted("small", 0);
    let sleeps_until = Some(scene.now + seconds(600.0));
    scene.add_deleted("culprit", 0).termination.as_mut().unwrap().sleeps_until = sleeps_until;
    scene.set(MEMORY, 932).run(1.0);
    // Once the culprit has exited, this is the only growth of a pod that runs.
    scene.take(MEMORY, "small", 32.0).run(1.0);
    scene.pod("culprit").tmpfs = 880 * MI;
    assert_eq!(capped(scene.take(MEMORY, "culprit", 880.0).run(1.0)), "culprit unblock");
    scene.pod("culprit").has_processes = Some(false);
    assert_eq!(capped(scene.run(500.0)), "");
    // When the sleep ends, the kubelet needs a few seconds to remove the tmpfs.
    assert_eq!(capped(scene.run(107.0)), "");
}

#[test]
fn a_small_drain_is_not_blamed_for_a_disk_that_was_full_from_the_start() {
    let mut scene = Scene::new(rules(&[threshold(DISK, 400, 0)]));
    scene.add(healthy("web", 1));
    scene.add_modest("innocent", 20);
    assert_eq!(scene.set(DISK, 300).run(60.0), NOTHING);
    assert_eq!(scene.spared, [("innocent".into(), SpareReason::NotTheCause)]);
}

#[test]
fn deleted_files_earn_their_holder_the_blame_and_no_place_in_the_ranking() {
    let mut scene = Scene::new(rules(&[threshold(DISK, 400, 0)]));
    scene.add(healthy("web", 20));
    scene.add_deleted("hider", 0);
    scene.set(DISK, 1200).run(10.0);
    scene.take(DISK, "hider", 900.0).pod("hider").unseen = [(DISK.resource(), 900 * MI)].into();
    assert_eq!(capped(scene.run(5.0)), "hider protect");
}

#[test]
fn what_many_processors_charge_ahead_is_no_growth() {
    const SIGNAL: Signal = Signal::AllocatableMemory;
    // An idle drain's threads have run on 64 processors, which takes the node just past its threshold.
    for (error, expected) in [(16 * MI, ""), (0, "drain protect")] {
        let mut scene =
            Scene::new(Rules { stand_ins: false, ..rules(&[threshold(SIGNAL, 400, 0)]) });
        scene.add(healthy("bystander", 20));
        scene.add_modest("drain", 100);
        scene.readings.set(SIGNAL, Some(Reading { error, ..Reading::new(410 * MI, CAPACITY) }));
        assert_eq!(scene.run(30.0), NOTHING);
        assert_eq!(capped(scene.take(SIGNAL, "drain", 15.5).run(5.0)), expected);
    }
}

#[test]
fn a_drain_that_is_deleted_under_standing_pressure_is_not_its_cause_for_a_small_flush() {
    for (flush, expected) in [(30.0, ""), (150.0, "drain protect")] {
        let mut scene = Scene::new(rules(&[threshold(MEMORY, 500, 0)]));
        scene.add(healthy("web", 20));
        scene.add_modest("drain", 100);
        scene.set(MEMORY, 400).run(20.0);
        assert_eq!(capped(scene.take(MEMORY, "drain", flush).run(5.0)), expected);
    }
}

fn cause_of_a_kill(scene: &mut Scene) -> Cause {
    assert_eq!(capped(scene.run(11.0)), "drain unblock");
    scene.policy.victim("drain").unwrap().1.blame().unwrap().cause.clone()
}

#[test]
fn a_pod_that_has_just_started_is_named_for_what_it_holds() {
    for (was_seen_starting, cause) in [(true, Cause::Pod("new".into())), (false, Cause::Daemons)] {
        let mut scene = scene();
        scene.add_deleted("drain", 900);
        scene.run(10.0);
        scene.add(healthy("new", 450)).was_seen_starting = was_seen_starting;
        assert_eq!(cause_of_a_kill(scene.set(MEMORY, 50)), cause);
    }
}

#[test]
fn what_changed_while_no_pod_was_measured_is_nobodys_growth() {
    let mut scene = scene();
    scene.add(healthy("web", 20));
    scene.set(MEMORY, 3000).run(60.0);
    // So slowly that no threshold is ever near.
    for _ in 0..100 {
        scene.now += seconds(20.0);
        scene.take(MEMORY, "", 25.0);
        scene.policy.observe(scene.readings, scene.now);
    }
    scene.add(healthy("started", 2500)).memory_request = CAPACITY;
    scene.add_modest("drain", 100);
    assert_eq!(capped(scene.grow(MEMORY, &[("drain", 100.0)], 5.0)), "drain protect");
}

#[test]
fn a_drain_that_grew_a_minute_ago_is_not_the_cause_of_a_slow_leak_since() {
    let mut scene = scene();
    scene.add(healthy("leaker", 10));
    scene.add_modest("drain", 100);
    assert_eq!(scene.grow(MEMORY, &[("drain", 34.0)], 10.0), NOTHING);
    assert_eq!(scene.grow(MEMORY, &[("leaker", 1.0)], 80.0), NOTHING);
    assert!(scene.available(MEMORY) < 100);
}

#[test]
fn a_drain_that_grows_a_little_once_the_threshold_is_met_does_not_take_the_blame_for_that() {
    let mut scene = scene();
    scene.add(healthy("web", 20));
    scene.add_modest("drain", 100);
    scene.run(10.0);
    scene.take(MEMORY, "daemon", 410.0).run(60.0);
    assert_eq!(scene.take(MEMORY, "drain", 45.0).run(30.0), NOTHING);
}

#[test]
fn a_build_is_a_cause_and_earns_credit_only_on_the_signals_that_count_it() {
    for (signal, expected) in
        [(Signal::Memory, "runner protect"), (Signal::AllocatableMemory, "leaker protect")]
    {
        let mut scene = Scene::new(rules(&[threshold(signal, 400, 0)]));
        scene.add(healthy("web", 20));
        scene.add_modest("leaker", 20);
        scene.add_modest("runner", 1).outside_memory = Some(0);
        scene.set(signal, 450).run(10.0);
        scene.take(signal, "leaker", 100.0).pod("runner").outside_memory = Some(900 * MI);
        assert_eq!(capped(scene.run(5.0)), expected);
    }
}

#[test]
fn a_deleted_file_that_was_there_before_it_could_be_seen_is_no_growth() {
    let mut scene = Scene::new(rules(&[threshold(DISK, 400, 0)]));
    scene.add(healthy("web", 20));
    scene.add_modest("drain", 0);
    scene.set(DISK, 450).run(10.0);
    let drain = scene.take(DISK, "a daemon", 100.0).pod("drain");
    drain.usage.insert(DISK.resource(), 900 * MI);
    drain.found.insert(DISK.resource(), 900 * MI);
    assert_eq!(scene.run(5.0), NOTHING);
}
