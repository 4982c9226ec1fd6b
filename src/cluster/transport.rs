//! The connection to the API server: kube's TLS and credentials, on sockets with `TCP_NODELAY`.
//!
//! kube's own builder leaves Nagle's algorithm on. The first request on each new connection then
//! waits 40 ms for the handshake's last packet to be acknowledged, many times what a PATCH takes.

use std::sync::{Arc, Mutex, PoisonError};

use http::header::AUTHORIZATION;
use http::{HeaderValue, Request};
use hyper_util::client::legacy::{self, connect::HttpConnector};
use hyper_util::rt::{TokioExecutor, TokioTimer};
use kube::client::{Body, ConfigExt};
use kube::{Client, Config};
use tower::{BoxError, ServiceBuilder};

use super::client::TIMEOUT;

pub fn client(config: &Config) -> Result<Client, BoxError> {
    let mut config = config.clone();
    let has_no_token = config.auth_info.token.is_none();
    let token_file = config.auth_info.token_file.take_if(|_| has_no_token);
    let token_file = token_file.map(TokenFile::open).transpose()?.map(Arc::new);
    if config.proxy_url.is_some() {
        return Err("proxies are not supported; unset HTTPS_PROXY, and remove any proxy-url from \
                    the kubeconfig"
            .into());
    }
    let mut tcp = HttpConnector::new();
    tcp.enforce_http(false);
    tcp.set_nodelay(true);
    tcp.set_connect_timeout(Some(TIMEOUT));
    let pool = legacy::Client::builder(TokioExecutor::new())
        .pool_timer(TokioTimer::new())
        // By default the first list grows this buffer to 400 KiB, which sets the peak of memory.
        .http1_max_buf_size(64 << 10)
        .build::<_, Body>(config.rustls_https_connector_with_connector(tcp)?);
    let service = ServiceBuilder::new()
        .layer(config.base_uri_layer())
        .option_layer(config.auth_layer()?)
        .layer(config.extra_headers_layer()?)
        .map_request(move |mut request: Request<Body>| {
            request
                .headers_mut()
                .extend(token_file.as_ref().map(|it| (AUTHORIZATION, it.header())));
            request
        })
        .map_err(BoxError::from)
        .service(pool);
    Ok(Client::new(service, &config.default_namespace))
}

/// kube would send the file's last newline too, which no header may hold.
struct TokenFile {
    path: String,
    last: Mutex<HeaderValue>,
}

impl TokenFile {
    fn open(path: String) -> Result<Self, BoxError> {
        let first = Self::read(&path).map_err(|cause| format!("tokenFile {path}: {cause}"))?;
        Ok(Self { path, last: Mutex::new(first) })
    }

    /// The kubelet replaces the token now and then. The last one serves while the file cannot be read.
    fn header(&self) -> HeaderValue {
        let mut last = self.last.lock().unwrap_or_else(PoisonError::into_inner);
        if let Ok(current) = Self::read(&self.path) {
            *last = current;
        }
        last.clone()
    }

    fn read(path: &str) -> Result<HeaderValue, BoxError> {
        let bytes = std::fs::read(path)?;
        let (token, ..) = encoding_rs::UTF_8.decode(&bytes);
        let mut header = HeaderValue::try_from(format!("Bearer {}", token.trim()))?;
        header.set_sensitive(true);
        Ok(header)
    }
}
