//! What the kernel can take back is taken before anyone is ended.

use super::*;

const MEMORY: Signal = Signal::Memory;

/// `uid` has read a file twice, which takes 900 MiB off the signal.
fn cached_by(uid: &str, rules: Rules) -> Scene {
    let mut scene = Scene::new(rules);
    scene.add(healthy("bystander", 20));
    scene.add(healthy("reader", 10)).memory_request = CAPACITY;
    scene.add_modest("drain", 600);
    scene.set(MEMORY, 1200).run(1.0);
    scene.take(MEMORY, uid, 900.0).pod(uid).page_cache = 900 * MI;
    scene
        .readings
        .set(MEMORY, Some(Reading { cache: 900 * MI, ..Reading::new(300 * MI, CAPACITY) }));
    scene
}

#[test]
fn a_healthy_pods_cache_ends_nobody_and_is_not_squeezed() {
    for (period, request) in [(0, 0), (0, CAPACITY), (10, 0), (10, CAPACITY)] {
        let mut scene = cached_by("reader", rules(&[threshold(MEMORY, 500, period)]));
        scene.pod("drain").memory_request = request;
        assert_eq!(scene.run(300.0), NOTHING);
        assert_eq!(scene.spared, [("drain".into(), SpareReason::KernelMakesRoom)]);
        assert!(scene.squeezed.is_empty() && scene.impasses.is_empty());
    }
}

#[test]
fn a_drain_whose_cache_goes_lives_on() {
    let mut scene = cached_by("drain", rules(&[threshold(MEMORY, 500, 0)]));
    assert_eq!((scene.run(0.9), &scene.squeezed), (vec![], &vec!["drain".to_owned()]));
    scene.take(MEMORY, "drain", -900.0).pod("drain").page_cache = 0;
    assert_eq!(scene.set(MEMORY, 1200).run(300.0), NOTHING);
}

#[test]
fn cache_that_stays_is_its_drains_working_set_unless_the_kubelet_merely_hangs() {
    for (request, expected) in [(CAPACITY, &["4 drain protect until 4"][..]), (0, &[])] {
        let mut scene = cached_by("drain", rules(&[threshold(MEMORY, 500, 0)]));
        scene.pod("drain").memory_request = request;
        assert_eq!(Vec::from_iter(scene.run(300.0).iter().take(1)), Vec::from_iter(expected));
    }
}

#[test]
fn cache_that_a_squeeze_had_to_leave_is_not_waited_for() {
    for (stays, expected) in [(900, "drain protect"), (0, "")] {
        let mut scene = cached_by("drain", rules(&[threshold(MEMORY, 500, 0)]));
        scene.pod("drain").memory_request = CAPACITY;
        assert_eq!(scene.run(0.2), NOTHING);
        scene.policy.note_squeeze("drain", stays * MI, scene.now);
        assert_eq!(capped(scene.run(2.0)), expected);
    }
}

#[test]
fn a_dry_run_squeezes_nothing() {
    let mut scene =
        cached_by("drain", Rules { dry_run: true, ..rules(&[threshold(MEMORY, 500, 0)]) });
    scene.run(10.0);
    assert_eq!(scene.squeezed, NOTHING);
}

#[test]
fn anothers_cache_does_not_shield_a_growing_drain() {
    for (request, expected) in [(CAPACITY, "drain protect"), (0, "drain unblock")] {
        let mut scene = cached_by("reader", rules(&[threshold(MEMORY, 100, 0)]));
        scene.pod("drain").memory_request = request;
        assert_eq!(scene.run(20.0), NOTHING);
        assert_eq!(capped(scene.grow(MEMORY, &[("drain", 5.0)], 50.0)), expected);
    }
}

#[test]
fn cache_that_comes_back_is_not_blamed_on_a_drain_that_grew_before_it() {
    for request in [0, CAPACITY] {
        let mut scene = cached_by("reader", rules(&[threshold(MEMORY, 500, 10)]));
        scene.pod("drain").memory_request = request;
        let cache = |scene: &mut Scene, mi: u64, available: u64| {
            scene.pod("reader").page_cache = mi * MI;
            scene.pod("reader").usage.insert(Resource::Memory, (10 + mi) * MI);
            let reading = Reading { cache: mi * MI, ..Reading::new(available * MI, CAPACITY) };
            scene.readings.set(MEMORY, Some(reading));
        };
        scene.run(5.0);
        cache(&mut scene, 0, 1200);
        scene.run(30.0);
        scene.take(MEMORY, "drain", 200.0).run(3.0);
        cache(&mut scene, 620, 380);
        assert_eq!(scene.run(200.0), NOTHING, "with a request of {request}");
    }
}

#[test]
fn finding_that_pods_may_use_no_swap_is_no_fall() {
    let mut scene = Scene::new(rules(&[threshold(Signal::MemAvailable, 100, 0)]));
    scene.add_deleted("drain", 900);
    let reading = Reading { swap: 15_000 * MI, ..Reading::new(200 * MI, CAPACITY) };
    scene.readings.set(Signal::MemAvailable, Some(reading));
    scene.run(0.1);
    assert_eq!(scene.set(Signal::MemAvailable, 200).run(5.0), NOTHING);
}

#[test]
fn swap_that_pods_may_use_counts_for_the_agents_own_threshold() {
    for (swap, expected) in [(1000, ""), (0, "drain unblock")] {
        let mut scene = Scene::new(rules(&[threshold(Signal::MemAvailable, 100, 0)]));
        scene.add_deleted("drain", 100);
        let reading = Reading { swap: swap * MI, ..Reading::new(500 * MI, CAPACITY) };
        scene.readings.set(Signal::MemAvailable, Some(reading));
        assert_eq!(capped(scene.grow(Signal::MemAvailable, &[("drain", 100.0)], 4.8)), expected);
    }
}

#[test]
fn ahead_of_a_threshold_only_a_drain_that_would_be_ended_for_its_growth_is_squeezed() {
    for (grower, is_stateful, is_squeezed) in
        [("drain", false, true), ("drain", true, false), ("heap", false, false)]
    {
        let mut scene = Scene::new(rules(&[threshold(MEMORY, 100, 0)]));
        scene.add(healthy("heap", 20));
        let drain = scene.add_modest("drain", 600);
        (drain.page_cache, drain.is_stateful) = (200 * MI, is_stateful);
        assert_eq!(scene.set(MEMORY, 600).grow(MEMORY, &[(grower, 50.0)], 9.0), NOTHING);
        assert_eq!(!scene.squeezed.is_empty(), is_squeezed, "{grower} {is_stateful}");

        scene.take(MEMORY, "heap", 60.0).run(1.5);
        assert!(!scene.squeezed.is_empty(), "the threshold is met");
    }
}

#[test]
fn cache_that_a_steady_drain_reads_again_does_not_make_it_the_cause() {
    let mut scene = Scene::new(rules(&[threshold(MEMORY, 100, 0)]));
    scene.add(healthy("web", 20));
    scene.add_modest("drain", 600);
    // The drain's cache and what is available, in MiB, and for how long.
    for (cache, available, time) in
        [(200, 500, 10.0), (200, 50, 1.0), (0, 250, 40.0), (200, 50, 60.0)]
    {
        scene.pod("drain").page_cache = cache * MI;
        scene.pod("drain").usage.insert(Resource::Memory, (400 + cache) * MI);
        let reading = Reading { cache: cache * MI, ..Reading::new(available * MI, CAPACITY) };
        scene.readings.set(MEMORY, Some(reading));
        assert_eq!(scene.run(time), NOTHING);
    }
}
