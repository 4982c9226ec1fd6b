//! Readings and requests follow the kubelet's version.

use super::*;
use crate::eviction::{Resource, Signal};

fn node_of(version: &str, flags: &[&str]) -> Node {
    let mut node = Node::new(flags);
    node.killer.take(Input::KubeletVersion(KubeletVersion::parse(version)), &mut node.host);
    node
}

#[test]
fn sidecars_and_pod_level_resources_count_from_1_34() {
    let storage = json!({"name": "store", "resources": {"requests": {"ephemeral-storage": "7"}}});
    let mut spec = json!({
        "initContainers": [container("sidecar", "20", true)],
        "containers": [container("main", "100", false), storage],
    });
    let requests = |version, spec: &Value| {
        let mut node = node_of(version, &[]);
        node.add("pod", 1, json!({"spec": spec}));
        let pod = node.killer.measure(true, &mut node.host).remove(0);
        (pod.request(Resource::Memory), pod.storage_request)
    };
    assert_eq!([requests("v1.33.4", &spec), requests("v1.34.0", &spec)], [(100, 7), (120, 7)]);
    spec["resources"] = json!({"requests": {"memory": "500"}});
    assert_eq!([requests("v1.33.4", &spec), requests("v1.34.0", &spec)], [(100, 7), (500, 0)]);
    spec["resources"] = json!({"limits": {"cpu": "1"}});
    assert_eq!(requests("v1.34.0", &spec), (0, 0));
}

#[test]
fn from_1_37_a_percentage_of_memory_is_of_what_the_hugepages_leave() {
    for (version, gate, level_mi) in
        [("v1.36.2", true, 1024), ("v1.37.0", true, 896), ("v1.37.0", false, 1024)]
    {
        let mut node = Node::new(&["--eviction-hard=memory.available<25%"]);
        node.killer.settings.feature_gates.insert("HugepageAwareEviction".into(), gate);
        node.killer.take(Input::KubeletVersion(KubeletVersion::parse(version)), &mut node.host);
        let meminfo = "MemTotal: 4194304 kB\nMemAvailable: 900000 kB\nHugetlb: 524288 kB";
        node.tree.put("proc/meminfo", meminfo);
        node.acts();
        let mut thresholds = node.killer.policy.thresholds();
        let memory = thresholds.find(|it| it.threshold.signal == Signal::Memory).unwrap();
        assert_eq!(memory.level(), level_mi * MI, "{version}, {gate}");
        assert_eq!(memory.reading.capacity - memory.reading.available, 3000 * MI);
    }
}
