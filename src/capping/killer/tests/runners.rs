//! Docker in Docker: builds in `/docker`, beside the pods.

use super::*;
use crate::host::{OutsideSearch, Task};

/// The processes of the two runners, and one of the node's own.
const RUNNER: u32 = 5_000_100;
const TWIN: u32 = 5_000_200;
const DAEMON: u32 = 5_000_300;

struct Scene {
    node: Node,
    search: OutsideSearch,
}

impl Scene {
    fn new(flags: &[&str], mut spec: Value) -> Self {
        let mut node = Node::new(flags);
        spec["containers"][0]["securityContext"]["privileged"] = true.into();
        node.add("web", 100, json!({}));
        for (uid, pid) in [("runner", RUNNER), ("twin", TWIN)] {
            node.add(uid, 1, json!({"metadata": deleted()["metadata"], "spec": spec}));
            for (id, pids) in
                [("main", pid.to_string()), ("sandbox", "".into()), ("sidecar", "".into())]
            {
                node.tree.put(&format!("{PODS}/pod{uid}/{id}/cgroup.procs"), pids);
            }
        }
        let scene = Self { node, search: OutsideSearch::default() };
        scene.fork(RUNNER, DAEMON, "7\t1").fork(TWIN, DAEMON, "8\t1").fork(DAEMON, 1, "9");
        scene
    }

    fn fork(&self, pid: u32, parent: u32, ids: &str) -> &Self {
        let status = Task::status_with(&format!("PPid:\t{parent}\nNSpid:\t{ids}"));
        self.node.tree.put(&format!("proc/{pid}/status"), status);
        self
    }

    /// Each parent has one child in the container.
    fn build(&self, name: &str, parents: &[u32], mi: u64) {
        let at = |file| format!("sys/fs/cgroup/docker/{name}/{file}");
        for parent in parents {
            self.fork(parent + 1, *parent, "70\t5\t1");
        }
        let pids = String::from_iter(parents.iter().map(|parent| format!("{}\n", parent + 1)));
        (self.node.tree.put(&at("cgroup.procs"), pids).put(&at("cgroup.kill"), ""))
            .put(&at("memory.current"), (mi * MI).to_string())
            .put(&at("memory.stat"), "inactive_file 0")
            .put(&at("pids.current"), parents.len().to_string());
    }

    /// The pods that are capped in a turn that follows a search.
    fn capped(&mut self) -> Vec<String> {
        let Node { killer, host, tree, .. } = &mut self.node;
        killer.observe(host);
        host.find_pods(&mut killer.problems);
        let found = self.search.run(&tree.root(), &killer.search_plan(host).runners);
        killer.take(Input::Searched(Ok(found.unwrap())), host);
        host.1 += Duration::from_secs(3);
        self.node.acts().into_iter().filter(|(_, act)| *act == Act::Cap).map(|it| it.0).collect()
    }

    fn capped_when_a_build_grows(&mut self, parents: &[u32]) -> Vec<String> {
        self.build("job", parents, 10);
        assert_eq!(self.capped(), [""; 0]);
        self.build("job", parents, 960);
        self.node.set_available(50);
        self.capped()
    }
}

fn within_request() -> Value {
    json!({"containers": [{"resources": {"requests": {"memory": "200Mi"}}}]})
}

#[test]
fn each_runner_answers_for_its_own_builds_and_no_build_is_signalled() {
    let mut scene = Scene::new(&[], within_request());
    scene.build("steady", &[TWIN], 2000);
    assert_eq!(scene.capped_when_a_build_grows(&[RUNNER]), ["runner"]);
    assert_eq!(
        fs::read(scene.node.tree.path("sys/fs/cgroup/docker/job/cgroup.kill")).unwrap(),
        b""
    );
    let each =
        scene.node.report().candidates.into_iter().map(|it| (it.rank, it.outside_memory_bytes));
    assert_eq!(Vec::from_iter(each), [(Some(2), Some(960 * MI)), (Some(3), Some(2000 * MI))]);
}

#[test]
fn a_cgroup_with_any_process_that_would_outlive_the_runner_is_nobodys() {
    for parents in [[DAEMON].as_slice(), &[RUNNER, DAEMON], &[RUNNER, TWIN]] {
        let mut scene = Scene::new(&[], within_request());
        assert_eq!(scene.capped_when_a_build_grows(parents), [""; 0], "{parents:?}");
    }
    let mut scene = Scene::new(&[], json!({"hostPID": true, "containers": [{}]}));
    assert_eq!(scene.capped_when_a_build_grows(&[RUNNER]), [""; 0], "by its object");
    let mut scene = Scene::new(&[], within_request());
    scene.fork(RUNNER, DAEMON, "7");
    assert_eq!(scene.capped_when_a_build_grows(&[RUNNER]), [""; 0], "by its process");
}

#[test]
fn a_build_that_is_only_found_has_not_grown_and_one_that_has_just_started_has() {
    for (was_there, expected) in [(true, [].as_slice()), (false, &["runner"])] {
        let mut scene = Scene::new(&[], within_request());
        if was_there {
            scene.build("job", &[RUNNER, DAEMON], 2000);
        }
        assert_eq!(scene.capped(), [""; 0]);
        scene.build("job", &[RUNNER], 2000);
        scene.node.set_available(50);
        assert_eq!(scene.capped(), expected);
    }
}

#[test]
fn a_limit_reserves_nothing_for_a_build_that_it_does_not_hold_back() {
    for (memory, expected) in [("200Mi", ["runner"].as_slice()), ("1Gi", &[])] {
        let amount = json!({"memory": memory});
        let spec = json!({"containers": [{"resources": {"requests": amount, "limits": amount}}]});
        assert_eq!(Scene::new(&[], spec).capped_when_a_build_grows(&[RUNNER]), expected);
    }
}

#[test]
fn a_search_stops_at_its_limit_of_cgroups() {
    let mut scene = Scene::new(&[], within_request());
    for index in 0..2048 {
        fs::create_dir(scene.node.tree.path(&format!("sys/fs/cgroup/{index}"))).unwrap();
    }
    assert_eq!(scene.capped_when_a_build_grows(&[RUNNER]), [""; 0]);
}
