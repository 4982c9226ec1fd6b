//! Pods whose runtime is not runc's kind.

use super::*;
use crate::host::tests::process_status;

fn sandboxed() -> Value {
    deleted_with(["spec", "runtimeClassName"], json!("kata"))
}

fn verdict(node: &mut Node) -> String {
    let report = serde_json::to_value(node.report()).unwrap();
    format!("{}: {}", report["candidates"][0]["verdict"], report["candidates"][0]["reason"])
}

#[test]
fn a_pod_with_its_runtimes_shim_inside_is_left_alone_but_the_name_alone_exempts_nobody() {
    for (object, pids, is_spared) in
        [(sandboxed(), "7", true), (sandboxed(), "7\t1", false), (deleted(), "7", false)]
    {
        let mut node = Node::new(&[]);
        let status = process_status("containerd-shim", "0\t0\t0\t0", pids);
        node.tree.put(&format!("proc/{NO_SUCH_PID}/status"), status);
        node.add("machine", 900, object);
        node.leak("machine");
        assert_eq!(node.acts().is_empty(), is_spared, "{pids}");
        assert_eq!(verdict(&mut node).contains("out of reach"), is_spared);
    }
}

#[test]
fn a_pod_whose_processes_are_elsewhere_is_not_called_exited() {
    let empty = |node: &Node| {
        for id in ["sandbox", "main", "sidecar"] {
            node.tree.put(&format!("{PODS}/podmachine/{id}/cgroup.procs"), "");
        }
    };
    let [mut hidden, mut exited] = [(); 2].map(|()| Node::new(&[]));
    hidden.add("machine", 0, sandboxed());
    empty(&hidden);
    hidden.acts();
    assert!(verdict(&mut hidden).starts_with(r#""exempt": "it is out of reach"#));

    exited.add("machine", 0, sandboxed());
    exited.acts();
    empty(&exited);
    assert!(verdict(&mut exited).starts_with(r#""exited""#));
}
