//! `/readyz`, `/healthz`, `/metrics` and, for local callers, `/status` and `/status.txt`.

use std::collections::VecDeque;
use std::convert::Infallible;
use std::io;
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr};
use std::sync::Arc;
use std::time::{Duration, Instant};

use http::{Method, Request, Response, StatusCode, header};
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinHandle;

use super::Health;

/// One more connection closes the oldest, so that idle callers cannot lock the probes out.
const MAX_CONNECTIONS: usize = 32;
/// For the whole exchange: each connection serves one request.
const CONNECTION_TIMEOUT: Duration = Duration::from_secs(30);
/// The smallest buffer that hyper accepts. It bounds a request's head.
const MAX_REQUEST_BYTES: usize = 8192;
/// `accept` fails when descriptors or memory run out, and would fail again at once.
const ACCEPT_PAUSE: Duration = Duration::from_millis(100);

const TEXT: &str = "text/plain; charset=utf-8";
const OPEN_METRICS: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

/// The pages whose content the jobs supply.
pub trait Pages: Send + Sync + 'static {
    /// OpenMetrics text.
    fn metrics(&self) -> impl Future<Output = String> + Send;
    /// The table or JSON, or why there is neither.
    fn status(&self, as_table: bool) -> impl Future<Output = Result<String, String>> + Send;
}

pub struct Server(TcpListener);

impl Server {
    /// `[::]` serves both address families, and IPv4 alone on a kernel without IPv6.
    pub async fn bind(address: SocketAddr) -> io::Result<Self> {
        let no_ipv6 = Some(rustix::io::Errno::AFNOSUPPORT.raw_os_error());
        let listener = match TcpListener::bind(address).await {
            Err(error)
                if address.ip() == Ipv6Addr::UNSPECIFIED && error.raw_os_error() == no_ipv6 =>
            {
                TcpListener::bind(SocketAddr::from((Ipv4Addr::UNSPECIFIED, address.port()))).await?
            }
            bound => bound?,
        };
        tracing::info!(address = %listener.local_addr()?, "listening");
        Ok(Self(listener))
    }

    pub async fn serve(self, health: Health, pages: impl Pages) {
        let pages = Arc::new(pages);
        let mut connections = VecDeque::<JoinHandle<()>>::new();
        loop {
            let Ok((stream, peer)) = self.0.accept().await else {
                tokio::time::sleep(ACCEPT_PAUSE).await;
                continue;
            };
            connections.retain(|connection| !connection.is_finished());
            if connections.len() >= MAX_CONNECTIONS
                && let Some(oldest) = connections.pop_front()
            {
                oldest.abort();
            }
            connections.push_back(tokio::spawn(talk(stream, peer, health.clone(), pages.clone())));
            // Lets this connection be answered before a burst of others can push it out.
            tokio::task::yield_now().await;
        }
    }
}

async fn talk(stream: TcpStream, peer: SocketAddr, health: Health, pages: Arc<impl Pages>) {
    let local = peer.ip().to_canonical().is_loopback();
    let service = service_fn(|request: Request<_>| {
        let (request, health, pages) = (request.map(drop), &health, &*pages);
        async move { Ok::<_, Infallible>(answer(&request, local, health, pages).await) }
    });
    let connection = http1::Builder::new()
        .keep_alive(false)
        .max_buf_size(MAX_REQUEST_BYTES)
        .serve_connection(TokioIo::new(stream), service);
    // A caller that hangs up or talks nonsense is not the agent's problem.
    let _ = tokio::time::timeout(CONNECTION_TIMEOUT, connection).await;
}

async fn answer(
    request: &Request<()>,
    local: bool,
    health: &Health,
    pages: &impl Pages,
) -> Response<String> {
    if !matches!(*request.method(), Method::GET | Method::HEAD) {
        return page(StatusCode::METHOD_NOT_ALLOWED, TEXT, "use GET\n");
    }
    match request.uri().path() {
        "/readyz" => match health.report() {
            report if report.is_ready() => page(StatusCode::OK, TEXT, report.to_string()),
            report => page(StatusCode::SERVICE_UNAVAILABLE, TEXT, report.to_string()),
        },
        "/healthz" => match health.stalled_for(Instant::now()) {
            None => page(StatusCode::OK, TEXT, "ok\n"),
            Some(silence) => {
                let body = format!("the loop has been stalled for {} s\n", silence.as_secs());
                page(StatusCode::SERVICE_UNAVAILABLE, TEXT, body)
            }
        },
        "/metrics" => page(StatusCode::OK, OPEN_METRICS, pages.metrics().await),
        // It names pods of every namespace, which other pods have no right to learn.
        "/status" | "/status.txt" if !local => {
            page(StatusCode::FORBIDDEN, TEXT, "served on loopback only\n")
        }
        path @ ("/status" | "/status.txt") => match pages.status(path == "/status.txt").await {
            Ok(json) if path == "/status" => page(StatusCode::OK, "application/json", json),
            Ok(table) => page(StatusCode::OK, TEXT, table),
            Err(cause) => page(StatusCode::SERVICE_UNAVAILABLE, TEXT, cause),
        },
        _ => page(StatusCode::NOT_FOUND, TEXT, "try /readyz, /healthz or /metrics\n"),
    }
}

fn page(code: StatusCode, content_type: &'static str, body: impl Into<String>) -> Response<String> {
    let mut response = Response::new(body.into());
    *response.status_mut() = code;
    response
        .headers_mut()
        .insert(header::CONTENT_TYPE, header::HeaderValue::from_static(content_type));
    response
}

#[cfg(test)]
mod tests {
    use std::io::{Read, Write};

    use super::*;

    struct Fixed;

    impl Pages for Fixed {
        async fn metrics(&self) -> String {
            "# EOF\n".into()
        }

        async fn status(&self, _: bool) -> Result<String, String> {
            Ok("{}".into())
        }
    }

    #[tokio::test]
    async fn status_is_for_local_callers_only() {
        for path in ["/status", "/status.txt"] {
            let request = Request::get(path).body(()).unwrap();
            assert_eq!(answer(&request, true, &Health::new(), &Fixed).await.status(), 200);
            assert_eq!(answer(&request, false, &Health::new(), &Fixed).await.status(), 403);
        }
    }

    #[tokio::test]
    async fn idle_connections_do_not_lock_a_probe_out() {
        let server = Server::bind((Ipv4Addr::LOCALHOST, 0).into()).await.unwrap();
        let address = server.0.local_addr().unwrap();
        tokio::spawn(server.serve(Health::new(), Fixed));
        let probe = tokio::task::spawn_blocking(move || {
            let connect = || std::net::TcpStream::connect(address).unwrap();
            let mut idle: Vec<_> = (0..2 * MAX_CONNECTIONS).map(|_| connect()).collect();
            let (mut probe, mut answer) = (connect(), String::new());
            probe.write_all(b"GET /readyz HTTP/1.1\r\n\r\n").unwrap();
            probe.read_to_string(&mut answer).unwrap();
            idle[0].set_read_timeout(Some(CONNECTION_TIMEOUT / 2)).unwrap();
            assert_eq!(idle[0].read(&mut [0]).unwrap(), 0, "the oldest is closed");
            answer
        });
        let answer = probe.await.unwrap();
        assert!(answer.starts_with("HTTP/1.1 503") && answer.contains("start-up"), "{answer}");
    }
}
