//! The one path to the API server: every request has a deadline, reads the server's clock,
//! honours `Retry-After` and is counted if it fails. Retrying is up to the caller.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use http::{Response, header};
use http_body_util::{BodyExt, Limited};
use kube::client::Body;
use kube::{Client, Config};
use prometheus_client::metrics::{counter::Counter, family::Family};
use serde::de::DeserializeOwned;
use tokio::sync::watch;

use super::clock::ServerClock;
use super::error::with_sources;
use super::{ApiError, ConnectError, Watches, transport};
use crate::observe::{Health, Labels, Metrics};

/// For a connection, for the head of a read's answer, and for any answer's body.
pub(super) const TIMEOUT: Duration = Duration::from_secs(10);
/// The server gives a write 34 s, which its webhooks may need, and cancels one whose client hangs up.
const WRITE_TIMEOUT: Duration = Duration::from_secs(40);
/// The API server asks for 32 s at most. A gateway that asks for more must not silence the agent.
const MAX_RETRY_AFTER: Duration = Duration::from_secs(60);
/// For one object, with ample room above etcd's size limit.
pub(super) const MAX_BODY_BYTES: usize = 16 << 20;

/// What the builders of [`kube::core::Request`] return.
pub type Request = Result<http::Request<Vec<u8>>, kube::core::request::Error>;

/// A cloneable handle on the cluster, as seen from one node.
#[derive(Clone)]
pub struct Cluster(Arc<Shared>);

struct Shared {
    config: Config,
    client: Client,
    node_name: String,
    health: Health,
    errors: Family<Labels<2>, Counter>,
    learnt: Mutex<Learnt>,
    watches: watch::Sender<Watches>,
}

/// What the headers of earlier answers said.
#[derive(Default)]
struct Learnt {
    clock: Option<ServerClock>,
    quiet_until: Option<Instant>,
}

impl Cluster {
    /// Sends nothing yet. Must be called on the runtime.
    pub fn new(
        mut config: Config,
        node_name: &str,
        health: &Health,
        metrics: &Metrics,
    ) -> Result<Self, ConnectError> {
        // In a client made from this config, kube's own retries would run beneath the caller's.
        config.default_retry = false;
        let agent = concat!("gracecap/", env!("CARGO_PKG_VERSION"));
        config.headers.push((header::USER_AGENT, header::HeaderValue::from_static(agent)));
        let client = transport::client(&config).map_err(|error| ConnectError::Unusable {
            server: config.cluster_url.to_string(),
            cause: with_sources(&*error),
        })?;
        let help = "Failed API requests, by HTTP status (none: no answer). Lost races are left out";
        Ok(Self(Arc::new(Shared {
            config,
            client,
            node_name: node_name.to_owned(),
            health: health.clone(),
            errors: metrics.register("api_errors", help, Family::default()),
            learnt: Mutex::default(),
            watches: watch::Sender::default(),
        })))
    }

    pub fn config(&self) -> &Config {
        &self.0.config
    }

    pub fn node_name(&self) -> &str {
        &self.0.node_name
    }

    pub fn health(&self) -> &Health {
        &self.0.health
    }

    /// Wakes when a watch breaks or comes back.
    pub fn watches(&self) -> watch::Receiver<Watches> {
        self.0.watches.subscribe()
    }

    pub(super) fn watches_sender(&self) -> &watch::Sender<Watches> {
        &self.0.watches
    }

    /// `None` until the server has answered once.
    pub fn clock(&self) -> Option<ServerClock> {
        self.learnt().clock
    }

    /// Up to a second early.
    pub fn time(&self) -> Option<jiff::Timestamp> {
        self.clock()?.earliest_time_at(Instant::now())
    }

    /// One request and its JSON answer. `operation` labels a failure's count, as in `delete_pods`.
    pub async fn call<T: DeserializeOwned>(
        &self,
        operation: &str,
        request: Request,
    ) -> Result<T, ApiError> {
        self.call_uncounted(request).await.inspect_err(|error| self.count(operation, error))
    }

    /// For callers that expect some refusals, and [`Cluster::count`] the others.
    pub async fn call_uncounted<T: DeserializeOwned>(
        &self,
        request: Request,
    ) -> Result<T, ApiError> {
        let is_read = request.as_ref().is_ok_and(|it| it.method().is_safe());
        let patience = if is_read { TIMEOUT } else { WRITE_TIMEOUT };
        let body = read(self.open(request, patience).await?.into_body()).await?;
        serde_json::from_slice(&body)
            .map_err(|error| ApiError::unanswered(format!("unreadable answer: {error}")))
    }

    pub fn count(&self, operation: &str, error: &ApiError) {
        let code = error.code.map_or("none".to_owned(), |code| code.to_string());
        self.0.errors.get_or_create(&[("operation", operation.to_owned()), ("code", code)]).inc();
    }

    /// Sends a request and returns a successful answer with its body unread.
    pub(super) async fn open(
        &self,
        request: Request,
        patience: Duration,
    ) -> Result<Response<Body>, ApiError> {
        let request = request.map_err(ApiError::from_error)?.map(Body::from);
        let quiet_until = self.learnt().quiet_until;
        if let Some(until) = quiet_until.filter(|until| *until > Instant::now()) {
            tokio::time::sleep_until(until.into()).await;
        }
        let response =
            in_time(patience, self.0.client.send(request)).await?.map_err(ApiError::from_error)?;
        self.learn(&response);
        match response.status() {
            code if code.is_success() => Ok(response),
            code => {
                let body = read(response.into_body()).await.unwrap_or_default();
                Err(ApiError::from_answer(code.as_u16(), &body))
            }
        }
    }

    fn learn(&self, response: &Response<Body>) {
        let (now, mut learnt) = (Instant::now(), self.learnt());
        let header = |name| response.headers().get(name);
        // An error page may come from a gateway, with a clock of its own.
        if response.status().is_success()
            && let Some(date) = header(header::DATE)
        {
            learnt.clock = ServerClock::from_header(date.as_bytes(), now).or(learnt.clock);
        }
        let seconds =
            header(header::RETRY_AFTER).and_then(|value| value.to_str().ok()?.parse().ok());
        let until = seconds.map(|seconds| now + Duration::from_secs(seconds).min(MAX_RETRY_AFTER));
        learnt.quiet_until = learnt.quiet_until.max(until);
    }

    fn learnt(&self) -> MutexGuard<'_, Learnt> {
        self.0.learnt.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

async fn read(body: Body) -> Result<hyper::body::Bytes, ApiError> {
    match in_time(TIMEOUT, Limited::new(body, MAX_BODY_BYTES).collect()).await? {
        Ok(body) => Ok(body.to_bytes()),
        Err(error) => Err(ApiError::unanswered(with_sources(&*error))),
    }
}

pub(super) async fn in_time<T>(
    limit: Duration,
    work: impl Future<Output = T>,
) -> Result<T, ApiError> {
    let late = |_| ApiError::unanswered(format!("no answer in {} s", limit.as_secs()));
    tokio::time::timeout(limit, work).await.map_err(late)
}
