//! This node's pods, by UID.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Instant;

use tokio::sync::watch;

use super::pod::Parsed;
use super::{ApiError, Change, Cluster, Collection, Exclusions, Freshness, Pod};

pub type Pods = BTreeMap<String, Arc<Pod>>;

impl Pod {
    pub const COLLECTION: Collection =
        Collection { api: "/api/v1", resource: "pods", node_field: "spec.nodeName" };
}

impl Cluster {
    /// Starts the watch. The channel has `None` until the first list. `changed` misses nothing:
    /// it gets each new state of each pod, and last of all the pod as removed.
    pub fn watch_pods(
        &self,
        exclusions: Exclusions,
        changed: impl Fn(Arc<Pod>) + Send + 'static,
    ) -> watch::Receiver<Option<Pods>> {
        let (sender, receiver) = watch::channel(None);
        let cluster = self.clone();
        tokio::spawn(self.clone().watch(Pod::COLLECTION, move |change| {
            let (clock, now) = (cluster.clock(), Instant::now());
            let put = |pods: &mut Pods, known: Option<Arc<Pod>>, parsed| {
                let pod = Arc::new(Pod::new(parsed, known.as_deref(), &exclusions, clock, now));
                let pod = known.filter(|known| *known == pod).unwrap_or_else(|| {
                    changed(pod.clone());
                    pod
                });
                pods.insert(pod.uid.clone(), pod);
            };
            let remove = |pod: Arc<Pod>| changed(Arc::new(pod.removed(now)));
            sender.send_modify(|pods: &mut Option<Pods>| {
                let pods = pods.get_or_insert_default();
                match change {
                    Change::<Parsed>::Listed(all) => {
                        let mut missing = std::mem::take(pods);
                        all.into_iter()
                            .for_each(|parsed| put(pods, missing.remove(&parsed.pod.uid), parsed));
                        missing.into_values().for_each(remove);
                    }
                    Change::Applied(parsed) => {
                        let known = pods.remove(&parsed.pod.uid);
                        put(pods, known, parsed);
                    }
                    Change::Deleted(parsed) => {
                        pods.remove(&parsed.pod.uid).into_iter().for_each(remove)
                    }
                }
            });
        }));
        receiver
    }

    pub async fn list_pods(&self, exclusions: &Exclusions) -> Result<Pods, ApiError> {
        let (all, _) = self.list(Pod::COLLECTION, Freshness::Latest).await?;
        let (clock, now) = (self.clock(), Instant::now());
        let pods = all.into_iter().map(|parsed| Pod::new(parsed, None, exclusions, clock, now));
        Ok(pods.map(|pod| (pod.uid.clone(), Arc::new(pod))).collect())
    }
}
