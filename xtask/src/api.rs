//! A small blocking client for the lab's API server. Objects are plain JSON.

use std::io::{BufRead, BufReader};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};
use ureq::tls::{Certificate, RootCerts, TlsConfig};

const JSON: &str = "application/json";

/// Paths start at the server's root, as in `/api/v1/nodes/node1`.
#[derive(Clone)]
pub struct Api {
    agent: ureq::Agent,
    server: String,
    token: String,
}

/// An answer with any status.
#[derive(Debug)]
pub struct Response {
    pub status: u16,
    pub body: String,
}

impl Response {
    /// The body, or an error unless the status is a success.
    pub fn text(self) -> Result<String> {
        ensure!((200..300).contains(&self.status), "status {}: {}", self.status, self.body);
        Ok(self.body)
    }

    pub fn json(self) -> Result<Value> {
        Ok(serde_json::from_str(&self.text()?)?)
    }
}

pub(crate) fn trusting(ca_pem: &[u8]) -> Result<TlsConfig> {
    // Cargo would link a second provider into the agent under test too, where rustls then panics.
    #[expect(deprecated, reason = "ring is the agent's provider")]
    let _ = rustls::crypto::ring::default_provider().install_default();
    let roots = RootCerts::new_with_certs(&[Certificate::from_pem(ca_pem)?]);
    Ok(TlsConfig::builder().root_certs(roots).build())
}

impl Api {
    pub fn new(server: &str, ca_pem: &[u8], token: &str) -> Result<Self> {
        let config = ureq::Agent::config_builder()
            .tls_config(trusting(ca_pem)?)
            .proxy(None)
            .http_status_as_error(false)
            .timeout_connect(Some(Duration::from_secs(5)))
            .timeout_global(Some(Duration::from_secs(60)))
            .max_idle_connections(64)
            .max_idle_connections_per_host(64);
        Ok(Self { agent: config.build().into(), server: server.into(), token: token.into() })
    }

    /// The same server, as another user.
    pub fn with_token(&self, token: &str) -> Self {
        Self { token: token.into(), ..self.clone() }
    }

    pub fn token(&self) -> &str {
        &self.token
    }

    /// Any request. `body` is a content type and the JSON to send under it.
    pub fn send(&self, method: &str, path: &str, body: Option<(&str, &Value)>) -> Result<Response> {
        let request = ureq::http::Request::builder()
            .method(method)
            .uri(format!("{}{path}", self.server))
            .header("authorization", format!("Bearer {}", self.token));
        let response = match body {
            Some((content_type, body)) => {
                self.agent.run(request.header("content-type", content_type).body(body.to_string())?)
            }
            None => self.agent.run(request.body(())?),
        };
        let mut response = response.with_context(|| format!("{method} {path}"))?;
        let body = response.body_mut().with_config().limit(u64::MAX).read_to_string()?;
        Ok(Response { status: response.status().as_u16(), body })
    }

    pub fn get(&self, path: &str) -> Result<Value> {
        self.exchange("GET", path, None)
    }

    /// `None` if the object does not exist.
    pub fn find(&self, path: &str) -> Result<Option<Value>> {
        let response = self.send("GET", path, None)?;
        if response.status == 404 { Ok(None) } else { response.json().map(Some) }
    }

    /// The items of a collection.
    pub fn list(&self, path: &str) -> Result<Vec<Value>> {
        Ok(self.get(path)?["items"].as_array_mut().map(std::mem::take).unwrap_or_default())
    }

    /// Posts to a collection or a subresource.
    pub fn create(&self, path: &str, object: &Value) -> Result<Value> {
        self.exchange("POST", path, Some((JSON, object)))
    }

    pub fn replace(&self, path: &str, object: &Value) -> Result<Value> {
        self.exchange("PUT", path, Some((JSON, object)))
    }

    /// An array is sent as a JSON patch, an object as a merge patch.
    pub fn patch(&self, path: &str, patch: &Value) -> Result<Value> {
        self.try_patch(path, patch)?.json().with_context(|| format!("PATCH {path}"))
    }

    /// As `patch`, for a caller that expects a refusal.
    pub fn try_patch(&self, path: &str, patch: &Value) -> Result<Response> {
        let kind = if patch.is_array() { "json" } else { "merge" };
        self.send("PATCH", path, Some((&format!("application/{kind}-patch+json"), patch)))
    }

    /// With no period, the object's own applies.
    pub fn delete(&self, path: &str, grace_period: Option<u64>) -> Result<Value> {
        self.exchange("DELETE", path, Some((JSON, &json!({"gracePeriodSeconds": grace_period}))))
    }

    /// The events of a collection, `{"type": ..., "object": ...}`, until `seconds` have passed.
    pub fn watch(
        &self,
        path: &str,
        seconds: u64,
    ) -> Result<impl Iterator<Item = Result<Value>> + Send + use<>> {
        let request = self
            .agent
            .get(format!("{}{path}", self.server))
            .query("watch", "true")
            .query("timeoutSeconds", seconds.to_string())
            .header("authorization", format!("Bearer {}", self.token));
        let response = request.config().timeout_global(None).build().call()?;
        ensure!(response.status().is_success(), "watching {path}: {}", response.status());
        let lines = BufReader::new(response.into_body().into_reader()).lines();
        Ok(lines.map(|line| Ok(serde_json::from_str(&line?)?)))
    }

    /// The notes of the Events that have this reason, about the object with this UID.
    pub fn event_notes(&self, uid: &str, reason: &str) -> Result<Vec<String>> {
        let events = self.list(&format!(
            "/apis/events.k8s.io/v1/events?fieldSelector=regarding.uid={uid},reason={reason}"
        ))?;
        Ok(events.iter().filter_map(|event| event["note"].as_str()).map(Into::into).collect())
    }

    /// Creates a namespace with the default service account that pods need.
    pub fn create_namespace(&self, name: &str) -> Result<()> {
        self.create("/api/v1/namespaces", &json!({"metadata": {"name": name}}))?;
        let accounts = format!("/api/v1/namespaces/{name}/serviceaccounts");
        let account = json!({"metadata": {"name": "default"}});
        let response = self.send("POST", &accounts, Some((JSON, &account)))?;
        // Where the controller manager runs, it may have been quicker.
        if response.status == 409 { Ok(()) } else { response.text().map(drop) }
    }

    /// A service account's token. One that is bound to a pod also names the pod's node.
    pub fn token_for(&self, namespace: &str, account: &str, pod: Option<&str>) -> Result<String> {
        let bound = pod.map(|name| json!({"apiVersion": "v1", "kind": "Pod", "name": name}));
        let path = format!("/api/v1/namespaces/{namespace}/serviceaccounts/{account}/token");
        let answer = self.create(&path, &json!({"spec": {"boundObjectRef": bound}}))?;
        Ok(answer["status"]["token"].as_str().context("the answer has no token")?.to_owned())
    }

    fn exchange(&self, method: &str, path: &str, body: Option<(&str, &Value)>) -> Result<Value> {
        self.send(method, path, body)?.json().with_context(|| format!("{method} {path}"))
    }
}
