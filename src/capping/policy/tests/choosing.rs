//! The ranking, and who answers for a shortfall.

use proptest::prelude::*;

use super::*;

fn deleted(uid: &str, mi: u64) -> MeasuredPod {
    MeasuredPod { deletion: Some(deletion(Instant::now())), ..healthy(uid, mi) }
}

/// Ranks behind every pod that exceeds its request.
fn modest(uid: &str, mi: u64) -> MeasuredPod {
    MeasuredPod { memory_request: 1000 * MI, ..deleted(uid, mi) }
}

fn verdicts(pods: &[MeasuredPod], shortfall_mi: u64, protect: bool) -> String {
    let ranking = rank(pods, Resource::Memory);
    let chosen = choose(&ranking, Resource::Memory, shortfall_mi * MI, protect).into_iter();
    let each = chosen.map(|(pod, verdict)| match verdict {
        Verdict::Take(rule) => format!("{} {rule:?}", pod.uid),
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
        MeasuredPod { priority: 99, life: Liveness::Starting, ..healthy("no-stats", 0) },
        MeasuredPod { priority: 2_000_000_000, ..healthy("critical", 999) },
        MeasuredPod { exemption: Some(Exemption::Exempt), ..healthy("static", 999) },
        MeasuredPod { life: Liveness::Exited, ..healthy("done", 999) },
    ];
    let order: Vec<_> = rank(&pods, Resource::Memory).iter().map(|pod| &pod.uid).collect();
    assert_eq!(order, ["no-stats", "far-over", "slightly-over", "important", "within-request"]);
}

#[test]
fn pids_are_ranked_by_processes_and_covered_by_threads() {
    let holding = |pod, processes, tasks| MeasuredPod {
        processes,
        usage: [(Resource::Pids, tasks)].into(),
        ..pod
    };
    let pods = [holding(deleted("threads", 0), 1, 900), holding(healthy("forks", 0), 9, 9)];
    let ranking = rank(&pods, Resource::Pids);
    assert_eq!(ranking[0].uid, "forks");
    assert_eq!(choose(&ranking, Resource::Pids, 500, true)[0].1, Verdict::Take(Rule::Protect));
}

#[test]
fn unblock_stops_when_covered_or_at_a_healthy_pod() {
    let pods = [deleted("a", 300), deleted("b", 200), healthy("h", 100), deleted("c", 50)];
    assert_eq!(verdicts(&pods, 250, true), "a Unblock, b NotNeeded, c NotNeeded");
    assert_eq!(verdicts(&pods, 900, false), "a Unblock, b Unblock, c ProtectOff");
}

#[test]
fn protect_drops_what_the_rest_cover_without() {
    let pods = [deleted("a", 30), healthy("h", 20), deleted("b", 10), modest("c", 800)];
    assert_eq!(verdicts(&pods, 200, true), "a NotNeeded, b NotNeeded, c Protect");
}

#[test]
fn protect_that_cannot_cover_leaves_the_negligible() {
    let pods = [healthy("h", 20), modest("a", 50), modest("b", 49)];
    assert_eq!(verdicts(&pods, 1000, true), "a Protect, b Negligible");
}

#[test]
fn a_drain_is_spared_only_when_a_healthy_pod_is_the_real_cause() {
    let spared = r#"drain CausedBy("h")"#;
    assert_eq!(verdicts(&[healthy("h", 600), modest("drain", 300)], 200, true), spared);
    let lowly = MeasuredPod { priority: -1, ..healthy("h", 250) };
    assert_eq!(verdicts(&[lowly, modest("drain", 300)], 200, true), spared);
    // It uses less than the drain; its excess does not cover the shortfall.
    assert_eq!(verdicts(&[healthy("h", 250), modest("drain", 300)], 200, true), "drain Protect");
    let requested = MeasuredPod { memory_request: 500 * MI, ..healthy("h", 600) };
    assert_eq!(verdicts(&[requested, modest("drain", 300)], 200, true), "drain Protect");
}

#[test]
fn a_force_deleted_pod_is_protects_since_the_kubelet_cannot_pick_it() {
    let removed = Some(Termination { removed: true, ..deletion(Instant::now()) });
    let pods = [MeasuredPod { deletion: removed, ..healthy("gone", 900) }, healthy("h", 20)];
    assert_eq!(verdicts(&pods, 200, true), "gone Protect");
    assert_eq!(verdicts(&pods, 200, false), "gone Unblock");
}

proptest! {
    #![proptest_config(histories::seeded())]

    #[test]
    fn protect_takes_no_pod_that_it_could_do_without(
        sizes in prop::collection::vec(0..900_u64, 1..8),
        shortfall in 1..2000_u64,
    ) {
        let candidates = sizes.iter().enumerate().map(|(index, mi)| modest(&index.to_string(), *mi));
        let pods: Vec<_> = candidates.chain([MeasuredPod { life: Liveness::Starting, ..healthy("h", 0) }]).collect();
        let chosen = choose(&rank(&pods, Resource::Memory), Resource::Memory, shortfall * MI, true);
        let taken = chosen.iter().filter(|(_, verdict)| *verdict == Verdict::Take(Rule::Protect));
        let taken: Vec<_> = taken.map(|(pod, _)| pod.usage[&Resource::Memory] / MI).collect();
        let total: u64 = taken.iter().sum();
        prop_assert_eq!(total >= shortfall, sizes.iter().sum::<u64>() >= shortfall);
        prop_assert!(taken.iter().all(|one| total - one < shortfall));
    }
}
