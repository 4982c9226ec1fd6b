//! The last line of the decision: a drain that goes in a healthy pod's place.

use super::*;

const MEMORY: Signal = Signal::Memory;

fn with_stand_ins(signal: Signal) -> Rules {
    Rules { stand_ins: true, ..rules(&[threshold(signal, 100, 0)]) }
}

/// The kubelet would evict `web`, and `replacement` is about to fill its request.
fn scene(signal: Signal) -> Scene {
    let mut scene = Scene::new(with_stand_ins(signal));
    scene.add(healthy("web", 20));
    let replacement = scene.add(healthy("replacement", 0));
    (replacement.memory_request, replacement.storage_request) = (600 * MI, 600 * MI);
    scene.add_modest("drain", 900);
    scene.set(signal, 500).run(5.0);
    scene
}

fn replace(scene: &mut Scene, signal: Signal) -> String {
    capped(scene.grow(signal, &[("replacement", 20.0)], 25.0))
}

#[test]
fn it_goes_once_the_threshold_is_met_and_no_sooner() {
    let mut scene = scene(MEMORY);
    assert_eq!(replace(&mut scene, MEMORY), "drain protect");
    assert_eq!(scene.available(MEMORY), 99);
}

#[test]
fn each_objection_spares_it_and_is_reported() {
    type Change = fn(&mut Scene);
    let cases: [(Change, SpareReason); 6] = [
        (|it| it.pod("drain").is_stateful = true, SpareReason::Stateful),
        (|it| it.pod("drain").has_reserved_memory = true, SpareReason::Reserved),
        (|it| it.pod("web").priority = -10, SpareReason::HigherPriority),
        (|it| _ = it.pod("drain").usage.insert(Resource::Memory, 150 * MI), SpareReason::TooSmall),
        (|it| it.policy.rules.stand_ins = false, SpareReason::NotTheCause),
        (|it| it.policy.rules.protect = false, SpareReason::ProtectOff),
    ];
    for (change, reason) in cases {
        let mut scene = scene(MEMORY);
        change(&mut scene);
        assert_eq!(replace(&mut scene, MEMORY), "", "{reason:?}");
        assert_eq!(scene.spared, [("drain".into(), reason)]);
        assert_eq!(scene.impasses, [[("drain".into(), Obstacle::Spared(reason))]]);
    }
}

#[test]
fn it_never_goes_for_anothers_disk() {
    let mut scene = scene(DISK);
    assert_eq!(replace(&mut scene, DISK), "");
    assert_eq!(scene.run(120.0), NOTHING);
    assert_eq!(scene.spared, [("drain".into(), SpareReason::NotTheCause)]);
}

#[test]
fn it_must_be_enough_alone_and_the_first_such_in_the_ranking_goes() {
    for (sizes, expected) in [([150, 150, 150], ""), ([150, 300, 400], "b protect")] {
        let mut scene = scene(MEMORY);
        scene.pods.pop();
        for ((uid, mi), priority) in ["a", "b", "c"].into_iter().zip(sizes).zip(-3..) {
            scene.add_modest(uid, mi).priority = priority;
        }
        assert_eq!(replace(&mut scene, MEMORY), expected);
    }
}

#[test]
fn it_must_buy_a_minute_of_a_leak() {
    for cause in ["replacement", "daemon"] {
        for (rate, expected) in [(10.0, "drain protect"), (20.0, "")] {
            let mut scene = scene(MEMORY);
            *scene.pod("replacement") = MeasuredPod { priority: 10, ..healthy("replacement", 1) };
            let acts = scene.grow(MEMORY, &[(cause, rate)], 450.0 / rate);
            assert_eq!(capped(acts), expected, "{cause} at {rate} MiB/s");
        }
    }
}

#[test]
fn it_waits_until_the_pod_that_it_would_save_has_been_measured_twice() {
    let mut scene = Scene::new(with_stand_ins(MEMORY));
    scene.add(healthy("web", 20));
    scene.add_modest("drain", 900);
    assert_eq!(scene.set(MEMORY, 50).run(3.0)[0], "2 drain protect until 2");
}
