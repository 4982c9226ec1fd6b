//! The simulator can fail: it rejects four wrong policies, each for a fault that the real one does
//! not show on the same histories.

use super::*;
use crate::capping::simulator::agent::Agent;
use crate::capping::simulator::generate::Case;
use crate::capping::simulator::model::{Gauge, Level, Node, Phase, Shape};
use crate::capping::simulator::profiles::Profile;
use crate::capping::simulator::workloads::Workload;

/// How often the wrong policies look.
const TURN: f64 = 0.02;

fn assert_rejected(fault: Fault, wrong: NewAgent, is_wanted: fn(&Case) -> bool) {
    let seeds = Vec::from_iter((0..).filter(|seed| is_wanted(&generate(*seed))).take(20));
    let board = Scoreboard::play("Wrong", wrong, &seeds);
    let rejections = rejections(&board);
    let rejection = rejections.iter().find(|it| it.starts_with(fault.name));
    assert!(
        rejection.is_some_and(|it| it.contains("Seed ") && it.contains("is deleted")),
        "{board}"
    );
    let real = super::rejections(&Scoreboard::play("Defaults", DEFAULTS, &seeds));
    assert_eq!(real.iter().find(|it| it.starts_with(fault.name)), None);
}

fn is_managed_memory(case: &Case, workload: Workload) -> bool {
    case.profile == Profile::GkeOrAks && case.workload == workload && !case.is_on_disk
}

fn candidates(node: &Node) -> Vec<usize> {
    let is_candidate =
        |index: &usize| node.pods[*index].is_deleted && node.pods[*index].phase == Phase::Running;
    (0..node.pods.len()).filter(is_candidate).collect()
}

fn largest_candidate(node: &Node) -> Option<usize> {
    candidates(node).into_iter().max_by_key(|index| node.pods[*index].memory as u64)
}

#[test]
fn a_policy_that_never_kills() {
    assert_rejected(HARM, |_| Box::new(NoAgent), |case| is_managed_memory(case, Workload::Leak));
}

#[test]
fn a_policy_that_kills_every_candidate() {
    /// Acts when the real one does.
    struct Everyone(Gracecap);
    impl Agent for Everyone {
        fn turn(&mut self, node: &mut Node) -> f64 {
            let (kills, wake) = (node.kills.len(), self.0.turn(node));
            if node.kills.len() > kills {
                candidates(node).into_iter().for_each(|pod| node.kill(pod));
            }
            wake
        }
    }
    let wrong: NewAgent = |case| Box::new(Everyone(Gracecap::new(&case.history, true)));
    assert_rejected(NEEDLESS_KILL, wrong, |case| is_managed_memory(case, Workload::Leak));
}

#[test]
fn a_policy_that_blames_by_size() {
    /// Near a threshold it ends the largest drain, unless a pod over its request is larger.
    struct BySize;
    impl Agent for BySize {
        fn turn(&mut self, node: &mut Node) -> f64 {
            let is_near =
                |it: &Level| it.gauge != Gauge::Disk && node.available(it.gauge) < it.level + 16.0;
            let is_dying = node.pods.iter().any(|pod| pod.phase == Phase::Exiting);
            if node.history.kubelet.levels.iter().any(is_near)
                && !is_dying
                && let Some(drain) = largest_candidate(node)
            {
                let mut healthy = node
                    .pods
                    .iter()
                    .filter(|pod| !pod.is_deleted && pod.memory > pod.script.memory_request);
                if healthy.all(|pod| pod.memory < node.pods[drain].memory) {
                    node.kill(drain);
                }
            }
            node.time + 5.0 * TURN
        }
    }
    assert_rejected(
        NEEDLESS_KILL,
        |_| Box::new(BySize),
        |case| is_managed_memory(case, Workload::NearMiss),
    );
}

#[test]
fn a_policy_that_adds_dips_up() {
    /// Its soft timer is forgotten only after 10 s above the threshold.
    #[derive(Default)]
    struct AddsDips(Option<(f64, f64)>);
    impl Agent for AddsDips {
        fn turn(&mut self, node: &mut Node) -> f64 {
            let soft = node
                .history
                .kubelet
                .levels
                .iter()
                .find(|it| it.period > 0.0 && it.gauge == Gauge::Disk)
                .unwrap();
            self.0.take_if(|(_, last_low)| node.time > *last_low + 10.0);
            if node.available(soft.gauge) < soft.level {
                let (since, last_low) = self.0.get_or_insert((node.time, node.time));
                *last_low = node.time;
                if node.time > *since + soft.period && node.pods[0].phase == Phase::Running {
                    node.kill(0);
                }
            }
            node.time + TURN
        }
    }
    assert_rejected(
        NEEDLESS_KILL,
        |_| Box::new(AddsDips::default()),
        |case| {
            let is_brief = matches!(case.history.pods[0].disk.shape, Shape::Saw { period, .. } if period < 12.0);
            let is_large = case.history.disk > 300_000.0;
            case.profile == Profile::Gardener && is_brief && is_large
        },
    );
}
