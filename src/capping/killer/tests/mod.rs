//! The killer on a fixture tree, where `cgroup.kill` is a plain file and nothing can die.

mod disk;
mod last_call;
mod outcomes;
mod runners;
mod runtimes;
mod unknown;
mod versions;

use std::fs;
use std::sync::{Arc, mpsc};
use std::time::{Duration, Instant};

use clap::Parser;
use serde_json::{Value, json};

use super::enforce::RealEnforcer;
use super::host::RealHost;
use super::*;
use crate::capping::policy::{Act, Stop};
use crate::cluster::Pod;
use crate::cluster::pod::tests::{container, pod_from};
use crate::eviction::Readings;
use crate::flags::NodeArgs;
use crate::host::tests::{NO_SUCH_PID, Tree};
use crate::host::{Outside, PodCgroup};
use crate::kubelet::{Behaviour, KubeletVersion};
use crate::status::Report;

const MI: u64 = 1 << 20;
const PODS: &str = "sys/fs/cgroup/kubepods/burstable";

#[derive(Parser)]
struct Words {
    #[command(flatten)]
    node: NodeArgs,
}

/// The fixture's files, on a clock that the test moves.
struct Paused(RealHost, Instant);

impl Host for Paused {
    fn now(&self) -> Instant {
        self.1
    }
    fn read_node(&mut self, kubelet: Behaviour, problems: &mut Problems) -> Readings {
        self.0.read_node(kubelet, problems)
    }
    fn find_pods(&mut self, problems: &mut Problems) {
        self.0.find_pods(problems);
    }
    fn read_pod(&mut self, pod: &Pod, outside: Option<&Outside>, counts_pids: bool) -> PodSample {
        self.0.read_pod(pod, outside, counts_pids)
    }
    fn oom_kills(&self) -> Option<u64> {
        self.0.oom_kills()
    }
    fn cgroup(&self, uid: &str) -> Option<&PodCgroup> {
        self.0.cgroup(uid)
    }
    fn cgroup_uids(&self) -> Vec<&str> {
        self.0.cgroup_uids()
    }
}

struct Node {
    tree: Tree,
    host: Paused,
    mode: Mode<RealEnforcer>,
    killer: Killer,
    squeezed: mpsc::Receiver<Result<u64, String>>,
}

impl Node {
    fn new(flags: &[&str]) -> Self {
        let tree = Tree::new();
        tree.put(
            "sys/fs/cgroup/memory.stat",
            format!("anon {}\nfile 0\ninactive_file 0", 3000 * MI),
        );
        tree.put(&format!("{PODS}/cgroup.procs"), "")
            .put("sys/fs/cgroup/kubepods/memory.max", "max");
        let root = format!("--host-root={}", tree.path("").display());
        let args = Words::parse_from(["gracecap", &root].iter().chain(flags)).node;
        let settings = args.load_settings().unwrap().settings().clone();
        let (outcomes, squeezed) = mpsc::channel();
        let tell = move |_, it| drop(outcomes.send(it));
        let mode = Mode::new(args.capping.dry_run, tree.root(), tell).unwrap();
        let host = Paused(RealHost::new(tree.root()), Instant::now());
        let node = Self { killer: Killer::new(args.capping, settings), tree, host, mode, squeezed };
        node.set_available(1000);
        node
    }

    fn set_available(&self, mi: u64) {
        self.tree
            .put("proc/meminfo", format!("MemTotal: 4194304 kB\nMemAvailable: {} kB\n", mi * 1024));
    }

    fn add(&mut self, uid: &str, mi: u64, mut object: Value) {
        self.tree.put(&format!("{PODS}/pod{uid}/memory.current"), (mi * MI).to_string());
        self.tree.put(&format!("{PODS}/pod{uid}/memory.stat"), "inactive_file 0");
        for id in ["sandbox", "main", "sidecar"] {
            self.tree.put(&format!("{PODS}/pod{uid}/{id}/cgroup.procs"), NO_SUCH_PID);
            self.tree.put(&format!("{PODS}/pod{uid}/{id}/cgroup.kill"), "");
        }
        for field in ["uid", "name"] {
            object["metadata"][field] = uid.into();
        }
        self.killer.take(Input::Pod(Arc::new(pod_from(object))), &mut self.host);
    }

    /// Takes one turn, long enough after the last to know who has grown.
    fn acts(&mut self) -> Vec<(String, Act)> {
        self.host.1 += Duration::from_secs(3);
        let acts =
            self.killer.turn(&mut self.host, &mut self.mode).into_iter().filter_map(|notice| {
                match notice {
                    Notice::Acted { action, .. } => Some((action.uid, action.act)),
                    _ => None,
                }
            });
        acts.collect()
    }

    /// After a calm turn, has a pod of 900 MiB take the node below the agent's own threshold.
    fn leak(&mut self, uid: &str) {
        assert_eq!(self.acts(), []);
        self.tree.put(&format!("{PODS}/pod{uid}/memory.current"), (1850 * MI).to_string());
        self.set_available(50);
    }

    fn killed(&self, uid: &str) -> Vec<&'static str> {
        let switch = |id| fs::read(self.tree.path(&format!("{PODS}/pod{uid}/{id}/cgroup.kill")));
        let ids = ["sandbox", "main", "sidecar"].into_iter();
        ids.filter(|id| switch(*id).is_ok_and(|it| it == b"1")).collect()
    }

    fn report(&mut self) -> Report {
        let (answer, mut answered) = tokio::sync::oneshot::channel();
        self.killer.take(Input::Look { every_pod: true, answer }, &mut self.host);
        Report::of(&answered.try_recv().unwrap())
    }
}

fn deleted() -> Value {
    json!({"metadata": {"deletionTimestamp": "2026-01-01T01:00:00Z", "deletionGracePeriodSeconds": 3600}})
}

fn deleted_with(pointer: [&str; 2], value: Value) -> Value {
    let mut object = deleted();
    object[pointer[0]][pointer[1]] = value;
    object
}

#[test]
fn only_the_deleted_pod_is_killed_and_only_under_pressure() {
    let mut node = Node::new(&[]);
    node.add("healthy", 20, json!({}));
    node.add("drainer", 900, deleted());
    node.leak("drainer");
    assert_eq!(
        node.acts(),
        [Act::Cap, Act::Signal { stop: Stop::Kill, first: true }].map(|it| ("drainer".into(), it))
    );
    assert_eq!(node.killed("drainer"), ["sandbox", "main", "sidecar"]);
    assert!(node.killed("healthy").is_empty());
}

#[test]
fn a_pod_that_the_kubelet_has_failed_is_a_candidate_unless_the_flag_is_off() {
    let failed = json!({"status": {"conditions": [{"type": "Ready", "reason": "PodFailed"}]}});
    for (flags, expected) in [(&[][..], 3), (&["--include-stopping-pods=false"], 0)] {
        let mut node = Node::new(flags);
        node.add("job", 900, failed.clone());
        node.leak("job");
        node.acts();
        assert_eq!(node.killed("job").len(), expected, "{flags:?}");
    }
}

#[test]
fn a_deadline_ends_when_a_restore_takes_the_deletion_back() {
    for (object, killed) in [(deleted(), 3), (json!({}), 0)] {
        let mut node = Node::new(&[]);
        node.add("worker", 20, deleted());
        let deadline = node.host.1 + Duration::from_secs(5);
        node.killer.take(Input::Recorded("worker".into(), deadline), &mut node.host);
        assert_eq!(node.acts(), [("worker".into(), Act::Cap)]);
        node.add("worker", 20, object);
        node.acts();
        node.add("worker", 20, deleted());
        node.acts();
        assert_eq!(node.killed("worker").len(), killed);
    }
}

#[test]
fn a_removed_pod_is_forgotten_in_the_end_even_if_no_cgroup_can_be_read() {
    let mut node = Node::new(&[]);
    fs::remove_dir_all(node.tree.path("sys")).unwrap();
    let pod = pod_from(json!({"metadata": {"uid": "gone"}})).removed(node.host.1);
    node.killer.take(Input::Pod(Arc::new(pod)), &mut node.host);
    for (seconds, is_kept) in [(0, true), (300, true), (300, false)] {
        node.host.1 += Duration::from_secs(seconds);
        node.acts();
        assert_eq!(node.killer.pods.object("gone").is_some(), is_kept);
    }
}

#[test]
fn a_last_call_that_names_no_catchable_signal_is_reported_once() {
    for (name, reports) in [("SIGUSR1", 0), ("quit", 0), ("SIGKILL", 1), ("10", 1), ("", 1)] {
        let mut node = Node::new(&[]);
        for priority in [1, 2] {
            let metadata = json!({"annotations": {"gracecap/last-call": name}});
            node.add("worker", 1, json!({"metadata": metadata, "spec": {"priority": priority}}));
        }
        let notices = node.killer.turn(&mut node.host, &mut node.mode);
        let is_report = |it: &&Notice| matches!(it, Notice::InvalidLastCall(_));
        assert_eq!(notices.iter().filter(is_report).count(), reports, "{name}");
    }
}

#[test]
fn a_containers_own_stop_signal_takes_the_place_of_sigterm() {
    use std::os::unix::process::ExitStatusExt;

    let mut sleeper = std::process::Command::new("sleep").arg("60").spawn().unwrap();
    let (mut node, stat) =
        (Node::new(&["--enforce-overdue"]), format!("proc/{}/stat", sleeper.id()));
    let object = json!({
        "metadata": {"uid": "web"},
        "spec": {"containers": [{"name": "main", "lifecycle": {"preStop": {}, "stopSignal": "SIGUSR2"}}]},
        "status": {"containerStatuses": [{"name": "main", "containerID": "containerd://main"}]},
    });
    node.add("web", 1, object.clone());
    node.tree.put(&format!("{PODS}/podweb/main/cgroup.procs"), sleeper.id().to_string());
    node.tree.put(&stat, fs::read(format!("/{stat}")).unwrap());
    node.killer.take(Input::Pod(Arc::new(pod_from(object).removed(node.host.1))), &mut node.host);
    node.acts();
    assert_eq!(sleeper.wait().unwrap().signal(), Some(rustix::process::Signal::USR2.as_raw()));
}

#[test]
fn status_forecasts_the_nearest_resource_and_says_would_be_in_a_dry_run() {
    let mut node = Node::new(&["--dry-run", "--eviction-hard=pid.available<1000"]);
    for (file, text) in [
        ("sys/kernel/pid_max", "9000"),
        ("sys/kernel/threads-max", "9000"),
        ("loadavg", "0 0 0 1/7900 1"),
    ] {
        node.tree.put(&format!("proc/{file}"), text);
    }
    node.add("drainer", 900, deleted());
    node.acts();
    let table = node.report().to_string();
    assert!(
        table.contains("Nearest to short: pid.available, 100 above its hard threshold"),
        "{table}"
    );

    node.host.1 += Duration::from_secs(1);
    node.set_available(900);
    let table = node.report().to_string();
    assert!(
        table.contains("MemAvailable, 800Mi above its hard threshold, with 160 s to go"),
        "{table}"
    );
    node.set_available(50);
    node.tree.put(&format!("{PODS}/poddrainer/memory.current"), (1850 * MI).to_string());
    let table = node.report().to_string();
    assert!(table.contains("MemAvailable, which has reached its hard threshold"), "{table}");
    assert!(table.contains("would be capped"), "{table}");
}

#[test]
fn a_dry_run_holds_nothing_that_can_signal() {
    let mut node = Node::new(&["--dry-run"]);
    assert!(matches!(node.mode, Mode::DryRun));
    node.add("drainer", 900, deleted());
    node.leak("drainer");
    assert_eq!(node.acts(), [("drainer".into(), Act::Cap)]);
    assert_eq!(node.acts(), []);
    assert!(node.killed("drainer").is_empty());
}

#[test]
fn a_drains_cache_is_squeezed_and_the_drain_lives() {
    let mut node = Node::new(&["--eviction-hard=memory.available<500Mi"]);
    node.add("drainer", 900, deleted());
    let cache = format!("inactive_file 7\nactive_file {}", 850 * MI);
    node.tree.put(&format!("{PODS}/poddrainer/memory.stat"), &cache);
    node.tree.put(&format!("{PODS}/poddrainer/memory.reclaim"), "");
    node.tree.put(
        "sys/fs/cgroup/memory.stat",
        format!("anon {}\nfile {}\n{cache}", 2900 * MI, 850 * MI),
    );
    assert_eq!(node.acts(), []);
    assert_eq!(node.squeezed.recv_timeout(Duration::from_secs(60)), Ok(Ok(0)));
    let asked = fs::read_to_string(node.tree.path(&format!("{PODS}/poddrainer/memory.reclaim")));
    assert_eq!(asked.unwrap(), (16 * MI).to_string());
}

#[test]
fn free_swap_spares_a_drain_only_if_pods_may_use_it() {
    for (swap_max, is_spared) in [("max", true), ("0", false)] {
        let mut node = Node::new(&[]);
        node.add("drainer", 900, deleted());
        let files = [
            ("swap.max", swap_max),
            ("swap.current", "0"),
            ("current", "300000000"),
            ("stat", "inactive_file 0"),
        ];
        for id in ["sandbox", "main", "sidecar"] {
            for (file, content) in files {
                node.tree.put(&format!("{PODS}/poddrainer/{id}/memory.{file}"), content);
            }
        }
        node.leak("drainer");
        node.tree.put(
            "proc/meminfo",
            "MemTotal: 4194304 kB\nMemAvailable: 51200 kB\nSwapFree: 15000000 kB",
        );
        assert_eq!(node.acts().is_empty(), is_spared, "memory.swap.max is {swap_max}");
    }
}

#[test]
fn mirror_and_critical_pods_are_never_signalled() {
    let annotations = json!({"kubernetes.io/config.mirror": "hash"});
    for (object, acts) in [
        (deleted_with(["metadata", "annotations"], annotations), 0),
        (deleted_with(["spec", "priority"], json!(2_000_000_000)), 0),
        (deleted_with(["spec", "priority"], json!(1_999_999_999)), 2),
    ] {
        let mut node = Node::new(&[]);
        node.add("leaker", 900, object);
        node.leak("leaker");
        assert_eq!(node.acts().len(), acts);
    }
}

#[test]
fn files_that_vanish_or_hold_garbage_kill_nobody_and_wedge_nothing() {
    let files = ["memory.current", "memory.stat"].map(|file| format!("{PODS}/poddrainer/{file}"));
    for file in files.iter().map(String::as_str).chain(["proc/meminfo"]) {
        for broken in [None, Some(&b""[..]), Some(b"\xff\0 -1\n"), Some(b"99999999999999999999999")]
        {
            let mut node = Node::new(&[]);
            node.add("healthy", 20, json!({}));
            node.add("drainer", 900, deleted());
            node.leak("drainer");
            let sound = fs::read(node.tree.path(file)).unwrap();
            match broken {
                Some(content) => drop(node.tree.put(file, content)),
                // The agent keeps it open, and procfs never removes it.
                None if file == "proc/meminfo" => continue,
                None => fs::remove_file(node.tree.path(file)).unwrap(),
            }
            assert_eq!(node.acts(), [], "{file}: {broken:?}");
            node.tree.put(file, sound);
            assert_eq!(node.acts().len(), 2, "{file}: {broken:?}");
        }
    }
}

#[test]
fn an_unreadable_neighbour_keeps_a_drain_from_being_taken_for_the_head() {
    let mut node = Node::new(&["--eviction-hard=memory.available<2000Mi"]);
    node.add("healthy", 20, json!({}));
    node.add("drainer", 900, deleted());
    fs::remove_file(node.tree.path(&format!("{PODS}/podhealthy/memory.current"))).unwrap();
    (0..30).for_each(|_| assert_eq!(node.acts(), []));
    node.add("healthy", 20, json!({}));
    assert_eq!(node.acts().len(), 2);
}

#[test]
fn a_drain_is_reserved_by_its_own_object() {
    for (limit, acts) in [("2000Mi", 0), ("2001Mi", 2)] {
        let mut node = Node::new(&[]);
        let resources = json!({"requests": {"memory": "2000Mi"}, "limits": {"memory": limit}});
        node.add(
            "drainer",
            900,
            deleted_with(["spec", "containers"], json!([{"resources": resources}])),
        );
        node.leak("drainer");
        assert_eq!(node.acts().len(), acts, "with a limit of {limit}");
    }
}

#[test]
fn a_sidecar_and_the_sandbox_outlive_the_first_signal() {
    let mut node = Node::new(&["--enforce-overdue"]);
    let status = |name| json!([{"name": name, "containerID": format!("containerd://{name}")}]);
    let object = json!({
        "metadata": {"uid": "meshed"},
        "spec": {"initContainers": [container("sidecar", "1", true)], "containers": [{"name": "main"}]},
        "status": {"initContainerStatuses": status("sidecar"), "containerStatuses": status("main")},
    });
    node.add("meshed", 1, object.clone());
    node.killer
        .take(Input::Pod(Arc::new(pod_from(object).removed(Instant::now()))), &mut node.host);
    assert_eq!(node.acts()[1].1, Act::Signal { stop: Stop::Terminate, first: true });
    assert_eq!(node.killed("meshed"), ["main"]);
}

#[test]
fn a_signal_that_misses_one_container_reaches_the_others_and_is_reported_as_failed() {
    let mut node = Node::new(&["--enforce-overdue"]);
    let object = json!({"metadata": {"uid": "broken"}});
    node.add("broken", 1, object.clone());
    fs::remove_file(node.tree.path(&format!("{PODS}/podbroken/main/cgroup.kill"))).unwrap();
    node.tree.put(&format!("{PODS}/podbroken/main/cgroup.procs"), "garbage");
    node.killer.take(Input::Pod(Arc::new(pod_from(object).removed(node.host.1))), &mut node.host);
    let notices = node.killer.turn(&mut node.host, &mut node.mode);
    let is_failure = |it: &Notice| matches!(it, Notice::SignalFailed { cause, .. } if cause.contains("main/cgroup.procs"));
    assert!(notices.iter().any(is_failure));
    assert_eq!(node.killed("broken"), ["sandbox", "sidecar"]);
}

#[test]
fn status_foretells_what_the_killer_then_does() {
    let mut node = Node::new(&["--eviction-hard=memory.available<5%"]);
    let modest = json!([container("main", "2000Mi", false)]);
    node.add("healthy", 20, json!({}));
    node.add("drainer", 900, deleted_with(["spec", "containers"], modest));
    node.add("small", 10, deleted());
    node.add("critical", 30, deleted_with(["spec", "priority"], json!(2_000_000_000)));
    node.acts();
    node.host.1 += Duration::from_secs(1);
    node.tree.put(&format!("{PODS}/poddrainer/memory.current"), (1850 * MI).to_string());
    node.set_available(50);
    let table = node.report().to_string();
    expect_test::expect![[r#"
        SIGNAL                       AVAILABLE  TREND            THRESHOLD  LEVEL    HEADROOM  MARGIN  MET  SOURCE
        MemAvailable                 50Mi       falling 950Mi/s  hard       100Mi    -50Mi     185Mi   YES  agent default
        memory.available             1.1Gi      not falling      hard       204.8Mi  891.2Mi   0       no   flag --eviction-hard
        allocatableMemory.available  unknown    -                none       -        -         -       -    -
        nodefs.available             unknown    -                none       -        -         -       -    -
        imagefs.available            unknown    -                none       -        -         -       -    -
        containerfs.available        unknown    -                none       -        -         -       -    -
        nodefs.inodesFree            unknown    -                none       -        -         -       -    -
        imagefs.inodesFree           unknown    -                none       -        -         -       -    -
        containerfs.inodesFree       unknown    -                none       -        -         -       -    -
        pid.available                unknown    -                none       -        -         -       -    -

        Terminating pods, ranked among 3 by MemAvailable:
        RANK  POD        MEMORY  DISK     VERDICT                        WHY
        2     /small     10Mi    unknown  spared                         MemAvailable is 50Mi and falling 950Mi/s, below the hard threshold of 100Mi, but another terminating pod goes first. Cause: /drainer grew by 950Mi in 1 s
        3     /drainer   1.8Gi   unknown  will be capped, to end in 0 s  Protect: MemAvailable is 50Mi and falling 950Mi/s, below the hard threshold of 100Mi, and the pod holds 1.8Gi. Cause: this pod grew by 950Mi in 1 s
        -     /critical  30Mi    unknown  exempt                         it is static, system-critical or the agent itself
    "#]].assert_eq(&table[table.find("SIGNAL").unwrap()..table.find("\nWhat holds").unwrap()]);
    assert_eq!(node.acts()[0], ("drainer".into(), Act::Cap));
    let mut json = serde_json::to_value(node.report()).unwrap();
    // These two go by the real clock.
    for field in ["terminatingForSeconds", "graceLeftSeconds"] {
        assert!(json["candidates"][1][field].take().is_u64());
    }
    expect_test::expect![[r#"
        {
          "available": 1149239296,
          "capacity": 4294967296,
          "fallPerSecond": 0,
          "name": "memory.available",
          "thresholds": [
            {
              "gracePeriodSeconds": 0.0,
              "headroom": 934490928,
              "kind": "hard",
              "level": 214748368,
              "margin": 0,
              "met": false,
              "minimumReclaim": 0,
              "source": "flag --eviction-hard"
            }
          ]
        }
        {
          "deadlineInSeconds": 0,
          "diskBytes": null,
          "dryRun": false,
          "graceLeftSeconds": null,
          "holders": [
            {
              "detail": "its processes are gone, but the kubelet has not reported it stopped: its sandbox or network is not torn down, or the kubelet or the runtime does not answer",
              "kind": "sandbox",
              "nextStep": "If that lasts, look for a FailedKillPod Event and at the CNI plugin, and check that the kubelet and the runtime are running."
            }
          ],
          "memoryBytes": 1939865600,
          "name": "drainer",
          "namespace": "",
          "outsideMemoryBytes": null,
          "rank": 3,
          "reason": "Protect: MemAvailable is 50Mi and falling 237.5Mi/s, below the hard threshold of 100Mi, and the pod holds 1.8Gi. Cause: this pod grew by 950Mi in 4 s",
          "terminatingForSeconds": null,
          "uid": "drainer",
          "verdict": "capped"
        }"#]].assert_eq(&format!("{:#}\n{:#}", json["signals"][1], json["candidates"][1]));
}
