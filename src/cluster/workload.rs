//! The Deployment, StatefulSet, Job or other workload that a pod belongs to.

use kube::api::GetParams;
use kube::core::Request;
use serde::Deserialize;

use super::owners::Owners;
use super::{Cluster, Pod, Subject};
use crate::syntax::is_dns_subdomain;

/// From the pod's owner references, which whoever made the pod wrote.
#[derive(Clone, Debug, PartialEq)]
pub struct Controller {
    pub api_version: String,
    pub kind: String,
    pub name: String,
    pub uid: String,
    /// It is a ReplicaSet that is named as a Deployment names its own.
    pub is_of_a_deployment: bool,
}

impl Controller {
    /// Whether it is of this kind in the group `apps`.
    pub fn is(&self, kind: &str) -> bool {
        self.kind == kind && self.api_version.starts_with("apps/")
    }

    /// The kind and the name of the workload.
    pub fn workload(&self) -> (&str, &str) {
        match self.name.rsplit_once('-') {
            Some((deployment, _)) if self.is_of_a_deployment => ("Deployment", deployment),
            _ => (&self.kind, &self.name),
        }
    }
}

#[derive(Deserialize)]
struct ReplicaSet {
    metadata: Owners,
}

impl Cluster {
    /// `None` for a pod with no controller, or with one whose name no object could have.
    pub async fn workload_of(&self, pod: &Pod) -> Option<Subject> {
        let controller = pod.controller.as_ref().filter(|it| is_dns_subdomain(&it.name))?;
        let (kind, name) = controller.workload();
        let uid = match controller.is_of_a_deployment {
            true => self.deployment_uid(&pod.namespace, &controller.name).await.unwrap_or_default(),
            false => controller.uid.clone(),
        };
        Some(Subject::Workload {
            api_version: controller.api_version.clone(),
            kind: kind.into(),
            namespace: pod.namespace.clone(),
            name: name.into(),
            uid,
        })
    }

    /// `kubectl describe` shows an Event only if it has this. The right to read it is optional.
    async fn deployment_uid(&self, namespace: &str, replica_set: &str) -> Option<String> {
        let request = Request::new(format!("/apis/apps/v1/namespaces/{namespace}/replicasets"))
            .get(replica_set, &GetParams::any());
        self.call_uncounted::<ReplicaSet>(request).await.ok()?.metadata.uid_of("Deployment")
    }
}
