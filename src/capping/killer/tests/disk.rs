//! Walks, and which filesystem and limit a pod's files count for.

use std::sync::Mutex;

use super::*;
use crate::capping::killer::disks::{DiskUpdate, Spaces, Walked, Walker, files_of};
use crate::capping::killer::measure::measure;
use crate::capping::killer::tracked::TrackedPods;
use crate::eviction::{Filesystem, Reading, Resource, Signal};
use crate::host::{Disks, PodDisk, PodFiles, Space, Tally};

fn spaces_on(devices: [u64; 3]) -> Spaces {
    let space = |device| {
        Some(Ok(Space { device, bytes: Reading::new(0, 0), inodes: None, preallocates: false }))
    };
    Spaces { read_at: Some(Instant::now()), each: devices.map(space) }
}

fn walked(disk: PodDisk) -> Walked {
    Walked { disk: Ok(disk), good_until: Instant::now() + Duration::from_secs(3600) }
}

#[test]
fn a_walk_that_hangs_holds_up_no_other_pod_and_is_not_started_again() {
    static DISK: Mutex<()> = Mutex::new(());
    let hanging = DISK.lock().unwrap();
    let (findings, found) = mpsc::channel();
    let mut walker = Walker::new(
        move |update: DiskUpdate| drop(findings.send(update.walked.map(|(uid, _)| uid))),
        |_, pod, _| {
            drop((pod.uid == "hung").then(|| DISK.lock()));
            Ok(PodDisk::default())
        },
    );
    let tree = Tree::new();
    let disks = Disks::locate(&tree.root(), "/".as_ref(), "/".as_ref(), None);
    let pod = |uid: &str| files_of(&Pod { uid: uid.into(), ..Pod::default() }, None, false);
    let hung = PodFiles { is_terminating: true, ..pod("hung") };
    walker.round(&disks, &[hung, pod("next")]);
    walker.round(&disks, &[pod("hung")]);
    let mut walked =
        std::iter::from_fn(|| found.recv_timeout(Duration::from_secs(60)).ok()).flatten();
    assert_eq!(walked.next().unwrap(), "next");
    drop((hanging, walker));
    assert_eq!(walked.collect::<Vec<_>>(), ["hung"]);
}

#[test]
fn walks_that_end_in_time_share_one_thread() {
    let (threads, seen) = mpsc::channel();
    let mut walker = Walker::new(
        move |_| threads.send(std::thread::current().id()).unwrap(),
        |_, _, _| Ok(PodDisk::default()),
    );
    let disks = Disks::locate(&Tree::new().root(), "/".as_ref(), "/".as_ref(), None);
    let pod = |uid: u8| files_of(&Pod { uid: uid.to_string(), ..Pod::default() }, None, false);
    let drains = (0..20).map(|uid| PodFiles { is_terminating: true, ..pod(uid) });
    walker.round(&disks, &Vec::from_iter(drains));
    drop(walker);
    let threads = Vec::from_iter(seen);
    assert_eq!(threads.len(), 20);
    // A busy machine may stall a walk or two.
    assert!(std::collections::HashSet::<_>::from_iter(threads).len() < 10);
}

#[test]
fn a_sidecars_storage_limit_ends_its_pod_only_on_a_kubelet_that_enforces_it() {
    for (version, is_ended) in [("v1.34.3", false), ("", false), ("v1.37.0-gke.1", true)] {
        let limited = |name, limit| json!({"name": name, "resources": {"limits": {"ephemeral-storage": limit}}});
        let mut object = deleted();
        object["spec"] = json!({"initContainers": [limited("proxy", "20")], "containers": [limited("main", "500")]});
        object["spec"]["initContainers"][0]["restartPolicy"] = "Always".into();
        object["status"]["initContainerStatuses"] =
            json!([{"name": "proxy", "containerID": "cri-o://sidecar"}]);
        let mut node = Node::new(&[]);
        node.killer.settings.enforces_storage_limits = true;
        node.add("meshed", 1, object);
        let layers =
            [("sidecar".into(), Tally { device: 1, bytes: 30, inodes: 1, preallocated: 0 })].into();
        let disk = PodDisk { layers, running: ["sidecar".into()].into(), ..PodDisk::default() };
        let update =
            DiskUpdate { spaces: spaces_on([1; 3]), walked: Some(("meshed".into(), walked(disk))) };
        node.killer.take(Input::Disk(Box::new(update)), &mut node.host);
        node.killer.take(Input::KubeletVersion(KubeletVersion::parse(version)), &mut node.host);
        assert_eq!(!node.acts().is_empty(), is_ended, "{version}");
    }
}

#[test]
fn far_from_every_threshold_only_an_overrun_or_a_fall_on_disk_calls_for_work() {
    let mut node = Node::new(&[]);
    node.tree.put("proc/meminfo", "MemTotal: 99000000 kB\nMemAvailable: 90000000 kB");
    node.killer.settings.enforces_storage_limits = true;
    let mut object = deleted();
    object["spec"]["volumes"] = json!([{"name": "scratch", "emptyDir": {"sizeLimit": "100"}}]);
    node.add("drain", 1, object);
    let update = |free_gib: u64, used: Option<u64>| {
        let bytes = Reading::new(free_gib << 30, 100 << 30);
        let space = Space { device: 1, bytes, inodes: None, preallocates: false };
        let spaces = Spaces { each: [Some(Ok(space)), None, None], ..spaces_on([1; 3]) };
        let walked = used.map(|bytes| {
            let tally = Tally { device: 1, bytes, inodes: 1, preallocated: 0 };
            let empty_dirs = [("scratch".into(), tally)].into();
            ("drain".into(), walked(PodDisk { empty_dirs, ..PodDisk::default() }))
        });
        Input::Disk(Box::new(DiskUpdate { spaces, walked }))
    };
    node.killer.take(update(90, Some(100)), &mut node.host);
    assert_eq!([node.acts(), node.acts(), node.acts()], [[], [], []]);
    assert!(!node.killer.policy.wants_pods(node.host.1));
    let calls = |input| node.killer.calls_for_a_turn(&input, node.host.1);
    assert_eq!(
        [update(90, None), update(89, Some(1)), update(89, None)].map(calls),
        [false, false, true]
    );

    node.killer.take(update(90, Some(101)), &mut node.host);
    assert_eq!(node.acts().len(), 2);
}

#[test]
fn disk_counts_where_it_lies_on_split_and_shared_filesystems() {
    let flags = [
        "gracecap",
        "--host-root=/proc/sys",
        "--eviction-hard=nodefs.available<1,imagefs.available<2",
    ];
    let settings = Words::parse_from(flags).node.load_settings().unwrap().settings().clone();
    // The devices of nodefs, imagefs and containerfs; each one's usage; containerfs's threshold.
    for (devices, expected, level) in [
        ([1, 1, 1], [110, 110, 110], 1),
        ([1, 2, 2], [100, 10, 10], 2),
        ([1, 2, 1], [110, 0, 110], 1),
    ] {
        let (spaces, now) = (spaces_on(devices), Instant::now());
        let part = |device, bytes| {
            [(String::new(), Tally { device, bytes, inodes: 1, preallocated: 0 })].into()
        };
        let disk =
            PodDisk { logs: part(1, 100), layers: part(devices[2], 10), ..PodDisk::default() };
        let mut pods = TrackedPods::default();
        pods.apply(Arc::default());
        pods.record_walk("", walked(disk), now);
        let sample = PodSample { has_processes: Some(true), ..PodSample::default() };
        let pod = measure(pods.iter().next().unwrap(), sample, &spaces, Behaviour::default(), now);
        assert_eq!(Filesystem::ALL.map(|it| pod.usage[&Resource::Bytes(it)]), expected);
        let (copy, _) = rules::thresholds(&settings, &spaces).pop().unwrap();
        assert_eq!((copy.signal, copy.level.of(0)), (Signal::Bytes(Filesystem::Container), level));
    }
}
