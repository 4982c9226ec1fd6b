//! The one DELETE that the agent can send: by UID, and with a period that cannot be 0. The backstop
//! marks its pod first.

use std::num::NonZeroU32;

use kube::api::{DeleteParams, Patch, PatchParams, Preconditions};
use kube::core::Request;
use serde::de::IgnoredAny;
use serde_json::json;

use super::pod::Parsed;
use super::{ApiError, Cluster, Pod};

pub enum Deleted {
    /// The `deletionGracePeriodSeconds` in the server's answer.
    WithPeriod(i64),
    /// The answer shows no deletion.
    Unconfirmed,
    /// There is no such pod, or another has its name.
    AlreadyGone,
}

impl Cluster {
    /// Sets the condition that the taint-eviction controller sets before it deletes, which a Job's
    /// `podFailurePolicy` reads.
    pub async fn mark_disruption(&self, pod: &Pod) -> Result<(), ApiError> {
        let condition = json!({
            "type": "DisruptionTarget",
            "status": "True",
            "reason": "DeletionByTaintManager",
            "message": "gracecap: deleting the pod, which does not tolerate a NoExecute taint",
            "lastTransitionTime": self.time().map(|time| format!("{time:.0}")),
        });
        // A UID cannot be changed, so this fails for another pod of the same name.
        let patch = Patch::Strategic(
            json!({"metadata": {"uid": pod.uid}, "status": {"conditions": [condition]}}),
        );
        let pods = Request::new(format!("/api/v1/namespaces/{}/pods", pod.namespace));
        let request = pods.patch_subresource("status", &pod.name, &PatchParams::default(), &patch);
        self.call::<IgnoredAny>("patch_pods", request).await.map(drop)
    }

    pub async fn delete_pod(&self, pod: &Pod, period: NonZeroU32) -> Result<Deleted, ApiError> {
        let params = DeleteParams {
            grace_period_seconds: Some(period.get()),
            preconditions: Some(Preconditions {
                uid: Some(pod.uid.clone()),
                resource_version: None,
            }),
            ..DeleteParams::default()
        };
        let pods = Request::new(format!("/api/v1/namespaces/{}/pods", pod.namespace));
        match self.call_uncounted::<Parsed>(pods.delete(&pod.name, &params)).await {
            Ok(answer) => Ok(match answer.stored {
                Some(stored) => Deleted::WithPeriod(stored.period),
                None => Deleted::Unconfirmed,
            }),
            Err(error) if matches!(error.code, Some(404 | 409)) => Ok(Deleted::AlreadyGone),
            Err(error) => {
                self.count("delete_pods", &error);
                Err(error)
            }
        }
    }
}
