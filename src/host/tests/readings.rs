//! The kubelet's formulas, and what is read when a file is not what it should be.

use std::path::Path;

use super::*;
use crate::eviction::{Filesystem, Reading};

#[test]
fn the_working_set_follows_each_cgroup_version() {
    let v2 = Tree::new();
    v2.put("sys/fs/cgroup/memory.stat", "anon_thp 7\nanon 500\nfile 300\ninactive_file 100\n");
    assert_eq!(NodeFiles::new(&v2.root()).memory().unwrap().working_set, 700);
    v2.put("sys/fs/cgroup/memory.current", "900\n");
    assert_eq!(NodeFiles::new(&v2.root()).memory().unwrap().working_set, 800);

    let v1 = Tree::new();
    v1.put("sys/fs/cgroup/memory/memory.stat", "inactive_file 1\ntotal_inactive_file 200\n");
    for (usage, expected) in [("900", 700), ("100", 0)] {
        v1.put("sys/fs/cgroup/memory/memory.usage_in_bytes", usage);
        assert_eq!(NodeFiles::new(&v1.root()).memory().unwrap().working_set, expected);
    }
}

#[test]
fn allocatable_memory_exists_only_under_a_limit() {
    let tree = Tree::new();
    tree.put("sys/fs/cgroup/kubepods/memory.current", "900");
    tree.put("sys/fs/cgroup/kubepods/memory.stat", "inactive_file 100");
    let (kubepods, mut node) =
        (Kubepods::find(&tree.root()).unwrap(), NodeFiles::new(&tree.root()));
    for (limit, expected) in [("max\n", None), ("1000\n", Some(Reading::new(200, 1000)))] {
        tree.put("sys/fs/cgroup/kubepods/memory.max", limit);
        assert_eq!(node.allocatable_memory(&kubepods).unwrap(), expected);
    }
}

#[test]
fn pids_are_the_lower_limit_less_every_task() {
    let tree = Tree::new();
    tree.put("proc/sys/kernel/pid_max", "32768\n").put("proc/sys/kernel/threads-max", "9000\n");
    tree.put("proc/loadavg", "0.10 0.20 0.30 2/400 777\n");
    assert_eq!(NodeFiles::new(&tree.root()).pids().unwrap(), Reading::new(8600, 9000));
}

#[test]
fn a_broken_file_is_an_error_that_names_it_and_never_zero() {
    let tree = Tree::new();
    for content in
        [&b""[..], b"\xff\0\xfe", b"MemTotal: 9 kB\n", b"MemTotal: 9 kB\nMemAvailable: -1 kB"]
    {
        let error =
            NodeFiles::new(&tree.put("proc/meminfo", content).root()).meminfo().unwrap_err();
        assert!(error.to_string().contains("proc/meminfo: expected MemAvailable"), "{error}");
    }
}

#[test]
fn a_pod_has_processes_for_as_long_as_any_container_has() {
    let tree = Tree::new();
    let set =
        |name, pids| tree.put(&format!("sys/fs/cgroup/kubepods/podu/{name}/cgroup.procs"), pids);
    set("first", NO_SUCH_PID);
    let pod = Kubepods::find(&tree.root()).unwrap().pods().unwrap().remove("u").unwrap();
    let first = pod.part_with_processes(None).unwrap();
    set("first", "");
    set("second", NO_SUCH_PID);
    let second = pod.part_with_processes(first).unwrap();
    assert_eq!(second.as_ref().map(ContainerCgroup::id), Some("second"));
    fs::remove_dir_all(tree.path("sys/fs/cgroup/kubepods/podu/second")).unwrap();
    assert!(pod.part_with_processes(second).unwrap().is_none());
}

#[test]
fn a_file_that_has_failed_is_opened_anew() {
    let tree = Tree::new();
    let mut node = NodeFiles::new(&tree.root());
    // It opens and cannot be read, like the file of a cgroup that has been removed.
    fs::create_dir_all(tree.path("proc/meminfo")).unwrap();
    assert!(node.meminfo().unwrap_err().to_string().contains("proc/meminfo"));
    fs::remove_dir(tree.path("proc/meminfo")).unwrap();
    for kib in [5, 3] {
        tree.put("proc/meminfo", format!("MemTotal: 9 kB\nMemAvailable: {kib} kB"));
        assert_eq!(node.meminfo().unwrap().kernel.available, kib * 1024);
    }
}

fn overlay_at_root(lower: &str, upper: &str) -> String {
    format!(
        "9 1 0:5 / / rw - overlay overlay rw,lowerdir={lower}:/other,upperdir={upper},workdir=/w\n"
    )
}

#[test]
fn the_runtime_is_found_through_the_agents_own_root_filesystem() {
    let tree = Tree::new();
    let space = || {
        Disks::locate(&tree.root(), Path::new("/k"), Path::new("/l"), None).space(Filesystem::Image)
    };
    assert!(space().unwrap_err().to_string().contains("var/lib/containerd"));
    tree.put("proc/self/mountinfo", overlay_at_root("/odd/place/1/fs", "/odd/place/2/fs"));
    tree.put("odd/place/1/fs/gracecap", "");
    assert!(space().unwrap().bytes.capacity > 0);
}

#[test]
fn the_store_is_measured_and_not_a_layer_and_a_full_or_read_only_one_is_unknown() {
    use std::os::unix::fs::{MetadataExt, symlink};

    let tree = Tree::new();
    let space = |filesystem| {
        Disks::locate(&tree.root(), Path::new("/proc"), Path::new("/l"), None).space(filesystem)
    };
    // Neither layer can be measured, and the image's is not even under the agent's mounts.
    let overlay = overlay_at_root("/run/mounts/1/fs", "/store/2/fs");
    tree.put("proc/self/mountinfo", &overlay).put("store/other", "");
    symlink("/nowhere", tree.path("store/2")).unwrap();
    assert!(space(Filesystem::Image).is_ok() && space(Filesystem::Container).is_ok());

    let device = tree.path("store").metadata().unwrap().dev();
    let device = format!("{}:{}", rustix::fs::major(device), rustix::fs::minor(device));
    for (options, is_known) in [("rw", true), ("ro", false)] {
        let mount = format!("10 9 {device} / /store ro - ext4 /dev/vdb {options}\n");
        tree.put("proc/self/mountinfo", overlay.clone() + &mount);
        assert_eq!(space(Filesystem::Image).is_ok(), is_known, "{options}");
    }

    let procfs = Disks::locate(&Root::new("/".into()), Path::new("/proc"), Path::new("/l"), None);
    assert!(procfs.space(Filesystem::Node).unwrap_err().to_string().contains("no capacity"));
}

#[test]
fn a_pods_disk_is_its_volumes_logs_and_layers_or_else_unknown() {
    let tree = Tree::new();
    tree.put("k/pods/u/volumes/kubernetes.io~empty-dir/data/file", [1; 100_000]);
    tree.put("k/pods/u/volumes/kubernetes.io~empty-dir/in-memory/file", [1; 100_000]);
    tree.put("l/ns_name_u/main/0.log", "line");
    tree.put("sys/fs/cgroup/kubepods/podu/c0ffee/cgroup.procs", NO_SUCH_PID);
    tree.put(&format!("proc/{NO_SUCH_PID}/mountinfo"), overlay_at_root("l/1", "2/fs"));
    tree.put("proc/self/mountinfo", overlay_at_root("/r/l/0", "/r/0/fs")).put("r/l/0", "");
    let cgroup = Kubepods::find(&tree.root()).unwrap().pods().unwrap().remove("u");
    let empty_dirs = vec!["data".into(), "not-made-yet".into()];
    let pod = PodFiles {
        uid: "u".into(),
        log_dir: "ns_name_u".into(),
        empty_dirs,
        cgroup,
        is_terminating: false,
        may_fill_a_disk: false,
    };
    let disks = Disks::locate(&tree.root(), Path::new("/k"), Path::new("/l"), None);
    let mut trail = Trail::default();
    assert!(disks.measure(&pod, &mut trail).unwrap_err().to_string().contains("r/2/fs"));

    tree.put("r/2/fs/tmp/file", [1; 50_000]);
    let disk = disks.measure(&pod, &mut trail).unwrap();
    assert_eq!(disk.parts().map(|part| part.inodes).collect::<Vec<_>>(), [2, 2, 3]);
    assert!(disk.empty_dirs["data"].bytes >= 100_000 && disk.layers["c0ffee"].bytes >= 50_000);
    fs::remove_dir_all(tree.path("sys")).unwrap();
    assert_eq!(
        disks.measure(&pod, &mut trail).unwrap(),
        PodDisk { running: [].into(), ..disk },
        "layers outlive their processes"
    );
}

#[test]
fn a_deleted_file_counts_once_if_it_is_open_for_writing_and_is_found_unless_it_is_new() {
    let tree = Tree::new();
    let folder = "k/pods/u/volumes/kubernetes.io~empty-dir/data";
    tree.put(&format!("{folder}/old"), vec![1; 1 << 20]).put("l/keep", "");
    let mut holders = Vec::new();
    let mut hold = |name: &str, is_written: bool| {
        let path = tree.path(&format!("{folder}/{name}"));
        let file = fs::File::options().read(true).write(is_written).open(&path).unwrap();
        let mut holder = std::process::Command::new("sleep");
        let holder =
            holder.arg("60").stdout(file.try_clone().unwrap()).stdin(file).spawn().unwrap();
        fs::remove_file(path).unwrap();
        tree.put(
            &format!("sys/fs/cgroup/kubepods/podu/{name}/cgroup.procs"),
            holder.id().to_string(),
        );
        tree.put(&format!("proc/{}/mountinfo", holder.id()), "");
        for link in ["root", "fd"] {
            let link = format!("proc/{}/{link}", holder.id());
            std::os::unix::fs::symlink(Path::new("/").join(&link), tree.path(&link)).unwrap();
        }
        holders.push(holder);
    };
    tree.put(&format!("{folder}/read"), vec![1; 4 << 20]);
    hold("read", false);

    let cgroup = Kubepods::find(&tree.root()).unwrap().pods().unwrap().remove("u");
    let (uid, log_dir, empty_dirs) = ("u".into(), "none".into(), vec!["data".into()]);
    let pod =
        PodFiles { uid, log_dir, empty_dirs, cgroup, is_terminating: true, may_fill_a_disk: false };
    let disks = Disks::locate(&tree.root(), Path::new("/k"), Path::new("/l"), None);
    let mut trail = Trail::default();
    let mut look = || {
        let deleted = disks.measure(&pod, &mut trail).unwrap().deleted.unwrap();
        [deleted.all, deleted.found].map(|it| it.iter().map(|it| it.bytes >> 20).sum::<u64>())
    };
    let first = look();
    // Files' times are as coarse as the kernel's tick.
    std::thread::sleep(std::time::Duration::from_millis(25));
    tree.put(&format!("{folder}/new"), vec![1; 2 << 20]);
    hold("old", true);
    hold("new", true);
    let looks = [first, look(), look()];
    for mut holder in holders {
        holder.kill().and_then(|()| holder.wait()).unwrap();
    }
    assert_eq!(looks, [[0, 0], [3, 1], [3, 0]]);
}

#[test]
fn writes_are_counted_on_the_whole_disk_with_what_waits_in_the_cache() {
    let tree = Tree::new();
    let rows = [(259, 0, "nvme0n1", 10), (259, 1, "nvme0n1p1", 4), (259, 2, "nvme0n10", 20)];
    let row = |(major, minor, name, sectors): (u32, u32, &str, u64)| {
        format!("{major:4} {minor:7} {name} 1 1 1 1 1 1 {sectors} 1 0 1 1\n")
    };
    tree.put("proc/diskstats", rows.map(row).concat());
    tree.put("proc/meminfo", "Dirty: 2 kB\nWriteback: 1 kB\n");
    let put = |file, content| tree.put(&format!("sys/fs/cgroup/kubepods/poda/{file}"), content);
    put("io.stat", "259:0 rbytes=9 wbytes=700 rios=1\n259:20 rbytes=9 wbytes=5\n");
    put("memory.stat", "file_dirty 30\nfile_writeback 4\n");
    let pod = &Kubepods::find(&tree.root()).unwrap().pods().unwrap()["a"];
    let read = |minor| written::NodeWrites::read(&tree.root(), rustix::fs::makedev(259, minor));

    for (minor, of_node, of_pod) in [(0, 8192, 730), (1, 8192, 730), (2, 13312, 34)] {
        let writes = read(minor).unwrap();
        assert_eq!((writes.bytes, writes.of_pod(pod).unwrap().bytes), (of_node, of_pod));
    }
    let error = read(7).err().unwrap().to_string();
    assert!(error.ends_with("diskstats: expected the device 259:7"), "{error}");
}

#[test]
fn the_error_of_the_memory_counters_grows_with_the_processors() {
    let tree = Tree::new();
    tree.put("proc/stat", "cpu  9 0\ncpu0 3 0\ncpu1 3 0\ncpu2 3 0\nintr 5\nctxt 7\n");
    assert_eq!(memory_error(&tree.root()).unwrap(), 3 * 64 * rustix::param::page_size() as u64);
}

#[test]
fn no_filesystem_is_known_while_the_agents_own_mounts_cannot_be_read() {
    let tree = Tree::new();
    tree.put("k/keep", "").put("proc/self/mountinfo/not-a-file", "");
    let disks = Disks::locate(&tree.root(), Path::new("/k"), Path::new("/l"), None);
    assert!(!disks.are_located());
    assert!(disks.space(Filesystem::Node).unwrap_err().to_string().contains("mountinfo"));
}
