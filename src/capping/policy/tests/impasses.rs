//! When the agent says that it cannot help.

use super::*;

fn scene(period: u64) -> Scene {
    let mut scene = Scene::new(rules(&[threshold(Signal::Memory, 400, period)]));
    scene.add(healthy("web", 20));
    scene
}

fn only(uid: &str, obstacle: Obstacle) -> Vec<(String, Obstacle)> {
    vec![(uid.into(), obstacle)]
}

#[test]
fn an_excluded_pod_that_holds_it_is_named_once_for_each_spell_of_pressure() {
    let mut scene = scene(0);
    scene.add_deleted("database", 900).is_excluded = true;
    scene.set(Signal::Memory, 300).run(2.0);
    assert!(scene.set(Signal::Memory, 900).run(20.0).is_empty() && scene.impasses.is_empty());
    for spells in 1..=2 {
        scene.set(Signal::Memory, 300).run(60.0);
        assert!(scene.policy.cannot_help());
        scene.set(Signal::Memory, 900).run(20.0);
        let expected = only("database", Obstacle::Exempt(Exemption::Excluded));
        assert_eq!(scene.impasses, vec![expected; spells]);
        assert!(!scene.policy.cannot_help());
    }
}

#[test]
fn a_kill_is_given_its_time_before_it_is_called_in_vain() {
    let mut scene = scene(0);
    scene.add_deleted("drain", 900);
    scene.set(Signal::Memory, 300).run(24.0);
    assert!(scene.impasses.is_empty());
    scene.run(10.0);
    assert_eq!(scene.impasses, [only("drain", Obstacle::KilledInVain)]);
}

#[test]
fn a_soft_eviction_that_drags_on_is_named_and_nobody_is_ended() {
    let mut scene = scene(10);
    scene.add(healthy("slow", 900));
    assert!(scene.set(Signal::Memory, 300).run(29.0).is_empty() && scene.impasses.is_empty());
    assert_eq!(scene.run(10.0), NOTHING);
    assert_eq!(scene.impasses, [only("slow", Obstacle::ProbablyBeingEvicted)]);
}

#[test]
fn a_pod_that_has_exited_and_keeps_its_tmpfs_is_named() {
    let mut scene = scene(0);
    scene.add_deleted("exited", 230).tmpfs = 230 * MI;
    scene.set(Signal::Memory, 900).run(1.0);
    scene.pod("exited").has_processes = Some(false);
    scene.set(Signal::Memory, 300).run(14.0);
    assert!(scene.impasses.is_empty());
    scene.run(3.0);
    assert_eq!(scene.impasses, [only("exited", Obstacle::Exited)]);
}

#[test]
fn a_pod_that_is_never_measured_keeps_a_drain_from_heading_the_ranking_and_that_is_said() {
    let mut scene = Scene::new(rules(&[threshold(DISK, 500, 0)]));
    scene.add(healthy("hung-walk", 0)).usage.clear();
    scene.set(DISK, 300).run(100.0);
    scene.add_deleted("drain", 300);
    assert!(scene.run(59.0).is_empty() && scene.impasses.is_empty());
    assert_eq!(scene.run(600.0), NOTHING);
    assert_eq!(scene.impasses, [only("drain", Obstacle::Spared(SpareReason::RankingIncomplete))]);

    *scene.pod("hung-walk") = healthy("hung-walk", 0);
    assert_eq!(capped(scene.run(1.0)), "drain unblock");
}

#[test]
fn a_drain_that_wrote_enough_to_explain_what_nobody_accounts_for_is_named_and_never_ended() {
    for (filler, written, is_named) in
        [("a daemon", 90, true), ("a daemon", 20, false), ("web", 90, false)]
    {
        let mut scene = Scene::new(rules(&[threshold(DISK, 400, 0)]));
        scene.add(healthy("web", 20));
        let suspicion = Suspicion { written: written * MI, ..Suspicion::default() };
        scene.add_modest("writer", 0).suspicions.insert(DISK.resource(), suspicion.clone());
        scene.set(DISK, 450).run(10.0);
        assert_eq!(scene.take(DISK, filler, 100.0).run(60.0), NOTHING);
        let named = is_named.then(|| only("writer", Obstacle::Suspected(suspicion)));
        assert_eq!(scene.impasses, Vec::from_iter(named));
    }
}
