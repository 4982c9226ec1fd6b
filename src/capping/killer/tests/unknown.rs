//! A reading that fails is unknown, and never 0.

use super::*;
use crate::eviction::{Resource, Signal};

#[test]
fn a_pod_whose_processes_cannot_be_counted_may_rank_anywhere_so_no_drain_is_the_head() {
    for (listed, expected) in [("garbled", 0), ("5000001\n5000002\n5000003", 0), ("", 1)] {
        let mut node = Node::new(&["--eviction-hard=pid.available<100"]);
        node.tree.put("proc/sys/kernel/pid_max", "1000").put("proc/sys/kernel/threads-max", "1000");
        node.tree.put("proc/loadavg", "0 0 0 1/950 7");
        for (uid, object) in [("web", json!({})), ("drain", deleted())] {
            node.add(uid, 1, object);
            node.tree.put(&format!("{PODS}/pod{uid}/pids.current"), "50");
        }
        node.tree.put(&format!("{PODS}/poddrain/main/cgroup.procs"), "5000001\n5000002");
        node.tree.put(&format!("{PODS}/podweb/main/inner/cgroup.procs"), listed);
        let acts = (0..6).flat_map(|_| node.acts());
        assert_eq!(acts.filter(|(_, act)| *act == Act::Cap).count(), expected, "{listed}");
    }
}

#[test]
fn a_pod_whose_page_cache_cannot_be_read_has_no_known_memory() {
    let mut node = Node::new(&[]);
    node.add("drain", 900, deleted());
    node.tree.put(&format!("{PODS}/poddrain/memory.stat"), "inactive_file 0\nactive_file ?");
    node.acts();
    assert_eq!(node.killer.measure(true, &mut node.host)[0].uses(Resource::Memory), None);
}

#[test]
fn swap_that_a_pod_may_be_free_to_use_is_counted_on() {
    let mut node = Node::new(&[]);
    node.add("drain", 900, deleted());
    node.tree.put("proc/meminfo", "MemTotal: 4096 kB\nMemAvailable: 1 kB\nSwapFree: 1024 kB\n");
    node.acts();
    assert_eq!(node.killer.policy.readings().get(Signal::MemAvailable).unwrap().swap, MI);
}
