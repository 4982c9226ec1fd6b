//! List, then watch, for ever.
//!
//! kube's watcher is not used because it hides what the agent must report: it reconnects in
//! silence, and without a pause, when a watch is cut or stalls, and never says that one is back.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use http_body_util::BodyExt;
use kube::api::WatchParams;
use kube::core::{Request, Status};
use serde::Deserialize;
use serde::de::DeserializeOwned;

use super::client::{MAX_BODY_BYTES, TIMEOUT};
use super::{ApiError, Backoff, Cluster, Freshness};

/// The server ends each watch after this long, which is how a dead connection is noticed.
const WATCH_SECONDS: u32 = 60;
/// A live connection delivers that end within moments.
const STALLED_AFTER: Duration = Duration::from_secs(WATCH_SECONDS as u64 + 5);
/// Only a watch that lasted this long resets the backoff: a list that works proves too little.
const HEALTHY_AFTER: Duration = Duration::from_secs(10);

/// The objects of one resource that belong to this node.
#[derive(Clone, Copy, Debug)]
pub struct Collection {
    /// As in `/api/v1`.
    pub api: &'static str,
    /// As in `pods`.
    pub resource: &'static str,
    /// The field that holds the node's name, as in `spec.nodeName`.
    pub node_field: &'static str,
}

pub enum Change<T> {
    /// Every object there is. Any that was reported before, and is not among them, is gone.
    Listed(Vec<T>),
    Applied(T),
    Deleted(T),
}

/// What is known of a single watched object.
#[derive(Clone, Debug, PartialEq)]
pub enum Seen<T> {
    NotYet,
    Absent,
    Present(T),
}

impl<T> Seen<T> {
    pub fn get(&self) -> Option<&T> {
        match self {
            Self::Present(object) => Some(object),
            Self::NotYet | Self::Absent => None,
        }
    }
}

impl<T> From<Change<T>> for Seen<T> {
    fn from(change: Change<T>) -> Self {
        match change {
            Change::Listed(mut all) => all.pop().map_or(Self::Absent, Self::Present),
            Change::Applied(object) => Self::Present(object),
            Change::Deleted(_) => Self::Absent,
        }
    }
}

/// Whether what a watch has reported can be taken as current.
#[derive(Clone, Debug, Default, PartialEq)]
pub enum WatchState {
    #[default]
    NotStarted,
    Live,
    /// With the cause. The objects may have changed since.
    Broken(String),
}

/// The state of each of the agent's watches.
#[derive(Clone, Debug, Default)]
pub struct Watches(BTreeMap<&'static str, WatchState>);

impl Watches {
    pub fn of(&self, collection: Collection) -> &WatchState {
        self.0.get(collection.resource).unwrap_or(&WatchState::NotStarted)
    }
}

impl Collection {
    pub(super) fn request(&self) -> Request {
        Request::new(format!("{}/{}", self.api, self.resource))
    }

    pub(super) fn selector(&self, cluster: &Cluster) -> String {
        format!("{}={}", self.node_field, cluster.node_name())
    }
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Position {
    pub resource_version: String,
}

#[derive(Deserialize)]
struct Line<T> {
    r#type: String,
    object: T,
}

#[derive(Deserialize)]
struct Versioned {
    #[serde(default)]
    metadata: Position,
}

impl Cluster {
    /// Reports each change and never returns. Failures are named in a warning and retried.
    pub async fn watch<T: DeserializeOwned + Send + 'static>(
        self,
        collection: Collection,
        mut report: impl FnMut(Change<T>),
    ) {
        let Collection { resource, .. } = collection;
        let warn = |text: String| self.set_state(collection, WatchState::Broken(text));
        let mut backoff = Backoff::for_failures();
        // Empty when a list is needed.
        let mut version = String::new();
        let mut freshness = Freshness::Any;
        loop {
            if version.is_empty() {
                match self.list(collection, freshness).await {
                    Ok((all, listed_at)) => {
                        version = listed_at;
                        // From now on an object's absence means its removal.
                        freshness = Freshness::Latest;
                        report(Change::Listed(all));
                    }
                    Err(error) => {
                        warn(format!("cannot list {resource}: {error}"));
                        backoff.wait().await;
                        continue;
                    }
                }
            }
            let started = Instant::now();
            let outcome = self.follow(collection, &mut version, &mut report).await;
            let lasted = started.elapsed() >= HEALTHY_AFTER;
            match &outcome {
                Ok(()) => {}
                // The server has forgotten that version, which is routine.
                Err(error) if error.code == Some(410) => version.clear(),
                Err(error) => {
                    self.count(&format!("watch_{resource}"), error);
                    warn(format!("cannot watch {resource}: {error}"));
                }
            }
            if lasted {
                backoff.reset();
            }
            if !lasted || outcome.is_err() {
                backoff.wait().await;
            }
        }
    }

    /// The warning is for people. Code goes by the state.
    fn set_state(&self, collection: Collection, state: WatchState) {
        let warning = format!("watch {}", collection.resource);
        match &state {
            WatchState::Broken(cause) => self.health().warn(&warning, cause),
            WatchState::NotStarted | WatchState::Live => self.health().clear(&warning),
        }
        self.watches_sender().send_if_modified(|watches| {
            watches.0.insert(collection.resource, state.clone()) != Some(state)
        });
    }

    /// One watch request, to its end. Leaves in `version` where to go on from.
    async fn follow<T: DeserializeOwned>(
        &self,
        collection: Collection,
        version: &mut String,
        report: &mut impl FnMut(Change<T>),
    ) -> Result<(), ApiError> {
        let params =
            WatchParams::default().fields(&collection.selector(self)).timeout(WATCH_SECONDS);
        let mut body =
            self.open(collection.request().watch(&params, version), TIMEOUT).await?.into_body();
        self.set_state(collection, WatchState::Live);
        let deadline = tokio::time::Instant::now() + STALLED_AFTER;
        let stalled = |_| ApiError::unanswered("the watch stalled");
        let mut line = Vec::new();
        while let Some(frame) =
            tokio::time::timeout_at(deadline, body.frame()).await.map_err(stalled)?
        {
            let data = frame.map_err(ApiError::from_error)?.into_data().unwrap_or_default();
            for piece in data.split_inclusive(|byte| *byte == b'\n') {
                line.extend_from_slice(piece);
                if piece.ends_with(b"\n") || line.len() > MAX_BODY_BYTES {
                    // Cleared first: after a line that cannot be used, only a list can catch up.
                    version.clear();
                    *version = deliver(&std::mem::take(&mut line), report)?;
                    // Lets readers see each state, not only the last of a burst.
                    tokio::task::yield_now().await;
                }
            }
        }
        Ok(())
    }
}

/// Reports one line of a watch, and returns its resourceVersion.
fn deliver<T: DeserializeOwned>(
    line: &[u8],
    report: &mut impl FnMut(Change<T>),
) -> Result<String, ApiError> {
    let head = parse::<Versioned>(line)?;
    let change = match head.r#type.as_str() {
        "ADDED" | "MODIFIED" => Change::Applied,
        "DELETED" => Change::Deleted,
        "ERROR" => return Err(ApiError::from_status(parse::<Status>(line)?.object)),
        _bookmark => return Ok(head.object.metadata.resource_version),
    };
    report(change(parse(line)?.object));
    Ok(head.object.metadata.resource_version)
}

fn parse<T: DeserializeOwned>(line: &[u8]) -> Result<Line<T>, ApiError> {
    serde_json::from_slice(line)
        .map_err(|error| ApiError::unanswered(format!("unreadable watch event: {error}")))
}
