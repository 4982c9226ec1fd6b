//! Last calls to this test's own children, which stand for a pod's containers.

use std::os::unix::fs::symlink;
use std::os::unix::process::ExitStatusExt;
use std::process::{Child, Command};

use nix::sys::signal::Signal;

use super::*;

/// Its shortened period ends in 9 s.
fn add_pod(node: &mut Node, annotation: &str) {
    let id = |name: &str| json!([{"name": name, "containerID": format!("containerd://{name}")}]);
    let mut object = deleted();
    object["metadata"]["deletionGracePeriodSeconds"] = 9.into();
    object["metadata"]["deletionTimestamp"] = "2026-03-01T12:00:09Z".into();
    object["metadata"]["annotations"] = json!({"gracecap/last-call": annotation});
    object["spec"] = json!({
        "terminationGracePeriodSeconds": 3600,
        "initContainers": [container("setup", "1", false), container("sidecar", "1", true)],
        "containers": [container("main", "1", false)],
    });
    object["status"] =
        json!({"initContainerStatuses": id("sidecar"), "containerStatuses": id("main")});
    node.add("u", 10, object);
    node.host.1 = Instant::now();
}

fn start_in(node: &Node, container: &str) -> Child {
    let child = Command::new("sleep").arg("60").spawn().unwrap();
    let process = format!("proc/{}", child.id());
    symlink(format!("/{process}"), node.tree.path(&process)).unwrap();
    node.tree.put(&format!("{PODS}/podu/{container}/cgroup.procs"), child.id().to_string());
    child
}

/// Which containers a call was meant for and whether it arrived, and the notice before the kill.
fn play(node: &mut Node) -> (Vec<(String, bool)>, Vec<Option<u64>>) {
    let (mut calls, mut notices) = (Vec::new(), Vec::new());
    for _ in 0..2 {
        for notice in node.killer.turn(&mut node.host, &mut node.mode) {
            match notice {
                Notice::LastCall { deliveries, .. } => {
                    calls.extend(
                        deliveries.iter().map(|it| (it.call.container.clone(), it.arrived())),
                    );
                }
                Notice::LastCallOver { notice, .. } => notices.push(notice.map(|it| it.as_secs())),
                _ => {}
            }
        }
        node.host.1 += Duration::from_secs(12);
    }
    (calls, notices)
}

#[test]
fn a_bare_signal_reaches_the_worker_and_not_its_sidecar() {
    let mut node = Node::new(&["--enforce-overdue"]);
    add_pod(&mut node, "SIGUSR1");
    let mut children = ["main", "sidecar"].map(|name| start_in(&node, name));
    assert_eq!(play(&mut node), (vec![("main".into(), true)], vec![Some(12)]));
    // The sidecar lives until the SIGTERM that comes before its kill.
    let ends = children.each_mut().map(|child| child.wait().unwrap().signal());
    assert_eq!(ends, [Signal::SIGUSR1, Signal::SIGTERM].map(|it| Some(it as i32)));
}

#[test]
fn a_call_that_finds_no_process_gives_no_notice() {
    let mut node = Node::new(&["--enforce-overdue"]);
    add_pod(&mut node, "SIGUSR1");
    assert_eq!(play(&mut node), (vec![("main".into(), false)], vec![None]));
}
