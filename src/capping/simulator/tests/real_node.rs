//! The model predicts what the lab's node did in the scenes of `cargo xtask bench bystanders`.
//!
//! The sizes are that node's. The kubelet's phase cannot be set there, so the model is played at
//! twenty phases, and must give each outcome that was seen. With the agent it must give no other.

use crate::capping::simulator::agent::{Agent, Gracecap, NoAgent};
use crate::capping::simulator::model::{Curve, History, KubeletSettings, PodScript, Shape};
use crate::capping::simulator::profiles::settings;
use crate::capping::simulator::score::play;

const DISK: f64 = 2645.0;
/// The drain is deleted then, and the scene begins.
pub const BEGINS: f64 = 20.0;
pub const ENDLESS: f64 = f64::INFINITY;

/// Bystanders lost, whether there was an OOM kill and a taint, and the second at which the first pod
/// was ended. A taint counts under a hard threshold only.
type Outcome = (u32, bool, bool, Option<f64>);

pub fn hard(reserve: f64) -> KubeletSettings {
    settings(&[(100.0, 0.0)], &[(0.1 * DISK, 0.0)], 0.0, reserve)
}

pub fn soft(period: f64) -> KubeletSettings {
    settings(&[(100.0, 0.0), (500.0, period)], &[], 5.0, 0.0)
}

pub fn growing(base: f64, shape: Shape) -> Curve {
    Curve { from: BEGINS, shape, ..Curve::flat(base) }
}

pub fn lab(kubelet: KubeletSettings, drain: PodScript) -> History {
    let drain = PodScript { name: "drain".into(), drains: Some((BEGINS, 3600.0)), ..drain };
    let healthy =
        PodScript { memory: Curve::flat(21.0), disk: Curve::flat(20.0), ..PodScript::default() };
    History {
        kubelet,
        volume_stats_period: 5.0,
        teardown: 3.0,
        memory: 1475.0,
        kernel_memory: 140.0,
        daemons_memory: Curve::flat(190.0),
        disk: DISK,
        // This leaves 200 MiB above the threshold.
        daemons_disk: Curve::flat(0.9 * DISK - 260.0),
        pods: vec![drain, healthy.clone(), healthy.clone(), healthy],
        length: BEGINS + 52.0,
        ..History::default()
    }
}

fn managed_memory(shape: Shape) -> History {
    lab(
        hard(750.0),
        PodScript {
            memory_request: 560.0,
            memory: growing(1.0, shape),
            is_cause: true,
            ..PodScript::default()
        },
    )
}

fn predictions(history: &History, with_agent: bool) -> Vec<Outcome> {
    let at_phase = |phase: u32| {
        let history = History { first_look: f64::from(phase) / 2.0, ..history.clone() };
        let mut agent: Box<dyn Agent> =
            if with_agent { Box::new(Gracecap::new(&history, true)) } else { Box::new(NoAgent) };
        let node = play(&history, &mut *agent);
        let first_end = node.timeline.iter().find(|(_, line)| line.contains(" stops."));
        (
            node.damage.bystanders_lost,
            node.damage.oom_kills > 0,
            node.damage.tainted,
            first_end.map(|(at, _)| at - BEGINS),
        )
    };
    (0..20).map(at_phase).collect()
}

/// Times agree to within 3 s or a third, which spans the kubelet's 10 s. An OOM kill is not timed: before it a real node
/// thrashes for seconds, which the model leaves out.
fn agree(predicted: &Outcome, seen: &Outcome) -> bool {
    let times_agree = match (predicted.3, seen.3) {
        _ if seen.1 => true,
        (Some(predicted), Some(seen)) => (predicted - seen).abs() <= (seen / 3.0).max(3.0),
        (predicted, seen) => predicted == seen,
    };
    (predicted.0, predicted.1, predicted.2) == (seen.0, seen.1, seen.2) && times_agree
}

fn assert_predicts(history: &History, alone: &[Outcome], with_agent: Outcome) {
    let predicted = predictions(history, false);
    for seen in alone {
        assert!(
            predicted.iter().any(|it| agree(it, seen)),
            "alone: {seen:?} is not in {predicted:.1?}"
        );
    }
    let predicted = predictions(history, true);
    assert!(
        predicted.iter().all(|it| agree(it, &with_agent)),
        "{with_agent:?} is not all of {predicted:.1?}"
    );
}

#[test]
fn a_drain_that_fills_the_disk() {
    let disk = growing(0.0, Shape::Ramp { rate: 9.54, amount: 400.0 });
    let history = lab(
        hard(750.0),
        PodScript { disk_request: 2000.0, disk, is_cause: true, ..PodScript::default() },
    );
    assert_predicts(
        &history,
        &[27.0, 28.0, 30.0].map(|at| (3, false, true, Some(at))),
        (0, false, false, Some(19.2)),
    );
}

#[test]
fn a_drain_that_takes_memory_slowly() {
    let history = managed_memory(Shape::Ramp { rate: 25.0, amount: ENDLESS });
    assert_predicts(
        &history,
        &[(0, true, false, Some(27.3)), (1, true, true, Some(25.0))],
        (0, false, false, Some(22.0)),
    );
}

#[test]
fn a_drain_that_takes_memory_briskly() {
    let history = managed_memory(Shape::Stairs { rate: 260.0, amount: 40.0, period: 0.5 });
    assert_predicts(&history, &[(0, true, false, Some(9.0))], (0, false, false, Some(7.0)));
}

#[test]
fn a_drain_that_takes_memory_flat_out() {
    let history = managed_memory(Shape::Ramp { rate: 260.0, amount: ENDLESS });
    assert_predicts(&history, &[(0, true, false, Some(2.5))], (0, false, false, Some(2.9)));
}

#[test]
fn a_drain_of_high_priority_that_leaks() {
    let memory = growing(1.0, Shape::Ramp { rate: 80.0, amount: ENDLESS });
    let mut history =
        lab(hard(0.0), PodScript { priority: 10, memory, is_cause: true, ..PodScript::default() });
    history.pods[1].memory = Curve::flat(151.0);
    assert_predicts(&history, &[(0, true, false, Some(19.7))], (0, false, false, Some(13.3)));
}

#[test]
fn a_healthy_pod_that_leaks() {
    let mut history = lab(
        soft(10.0),
        PodScript { memory_request: 1000.0, memory: Curve::flat(501.0), ..PodScript::default() },
    );
    let memory = growing(1.0, Shape::Ramp { rate: 10.0, amount: ENDLESS });
    history.pods.push(PodScript { memory, is_cause: true, ..PodScript::default() });
    assert_predicts(&history, &[(0, false, false, Some(38.0))], (0, false, false, Some(34.0)));
}

#[test]
fn a_heap_that_dips() {
    let memory = growing(540.0, Shape::Saw { rate: 260.0, amount: 260.0, hold: 0.3, period: 8.0 });
    let history = lab(
        soft(40.0),
        PodScript { memory_request: 1000.0, memory, is_cause: true, ..PodScript::default() },
    );
    assert_predicts(&history, &[(0, false, false, None)], (0, false, false, None));
}
