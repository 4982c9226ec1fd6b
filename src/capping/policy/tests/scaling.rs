//! How the time of one decision grows with the number of pods, and of terminating ones.

use std::hint::black_box;

use super::*;

type Change = fn(&mut Scene);

/// Each changes the plain scene, in which a threshold has been met for minutes and nobody may go.
const SCENES: [(&str, Change); 5] = [
    ("no pressure", |scene| _ = scene.set(Signal::Memory, 3000)),
    ("every drain is spared", |_| {}),
    ("the same with stand-ins", |scene| scene.policy.rules.stand_ins = true),
    ("every drain wants a last call", |scene| {
        scene.pods.iter_mut().for_each(|pod| pod.wants_a_last_call = true);
    }),
    ("every drain has a deadline", |scene| {
        let later = scene.now + seconds(3600.0);
        let drains = scene.pods.iter_mut().filter_map(|pod| pod.termination.as_mut());
        drains.for_each(|it| it.recorded_deadline = Some(later));
    }),
];

/// The median, with a full history of pods whose usage wavers.
fn decision_time(pods: u64, drains: u64, change: Change) -> Duration {
    let mut scene = Scene::new(rules(&[threshold(Signal::Memory, 500, 0)]));
    let mut dice = fastrand::Rng::with_seed(pods);
    scene.add(healthy("head", 3000));
    for index in 1..=pods {
        let (uid, mi) = (format!("{:036x}", dice.u128(..)), dice.u64(100..200));
        let pod = if index <= drains {
            scene.add_deleted(&uid, mi)
        } else {
            scene.add(healthy(&uid, mi))
        };
        pod.memory_request = dice.u64(..500) * MI;
    }
    scene.set(Signal::Memory, 100);
    change(&mut scene);
    let mut times = [Duration::ZERO; 51];
    for round in 0..30 + times.len() {
        for pod in &mut scene.pods {
            pod.usage.entry(Resource::Memory).and_modify(|it| *it ^= dice.u64(..MI));
        }
        scene.now += seconds(5.0);
        scene.policy.observe(scene.readings, scene.now);
        let started = Instant::now();
        let decision = black_box(scene.policy.decide(&scene.pods, scene.now));
        times[round % times.len()] = started.elapsed();
        assert!(round == 0 || decision.actions.is_empty(), "{:?}", decision.actions);
    }
    times.sort();
    times[times.len() / 2]
}

#[test]
#[ignore = "a benchmark: cargo xtask bench decision"]
fn decision_time_scales() {
    for (name, change) in SCENES {
        println!("{name}, in ms with 1, 20 and 110 terminating");
        for pods in [110, 1100] {
            let times = [1, 20, 110].map(|drains| decision_time(pods, drains, change));
            println!("  {pods} pods: {:.2?}", times.map(|it| it.as_secs_f64() * 1e3));
        }
    }
}
