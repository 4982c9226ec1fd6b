//! List, then watch, for ever.
//!
//! kube's watcher is not used because it hides what the agent must report: it reconnects in
//! silence, and without a pause, when a watch is cut or stalls, and never says that one is back.

use std::collections::BTreeMap;
use std::ops::Range;
use std::time::{Duration, Instant};

use http_body_util::BodyExt;
use kube::core::request::Error as RequestError;
use kube::core::{Request, Status};
use serde::Deserialize;
use serde::de::DeserializeOwned;

use super::client::{MAX_BODY_BYTES, TIMEOUT};
use super::{ApiError, Cluster, Freshness, Retries};

/// The server ends each watch after a random time in this range, so a fleet does not renew in step.
const WATCH_SECONDS: Range<u32> = 420..600;
/// The server sends a bookmark each minute, unless nothing of that resource has changed anywhere
/// since the watch began. A watch that is silent for this long is replaced.
const SILENT_SECONDS: Range<u64> = 110..125;
/// After this many watches in a row with nothing at all, a list shows whether that was the truth.
const MOST_QUIET_WATCHES: u32 = 5;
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
        let (mut retries, mut version) = (Retries::default(), String::new());
        loop {
            // Whatever broke the last watch may have been a restore of etcd. A watch from a version
            // that the server has not reached would be accepted, and stay silent.
            let error = match self.list_again(collection, &version).await {
                Ok((all, listed_at)) => {
                    version = listed_at;
                    report(Change::Listed(all));
                    let started = Instant::now();
                    let outcome = self.follow(collection, &mut version, &mut report).await;
                    if started.elapsed() >= HEALTHY_AFTER {
                        retries = Retries::default();
                    }
                    match outcome {
                        // 410 says that the server has forgotten that version, which is routine.
                        Err(error) if error.code != Some(410) => {
                            self.count(&format!("watch_{resource}"), &error);
                            self.break_watch(
                                collection,
                                format!("cannot watch {resource}: {error}"),
                            );
                            error
                        }
                        _ => ApiError::unanswered("the watch ended"),
                    }
                }
                Err(error) => {
                    self.break_watch(collection, format!("cannot list {resource}: {error}"));
                    error
                }
            };
            tokio::time::sleep(retries.delay_after(&error)).await;
        }
    }

    /// Never older than `version`, since an object's absence means its removal.
    async fn list_again<T: DeserializeOwned + Send + 'static>(
        &self,
        collection: Collection,
        version: &str,
    ) -> Result<(Vec<T>, String), ApiError> {
        let freshness =
            if version.is_empty() { Freshness::Any } else { Freshness::NotOlderThan(version) };
        match self.list(collection, freshness).await {
            Err(error) if error.causes.iter().any(|cause| cause == "ResourceVersionTooLarge") => {
                let resource = collection.resource;
                tracing::warn!(resource, version, "the server is behind what it once showed");
                self.list(collection, Freshness::Latest).await
            }
            listed => listed,
        }
    }

    fn break_watch(&self, collection: Collection, cause: String) {
        self.set_state(collection, WatchState::Broken(cause));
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

    /// Renews the watch for as long as each one ends as it should.
    async fn follow<T: DeserializeOwned>(
        &self,
        collection: Collection,
        version: &mut String,
        report: &mut impl FnMut(Change<T>),
    ) -> Result<(), ApiError> {
        let mut quiet_watches = 0;
        while quiet_watches < MOST_QUIET_WATCHES {
            match self.watch_once(collection, version, report).await? {
                End::OnTime => quiet_watches = 0,
                End::Quiet => quiet_watches += 1,
                End::Early => break,
            }
        }
        Ok(())
    }

    /// One watch request, to its end. Leaves in `version` where to go on from.
    async fn watch_once<T: DeserializeOwned>(
        &self,
        collection: Collection,
        version: &mut String,
        report: &mut impl FnMut(Change<T>),
    ) -> Result<End, ApiError> {
        let (seconds, started) = (fastrand::u32(WATCH_SECONDS), Instant::now());
        // kube's own builder refuses a watch of five minutes or more.
        let path = format!(
            "{}/{}?watch=true&allowWatchBookmarks=true&timeoutSeconds={seconds}&fieldSelector={}&resourceVersion={version}",
            collection.api,
            collection.resource,
            collection.selector(self).replace('=', "%3D"),
        );
        let request = http::Request::get(path).body(Vec::new()).map_err(RequestError::BuildRequest);
        let mut body = self.open(request, TIMEOUT).await?.into_body();
        self.set_state(collection, WatchState::Live);

        let silence = Duration::from_secs(fastrand::u64(SILENT_SECONDS));
        let (mut line, mut has_spoken) = (Vec::new(), false);
        loop {
            let frame = match tokio::time::timeout(silence, body.frame()).await {
                Ok(Some(frame)) => frame,
                Ok(None) if started.elapsed().as_secs() + 1 < seconds.into() => {
                    return Ok(End::Early);
                }
                Ok(None) => return Ok(End::OnTime),
                Err(_) if has_spoken => return Err(ApiError::unanswered("the watch stalled")),
                Err(_) => return Ok(End::Quiet),
            };
            let data = frame.map_err(ApiError::from_error)?.into_data().unwrap_or_default();
            for piece in data.split_inclusive(|byte| *byte == b'\n') {
                line.extend_from_slice(piece);
                if piece.ends_with(b"\n") || line.len() > MAX_BODY_BYTES {
                    *version = deliver(&std::mem::take(&mut line), report)?;
                    has_spoken = true;
                    // Lets readers see each state, not only the last of a burst.
                    tokio::task::yield_now().await;
                }
            }
        }
    }
}

enum End {
    OnTime,
    /// The server closed it before its time, as it does when it shuts down.
    Early,
    /// It never brought anything.
    Quiet,
}

/// Reports one line of a watch, and returns its resourceVersion.
fn deliver<T: DeserializeOwned>(
    line: &[u8],
    report: &mut impl FnMut(Change<T>),
) -> Result<String, ApiError> {
    let head = parse::<Versioned>(line)?;
    // An empty version would let the next list go back in time.
    if head.r#type != "ERROR" && head.object.metadata.resource_version.is_empty() {
        return Err(ApiError::unanswered("a watch event has no resourceVersion"));
    }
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
