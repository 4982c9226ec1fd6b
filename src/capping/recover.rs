//! What an earlier run of the agent knew, found again once at start-up.

use std::collections::BTreeSet;
use std::sync::{Arc, mpsc};
use std::time::Instant;

use tokio::sync::watch;

use super::killer::Input;
use super::killer::disks::Directories;
use crate::cluster::pod::EmptyDir;
use crate::cluster::{Backoff, Cluster, Exclusions, Pod, Pods};
use crate::host::{self, Kubepods, Stray};

pub struct Recovery {
    pub cluster: Cluster,
    pub pods: watch::Receiver<Option<Pods>>,
    pub killer: mpsc::Sender<Input>,
}

impl Recovery {
    /// Takes a pod's `deletionTimestamp` for its deadline, if there is a receipt for that period.
    pub async fn deadlines(mut self) {
        const WARNING: &str = "recovering deadlines";
        let deleted = self.first_list(|pod| pod.deletion.is_some() && !pod.is_dry_run).await;
        let mut backoff = Backoff::for_failures();
        for pod in deleted {
            let Some((stored, ends_at)) =
                pod.deletion.and_then(|it| Some((it.stored?, it.ends_at)))
            else {
                continue;
            };
            while self.pods.borrow().as_ref().is_some_and(|pods| pods.contains_key(&pod.uid)) {
                match self.cluster.has_receipt(&pod, stored.period).await {
                    Ok(true) => drop(self.killer.send(Input::Recorded(pod.uid.clone(), ends_at))),
                    Ok(false) => {}
                    Err(error) => {
                        self.cluster.health().warn(WARNING, error);
                        backoff.wait().await;
                        continue;
                    }
                }
                break;
            }
        }
        self.cluster.health().clear(WARNING);
    }

    /// Finds the pods whose object went before this run began, and whose processes live on.
    pub async fn force_deleted_pods(mut self, directories: Directories, exclusions: Exclusions) {
        const WARNING: &str = "recovering force-deleted pods";
        let listed = self.first_list(|_| true).await;
        let listed = listed.iter().map(|pod| pod.mirror_of.as_ref().unwrap_or(&pod.uid).clone());
        let listed = listed.collect();
        let strays = match tokio::task::spawn_blocking(move || strays(&directories, &listed)).await
        {
            Ok(Ok(strays)) => strays,
            // The killer names a host that cannot be read.
            _ => return,
        };
        let mut backoff = Backoff::for_failures();
        for stray in strays {
            // The first list may be older than the pod.
            let exists = loop {
                match self.cluster.has_pod(&stray.namespace, &stray.name, &stray.uid).await {
                    Ok(exists) => break exists,
                    Err(error) => self.cluster.health().warn(WARNING, error),
                }
                backoff.wait().await;
            };
            if !exists && let Some(pod) = as_removed(stray, &exclusions) {
                tracing::info!(pod = pod.path(), uid = pod.uid, "force-deleted pod recovered");
                let _ = self.killer.send(Input::Pod(Arc::new(pod)));
            }
        }
        self.cluster.health().clear(WARNING);
    }

    async fn first_list(&mut self, is_wanted: fn(&Pod) -> bool) -> Vec<Arc<Pod>> {
        let Ok(pods) = self.pods.wait_for(Option::is_some).await else { return Vec::new() };
        pods.iter().flat_map(Pods::values).filter(|pod| is_wanted(pod)).cloned().collect()
    }
}

fn strays(directories: &Directories, listed: &BTreeSet<String>) -> Result<Vec<Stray>, host::Error> {
    let mut cgroups = Kubepods::find(&directories.root)?.pods()?;
    // With the wrong cluster or node, every pod would look force-deleted.
    if !cgroups.keys().any(|uid| listed.contains(uid)) {
        return Ok(Vec::new());
    }
    cgroups.retain(|uid, _| !listed.contains(uid));
    directories.locate().strays(&cgroups)
}

/// Its labels and its priority went with its object, so a pod that they might exempt is left alone.
fn as_removed(stray: Stray, exclusions: &Exclusions) -> Option<Pod> {
    let Stray { uid, namespace, name, empty_dirs, may_be_critical } = stray;
    if may_be_critical || namespace == "kube-system" || exclusions.may_exclude(&namespace) {
        return None;
    }
    let empty_dirs =
        empty_dirs.into_iter().map(|name| EmptyDir { name, size_limit: None }).collect();
    let is_dry_run = exclusions.is_dry_run_in(&namespace);
    Some(
        Pod { uid, namespace, name, empty_dirs, is_dry_run, ..Pod::default() }
            .removed(Instant::now()),
    )
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::cluster::pod::tests::exclusions;

    #[test]
    fn a_stray_that_might_be_exempt_is_not_recovered() {
        for (namespace, may_be_critical, flag, is_recovered) in [
            ("shop", false, "--exclude-namespace=db", true),
            ("db", false, "--exclude-namespace=db", false),
            ("shop", false, "--exclude-selector=app=db", false),
            ("shop", true, "--exclude-namespace=db", false),
            ("kube-system", false, "--exclude-namespace=db", false),
        ] {
            let (uid, name, empty_dirs) = ("u".into(), "n".into(), Vec::new());
            let stray =
                Stray { uid, namespace: namespace.into(), name, empty_dirs, may_be_critical };
            assert_eq!(
                as_removed(stray, &exclusions(&[flag])).is_some(),
                is_recovered,
                "{namespace} {flag}"
            );
        }
    }
}
