//! What a pod's processes are doing, to explain why it is still there. Nothing is decided by it.

use std::path::Path;

use super::cgroup::Version;
use super::file::{Error, Text, first_subdirectories};
use super::{ContainerCgroup, PodCgroup, Root, Task};

/// The most processes of one container that are looked at, and the most of their further threads.
const MOST_PROCESSES: usize = 256;
const MOST_THREADS: usize = 1024;

/// A container that has processes.
#[derive(Clone, Debug, Default)]
pub struct Activity {
    pub id: String,
    /// The process that the runtime started first, and signals.
    pub main: Task,
    pub processes: usize,
    /// The runtime has started a second process in it, as it does for an exec hook.
    pub has_exec: bool,
    pub is_frozen: bool,
    /// A thread in uninterruptible sleep, with the id of its process.
    pub blocked: Option<(i32, Task)>,
    /// The parent of `main`, which passes the runtime's signals on.
    pub shim: Option<Task>,
}

impl PodCgroup {
    pub fn activity(&self, root: &Root) -> Result<Vec<Activity>, Error> {
        let mut all = Vec::new();
        for part in self.parts()? {
            let pids = part.pids()?;
            let read = |pid: &i32| Task::of_process(root, *pid);
            let tasks: Vec<_> = pids.iter().take(MOST_PROCESSES).filter_map(read).collect();
            let from_outside: Vec<_> =
                tasks.iter().filter(|it| !pids.contains(&it.parent)).collect();
            let main = match from_outside[..] {
                [only] => Some(only.clone()),
                _ => part.main_process(root)?.as_ref().and_then(read),
            };
            let Some(main) = main else { continue };
            all.push(Activity {
                id: part.id().into(),
                processes: pids.len(),
                has_exec: from_outside.len() > 1,
                is_frozen: self.is_frozen(&part, root),
                blocked: first_blocked(&tasks, root),
                shim: read(&main.parent),
                main,
            });
        }
        Ok(all)
    }

    fn is_frozen(&self, part: &ContainerCgroup, root: &Root) -> bool {
        let is_frozen = |cgroup: &Path| match self.hierarchy.version {
            Version::V2 => Text::read(cgroup.join("cgroup.events"))
                .is_ok_and(|events| events.field("frozen").is_ok_and(|it| it == 1)),
            Version::V1 => cgroup.strip_prefix(&self.hierarchy.top).is_ok_and(|path| {
                Text::read(root.cgroup().join("freezer").join(path).join("freezer.state"))
                    .is_ok_and(|state| state.content() == "FROZEN")
            }),
        };
        // crun keeps the processes one level down.
        is_frozen(&part.path) || is_frozen(&part.path.join("container"))
    }
}

fn first_blocked(processes: &[Task], root: &Root) -> Option<(i32, Task)> {
    let threads = processes.iter().filter(|it| it.threads > 1).flat_map(|process| {
        let tasks = root.proc().join(format!("{}/task", process.id));
        let tasks = first_subdirectories(&tasks, MOST_THREADS).unwrap_or_default();
        tasks.into_iter().filter_map(|task| Some((process.id, Task::read(task)?)))
    });
    let leaders = processes.iter().map(|it| (it.id, it.clone()));
    leaders.chain(threads.take(MOST_THREADS)).find(|(_, task)| task.state == 'D')
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::host::Kubepods;
    use crate::host::tests::Tree;

    fn activity(tree: &Tree) -> Activity {
        let pod = Kubepods::find(&tree.root()).unwrap().pods().unwrap().remove("u").unwrap();
        pod.activity(&tree.root()).unwrap().remove(0)
    }

    #[test]
    fn any_thread_may_be_the_one_that_is_blocked() {
        let tree = Tree::new();
        tree.put("sys/fs/cgroup/kubepods/podu/c0ffee/cgroup.procs", "70")
            .put("proc/70/status", Task::status_with("Threads:\t2"))
            .put("proc/70/task/70/status", Task::status_with(""));
        assert_eq!(activity(&tree).blocked, None);
        let writer = "Pid:\t71\nState:\tD (disk sleep)";
        tree.put("proc/70/task/71/status", Task::status_with(writer));
        assert_eq!(activity(&tree).blocked, Some((70, Task::with(writer))));
    }

    #[test]
    fn a_frozen_container_is_seen_on_both_versions_of_cgroups() {
        for (top, file, thawed, frozen) in [
            ("", "kubepods/podu/c0ffee/cgroup.events", "frozen 0", "frozen 1"),
            ("memory/", "freezer/kubepods/podu/c0ffee/freezer.state", "THAWED", "FROZEN"),
        ] {
            let tree = Tree::new();
            tree.put(&format!("sys/fs/cgroup/{top}memory.stat"), "")
                .put(&format!("sys/fs/cgroup/{top}kubepods/podu/c0ffee/cgroup.procs"), "70")
                .put("proc/70/status", Task::status_with(""));
            for (state, expected) in [(thawed, false), (frozen, true)] {
                tree.put(&format!("sys/fs/cgroup/{file}"), state);
                assert_eq!(activity(&tree).is_frozen, expected, "{state}");
            }
        }
    }
}
