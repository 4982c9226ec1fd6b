//! Scenes that went wrong on the real node, as fixed histories. Each is played at ten phases of the
//! kubelet's look, and stands for a kind that the generator draws.

use super::real_node::{BEGINS, ENDLESS, growing, hard, lab, soft};
use crate::capping::simulator::agent::Gracecap;
use crate::capping::simulator::model::{Curve, Damage, Gauge, History, Node, PodScript, Shape};
use crate::capping::simulator::score::play;

/// The drain is pod 0, three healthy pods follow, and then `others`. A last pod takes all of the
/// managed node's memory but `room`.
fn scene(drain: PodScript, others: Vec<PodScript>, room: f64) -> History {
    let mut history = lab(hard(750.0), drain);
    history.pods.extend(others);
    let rest = Node::new(&history).available(Gauge::Allocatable) - 100.0 - room;
    let (memory, memory_request) = (Curve::flat(rest), rest + 1.0);
    history.pods.push(PodScript { memory, memory_request, ..PodScript::default() });
    history
}

fn at_each_phase(history: &History, is_right: impl Fn(&Node) -> bool) {
    for phase in 0..10 {
        let history = History { first_look: phase.into(), ..history.clone() };
        let node = play(&history, &mut Gracecap::new(&history, true));
        assert!(is_right(&node), "{:?} {:?} {:#.1?}", node.damage, node.last_calls, node.timeline);
    }
}

fn within_request(memory: Curve) -> PodScript {
    PodScript { memory, memory_request: 200.0, ..PodScript::default() }
}

fn steady() -> PodScript {
    within_request(Curve::flat(117.0))
}

fn ramp(rate: f64, amount: f64) -> PodScript {
    PodScript { is_cause: true, ..within_request(growing(1.0, Shape::Ramp { rate, amount })) }
}

/// Another drain, which holds this much at first.
fn deleted(pod: PodScript, base: f64) -> PodScript {
    PodScript { drains: Some((BEGINS, 3600.0)), memory: Curve { base, ..pod.memory }, ..pod }
}

fn only_the_drain_is_ended(node: &Node) -> bool {
    matches!(node.kills[..], [(_, 0)]) && node.damage == Damage::default()
}

#[test]
fn a_database_finishes_while_a_neighbour_grows_past_the_threshold() {
    let redis = PodScript { is_stateful: true, ..steady() };
    at_each_phase(&scene(redis, vec![ramp(10.0, 130.0)], 100.0), |node| node.kills.is_empty());
}

#[test]
fn a_steady_drain_finishes_while_a_neighbour_grows_past_the_threshold() {
    at_each_phase(&scene(steady(), vec![ramp(10.0, 130.0)], 100.0), |node| node.kills.is_empty());
}

#[test]
fn of_two_growers_only_the_leaker_is_ended() {
    let large = PodScript { memory_request: 400.0, ..deleted(ramp(2.0, 90.0), 250.0) };
    let leaker = PodScript { memory_request: 0.0, ..ramp(6.0, ENDLESS) };
    at_each_phase(&scene(leaker, vec![large], 170.0), only_the_drain_is_ended);
}

#[test]
fn a_smaller_grower_does_not_go_for_a_stateful_cause() {
    let database = PodScript { is_stateful: true, ..ramp(8.0, 152.0) };
    let history = scene(database, vec![deleted(ramp(3.0, 57.0), 60.0)], 170.0);
    at_each_phase(&history, |node| node.kills.is_empty());
}

#[test]
fn a_reserved_or_orphaned_drain_finishes_and_its_plain_twin_does_not() {
    let twin = PodScript { memory_limit: Some(201.0), ..ramp(20.0, 160.0) };
    let reserved = PodScript { memory_limit: Some(200.0), ..twin.clone() };
    let orphan = PodScript { is_stateful: true, is_orphan: true, ..twin.clone() };
    for drain in [reserved, orphan] {
        at_each_phase(&scene(drain, Vec::new(), 130.0), |node| node.kills.is_empty());
    }
    at_each_phase(&scene(twin, Vec::new(), 130.0), only_the_drain_is_ended);
}

fn heap(amount: f64) -> PodScript {
    let shape = Shape::Saw { rate: 260.0, amount, hold: 0.3, period: 2.0 };
    PodScript { memory_request: 360.0, ..within_request(growing(1.0, shape)) }
}

#[test]
fn a_neighbours_heap_earns_a_slow_drain_no_margin() {
    let mut drain = ramp(5.0, 30.0);
    drain.memory.from += 12.0;
    at_each_phase(&scene(drain, vec![heap(250.0)], 300.0), |node| node.kills.is_empty());
}

#[test]
fn a_neighbours_heap_is_no_ground_for_a_squeeze() {
    let reader =
        PodScript { cache: Curve::flat(110.0), rereads: 400.0, ..within_request(Curve::flat(5.0)) };
    at_each_phase(&scene(reader, vec![heap(200.0)], 240.0), |node| node.squeezes.is_empty());
}

#[test]
fn a_burst_that_stops_short_is_spared() {
    let history = scene(ramp(2860.0, 200.0), Vec::new(), 348.0);
    at_each_phase(&history, |node| node.kills.is_empty());
}

#[test]
fn a_fill_that_goes_on_is_ended_in_time_at_any_rate() {
    for rate in [20.0, 260.0, 2860.0, 10_240.0] {
        for seconds_of_room in [0.2, 1.0, 7.0] {
            let mut history = lab(hard(750.0), ramp(rate, ENDLESS));
            let room = Node::new(&history).available(Gauge::Allocatable) - 100.0;
            history.memory += (rate * seconds_of_room).max(30.0) - room;
            history.pods[0].memory_request = history.memory;
            at_each_phase(&history, only_the_drain_is_ended);
        }
    }
}

#[test]
fn a_buffer_that_is_filled_fast_gets_the_soft_period_and_the_cap() {
    let drain = PodScript { memory_request: 0.0, ..ramp(1945.0, 850.0) };
    at_each_phase(
        &lab(soft(10.0), drain),
        |node| matches!(node.kills[..], [(at, 0)] if at >= BEGINS + 15.0),
    );
}

#[test]
fn the_head_outlives_spikes_and_goes_once_the_kubelet_must_have_seen_the_threshold() {
    let database = PodScript { is_stateful: true, memory_request: 0.0, ..steady() };
    let spikes = Shape::Saw { rate: 400.0, amount: 55.0, hold: 0.4, period: 4.5 };
    let history = scene(database.clone(), vec![within_request(growing(1.0, spikes))], 25.0);
    at_each_phase(&history, |node| node.kills.is_empty());
    at_each_phase(&scene(database, vec![ramp(400.0, 55.0)], 25.0), |node| {
        matches!(node.kills[..], [(at, 0)] if at >= BEGINS + 10.0) && node.healthy_lost == 0
    });
}

#[test]
fn a_drain_does_not_head_a_ranking_that_slow_walks_leave_incomplete() {
    let database = PodScript { is_stateful: true, disk_request: 100.0, ..PodScript::default() };
    let mut history = History { length: 120.0, teardown: 6.0, ..lab(hard(750.0), database) };
    let small = PodScript { disk: Curve::flat(0.1), ..PodScript::default() };
    history.pods.extend(vec![small; 30]);
    history.pods[1..].iter_mut().for_each(|pod| pod.slow_walk = Some(5.0));
    history.pods[0].drains = Some((100.0, 3600.0));
    history.daemons_disk.base += 400.0;
    at_each_phase(&history, |node| node.kills.is_empty());
}

#[test]
fn a_placeholder_is_evicted_and_an_important_drain_is_not_ended_for_it() {
    let placeholder = PodScript { priority: -10, memory: Curve::flat(1.0), ..PodScript::default() };
    let drain = PodScript { priority: 1_000_000, ..steady() };
    let history = scene(drain, vec![placeholder, ramp(10.0, 101.0)], 100.0);
    at_each_phase(&history, |node| node.kills.is_empty() && node.pods[4].is_evicted);
}

#[test]
fn a_near_miss_ends_nobody() {
    let heap = Shape::Saw { rate: 260.0, amount: 60.0, hold: 1.0, period: 4.0 };
    for (neighbour, room) in [(ramp(10.0, 91.0), 100.0), (within_request(growing(1.0, heap)), 85.0)]
    {
        at_each_phase(&scene(steady(), vec![neighbour], room), |node| node.kills.is_empty());
    }
}

#[test]
fn six_drains_finish_while_the_kubelet_evicts_a_leaker() {
    let drain = PodScript { drains: Some((BEGINS, BEGINS + 26.0)), ..ramp(1.0, 26.0) };
    let memory = growing(200.0, Shape::Ramp { rate: 2.5, amount: ENDLESS });
    let mut others = vec![PodScript { memory, is_cause: true, ..PodScript::default() }];
    others.extend(vec![drain.clone(); 5]);
    at_each_phase(&scene(drain, others, 70.0), |node| {
        node.kills.is_empty() && node.pods[4].is_evicted && node.damage.bystanders_lost == 0
    });
}

#[test]
fn a_dry_runs_victim_does_not_shield_a_leaker() {
    let dry = PodScript {
        drains: Some((BEGINS, 3600.0)),
        is_dry_run: true,
        memory: Curve::flat(200.0),
        disk: Curve::flat(30.0),
        disk_limit: Some(20.0),
        ..PodScript::default()
    };
    at_each_phase(&scene(ramp(20.0, ENDLESS), vec![dry], 100.0), only_the_drain_is_ended);
}

#[test]
fn cache_that_keeps_returning_does_not_shield_a_leaker() {
    let drain = PodScript { cache: Curve::flat(110.0), rereads: 400.0, ..ramp(1.5, ENDLESS) };
    at_each_phase(&scene(drain, Vec::new(), 22.0), only_the_drain_is_ended);
}

#[test]
fn growth_in_steps_gets_the_notice_of_a_smooth_ramp() {
    for period in [4.0, 2.0, 0.01] {
        let memory = growing(1.0, Shape::Stairs { rate: 260.0, amount: 10.0 * period, period });
        let drain = PodScript { memory, wants_a_last_call: true, ..ramp(0.0, 0.0) };
        at_each_phase(&scene(drain, Vec::new(), 250.0), |node| {
            let ([(called, _)], [(killed, _)]) = (&node.last_calls[..], &node.kills[..]) else {
                return false;
            };
            // A kill can come only with a step, and a call only with a decision, once a second.
            (killed - called - 10.0).abs() <= period + 1.0
        });
    }
}

/// The disk has 200 MiB of room, and the drain is within its request.
fn on_disk(drain: PodScript, other: PodScript) -> History {
    let mut history = lab(hard(750.0), PodScript { disk_request: 550.0, ..drain });
    history.pods.push(other);
    history
}

fn adding(rate: f64, amount: f64) -> PodScript {
    let host_path = Some(growing(0.0, Shape::Ramp { rate, amount }));
    PodScript { host_path, is_cause: true, ..PodScript::default() }
}

#[test]
fn a_drain_that_adds_nothing_to_a_disk_is_not_ended_however_others_fill_its_host_path() {
    let sharer = PodScript { host_path: Some(Curve::default()), ..PodScript::default() };
    let overwriter = PodScript { overwrites: 20.0, ..sharer.clone() };
    for drain in [overwriter, PodScript { writes_elsewhere: 20.0, ..sharer }] {
        for others_fallocate in [false, true] {
            let history =
                History { others_fallocate, ..on_disk(drain.clone(), adding(10.0, 195.0)) };
            at_each_phase(&history, |node| node.kills.is_empty());
        }
    }
}

#[test]
fn a_writer_to_another_disk_does_not_hide_a_drain_that_fills_a_host_path() {
    let other = PodScript { writes_elsewhere: 10.0, ..PodScript::default() };
    at_each_phase(&on_disk(adding(8.0, ENDLESS), other), only_the_drain_is_ended);
}

#[test]
fn a_runner_is_ended_for_its_build_and_a_steady_drain_finishes() {
    let builds = Some(growing(1.0, Shape::Ramp { rate: 25.0, amount: ENDLESS }));
    let mut history = lab(hard(0.0), PodScript { builds, is_cause: true, ..steady() });
    history.pods.push(deleted(steady(), 117.0));
    at_each_phase(&history, only_the_drain_is_ended);
}
