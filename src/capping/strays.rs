//! Pods that have processes and no object when the agent starts.
//!
//! One may have been force-deleted, or be a static pod with no mirror. Nothing proves which, or
//! whether it is stateful, so it is reported and the killer never hears of it.

use std::collections::HashSet;
use std::time::Duration;

use tokio::sync::watch;

use super::killer::disks::Directories;
use crate::cluster::Pods;
use crate::host::{self, Disks, Kubepods, PodCgroup, Root};
use crate::observe::Health;

const WARNING: &str = "unknown-pods";
/// Before the first look too, since a pod may be newer than the first list, or just ending.
const LOOK_EVERY: Duration = Duration::from_secs(10);
const MOST_NAMED: usize = 10;

struct Stray {
    uid: String,
    /// `namespace/name`, if its logs give that away.
    name: Option<String>,
    cgroup: PodCgroup,
}

/// Keeps a warning up until each has ended or got an object.
pub async fn report(
    directories: Directories,
    mut pods: watch::Receiver<Option<Pods>>,
    health: Health,
) {
    let Ok(listed) = pods.wait_for(Option::is_some).await.map(|it| it.clone()) else { return };
    let found = tokio::task::spawn_blocking(move || {
        find(&directories.root, &directories.locate(), listed.as_ref())
    });
    // The killer names a host that cannot be read.
    let Ok(Ok(mut strays)) = found.await else { return };
    while !strays.is_empty() {
        tokio::time::sleep(LOOK_EVERY).await;
        keep_remaining(&mut strays, pods.borrow().as_ref());
        if !strays.is_empty() {
            health.warn(WARNING, describe(&strays));
        }
    }
    health.clear(WARNING);
}

fn find(root: &Root, disks: &Disks, pods: Option<&Pods>) -> Result<Vec<Stray>, host::Error> {
    let cgroups = Kubepods::find(root)?.pods()?;
    let mut names = disks.pod_names().unwrap_or_default();
    let all =
        cgroups.into_iter().map(|(uid, cgroup)| Stray { name: names.remove(&uid), uid, cgroup });
    let mut strays = Vec::from_iter(all);
    keep_remaining(&mut strays, pods);
    strays.sort_unstable_by(|a, b| a.uid.cmp(&b.uid));
    Ok(strays)
}

fn keep_remaining(strays: &mut Vec<Stray>, pods: Option<&Pods>) {
    let objects = pods.into_iter().flat_map(Pods::values);
    let known: HashSet<_> = objects.map(|pod| pod.cgroup_uid()).collect();
    strays.retain(|it| !known.contains(&*it.uid) && it.cgroup.has_processes().unwrap_or(true));
}

fn describe(strays: &[Stray]) -> String {
    let named = strays.iter().take(MOST_NAMED).map(|Stray { uid, name, .. }| {
        format!("{} (UID {uid})", name.as_deref().unwrap_or("a pod"))
    });
    let others = strays.len().saturating_sub(MOST_NAMED);
    let more = (others > 0).then(|| format!("{others} more"));
    format!(
        "these have processes but no object, and will never be ended: {}; each was force-deleted \
         before the agent started, or is a static pod with no mirror",
        Vec::from_iter(named.chain(more)).join(", ")
    )
}

#[cfg(test)]
mod tests {
    use std::path::Path;
    use std::sync::Arc;

    use super::*;
    use crate::cluster::Pod;
    use crate::host::tests::{NO_SUCH_PID, Tree};

    #[test]
    fn a_stray_is_named_until_it_ends_or_gets_an_object() {
        let tree = Tree::new();
        let procs = |uid| format!("sys/fs/cgroup/kubepods/pod{uid}/c0ffee/cgroup.procs");
        for uid in ["forced", "listed", "mirrored", "nameless"] {
            tree.put(&procs(uid), NO_SUCH_PID);
        }
        tree.put(&procs("ended"), "");
        tree.put("l/shop_web-0_forced/main/0.log", "");
        let pod = |uid: &str, mirror_of: Option<&str>| {
            let mirror_of = mirror_of.map(Into::into);
            (uid.to_owned(), Arc::new(Pod { uid: uid.into(), mirror_of, ..Pod::default() }))
        };
        let mut pods = Pods::from([pod("listed", None), pod("mirror", Some("mirrored"))]);

        let disks = Disks::locate(&tree.root(), Path::new("/k"), Path::new("/l"), None);
        let mut strays = find(&tree.root(), &disks, Some(&pods)).unwrap();
        let text = describe(&strays);
        assert!(text.contains(": shop/web-0 (UID forced), a pod (UID nameless);"), "{text}");

        tree.put(&procs("forced"), "");
        pods.extend([pod("late-mirror", Some("nameless"))]);
        keep_remaining(&mut strays, Some(&pods));
        assert!(strays.is_empty());
    }
}
