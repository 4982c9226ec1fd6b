//! Each runtime's and driver's cgroup tree.

use super::*;

const UID: &str = "0a1b2c3d-0000-4000-8000-123456789abc";

/// The path of a container's processes, with `{}` for the pod's UID and `{_}` for systemd's form.
const LAYOUTS: [(&str, &str); 11] = [
    ("containerd, cgroupfs", "kubepods/burstable/pod{}/c0ffee"),
    ("Guaranteed, cgroupfs", "kubepods/pod{}/c0ffee"),
    (
        "containerd, systemd",
        "kubepods.slice/kubepods-besteffort.slice/kubepods-besteffort-pod{_}.slice/cri-containerd-c0ffee.scope",
    ),
    ("Guaranteed, systemd", "kubepods.slice/kubepods-pod{_}.slice/cri-containerd-c0ffee.scope"),
    (
        "kind, systemd",
        "kubelet.slice/kubelet-kubepods.slice/kubelet-kubepods-burstable.slice/kubelet-kubepods-burstable-pod{_}.slice/cri-containerd-c0ffee.scope",
    ),
    ("kind, cgroupfs", "kubelet/kubepods/besteffort/pod{}/c0ffee"),
    ("CRI-O, systemd", "kubepods.slice/kubepods-pod{_}.slice/crio-c0ffee.scope"),
    ("CRI-O with crun", "kubepods.slice/kubepods-pod{_}.slice/crio-c0ffee.scope/container"),
    ("CRI-O, cgroupfs", "kubepods/burstable/pod{}/crio-c0ffee"),
    ("Docker, systemd", "kubepods.slice/kubepods-pod{_}.slice/docker-c0ffee.scope"),
    ("Docker, cgroupfs", "kubepods/besteffort/pod{}/c0ffee"),
];

fn only_pod(tree: &Tree) -> PodCgroup {
    let mut pods = Kubepods::find(&tree.root()).unwrap().pods().unwrap();
    assert_eq!(pods.keys().collect::<Vec<_>>(), [UID]);
    pods.remove(UID).unwrap()
}

#[test]
fn pods_and_containers_are_found_in_every_layout() {
    for (name, layout) in LAYOUTS {
        for top in ["sys/fs/cgroup", "sys/fs/cgroup/memory"] {
            let container = layout.replace("{}", UID).replace("{_}", &UID.replace('-', "_"));
            let tree = Tree::new();
            tree.put(&format!("{top}/memory.stat"), "");
            tree.put(&format!("{top}/system.slice/podman.service/cgroup.procs"), "7");
            tree.put(&format!("{top}/{container}/cgroup.procs"), NO_SUCH_PID);
            let pod = only_pod(&tree);
            let containers = pod.containers().unwrap();
            assert_eq!(
                containers.iter().map(|it| it.id()).collect::<Vec<_>>(),
                ["c0ffee"],
                "{name}"
            );
            assert!(pod.has_processes().unwrap(), "{name}");
        }
    }
}

#[test]
fn conmon_is_neither_killed_nor_counted() {
    let (tree, pod) = (Tree::new(), format!("sys/fs/cgroup/kubepods/pod{UID}"));
    for (cgroup, procs) in [("crio-c0ffee", ""), ("crio-conmon-c0ffee", NO_SUCH_PID)] {
        tree.put(&format!("{pod}/{cgroup}/cgroup.procs"), procs);
        tree.put(&format!("{pod}/{cgroup}/cgroup.kill"), "");
    }
    tree.put(&format!("{pod}/cgroup.kill"), "");
    assert!(!only_pod(&tree).has_processes().unwrap());
    let signaller = Signaller::new(tree.root());
    only_pod(&tree).parts().unwrap().iter().for_each(|it| signaller.kill(it).unwrap());
    let switch = |cgroup| fs::read_to_string(tree.path(&format!("{pod}/{cgroup}/cgroup.kill")));
    assert_eq!(
        ["crio-c0ffee", "crio-conmon-c0ffee", "."].map(|it| switch(it).unwrap()),
        ["1", "", ""]
    );
}

#[test]
fn the_tree_of_a_former_driver_or_an_inner_cluster_is_passed_over() {
    let tree = Tree::new();
    tree.put("sys/fs/cgroup/kubepods.slice/kubepods-burstable.slice/cgroup.procs", "");
    tree.put("sys/fs/cgroup/docker/kubepods/podinner/c0ffee/cgroup.procs", "");
    tree.put(&format!("sys/fs/cgroup/kubepods/pod{UID}/c0ffee/cgroup.procs"), "");
    assert!(!only_pod(&tree).has_processes().unwrap());
}

#[test]
fn the_agent_finds_its_own_pod() {
    let tree = Tree::new();
    tree.put("sys/fs/cgroup/kubepods/podother/c0ffee/cgroup.procs", NO_SUCH_PID);
    tree.put("sys/fs/cgroup/kubepods/podown/c0ffee/cgroup.procs", std::process::id().to_string());
    assert_eq!(Kubepods::find(&tree.root()).unwrap().own_pod().unwrap().unwrap(), "own");
}

#[test]
fn a_missing_mount_or_host_pid_namespace_is_named() {
    let tree = Tree::new();
    assert!(Kubepods::find(&tree.root()).unwrap_err().to_string().contains("sys/fs/cgroup"));
    tree.put("sys/fs/cgroup/kubepods/cgroup.kill", "").put("proc/meminfo", "");
    std::os::unix::fs::symlink(NO_SUCH_PID, tree.path("proc/self")).unwrap();
    let error = check_kill_path(&tree.root(), &Kubepods::find(&tree.root()).unwrap()).unwrap_err();
    assert!(error.to_string().contains("hostPID"), "{error}");
}

#[test]
fn a_pod_with_very_many_cgroups_is_read_only_in_part_and_counts_as_running() {
    let (tree, container) = (Tree::new(), format!("sys/fs/cgroup/kubepods/pod{UID}/c0ffee"));
    for index in 0..1000 {
        tree.put(&format!("{container}/{index}/cgroup.procs"), "");
    }
    assert!(only_pod(&tree).has_processes().unwrap(), "one may be in a cgroup that was not read");
    tree.put(&format!("{container}/cgroup.events"), "populated 0\nfrozen 0\n");
    assert!(!only_pod(&tree).has_processes().unwrap());
    for index in 0..1000 {
        tree.put(&format!("{container}/{index}/cgroup.procs"), NO_SUCH_PID);
    }
    assert_eq!(only_pod(&tree).pids().unwrap().len(), 256);
}
