//! Walks, storage limits, and which filesystem a pod's files count on.

use std::sync::Mutex;
use std::time::Duration;

use super::*;
use crate::capping::killer::disk_watch::{Spaces, Walked, Walker};
use crate::capping::killer::measure::Measurer;
use crate::capping::policy::{Filesystem, Resource, Signal};
use crate::host::{Disks, PodDisk, PodFiles, Tally};

#[test]
fn a_walk_that_hangs_holds_up_no_other_pod_and_is_not_started_again() {
    static DISK: Mutex<()> = Mutex::new(());
    let hanging = DISK.lock().unwrap();
    let (findings, found) = mpsc::channel();
    let mut walker = Walker::new(
        move |finding: disk_watch::DiskUpdate| drop(findings.send(finding.pod.map(|(uid, _)| uid))),
        |_, pod, _| {
            drop((pod.uid == "hung").then(|| DISK.lock()));
            Ok(PodDisk::default())
        },
    );
    let tree = Tree::new();
    let disks = Disks::locate(&tree.root(), "/".as_ref(), "/".as_ref(), None);
    let pod = |uid: &str| PodFiles {
        uid: uid.into(),
        log_dir: uid.into(),
        empty_dirs: vec![],
        cgroup: None,
    };
    walker.round(&disks, &[pod("hung"), pod("next")]);
    walker.round(&disks, &[pod("hung")]);
    let mut walked =
        std::iter::from_fn(|| found.recv_timeout(Duration::from_secs(60)).ok()).flatten();
    assert_eq!(walked.next().unwrap(), "next");
    drop((hanging, walker));
    assert_eq!(walked.collect::<Vec<_>>(), ["hung"]);
}

#[test]
fn each_storage_limit_is_judged_as_the_kubelet_judges_it() {
    let tally = |device, bytes| Tally { device, bytes, inodes: 1 };
    let limited =
        |name, limit| json!({"name": name, "resources": {"limits": {"ephemeral-storage": limit}}});
    let pod = pod_from(json!({
        "metadata": {},
        "spec": {
            "containers": [limited("a", "100"), limited("b", "900")],
            "volumes": [{"name": "small", "emptyDir": {"sizeLimit": "50"}}, {"name": "free", "emptyDir": {}}],
        },
        "status": {"containerStatuses": [{"name": "a", "containerID": "cri-o://id"}]},
    }));
    let passed = |dir: &str, bytes, layer| {
        let (empty_dirs, layers) =
            ([(dir.into(), tally(1, bytes))].into(), [("id".into(), layer)].into());
        let disk = PodDisk { empty_dirs, layers, ..PodDisk::default() };
        limits::overrun(&pod, &disk, Some(1)).map(|overrun| overrun.what).unwrap_or_default()
    };
    assert_eq!(passed("small", 50, tally(1, 100)), "");
    assert_eq!(passed("small", 51, tally(1, 0)), "emptyDir small");
    assert_eq!(passed("free", 901, tally(2, 100)), "ephemeral storage");
    assert_eq!(passed("free", 0, tally(1, 101)), "container a");
    assert_eq!(passed("free", 0, tally(2, 101)), "");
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
        let (spaces, now) = (Spaces::on_devices(devices), Instant::now());
        let part = |device, bytes| [(String::new(), Tally { device, bytes, inodes: 1 })].into();
        let disk =
            PodDisk { logs: part(1, 100), layers: part(devices[2], 10), ..PodDisk::default() };
        let mut tracked = tracked::TrackedPods::default();
        tracked.apply(Arc::default());
        tracked
            .record_walk("", Walked { disk: Ok(disk), good_until: now + Duration::from_secs(1) });
        let cgroups = Some(&Default::default());
        let measurer = Measurer {
            cgroups,
            spaces: &spaces,
            own_pod: None,
            enforces_storage_limits: true,
            counts_pids: false,
            now,
        };
        let pod = measurer.measure(tracked.get("").unwrap());
        assert_eq!(Filesystem::ALL.map(|it| pod.usage[&Resource::Bytes(it)]), expected);
        let (copy, _) = rules::thresholds(&settings, &spaces).pop().unwrap();
        assert_eq!((copy.signal, copy.level.of(0)), (Signal::Bytes(Filesystem::Container), level));
    }
}
