//! The deadlines that an earlier run of the agent set, found again once at start-up.

use std::sync::Arc;

use tokio::sync::watch;

use super::killer::{Input, Queue};
use crate::cluster::{Backoff, Cluster, Pod, Pods};

pub struct Recovery {
    pub cluster: Cluster,
    pub pods: watch::Receiver<Option<Pods>>,
    pub killer: Queue<Input>,
}

impl Recovery {
    /// Takes a pod's `deletionTimestamp` for its deadline, if there is a receipt for that period.
    pub async fn deadlines(mut self) {
        const WARNING: &str = "recovering deadlines";
        let deleted = self.deleted_at_first_list().await;
        let mut backoff = Backoff::for_failures();
        for pod in deleted {
            let Some((stored, ends_at)) =
                pod.deletion.and_then(|it| Some((it.stored?, it.ends_at)))
            else {
                continue;
            };
            while self.pods.borrow().as_ref().is_some_and(|pods| pods.contains_key(&pod.uid)) {
                match self.cluster.has_receipt(&pod, stored.period).await {
                    Ok(true) => self.killer.send(Input::Recorded(pod.uid.clone(), ends_at)),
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

    async fn deleted_at_first_list(&mut self) -> Vec<Arc<Pod>> {
        let Ok(pods) = self.pods.wait_for(Option::is_some).await else { return Vec::new() };
        let all = pods.iter().flat_map(Pods::values);
        all.filter(|pod| pod.deletion.is_some() && !pod.is_dry_run).cloned().collect()
    }
}
