//! As much of HTTP/1.1 as the agent's client uses.

use std::io::BufRead;
use std::time::Instant;

use anyhow::{Context, Result};
use serde_json::json;
use ureq::http::response::Parts;

#[derive(Clone, Debug)]
pub struct Request {
    /// The verb and resource as RBAC names them, such as `watch nodes`.
    pub kind: String,
    /// The path and query.
    pub target: String,
    pub body: String,
    pub arrived: Instant,
    pub(super) method: String,
    pub(super) content_type: Option<String>,
}

impl Request {
    /// `None` once the client has hung up.
    pub(super) fn read(client: &mut impl BufRead) -> Result<Option<Self>> {
        let mut head = Vec::new();
        while !head.ends_with(b"\r\n\r\n") {
            if client.read_until(b'\n', &mut head)? == 0 {
                return Ok(None);
            }
        }
        let mut headers = [httparse::EMPTY_HEADER; 32];
        let mut parsed = httparse::Request::new(&mut headers);
        parsed.parse(&head)?;
        let header = |name: &str| {
            let found = parsed.headers.iter().find(|header| header.name.eq_ignore_ascii_case(name));
            found.map(|header| String::from_utf8_lossy(header.value).into_owned())
        };
        let mut body = vec![0; header("content-length").map_or(Ok(0), |length| length.parse())?];
        client.read_exact(&mut body)?;
        let (method, target) = parsed.method.zip(parsed.path).context("no request line")?;
        Ok(Some(Self {
            kind: kind(method, target),
            target: target.into(),
            body: String::from_utf8(body)?,
            arrived: Instant::now(),
            method: method.into(),
            content_type: header("content-type"),
        }))
    }
}

fn kind(method: &str, target: &str) -> String {
    let (path, query) = target.split_once('?').unwrap_or((target, ""));
    let below_version = path.split_once("/v1/").map_or(path, |(_, rest)| rest);
    let in_namespace = if below_version.starts_with("namespaces/") { 2 } else { 0 };
    let mut segments = below_version.split('/').skip(in_namespace);
    let (resource, name) = (segments.next().unwrap_or_default(), segments.next());
    let verb = match method {
        "GET" if query.contains("watch=true") => "watch",
        "GET" if name.is_none() => "list",
        "POST" => "create",
        other => other,
    };
    format!("{} {resource}", verb.to_lowercase())
}

/// In plain text, as the API server's own 429 is.
pub fn refusal(status: u16, retry_after: Option<u32>) -> String {
    let body = "refused by the proxy";
    let retry_after = retry_after.map(|s| format!("retry-after: {s}\r\n")).unwrap_or_default();
    format!(
        "HTTP/1.1 {status} Refused\r\n{retry_after}content-length: {}\r\n\r\n{body}",
        body.len()
    )
}

pub fn expired_watch() -> String {
    let status = json!({"kind": "Status", "metadata": {}, "reason": "Expired", "code": 410});
    success(&json!({"type": "ERROR", "object": status}))
}

pub fn success(body: &serde_json::Value) -> String {
    let body = format!("{body}\n");
    format!("HTTP/1.1 200 OK\r\ncontent-length: {}\r\n\r\n{body}", body.len())
}

pub fn chunked_head(head: &Parts) -> String {
    let headers = ["content-type", "date", "retry-after"]
        .into_iter()
        .filter_map(|name| Some(format!("{name}: {}\r\n", head.headers.get(name)?.to_str().ok()?)));
    let headers: String = headers.collect();
    format!("HTTP/1.1 {}\r\n{headers}transfer-encoding: chunked\r\n\r\n", head.status)
}

/// An empty chunk ends the body.
pub fn chunk(data: &[u8]) -> Vec<u8> {
    [format!("{:x}\r\n", data.len()).as_bytes(), data, b"\r\n"].concat()
}
