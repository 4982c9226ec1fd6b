//! How a later agent tells a period that gracecap shortened from one that somebody else did.
//!
//! A pod's object does not say who shortened its period. So the agent leaves a *receipt*: an Event
//! on the Node, named for the pod's UID and that period. It lies in `kube-system`, where the pod's
//! owners cannot make one. A dry run of the same write shows whether it exists, so the agent needs
//! no right to read Events.

use std::time::Instant;

use kube::api::PostParams;

use super::{ApiError, Cluster, Event, Pod, Severity, Subject};

/// The only namespace but `default` that may hold an Event on a Node.
const NAMESPACE: &str = "kube-system";

impl Cluster {
    pub async fn write_receipt(
        &self,
        node_uid: &str,
        pod: &Pod,
        period: i64,
    ) -> Result<(), ApiError> {
        self.create_receipt(node_uid, pod, period, PostParams::default()).await.map(drop)
    }

    pub async fn has_receipt(&self, pod: &Pod, period: i64) -> Result<bool, ApiError> {
        let params = PostParams { dry_run: true, ..PostParams::default() };
        self.create_receipt("", pod, period, params).await
    }

    async fn create_receipt(
        &self,
        node_uid: &str,
        pod: &Pod,
        period: i64,
        params: PostParams,
    ) -> Result<bool, ApiError> {
        // Later releases must find this name, so its form never changes.
        let name = format!("gracecap.{}.{period}", pod.uid);
        let event = Event {
            subject: Subject::Node { uid: node_uid.into() },
            severity: Severity::Normal,
            reason: "DeadlineRecorded",
            action: "CapGracePeriod",
            note: format!("Shortening the grace period of {} to {period} s", pod.path()),
        };
        let answer = self.create_event(NAMESPACE, &name, &event, Instant::now(), params).await;
        answer.inspect_err(|error| self.count("create_events", error))
    }
}
