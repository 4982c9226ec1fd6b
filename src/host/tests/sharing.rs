//! Folders of the host's that a pod mounts: what their files gain, and who can have written it.

use std::io::Write;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use rustix::fs::{FallocateFlags, fallocate, major, minor};

use super::*;
use crate::host::enlarged::Sizes;

const MI: i64 = 1 << 20;

fn open(tree: &Tree, path: &str) -> fs::File {
    fs::File::options().create(true).append(true).open(tree.path(path)).unwrap()
}

fn append(tree: &Tree, path: &str, mi: usize) {
    open(tree, path).write_all(&vec![1; mi << 20]).unwrap();
}

#[test]
fn only_data_that_was_appended_since_the_last_look_is_a_gain() {
    let tree = Tree::new();
    tree.put("in/old", vec![1; 2 << 20]).put("out/moved", vec![1; 3 << 20]);
    let mut sizes = Sizes::default();
    let mut gain = || {
        let gain = sizes.look(&[&tree.path("in")]).unwrap().bytes / MI;
        // Files' times are as coarse as the kernel's tick.
        std::thread::sleep(std::time::Duration::from_millis(25));
        gain
    };
    assert_eq!(gain(), 0);
    append(&tree, "in/old", 1);
    append(&tree, "in/new", 2);
    fs::hard_link(tree.path("in/new"), tree.path("in/second-name")).unwrap();
    assert_eq!(gain(), 3);

    tree.put("in/old", vec![2; 3 << 20]);
    assert_eq!(gain(), 0, "overwritten");
    tree.put("in/next", vec![3; 3 << 20]);
    fs::rename(tree.path("in/next"), tree.path("in/old")).unwrap();
    assert_eq!(gain(), 0, "replaced");
    fallocate(open(&tree, "in/allocated"), FallocateFlags::empty(), 0, 4 << 20).unwrap();
    // Its pages are then in the cache, where they look like data.
    fs::read(tree.path("in/allocated")).unwrap();
    open(&tree, "in/sparse").set_len(1 << 30).unwrap();
    fs::rename(tree.path("out/moved"), tree.path("in/moved")).unwrap();
    assert_eq!(gain(), 0, "allocated, sparse or moved in");

    open(&tree, "in/old").set_len(1 << 20).unwrap();
    fs::remove_file(tree.path("in/moved")).unwrap();
    assert_eq!(gain(), -5);
}

/// A node with one disk, and pods that each have one container named as they are.
struct Node {
    tree: Tree,
    device: String,
    trail: Trail,
}

impl Node {
    /// Each pod has its mounts, as `HOST_PATH rw` or `HOST_PATH ro`.
    fn new(pods: &[(&str, &[&str])]) -> Self {
        let tree = Tree::new();
        for folder in ["k/pods", "l", "r/snapshots", "data/a b", "other"] {
            fs::create_dir_all(tree.path(folder)).unwrap();
        }
        let device = tree.path("").metadata().unwrap().dev();
        let device = format!("{}:{}", major(device), minor(device));
        let line = |mount: &str| {
            let (path, mode) = mount.rsplit_once(' ').unwrap();
            let (path, point) =
                (path.replace(' ', "\\040"), if path == "/" { "/" } else { "/mnt" });
            format!("9 1 {device} {path} {point} {mode} - ext4 /dev/sda rw\n")
        };
        tree.put("proc/1/mountinfo", line("/ rw"));
        for (pid, (uid, mounts)) in (5_000_000..).zip(pods) {
            let ids = if *uid == "host-pid" { "7" } else { "7\t1" };
            tree.put(
                &format!("sys/fs/cgroup/kubepods/pod{uid}/{uid}/cgroup.procs"),
                pid.to_string(),
            )
            .put(&format!("proc/{pid}/status"), Task::status_with(&format!("NSpid:\t{ids}")))
            .put(
                &format!("proc/{pid}/mountinfo"),
                String::from_iter(mounts.iter().map(|it| line(it))),
            );
        }
        let node = Self { tree, device, trail: Trail::default() };
        node.set_dirty(&Vec::from_iter(pods.iter().map(|(uid, _)| (*uid, 0))), 0);
        node
    }

    fn set_dirty(&self, pods: &[(&str, i64)], daemons: i64) {
        let all = pods.iter().map(|(_, mi)| mi).sum::<i64>() + daemons;
        let disk = format!("{} sda 1 1 1 1 1 1 0 1 0 1 1\n", self.device.replace(':', " "));
        self.tree.put("proc/diskstats", disk);
        self.tree.put("proc/meminfo", format!("Dirty: {} kB\nWriteback: 0 kB\n", all << 10));
        for (uid, mi) in pods {
            let at = |file| format!("sys/fs/cgroup/kubepods/pod{uid}/{file}");
            self.tree
                .put(&at("io.stat"), "")
                .put(&at("memory.stat"), format!("file_dirty {}", mi * MI));
        }
    }

    fn walk_the_drain(&mut self) -> PodDisk {
        let root = self.tree.root();
        let pod = PodFiles {
            uid: "drain".into(),
            log_dir: "none".into(),
            empty_dirs: Vec::new(),
            cgroup: Kubepods::find(&root).unwrap().pods().unwrap().remove("drain"),
            is_terminating: true,
            may_fill_a_disk: true,
        };
        let disks =
            Disks::locate(&root, Path::new("/k"), Path::new("/l"), Some(Path::new("/r/snapshots")));
        disks.measure(&pod, &mut self.trail).unwrap()
    }

    fn writing(&mut self) -> Writing {
        self.walk_the_drain().writing.unwrap().unwrap().remove(0)
    }
}

#[test]
fn the_rivals_are_the_daemons_and_the_pods_that_can_reach_the_folder() {
    let mut node = Node::new(&[
        ("drain", &["/data/a b rw", "/absent rw", "/other ro"]),
        ("above", &["/data rw"]),
        ("host-pid", &[]),
        ("reader", &["/data ro"]),
        ("apart", &["/other rw"]),
    ]);
    node.tree.put("data/a b/file", "").put("other/file", "");
    for _ in 0..2 {
        append(&node.tree, "data/a b/file", 1);
        node.writing();
    }
    append(&node.tree, "data/a b/file", 3);
    append(&node.tree, "other/file", 2);
    node.set_dirty(
        &[("drain", 100), ("above", 1), ("host-pid", 2), ("reader", 4), ("apart", 8)],
        16,
    );
    let Writing { enlarged, by_the_pod, by_rivals, unmounted, .. } = node.writing();
    assert_eq!([enlarged.bytes, by_the_pod, by_rivals].map(|it| it / MI), [3, 100, 1 + 2 + 16]);
    assert_eq!(unmounted, [Path::new("/absent")]);
}

#[test]
fn on_a_full_node_only_the_busiest_pods_are_told_from_rivals() {
    let names = Vec::from_iter((1..=40).map(|number| format!("apart{number}")));
    let mut pods = Vec::from_iter(names.iter().map(|name| (&**name, &[][..])));
    pods.push(("drain", &["/data rw"]));
    let mut node = Node::new(&pods);
    node.tree.put("data/file", "");
    let mut by_rivals = 0;
    for round in 1..=3 {
        append(&node.tree, "data/file", 1);
        node.set_dirty(
            &Vec::from_iter(names.iter().zip(1..).map(|(it, mi)| (&**it, mi * round))),
            0,
        );
        by_rivals = node.writing().by_rivals / MI;
    }
    assert_eq!(by_rivals, (1..=24).sum::<i64>());
}

#[test]
fn a_folder_that_holds_every_pods_layers_proves_nothing() {
    let mut node = Node::new(&[("drain", &["/r rw"])]);
    node.tree.put("r/snapshots/file", "");
    node.writing();
    append(&node.tree, "r/snapshots/file", 3);
    assert_eq!(node.writing().enlarged.bytes, 0);
}

#[test]
fn an_images_volume_is_the_pods_own_and_outlives_its_processes() {
    let mut node = Node::new(&[("drain", &["/r/containers/drain/volumes/v rw"])]);
    node.tree.put("r/containers/drain/volumes/v/layer", "");
    node.writing();
    append(&node.tree, "r/containers/drain/volumes/v/layer", 3);
    assert_eq!(node.writing().enlarged.bytes, 0, "it would count twice");
    node.tree.put("sys/fs/cgroup/kubepods/poddrain/drain/cgroup.procs", "");
    assert_eq!(node.walk_the_drain().unseen().map(|it| it.bytes >> 20).sum::<u64>(), 3);
}
