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
    node.set_available(50);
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
