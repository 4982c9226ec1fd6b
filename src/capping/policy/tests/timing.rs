//! When each rule acts.

use super::*;

pub fn soft_memory() -> Rules {
    rules(&[threshold(Signal::Memory, 500, 10), threshold(Signal::MemAvailable, 100, 0)])
}

/// A drainer that stays within its request, behind a healthy pod that does not.
fn bystander_scene(rules: Rules) -> Scene {
    let mut scene = Scene::new(rules);
    scene.add(healthy("bystander", 20));
    scene.add_modest("drainer", 900);
    scene
}

#[test]
fn unblock_waits_out_the_soft_period_and_then_the_cap() {
    let mut scene = Scene::new(soft_memory());
    scene.add_deleted("hog", 900);
    assert_eq!(scene.set(Signal::Memory, 500).run(100.0), NOTHING);
    assert_eq!(scene.set(Signal::Memory, 499).run(11.0), ["110 hog unblock until 115"]);
    // The deadline stands although the pressure has passed.
    assert_eq!(scene.set(Signal::Memory, 900).run(5.0), ["115 hog Kill"]);
}

#[test]
fn protect_leads_the_kubelet_and_counts_time_served() {
    for (cap, at) in [(5.0, 8), (9.0, 9)] {
        let mut scene = bystander_scene(Rules { cap: Some(seconds(cap)), ..soft_memory() });
        scene.set(Signal::Memory, 600).run(1.0);
        assert_eq!(
            scene.take(Signal::Memory, "drainer", 300.0).run(9.0),
            [format!("{at} drainer protect until {at}"), format!("{at} drainer Kill")]
        );
    }
}

#[test]
fn the_lead_is_at_most_half_the_period() {
    for (signal, period, at) in [(Signal::Memory, 4, 2), (DISK, 60, 45), (DISK, 26, 13)] {
        let mut scene = bystander_scene(Rules {
            cap: Some(Duration::ZERO),
            ..rules(&[threshold(signal, 500, period)])
        });
        scene.set(signal, 600).run(10.0);
        let first = scene.take(signal, "drainer", 300.0).run(50.0).remove(0);
        assert!(
            first.starts_with(&format!("{} drainer protect", 10 + at)),
            "{signal} {period}: {first}"
        );
    }
}

#[test]
fn a_soft_timer_runs_without_a_candidate_and_survives_only_a_short_recovery() {
    for (recovery, expected) in [(3.0, "23 hog unblock until 28"), (7.0, "37 hog unblock until 42")]
    {
        let mut scene = Scene::new(soft_memory());
        scene.set(Signal::Memory, 400).run(20.0);
        scene.set(Signal::Memory, 600).run(recovery);
        scene.add_deleted("hog", 900);
        assert_eq!(scene.set(Signal::Memory, 400).run(11.0)[0], expected);
    }
}

#[test]
fn brief_dips_do_not_add_up() {
    for every in [3.0, 5.0, 8.0, 10.0] {
        let mut scene = Scene::new(rules(&[threshold(Signal::Memory, 500, 20)]));
        scene.add_deleted("head", 900);
        for _ in 0..30 {
            assert_eq!(scene.set(Signal::Memory, 400).run(0.7), NOTHING, "every {every} s");
            scene.set(Signal::Memory, 600).run(every - 0.7);
        }
    }
}

#[test]
fn a_deadline_ends_with_the_proof_that_the_pod_is_terminating() {
    for returns in [false, true] {
        let mut scene = Scene::new(soft_memory());
        scene.add_deleted("job", 900);
        assert_eq!(scene.set(Signal::Memory, 400).run(11.0), ["10 job unblock until 15"]);
        scene.pod("job").termination = returns.then(|| termination(scene.now));
        assert_eq!(scene.set(Signal::Memory, 900).run(60.0), NOTHING);
        scene.pod("job").termination = Some(termination(scene.now));
        assert_eq!(scene.run(60.0), NOTHING);
    }
}

#[test]
fn a_hard_threshold_overtakes_a_soft_deadline() {
    let mut scene = Scene::new(soft_memory());
    scene.add_deleted("hog", 900).may_lack_sigterm = true;
    assert_eq!(scene.set(Signal::Memory, 400).run(12.0), ["10 hog unblock until 15"]);
    scene.take(Signal::Memory, "hog", 350.0);
    assert_eq!(
        scene.set(Signal::MemAvailable, 50).run(1.0),
        ["12 hog unblock until 12", "12 hog Kill"]
    );
}

#[test]
fn a_container_without_sigterm_gets_it_and_two_seconds() {
    let mut scene = Scene::new(soft_memory());
    scene.add_deleted("hog", 900).may_lack_sigterm = true;
    assert_eq!(scene.set(Signal::Memory, 400).run(16.0)[1], "15 hog Terminate");
    let mut act_at = |at| {
        scene.policy.decide(&scene.pods, scene.start + seconds(at)).actions.pop().map(|it| it.0)
    };
    assert_eq!(act_at(16.9), None);
    assert_eq!(act_at(17.0).unwrap().act, Act::Signal { stop: Stop::Kill, first: false });
}

#[test]
fn a_fired_threshold_stays_met_until_the_minimum_reclaim_is_made_but_that_ends_nobody() {
    let reclaim =
        Threshold { minimum_reclaim: Amount::Absolute(200 * MI), ..threshold(DISK, 500, 0) };
    let mut scene = Scene::new(rules(&[reclaim]));
    scene.set(DISK, 400).run(30.0);
    scene.add_deleted("late", 150);
    assert_eq!(scene.set(DISK, 600).run(30.0), NOTHING);
    assert!(scene.policy.shortages()[0].met_since().is_some());
    assert!(scene.policy.cannot_help());
    assert_eq!(scene.set(DISK, 450).run(1.0)[0], "60 late unblock until 60");

    let mut never_fired = Scene::new(rules(&[reclaim]));
    never_fired.add_deleted("late", 50);
    assert_eq!(never_fired.set(DISK, 600).run(60.0), NOTHING);
    assert!(never_fired.policy.shortages().is_empty());
}

#[test]
fn a_negative_cap_leaves_soft_thresholds_without_effect() {
    let mut scene = Scene::new(Rules { cap: None, ..soft_memory() });
    scene.add_deleted("head", 900);
    assert_eq!(scene.set(Signal::Memory, 300).run(60.0), NOTHING);
}

#[test]
fn limits_and_overdue_periods_need_no_pressure() {
    for (enforce_overdue, more) in
        [(false, &[][..]), (true, &["3 late overdue until 3", "3 late Kill"][..])]
    {
        let mut scene = Scene::new(Rules { enforce_overdue, ..soft_memory() });
        scene.add(healthy("not-deleted", 1)).storage = over_its_limit();
        scene.add_deleted("full", 1).storage = over_its_limit();
        let shortened_to = Some(scene.now + seconds(3.0));
        scene.add_deleted("late", 1).termination =
            Some(Termination { shortened_to, ..termination(scene.now) });
        assert_eq!(scene.run(9.0), [&["0 full limit until 0", "0 full Kill"], more].concat());
    }
}

#[test]
fn settings_that_lose_the_race_are_named() {
    let winning = rules(&[threshold(Signal::Memory, 500, 10), threshold(DISK, 500, 0)]);
    assert!(protect_can_win(&winning) && lost_races(&winning).is_empty());
    for (losing, words) in [
        (threshold(Signal::Memory, 500, 5), "not longer than the cap"),
        (threshold(DISK, 500, 11), "teardown"),
        (threshold(Signal::Memory, 100, 0), "only a hard threshold"),
    ] {
        let rules = Rules { act_ahead: false, ..rules(&[losing]) };
        assert!(!protect_can_win(&rules));
        assert!(lost_races(&rules)[0].contains(words), "{words}");
    }
}
