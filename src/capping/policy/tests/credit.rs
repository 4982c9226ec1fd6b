//! One shortfall never takes two pods, and a victim that fails to help is given up on.

use super::*;

/// `big` covers the shortfall and has just been killed, at second 0. `small` would be next.
fn after_first_kill(signal: Signal) -> Scene {
    let rules = Rules { disk_reclaim_wait: Duration::ZERO, ..rules(&[threshold(signal, 500, 0)]) };
    let mut scene = Scene::new(rules);
    scene.add_deleted("big", 900);
    scene.add_deleted("small", 250);
    scene.set(signal, 300).run(10.0);
    scene.start = scene.now;
    assert_eq!(scene.run(0.05), ["0 big unblock until 0", "0 big Kill"]);
    scene
}

#[test]
fn a_signal_that_trails_the_release_takes_nobody_else() {
    let mut scene = after_first_kill(Signal::Memory);
    *scene.pod("big") =
        MeasuredPod { has_processes: Some(false), usage: Usage::new(), ..scene.pod("big").clone() };
    assert_eq!(scene.run(0.4), ["0 big Exited"]);
    assert_eq!(scene.set(Signal::Memory, 1200).run(0.05), NOTHING);
    // New pressure, however soon, is not hidden by the old release.
    assert_eq!(scene.take(Signal::Memory, "small", 750.0).run(0.05)[1], "1 small Kill");
}

#[test]
fn a_victim_that_does_not_die_is_reported_once_and_no_longer_counted_on() {
    let mut scene = after_first_kill(Signal::Memory);
    let acts = scene.take(Signal::Memory, "small", 200.0).run(20.0);
    assert_eq!(acts, ["15 small unblock until 15", "15 big DidNotDie", "15 small Kill"]);
}

#[test]
fn disk_is_awaited_until_the_kubelet_should_have_torn_the_pod_down() {
    let mut scene = after_first_kill(DISK);
    scene.pod("big").has_processes = Some(false);
    assert_eq!(scene.run(59.0), ["0 big Exited"]);
    assert_eq!(
        scene.run(3.0),
        ["60 small unblock until 60", "60 big DidNotRelease", "60 small Kill"]
    );
}

#[test]
fn the_next_victim_goes_at_once_if_the_last_is_not_enough() {
    for (available, next) in [(349, "second unblock"), (350, "")] {
        let mut scene = Scene::new(rules(&[threshold(Signal::Memory, 500, 0)]));
        scene.add_deleted("first", 150);
        scene.add_deleted("second", 100);
        assert_eq!(capped(scene.set(Signal::Memory, available).run(10.05)), "first unblock");
        scene.pod("first").has_processes = Some(false);
        assert_eq!(capped(scene.run(0.3)), next);
    }
}

#[test]
fn disk_behind_a_pending_sleep_hook_is_not_counted_on() {
    let mut scene = after_first_kill(DISK);
    let sleeps_until = Some(scene.now + seconds(600.0));
    scene.pod("big").termination.as_mut().unwrap().sleeps_until = sleeps_until;
    scene.run(10.0);
    assert_eq!(capped(scene.grow(DISK, &[("small", 50.0)], 5.0)), "small unblock");
}

#[test]
fn an_evicted_pods_files_are_counted_on_and_a_finished_pods_are_not() {
    for (will_be_torn_down, expected) in [(true, ""), (false, "drain unblock")] {
        let mut scene = Scene::new(rules(&[threshold(DISK, 500, 0)]));
        scene.add(healthy("hog", 900));
        scene.add_deleted("drain", 300);
        assert_eq!(scene.set(DISK, 300).run(30.0), NOTHING);
        let hog = scene.pod("hog");
        (hog.has_processes, hog.is_finished) = (Some(false), true);
        hog.will_be_torn_down = will_be_torn_down;
        assert_eq!(capped(scene.run(30.0)), expected);
    }
}

#[test]
fn a_dry_runs_victim_earns_no_credit() {
    let mut scene = Scene::new(rules(&[threshold(Signal::Memory, 400, 0)]));
    let watched = scene.add_deleted("watched", 900);
    (watched.is_dry_run, watched.storage) = (true, over_its_limit());
    scene.add_deleted("enforced", 20);
    assert_eq!(scene.set(Signal::Memory, 600).run(5.0), ["0 watched limit until 0"]);
    assert_eq!(capped(scene.grow(Signal::Memory, &[("enforced", 20.0)], 9.9)), "enforced unblock");
}

#[test]
fn a_dry_run_names_the_one_victim_and_signals_nothing() {
    let rules = Rules { dry_run: true, ..rules(&[threshold(Signal::Memory, 500, 0)]) };
    let mut scene = Scene::new(rules);
    scene.add_deleted("big", 900);
    scene.add_deleted("small", 250);
    assert_eq!(scene.set(Signal::Memory, 300).run(120.0), ["10 big unblock until 10"]);
}

#[test]
fn a_victim_that_cannot_be_signalled_is_soon_not_counted_on() {
    for (has_failed, next) in [(true, "second unblock"), (false, "")] {
        let mut scene = Scene::new(rules(&[threshold(Signal::Memory, 400, 0)]));
        scene.add_deleted("first", 900);
        scene.add_deleted("second", 300);
        assert_eq!(capped(scene.set(Signal::Memory, 300).run(10.05)), "first unblock");
        scene.take(Signal::Memory, "second", 200.0);
        scene.policy.note_signal("first", has_failed, scene.now);
        assert_eq!(capped(scene.run(1.0)), "");
        scene.policy.note_signal("first", has_failed, scene.now);
        assert_eq!(capped(scene.run(2.0)), next);
    }
}
