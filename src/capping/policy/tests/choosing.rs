//! The ranking, and who answers for a shortfall.

use proptest::prelude::*;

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
    scene.set(Signal::Memory, 2000 - shortfall_mi).run(15.0);
    let judgement = scene.policy.judge(&scene.policy.shortages()[0], &scene.pods, scene.now);
    assert_eq!(judgement.blame.cause, Cause::Unexplained);
    let each = judgement.verdicts.iter().map(|(pod, verdict)| match verdict {
        Verdict::End { rule, .. } => format!("{} {rule:?}", pod.uid),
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
        processes,
        usage: [(Resource::Pids, tasks)].into(),
        ..pod
    };
    let level = Amount::Absolute(600);
    let mut scene = Scene::new(rules(&[Threshold { level, ..threshold(Signal::Pids, 0, 0) }]));
    scene.pods = vec![holding(deleted("threads", 0), 1, 900), holding(healthy("forks", 0), 9, 9)];
    assert_eq!(rank(&scene.pods, Resource::Pids, scene.now)[0].uid, "forks");
    scene.readings.set(Signal::Pids, Some(Reading::new(100, 32_768)));
    assert_eq!(capped(scene.run(3.0)), "threads protect");
}

#[test]
fn unblock_stops_when_covered_or_at_a_healthy_pod() {
    let pods = [deleted("a", 300), deleted("b", 200), healthy("h", 100), deleted("c", 50)];
    assert_eq!(verdicts(&pods, 250, true), "a Unblock, b NotNeeded, c NotNeeded");
    assert_eq!(verdicts(&pods, 520, true), "a Unblock, b Unblock, c Protect");
    assert_eq!(verdicts(&pods, 520, false), "a Unblock, b Unblock, c ProtectOff");
}

#[test]
fn a_pod_that_the_rest_cover_without_is_let_off() {
    let pods = [deleted("a", 30), healthy("h", 20), deleted("b", 10), modest("c", 800)];
    assert_eq!(verdicts(&pods, 200, true), "a NotNeeded, b NotNeeded, c Protect");
}

#[test]
fn drains_that_cannot_cover_are_ended_only_if_the_kubelet_hangs_on_them() {
    let mut pods = [deleted("head", 30), healthy("h", 20), modest("behind", 400)];
    assert_eq!(verdicts(&pods, 1000, true), "head Unblock, behind CannotHelp");
    // Its end would not let the kubelet go on.
    pods[0].termination.as_mut().unwrap().sleeps_until = Some(Instant::now() + seconds(600.0));
    assert_eq!(verdicts(&pods, 1000, true), "head CannotHelp, behind CannotHelp");
}

#[test]
fn a_force_deleted_pod_is_protects_since_the_kubelet_cannot_pick_it() {
    let removed = Some(Termination { removed: true, ..termination(Instant::now()) });
    let pods = [MeasuredPod { termination: removed, ..healthy("gone", 900) }, healthy("h", 20)];
    assert_eq!(verdicts(&pods, 200, true), "gone Protect");
    assert_eq!(verdicts(&pods, 200, false), "gone Unblock");
}

proptest! {
    #![proptest_config(histories::seeded())]

    #[test]
    fn protect_ends_no_pod_that_it_could_do_without(
        sizes in prop::collection::vec(0..900_u64, 1..8),
        shortfall in 1..2000_u64,
    ) {
        let drains = sizes.iter().enumerate().map(|(index, mi)| modest(&index.to_string(), *mi));
        let pods: Vec<_> = drains.chain([healthy("h", 1)]).collect();
        let verdicts = verdicts(&pods, shortfall, true);
        let ended = verdicts.split(", ").filter_map(|it| it.strip_suffix(" Protect"));
        let ended: Vec<_> = ended.map(|uid| sizes[uid.parse::<usize>().unwrap()]).collect();
        let total: u64 = ended.iter().sum();
        prop_assert_eq!(total > 0, sizes.iter().sum::<u64>() >= shortfall);
        prop_assert!(ended.iter().all(|one| total >= shortfall && total - one < shortfall));
    }
}

#[test]
fn a_pod_in_a_dry_run_is_only_named_and_stands_in_for_no_real_victim_later() {
    let mut scene = Scene::new(rules(&[threshold(Signal::Memory, 400, 0)]));
    scene.add_deleted("watched", 900).is_dry_run = true;
    scene.add_deleted("enforced", 200);
    assert_eq!(scene.set(Signal::Memory, 300).run(20.0), ["0 watched unblock until 0"]);
    scene.set(Signal::Memory, 900).run(60.0);
    assert_eq!(capped(scene.grow(Signal::Memory, &[("enforced", 50.0)], 20.0)), "enforced unblock");
}
