//! Signals by pidfd, to this test's own children. The cgroup is a fixture with no `cgroup.kill`.

use std::os::unix::process::ExitStatusExt;
use std::process::{Child, Command};

use rustix::process::Signal;

use super::*;

fn sleeper() -> Child {
    Command::new("sleep").arg("60").spawn().unwrap()
}

fn container_of(tree: &Tree, members: &[&Child]) -> ContainerCgroup {
    let pids: Vec<_> = members.iter().map(|child| child.id().to_string()).collect();
    let path = tree.put("container/cgroup.procs", pids.join("\n")).path("container");
    ContainerCgroup { path, is_the_pods: false }
}

fn ended_by(child: &mut Child) -> Option<i32> {
    child.wait().unwrap().signal()
}

#[test]
fn sigkill_reaches_every_member_and_no_other_process() {
    let (tree, signaller) = (Tree::new(), Signaller::new(Root::new("/".into())));
    let [mut first, mut second, mut outsider] = [(); 3].map(|()| sleeper());
    signaller.kill(&container_of(&tree, &[&first, &second])).unwrap();
    assert_eq!([&mut first, &mut second].map(ended_by), [Some(Signal::KILL.as_raw()); 2]);
    // Had the kill reached it, it would not live to die of this.
    signaller.ask(&container_of(&tree, &[&outsider]), None).unwrap();
    assert_eq!(ended_by(&mut outsider), Some(Signal::TERM.as_raw()));
}

#[test]
fn a_sandbox_that_has_joined_the_pods_own_cgroup_is_found_and_killed() {
    let (tree, mut sandbox) = (Tree::new(), sleeper());
    tree.put("sys/fs/cgroup/kubepods/podu/cgroup.procs", sandbox.id().to_string());
    let pod = Kubepods::find(&tree.root()).unwrap().pods().unwrap().remove("u").unwrap();
    assert!(pod.has_processes().unwrap());
    pod.parts().unwrap().iter().for_each(|it| Signaller::new(tree.root()).kill(it).unwrap());
    assert_eq!(ended_by(&mut sandbox), Some(Signal::KILL.as_raw()));
}
