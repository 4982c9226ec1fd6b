//! Lists this node's objects in one request, without ever holding the whole answer.
//!
//! Paging would bound memory too, but the API server serves only an unpaged list from its cache's
//! index by node. For pages it may scan every pod of the cluster in etcd.

use std::io::{self, BufReader, Read};
use std::time::Duration;

use http_body_util::BodyExt;
use hyper::body::Bytes;
use kube::api::{ListParams, VersionMatch};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use tokio::sync::mpsc;

use super::client::{Request, TIMEOUT, in_time};
use super::watch::Position;
use super::{ApiError, Cluster, Collection};

/// The API server's own limit. Before 1.31 the latest state can take it most of that.
const LATEST_TIMEOUT: Duration = Duration::from_secs(60);

#[derive(Clone, Copy)]
pub enum Freshness<'a> {
    /// From the server's cache, as the kubelet lists.
    Any,
    /// From the cache too, once that has reached this version.
    NotOlderThan(&'a str),
    /// A consistent read, for which the server may read every object of the cluster from etcd.
    Latest,
}

#[derive(Deserialize)]
struct List<T> {
    #[serde(default)]
    kind: String,
    metadata: Position,
    items: Option<Vec<T>>,
}

impl Cluster {
    /// The objects, and the version to watch from.
    pub async fn list<T: DeserializeOwned + Send + 'static>(
        &self,
        collection: Collection,
        freshness: Freshness<'_>,
    ) -> Result<(Vec<T>, String), ApiError> {
        let params = ListParams::default().fields(&collection.selector(self));
        let (params, patience) = match freshness {
            Freshness::Any => (params.match_any(), TIMEOUT),
            Freshness::NotOlderThan(version) => {
                (params.at(version).matching(VersionMatch::NotOlderThan), TIMEOUT)
            }
            Freshness::Latest => (params, LATEST_TIMEOUT),
        };
        let list = self.read_list(collection.request().list(&params), patience).await;
        list.inspect_err(|error| self.count(&format!("list_{}", collection.resource), error))
    }

    async fn read_list<T: DeserializeOwned + Send + 'static>(
        &self,
        request: Request,
        patience: Duration,
    ) -> Result<(Vec<T>, String), ApiError> {
        let mut body = self.open(request, patience).await?.into_body();

        // serde pulls its input, so it waits for the chunks on a thread of its own.
        let (chunks, inbox) = mpsc::channel(1);
        let reader = BufReader::new(Chunks { inbox, current: Bytes::new() });
        let parsed = tokio::task::spawn_blocking(move || parse(reader));
        while let Some(frame) = in_time(TIMEOUT, body.frame()).await? {
            let chunk = frame.map_err(ApiError::from_error)?.into_data().unwrap_or_default();
            if chunks.send(chunk).await.is_err() {
                break;
            }
        }
        drop(chunks);
        let parsed = parsed.await.map_err(ApiError::from_error)?;
        let list =
            parsed.map_err(|error| ApiError::unanswered(format!("unreadable answer: {error}")))?;
        Ok((list.items.unwrap_or_default(), list.metadata.resource_version))
    }
}

/// A pod that is missing from a list counts as force-deleted, so no other answer may pass for an
/// empty one.
fn parse<T: DeserializeOwned>(reader: impl Read) -> serde_json::Result<List<T>> {
    let list: List<T> = serde_json::from_reader(reader)?;
    if !list.kind.ends_with("List") || list.metadata.resource_version.is_empty() {
        return Err(serde::de::Error::custom("expected a list with a resourceVersion"));
    }
    Ok(list)
}

struct Chunks {
    inbox: mpsc::Receiver<Bytes>,
    current: Bytes,
}

impl Read for Chunks {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while self.current.is_empty() {
            let Some(next) = self.inbox.blocking_recv() else { return Ok(0) };
            self.current = next;
        }
        let piece = self.current.split_to(buffer.len().min(self.current.len()));
        buffer[..piece.len()].copy_from_slice(&piece);
        Ok(piece.len())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_list_can_be_empty() {
        let is_read = |text: &str| parse::<()>(text.as_bytes()).is_ok();
        assert!(is_read(
            r#"{"kind": "PodList", "metadata": {"resourceVersion": "7"}, "items": null}"#
        ));
        assert!(!is_read(r#"{"kind": "Status", "metadata": {}, "status": "Success"}"#));
        assert!(!is_read(r#"{"kind": "Pod", "metadata": {"resourceVersion": "7"}}"#));
        assert!(!is_read(r#"{"kind": "PodList", "metadata": {}}"#));
    }
}
