//! The ranking, and the drain at its head.

use super::*;

fn deleted(uid: &str, mi: u64) -> MeasuredPod {
    MeasuredPod { termination: Some(termination(Instant::now())), ..healthy(uid, mi) }
}

/// Ranks behind every pod that exceeds its request.
fn modest(uid: &str, mi: u64) -> MeasuredPod {
    MeasuredPod { memory_request: 1000 * MI, ..deleted(uid, mi) }
}

/// The verdicts once a daemon has taken the node this far below a soft threshold, and stopped.
fn verdicts(pods: &[MeasuredPod], shortfall_mi: u64, protect: bool) -> String {
    let mut scene = Scene::new(Rules { protect, ..rules(&[threshold(Signal::Memory, 2000, 600)]) });
    scene.pods = pods.to_vec();
    scene.set(Signal::Memory, 4000).run(1.0);
    scene.set(Signal::Memory, 2000 - shortfall_mi).run(25.0);
    let judgement =
        scene.policy.forecast(&scene.pods, scene.now).judge(&scene.policy.shortages()[0]);
    assert_eq!(judgement.blame.cause, Cause::Daemons);
    let each = judgement.verdicts.iter().map(|(pod, verdict)| match verdict {
        Verdict::End(end) => format!("{} {:?}", pod.uid, end.reason.rule()),
        Verdict::Spare(reason) => format!("{} {reason:?}", pod.uid),
    });
    each.collect::<Vec<_>>().join(", ")
}

#[test]
fn ranking_is_by_stats_then_request_then_priority_then_excess() {
    let pods = [
        MeasuredPod { priority: -9, ..modest("within-request", 900) },
        MeasuredPod { priority: 9, ..healthy("important", 800) },
        MeasuredPod { memory_request: 690 * MI, ..healthy("slightly-over", 700) },
        healthy("far-over", 50),
        MeasuredPod { priority: 99, has_processes: Some(false), ..healthy("no-stats", 0) },
        MeasuredPod { priority: 2_000_000_000, ..healthy("critical", 999) },
        MeasuredPod { is_static: true, ..healthy("static", 999) },
        MeasuredPod { has_processes: Some(false), is_finished: true, ..healthy("done", 999) },
    ];
    let order: Vec<_> =
        rank(&pods, Resource::Memory, Instant::now()).iter().map(|pod| &pod.uid).collect();
    assert_eq!(order, ["no-stats", "far-over", "slightly-over", "important", "within-request"]);
}

#[test]
fn pids_are_ranked_by_processes_and_covered_by_threads() {
    let holding = |pod, processes, tasks| MeasuredPod {
        processes: Some(processes),
        usage: [(Resource::Pids, tasks)].into(),
        ..pod
    };
    let level = Amount::Absolute(600);
    let rules = rules(&[Threshold { level, ..threshold(Signal::Pids, 0, 0) }]);
    let mut scene = Scene::new(Rules { stand_ins: true, ..rules });
    scene.pods = vec![holding(deleted("threads", 0), 1, 900), holding(healthy("forks", 0), 9, 9)];
    assert_eq!(rank(&scene.pods, Resource::Pids, scene.now)[0].uid, "forks");
    scene.readings.set(Signal::Pids, Some(Reading::new(100, 32_768)));
    assert_eq!(capped(scene.run(3.0)), "threads protect");
}

#[test]
fn the_drain_at_the_head_goes_whatever_it_gives_back_and_it_alone() {
    let mut pods = [deleted("a", 30), deleted("b", 20), healthy("h", 10), modest("c", 400)];
    for protect in [true, false] {
        assert_eq!(verdicts(&pods, 1000, protect), "a Unblock, b AnotherGoes, c AnotherGoes");
    }
    // Its end would not let the kubelet go on.
    pods[0].termination.as_mut().unwrap().sleeps_until = Some(Instant::now() + seconds(600.0));
    assert_eq!(verdicts(&pods, 1000, true), "a Sleeping, b NotTheCause, c NotTheCause");
}

#[test]
fn a_force_deleted_pod_is_never_the_kubelets_choice() {
    let removed = Some(Termination { removed: true, ..termination(Instant::now()) });
    let pods = [MeasuredPod { termination: removed, ..healthy("gone", 900) }, healthy("h", 20)];
    assert_eq!(verdicts(&pods, 200, true), "gone NotTheCause");
    assert_eq!(verdicts(&pods, 200, false), "gone ProtectOff");
}

#[test]
fn the_head_goes_only_when_the_threshold_has_lasted_one_of_the_kubelets_looks() {
    let mut scene = Scene::new(rules(&[threshold(Signal::Memory, 400, 0)]));
    scene.add_deleted("head", 300);
    for _ in 0..5 {
        assert_eq!(scene.set(Signal::Memory, 399).run(9.8), NOTHING);
        scene.set(Signal::Memory, 400).run(0.2);
    }
    assert_eq!(scene.set(Signal::Memory, 399).run(11.0)[0], "60 head unblock until 60");
}
