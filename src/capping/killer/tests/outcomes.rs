//! The figures by which a dry run is judged.

use super::*;

fn outcomes(node: &mut Node, seconds: u64) -> Vec<Outcome> {
    node.host.1 += Duration::from_secs(seconds);
    let notices = node.killer.turn(&mut node.host, &mut node.mode).into_iter();
    notices
        .filter_map(|it| if let Notice::Outcome(outcome) = it { Some(outcome) } else { None })
        .collect()
}

/// As the kubelet leaves a pod that obeyed its SIGTERM: with no `reason` of its own.
fn evicted() -> Value {
    let message = "The node was low on resource: memory.";
    let condition = json!({"reason": "TerminationByKubelet", "message": message});
    json!({"status": {"phase": "Succeeded", "conditions": [condition]}})
}

/// A dry run that has just named its victim.
fn under_pressure() -> Node {
    let mut node = Node::new(&["--dry-run"]);
    node.tree.put("proc/vmstat", "oom_kill 4");
    node.add("drainer", 900, deleted());
    node.add("healthy", 20, json!({}));
    node.leak("drainer");
    let named = [outcomes(&mut node, 3), outcomes(&mut node, 3)].concat();
    assert_eq!(named, [Outcome::Victim { dry_run: true }]);
    node
}

/// What is counted from the drain's exit on.
fn after_the_exit(node: &mut Node) -> Vec<Outcome> {
    fs::remove_dir_all(node.tree.path(&format!("{PODS}/poddrainer"))).unwrap();
    node.set_available(1000);
    [outcomes(node, 1), outcomes(node, 31)].concat()
}

#[test]
fn a_victim_that_finishes_with_no_harm_done_was_needless_and_later_harm_is_not_its_doing() {
    let mut node = under_pressure();
    assert_eq!(after_the_exit(&mut node), [Outcome::NeedlessVictim]);
    node.add("healthy", 20, evicted());
    node.tree.put("proc/vmstat", "oom_kill 5");
    assert_eq!(outcomes(&mut node, 6), []);
}

#[test]
fn an_eviction_that_the_drain_could_have_prevented_counts_once() {
    let mut node = under_pressure();
    node.add("healthy", 20, evicted());
    node.add("healthy", 20, evicted());
    assert_eq!(after_the_exit(&mut node), [Outcome::AvoidableEviction]);
}

#[test]
fn so_does_one_that_first_shows_as_a_failing_pod() {
    let mut node = under_pressure();
    let failing = json!({"type": "Ready", "status": "False", "reason": "PodFailed"});
    node.add("healthy", 20, json!({"status": {"conditions": [failing]}}));
    node.add("healthy", 20, evicted());
    assert_eq!(after_the_exit(&mut node), [Outcome::AvoidableEviction]);
}

#[test]
fn so_does_a_visit_of_the_oom_killer() {
    let mut node = under_pressure();
    node.tree.put("proc/vmstat", "oom_kill 6");
    assert_eq!(after_the_exit(&mut node), [Outcome::AvoidableOomKill]);
}

/// The price of a victim that goes on for `seconds`, and whose container then exits with `code`.
fn price(mut node: Node, seconds: u64, code: i32) -> Vec<(u64, bool)> {
    outcomes(&mut node, seconds);
    let exit = json!([{"state": {"terminated": {"exitCode": code}}}]);
    let mut finished = deleted();
    finished["status"] = json!({"phase": "Failed", "containerStatuses": exit});
    node.add("drainer", 0, finished);
    let cut_short = after_the_exit(&mut node).into_iter().filter_map(|outcome| match outcome {
        Outcome::CutShort { needed, was_cause, .. } => Some((needed.as_secs(), was_cause)),
        _ => None,
    });
    cut_short.collect()
}

#[test]
fn a_shutdown_that_finishes_is_part_of_the_price_even_if_the_node_came_to_harm() {
    let mut node = under_pressure();
    node.add("healthy", 20, evicted());
    let [(needed, was_cause)] = price(node, 40, 0)[..] else { panic!("it was not counted once") };
    assert!((41..=44).contains(&needed) && was_cause, "{needed} s, {was_cause}");
}

#[test]
fn one_that_is_killed_anyway_or_was_not_in_a_dry_run_is_not() {
    assert_eq!(price(under_pressure(), 40, 137), []);
    let mut live = Node::new(&[]);
    assert_eq!(grow_into_a_shortage(&mut live), [Outcome::Victim { dry_run: false }]);
    assert_eq!(price(live, 1, 0), []);
}

#[test]
fn the_price_says_whether_the_pod_was_the_cause() {
    let mut node = Node::new(&["--dry-run"]);
    grow_into_a_shortage(&mut node);
    assert_eq!(price(node, 9, 0), [(10, true)]);
}

fn grow_into_a_shortage(node: &mut Node) -> Vec<Outcome> {
    node.add("drainer", 900, deleted());
    outcomes(node, 3);
    node.tree.put(&format!("{PODS}/poddrainer/memory.current"), (1850 * MI).to_string());
    node.set_available(50);
    outcomes(node, 3)
}

#[test]
fn no_eviction_was_avoidable_by_a_drain_that_the_agent_would_spare() {
    let mut node = Node::new(&["--dry-run"]);
    node.add("drainer", 900, deleted());
    node.add("grower", 900, json!({}));
    node.add("healthy", 20, json!({}));
    node.leak("grower");
    assert_eq!(outcomes(&mut node, 3), []);
    node.add("healthy", 20, evicted());
    assert_eq!(outcomes(&mut node, 3), []);
}
