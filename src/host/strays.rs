//! What the host alone can tell of a pod that still has processes.

use std::collections::HashMap;
use std::os::unix::fs::MetadataExt;

use super::file::{Error, OrGone, Text, name_of, subdirectories};
use super::{Disks, PodCgroup};

/// The kubelet gives this to the containers of node-critical pods and of Guaranteed ones alike.
const CRITICAL_OOM_SCORE: &str = "-997";

#[derive(Debug, PartialEq)]
pub struct Stray {
    pub uid: String,
    pub namespace: String,
    pub name: String,
    /// The disk-backed ones.
    pub empty_dirs: Vec<String>,
    pub may_be_critical: bool,
}

impl Disks {
    /// Those of `cgroups` that have processes, and came from the API server. The kubelet's folder
    /// of a pod's logs is named `<namespace>_<name>_<uid>`, and lasts as long as its processes.
    pub fn strays(&self, cgroups: &HashMap<String, PodCgroup>) -> Result<Vec<Stray>, Error> {
        let mut strays = Vec::new();
        for logs in subdirectories(&self.pod_logs)? {
            if let [namespace, name, uid] = name_of(&logs).split('_').collect::<Vec<_>>()[..]
                && let Some(cgroup) = cgroups.get(uid)
                && is_from_the_server(uid)
                && cgroup.has_processes()?
            {
                strays.push(Stray {
                    uid: uid.into(),
                    namespace: namespace.into(),
                    name: name.into(),
                    empty_dirs: self.empty_dirs_on_disk(uid).or_gone()?,
                    may_be_critical: self.may_be_critical(cgroup)?,
                });
            }
        }
        Ok(strays)
    }

    fn empty_dirs_on_disk(&self, uid: &str) -> Result<Vec<String>, Error> {
        let parent = self.volumes_of(uid).join("kubernetes.io~empty-dir");
        let device = |path: &std::path::Path| path.metadata().ok().map(|it| it.dev());
        let on_disk =
            subdirectories(&parent)?.into_iter().filter(|it| device(it) == device(&parent));
        Ok(on_disk.map(|path| name_of(&path).into()).collect())
    }

    fn may_be_critical(&self, cgroup: &PodCgroup) -> Result<bool, Error> {
        let has_the_score = |pid: &i32| {
            Text::read(self.root.proc().join(format!("{pid}/oom_score_adj")))
                .is_ok_and(|score| score.content() == CRITICAL_OOM_SCORE)
        };
        Ok(cgroup.pids()?.iter().any(has_the_score))
    }
}

/// The server makes random UUIDs. A static pod's UID is a hash of its file, with no dashes.
fn is_from_the_server(uid: &str) -> bool {
    uid.split('-').map(str::len).eq([8, 4, 4, 4, 12])
}

#[cfg(test)]
mod tests {
    use std::path::Path;

    use super::*;
    use crate::host::Kubepods;
    use crate::host::tests::{NO_SUCH_PID, Tree};

    #[test]
    fn a_stray_has_processes_a_log_folder_and_a_uid_from_the_server() {
        let tree = Tree::new();
        let uid = |digit: u8| format!("0a1b2c3d-0000-4000-8000-12345678901{digit}");
        for (uid, procs, has_logs) in [
            (uid(1), NO_SUCH_PID, true),
            (uid(2), "", true),
            (uid(3), NO_SUCH_PID, false),
            (uid(4).replace('-', ""), NO_SUCH_PID, true),
        ] {
            tree.put(&format!("sys/fs/cgroup/kubepods/pod{uid}/c0ffee/cgroup.procs"), procs);
            tree.put(&format!("k/pods/{uid}/volumes/kubernetes.io~empty-dir/data/file"), "");
            if has_logs {
                tree.put(&format!("l/shop_web-0_{uid}/main/0.log"), "");
            }
        }
        let disks = Disks::locate(&tree.root(), Path::new("/k"), Path::new("/l"), None);
        let cgroups = Kubepods::find(&tree.root()).unwrap().pods().unwrap();
        for (score, may_be_critical) in [("1000", false), ("-997", true)] {
            tree.put(&format!("proc/{NO_SUCH_PID}/oom_score_adj"), score);
            let (namespace, name, empty_dirs) =
                ("shop".into(), "web-0".into(), vec!["data".into()]);
            let expected = Stray { uid: uid(1), namespace, name, empty_dirs, may_be_critical };
            assert_eq!(disks.strays(&cgroups).unwrap(), [expected]);
        }
    }
}
