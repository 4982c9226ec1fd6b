//! Writes Events in the background, so that no caller waits for the API server.

use std::hash::{BuildHasher, RandomState};
use std::sync::Arc;
use std::time::{Duration, Instant};

use jiff::Timestamp;
use kube::api::PostParams;
use kube::core::Request;
use serde::de::IgnoredAny;
use serde_json::json;
use tokio::runtime::Handle;
use tokio::sync::{Mutex, Semaphore};

use super::{ApiError, Backoff, Cluster, Pod};

/// Enough for a cap on every pod of a full node during one outage.
const MAX_PENDING: u32 = 256;
/// By default the API server itself forgets an Event after an hour.
const WANTED_FOR: Duration = Duration::from_secs(3600);
const WARNING: &str = "events";

// The API server's limits. A name's 253 bytes include a suffix of 17.
const MAX_NOTE_BYTES: usize = 1024;
const MAX_INSTANCE_BYTES: usize = 128;
const MAX_NAME_PREFIX_BYTES: usize = 236;

#[derive(Clone, Debug)]
pub struct Event {
    pub subject: Subject,
    pub severity: Severity,
    pub reason: &'static str,
    /// What the agent did or tried, in UpperCamelCase.
    pub action: &'static str,
    pub note: String,
}

#[derive(Clone, Debug)]
pub enum Subject {
    /// This node.
    Node {
        uid: String,
    },
    Pod {
        namespace: String,
        name: String,
        uid: String,
    },
    Workload {
        api_version: String,
        kind: String,
        namespace: String,
        name: String,
        uid: String,
    },
}

impl Subject {
    pub fn pod(pod: &Pod) -> Self {
        Self::Pod { namespace: pod.namespace.clone(), name: pod.name.clone(), uid: pod.uid.clone() }
    }
}

#[derive(Clone, Copy, Debug)]
pub enum Severity {
    Normal,
    Warning,
}

/// A cloneable handle that any thread may use.
#[derive(Clone)]
pub struct Events {
    cluster: Cluster,
    runtime: Handle,
    room: Arc<Semaphore>,
    /// One request at a time: that keeps their order, and an outage from piling up connections.
    turn: Arc<Mutex<()>>,
}

impl Events {
    /// Must be called on the runtime.
    pub fn new(cluster: &Cluster) -> Self {
        Self {
            cluster: cluster.clone(),
            runtime: Handle::current(),
            room: Arc::new(Semaphore::new(MAX_PENDING as usize)),
            turn: Arc::default(),
        }
    }

    /// Returns at once. The Event carries this moment's time, however late it is written.
    pub fn publish(&self, event: Event) {
        self.publish_once(event, RandomState::new().hash_one(Instant::now()));
    }

    /// As `publish`, with no effect while the server has an Event of this subject and `id`.
    pub fn publish_once(&self, event: Event, id: u64) {
        let Ok(place) = self.room.clone().try_acquire_owned() else {
            tracing::warn!(reason = event.reason, "Event dropped: too many wait to be written");
            return;
        };
        let (events, happened) = (self.clone(), Instant::now());
        self.runtime.spawn(async move {
            events.write(&event, id, happened).await;
            drop(place);
        });
    }

    /// How many published Events are not written yet.
    pub fn waiting(&self) -> usize {
        MAX_PENDING as usize - self.room.available_permits()
    }

    /// Waits until every published Event is written.
    pub async fn written(&self) {
        let _ = self.room.acquire_many(MAX_PENDING).await;
    }

    /// Each attempt has the same name, so that a lost answer makes no duplicate.
    async fn write(&self, event: &Event, id: u64, happened: Instant) {
        let mut backoff = Backoff::for_failures();
        // Boxed, so that an Event that only waits does not hold a request's worth of memory.
        while let Err(error) = Box::pin(self.post(event, id, happened)).await {
            self.cluster.count("create_events", &error);
            let namespace_gone = error.code == Some(404)
                || error.causes.iter().any(|cause| cause == "NamespaceTerminating");
            // An Event that the server finds malformed will never be written.
            if namespace_gone || error.code == Some(422) || happened.elapsed() > WANTED_FOR {
                tracing::warn!(reason = event.reason, cause = %error, "Event dropped");
                break;
            }
            self.cluster.health().warn(WARNING, format_args!("cannot create events: {error}"));
            backoff.wait().await;
        }
        self.cluster.health().clear(WARNING);
    }

    async fn post(&self, event: &Event, id: u64, happened: Instant) -> Result<(), ApiError> {
        let _turn = self.turn.lock().await;
        let (namespace, name) = match &event.subject {
            Subject::Node { .. } => ("default", self.cluster.node_name()),
            Subject::Pod { namespace, name, .. } | Subject::Workload { namespace, name, .. } => {
                (&**namespace, &**name)
            }
        };
        let prefix = cut(name, MAX_NAME_PREFIX_BYTES).trim_end_matches(['.', '-']);
        let name = format!("{prefix}.{id:016x}");
        let params = PostParams::default();
        // If it was there already, an earlier attempt got through.
        self.cluster.create_event(namespace, &name, event, happened, params).await.map(drop)
    }
}

impl Cluster {
    /// One attempt. Returns whether an Event of that name was there already.
    pub(super) async fn create_event(
        &self,
        namespace: &str,
        name: &str,
        event: &Event,
        happened: Instant,
        params: PostParams,
    ) -> Result<bool, ApiError> {
        let node = self.node_name();
        let regarding = match &event.subject {
            Subject::Node { uid } => {
                json!({"apiVersion": "v1", "kind": "Node", "name": node, "uid": uid})
            }
            Subject::Pod { namespace, name, uid } => json!({
                "apiVersion": "v1", "kind": "Pod", "namespace": namespace, "name": name, "uid": uid,
            }),
            Subject::Workload { api_version, kind, namespace, name, uid } => json!({
                "apiVersion": api_version, "kind": kind, "namespace": namespace, "name": name, "uid": uid,
            }),
        };
        let time = self.clock().and_then(|clock| clock.earliest_time_at(happened));
        let body = json!({
            "apiVersion": "events.k8s.io/v1",
            "kind": "Event",
            "metadata": {"name": name},
            "eventTime": format!("{:.6}", time.unwrap_or_else(Timestamp::now)),
            "regarding": regarding,
            "type": match event.severity {
                Severity::Normal => "Normal",
                Severity::Warning => "Warning",
            },
            "reason": event.reason,
            "action": event.action,
            "note": cut(&event.note, MAX_NOTE_BYTES),
            "reportingController": "gracecap",
            "reportingInstance": cut(node, MAX_INSTANCE_BYTES),
        });
        let request = Request::new(format!("/apis/events.k8s.io/v1/namespaces/{namespace}/events"))
            .create(&params, body.to_string().into_bytes());
        match self.call_uncounted::<IgnoredAny>(request).await {
            Err(error) if error.code == Some(409) => Ok(true),
            answer => answer.map(|_| false),
        }
    }
}

fn cut(text: &str, max_bytes: usize) -> &str {
    &text[..text.floor_char_boundary(max_bytes)]
}
