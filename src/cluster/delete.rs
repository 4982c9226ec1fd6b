//! The one DELETE that the agent can send: by UID, and with a period that cannot be 0.

use std::num::NonZeroU32;

use kube::api::{DeleteParams, Preconditions};
use kube::core::Request;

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
