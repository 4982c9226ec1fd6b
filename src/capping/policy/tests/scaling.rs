//! How the time of one decision grows with the number of pods.

use std::hint::black_box;

use super::*;

/// The median time of a decision under pressure that ranks everyone and spares a tenth of them.
fn decision_time(count: u64) -> Duration {
    let mut scene = Scene::new(rules(&[threshold(Signal::MemAvailable, 500, 0)]));
    scene.add(healthy("cause", 3000));
    for index in 1..count {
        let (uid, mi) = (format!("{index:036}"), index * 7919 % 500);
        let pod = if index % 10 == 0 {
            scene.add_deleted(&uid, mi)
        } else {
            scene.add(healthy(&uid, mi))
        };
        pod.memory_request = index * 104_729 % 500 * MI;
    }
    assert_eq!(scene.set(Signal::MemAvailable, 300).run(1.0), NOTHING);
    let mut times = [Duration::ZERO; 201].map(|_| {
        let started = Instant::now();
        black_box(scene.policy.decide(black_box(&scene.pods), scene.now));
        started.elapsed()
    });
    times.sort();
    times[times.len() / 2]
}

#[test]
#[ignore = "a benchmark: cargo xtask bench decision"]
fn decision_time_scales() {
    let mut runs = [(); 11].map(|()| {
        let (few, many) = (decision_time(110), decision_time(1100));
        (many.div_duration_f64(few), few, many)
    });
    runs.sort_by(|a, b| a.0.total_cmp(&b.0));
    let [(least, ..), .., (most, ..)] = runs;
    let (ratio, few, many) = runs[runs.len() / 2];
    println!(
        "110 pods: {few:.1?}; 1,100 pods: {many:.1?}; ratio {ratio:.1} ({least:.1} to {most:.1})"
    );
}
