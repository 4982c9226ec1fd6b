//! Names a permission that is missing, or too wide, at start-up rather than on the night that it matters.

use std::time::Duration;

use kube::api::{Patch, PatchParams, PostParams};
use kube::core::Request;
use serde::de::IgnoredAny;
use serde_json::{Value, json};

use super::{Backoff, Cluster, Node};

/// Helm makes the policy last, so the first answer may be too early. Later ones cost little.
const LONGEST_PAUSE: Duration = Duration::from_secs(1800);

impl Cluster {
    /// Keeps a warning up until the server refuses a change that the admission policy forbids. The
    /// change is a dry run, to the agent's own Node.
    pub async fn expect_confinement(self) {
        const WARNING: &str = "confinement";
        let params = PatchParams { dry_run: true, ..PatchParams::default() };
        let patch =
            Patch::Merge(json!({"metadata": {"labels": {"gracecap/confinement-check": ""}}}));
        let mut pauses = Backoff::for_polling(LONGEST_PAUSE);
        loop {
            let request = Node::COLLECTION.request().patch(self.node_name(), &params, &patch);
            match self.call_uncounted::<IgnoredAny>(request).await {
                Ok(_) => self.health().warn(
                    WARNING,
                    "the admission policy does not apply to this agent, so its token can change any \
                     Node and delete any pod; the policy must name its service account and namespace",
                ),
                Err(error) if error.message.contains("denied request") => break,
                // The other jobs name whatever else is wrong.
                Err(_) => {}
            }
            pauses.wait().await;
        }
        self.health().clear(WARNING);
    }

    /// Keeps a warning up until the server says that the agent may `verb` that resource.
    pub async fn expect_permission(self, verb: &str, group: &str, resource: &str) {
        let warning = format!("permission to {verb} {resource}");
        let review = json!({
            "apiVersion": "authorization.k8s.io/v1",
            "kind": "SelfSubjectAccessReview",
            "spec": {"resourceAttributes": {"verb": verb, "group": group, "resource": resource}},
        });
        let reviews = Request::new("/apis/authorization.k8s.io/v1/selfsubjectaccessreviews");
        let mut backoff = Backoff::for_failures();
        loop {
            let request = reviews.create(&PostParams::default(), review.to_string().into_bytes());
            match self.call::<Value>("review_access", request).await {
                Ok(answer) if answer["status"]["allowed"] == true => break,
                Ok(_) => self.health().warn(&warning, "missing; add it to the agent's ClusterRole"),
                // The watches name an outage.
                Err(_) => {}
            }
            backoff.wait().await;
        }
        self.health().clear(&warning);
    }
}
