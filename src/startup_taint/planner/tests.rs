//! The planner's promises, over seeded histories of a Node that others keep changing.

use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};
use serde_json::{Value, json};

use super::*;
use crate::cluster::Taint;
use crate::startup_taint::own::EFFECTS;

const SETTLE: Duration = Duration::from_secs(3);
const RESTORE_AFTER: Duration = Duration::from_secs(5);
const TIMEOUT: Duration = Duration::from_secs(12);

#[derive(Clone, Debug)]
struct Moment {
    seconds_later: u64,
    ready: bool,
    gates: [GateState; 2],
    /// Another writer sets these.
    taints: Option<Vec<Value>>,
}

fn flags(restore: bool, on_timeout: &str) -> Flags {
    Flags::parse(&format!(
        "--taint a,b:NoExecute --wait-for condition=X,condition=Y --gate-settle {SETTLE:?} \
         --restore-taint={restore} --restore-taint-after {RESTORE_AFTER:?} \
         --taint-timeout {TIMEOUT:?} --on-taint-timeout {on_timeout}"
    ))
    .unwrap()
}

/// What those flags make the agent's own, stated without the code under test.
fn is_own(taint: &Value, restore: bool) -> bool {
    let (key, effect) = (&taint["key"], &taint["effect"]);
    key == "a" || (key == "b" && (effect == "NoExecute" || (restore && effect == "NoSchedule")))
}

fn taints() -> impl Strategy<Value = Vec<Value>> {
    let all = ["a", "b", "ab", "x/a"].into_iter().flat_map(|key| {
        EFFECTS.map(|effect| json!({"key": key, "effect": effect, "value": "v", "unknown": 1}))
    });
    prop::sample::subsequence(all.collect::<Vec<_>>(), 0..=12).prop_shuffle()
}

fn history() -> impl Strategy<Value = Vec<Moment>> {
    let gate = || {
        prop_oneof![
            5 => Just(GateState::Open),
            4 => Just(GateState::Shut(String::new())),
            1 => Just(GateState::Unknown(String::new())),
        ]
    };
    let moment = (
        0..7u64,
        prop::bool::weighted(0.8),
        [gate(), gate()],
        prop::option::weighted(0.25, taints()),
    );
    let moment = moment.prop_map(|(seconds_later, ready, gates, taints)| Moment {
        seconds_later,
        ready,
        gates,
        taints,
    });
    prop::collection::vec(moment, 1..30)
}

/// A Node as the server stores it, and the planner that works on it.
struct World {
    flags: Flags,
    planner: Planner,
    stored: Value,
    now: Instant,
}

impl World {
    fn new(flags: Flags) -> Self {
        let stored = json!({"metadata": {"uid": "first", "resourceVersion": "1"}, "spec": {}});
        Self { flags, planner: Planner::default(), stored, now: Instant::now() }
    }

    fn node(&self) -> Node {
        serde_json::from_value(self.stored.clone()).unwrap()
    }

    fn taints(&self) -> Vec<Value> {
        self.stored["spec"]["taints"].as_array().cloned().unwrap_or_default()
    }

    fn store(&mut self, taints: &[Value]) {
        let version = self.node().resource_version.parse::<u64>().unwrap() + 1;
        self.stored["metadata"]["resourceVersion"] = json!(version.to_string());
        self.stored["spec"] = if taints.is_empty() { json!({}) } else { json!({"taints": taints}) };
    }

    fn plan(&mut self, moment: &Moment) -> Plan {
        self.now += Duration::from_secs(moment.seconds_later);
        if let Some(taints) = &moment.taints {
            self.store(taints);
        }
        self.replan(moment)
    }

    fn replan(&mut self, moment: &Moment) -> Plan {
        self.planner.plan(&self.flags, &self.node(), moment.ready, &moment.gates, self.now)
    }

    fn write(&mut self, write: Write) {
        let patch = write.patch(&self.flags, &self.node());
        json_patch::patch(&mut self.stored, &patch).unwrap();
        self.store(&self.taints());
    }

    /// Plans and writes as the job does. Returns the write, after which nothing more may be wanted.
    fn live(&mut self, moment: &Moment) -> Option<Write> {
        let write = self.plan(moment).write?;
        self.write(write);
        assert_eq!(self.replan(moment).write, None, "right after {write:?}");
        Some(write)
    }
}

fn any_flags() -> impl Strategy<Value = Flags> {
    (any::<bool>(), prop::sample::select(&["keep", "remove"][..])).prop_map(|(r, t)| flags(r, t))
}

proptest! {
    #![proptest_config(Config {
        cases: 200,
        rng_seed: RngSeed::Fixed(4),
        failure_persistence: None,
        ..Config::default()
    })]

    #[test]
    fn never_writes_a_taint_that_is_not_its_own(flags in any_flags(), history in history()) {
        let restore = flags.restore_taint;
        let mut world = World::new(flags);
        let mut foreign = Vec::new();
        for moment in &history {
            let before = moment.taints.clone().unwrap_or_else(|| world.taints());
            if moment.taints.is_some() {
                foreign = before.iter().filter(|taint| !is_own(taint, restore)).cloned().collect();
            }
            let write = world.live(moment);
            let after = world.taints();
            prop_assert!(after.iter().filter(|taint| !is_own(taint, restore)).eq(&foreign));
            if write == Some(Write::Remove) {
                prop_assert_eq!(&after, &foreign);
            } else if write == Some(Write::Restore) {
                prop_assert!(restore && after.starts_with(&before) && after.len() > before.len());
                prop_assert!(after[before.len()..].iter().all(|t| t["effect"] == "NoSchedule"));
            }
            // The server refuses a key that is there twice with one effect.
            let pairs = world.node().taints.iter().map(Taint::to_string).collect::<std::collections::BTreeSet<_>>();
            prop_assert_eq!(pairs.len(), after.len());
        }
    }

    #[test]
    fn a_patch_applies_to_no_later_version(seen in taints(), later in taints(), restore: bool) {
        let mut world = World::new(flags(true, "keep"));
        world.store(&seen);
        let write = if restore { Write::Restore } else { Write::Remove };
        let patch = write.patch(&world.flags, &world.node());
        world.store(&later);
        prop_assert!(json_patch::patch(&mut world.stored, &patch).is_err());
    }

    #[test]
    fn a_new_node_with_the_old_name_inherits_nothing(
        flags in any_flags(), before in history(), after in history(),
    ) {
        let mut world = World::new(flags.clone());
        for moment in &before {
            world.live(moment);
        }
        world.stored["metadata"]["uid"] = json!("second");
        let mut fresh = World { stored: world.stored.clone(), now: world.now, ..World::new(flags) };
        for moment in &after {
            prop_assert_eq!(world.plan(moment), fresh.plan(moment));
        }
    }

    #[test]
    fn removes_exactly_when_ready_and_settled_or_told_to_give_up(
        flags in any_flags(), history in history(),
    ) {
        let (restore, gives_up) = (flags.restore_taint, flags.on_taint_timeout == OnTimeout::Remove);
        let mut world = World::new(flags);
        let mut past = Vec::new();
        for moment in &history {
            let plan = world.plan(moment);
            let held = world.taints().iter().any(|taint| is_own(taint, restore));
            past.push((world.now, held, moment.gates.iter().all(|gate| *gate == GateState::Open)));
            let held_for = past.iter().rev().take_while(|m| m.1).last().map(|m| world.now - m.0);
            let open_for = past.iter().rev().take_while(|m| m.2).last().map(|m| world.now - m.0);
            let due = (moment.ready && open_for >= Some(SETTLE)) || (gives_up && held_for >= Some(TIMEOUT));
            prop_assert_eq!(plan.write == Some(Write::Remove), held && due);
        }
    }

    #[test]
    fn restores_only_for_a_gate_seen_open_and_then_shut_for_long_enough(history in history()) {
        let mut world = World::new(flags(true, "keep"));
        let mut past = Vec::new();
        for moment in &history {
            let write = world.live(moment);
            past.push((world.now, &moment.gates));
            let called_for = (0..2).any(|gate| {
                let shut = past.iter().rev().take_while(|m| matches!(m.1[gate], GateState::Shut(_)));
                shut.last().is_some_and(|m| world.now - m.0 >= RESTORE_AFTER)
                    && past.iter().any(|m| m.1[gate] == GateState::Open)
            });
            prop_assert!(called_for || write != Some(Write::Restore));
            let blocks = |key| world.taints().iter().any(|t| t["key"] == key && t["effect"] != "PreferNoSchedule");
            prop_assert!(!called_for || (blocks("a") && blocks("b")));
        }
    }

    #[test]
    fn when_nothing_changes_it_wakes_in_time_and_does_not_flap(
        flags in any_flags(), history in history(),
    ) {
        let mut world = World::new(flags);
        for moment in &history {
            world.live(moment);
        }
        let still = Moment { seconds_later: 1, taints: None, ..history[history.len() - 1].clone() };
        let mut writes = Vec::new();
        for _ in 0..60 {
            let wake = world.replan(&still).wake;
            if let Some(write) = world.live(&still) {
                prop_assert_eq!(wake, Some(world.now));
                prop_assert!(!writes.contains(&write), "{:?} twice", write);
                writes.push(write);
            }
        }
    }
}
