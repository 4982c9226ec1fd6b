//! Asks the kubelet for the configuration that it runs with.

use std::error::Error as _;
use std::path::{Path, PathBuf};

use http::{Request, StatusCode, Uri};
use http_body_util::{BodyExt, Limited};
use kube::client::{Body, Client};
use rustls_pki_types::pem::PemObject;
use rustls_pki_types::{CertificateDer, ServerName};

use super::config::Config;
use super::process::Kubelet;
use super::{Error, document, files};
use crate::cluster::transport;
use crate::host::Root;

/// What the host says about the kubelet's serving certificate.
#[derive(Clone, Default, PartialEq)]
pub struct Identity {
    /// In DER: the cluster's CA as it is now, and what the kubelet signed for itself.
    authorities: Vec<Vec<u8>>,
    /// The name in a self-signed certificate, which a cloud's node name may differ from.
    hostname: Option<String>,
}

impl Identity {
    /// Blocks on the host's files.
    pub fn read(root: &Root, kubelet: Option<&Kubelet>, cluster_ca: Option<PathBuf>) -> Self {
        let path = |flag| kubelet.and_then(|kubelet| kubelet.path(flag));
        let directories = match path("--cert-dir") {
            Some(directory) => vec![directory],
            None => (path("--root-dir").iter().map(|directory| directory.join("pki")))
                .chain(["/var/lib/kubelet/pki".into()])
                .collect(),
        };
        let own = directories.iter().map(|directory| root.resolve(directory.join("kubelet.crt")));
        let hostname = match kubelet.and_then(|kubelet| kubelet.flag("--hostname-override")) {
            Some(name) => Some(name.to_owned()),
            None => files::read(&root.resolve("/etc/hostname"))
                .ok()
                .and_then(|bytes| String::from_utf8(bytes).ok()),
        };
        Self {
            authorities: own.chain(cluster_ca).flat_map(|file| certificates(&file)).collect(),
            hostname: hostname.map(|name| name.trim().to_lowercase()),
        }
    }
}

fn certificates(file: &Path) -> Vec<Vec<u8>> {
    let pem = files::read(file).unwrap_or_default();
    CertificateDer::pem_slice_iter(&pem).map_while(Result::ok).map(|der| der.to_vec()).collect()
}

/// Keeps the client that last got an answer, so that a reload costs no TLS handshake.
#[derive(Default)]
pub struct Configz {
    connected: Option<(Uri, Identity, Client)>,
}

impl Configz {
    /// `cluster` is the agent's credentials and its node's name.
    pub async fn fetch(
        &mut self,
        url: &Uri,
        cluster: Option<(&kube::Config, &str)>,
        identity: Identity,
    ) -> Result<Config, Error> {
        let wrong = |cause| Error::new(place(url), cause);
        let kept = self.connected.take().filter(|kept| kept.0 == *url && kept.1 == identity);
        let mut answer = None;
        if let Some((.., client)) = kept {
            answer = get(&client).await.ok().map(|response| (client, response));
        }
        let (client, response) = match answer {
            Some(answer) => answer,
            None => connect(url, cluster, &identity).await.map_err(wrong)?,
        };
        self.connected = Some((url.clone(), identity, client));

        let status = response.status();
        let body = Limited::new(response.into_body(), document::MAX_BYTES).collect().await;
        match status {
            StatusCode::OK => {}
            StatusCode::FORBIDDEN => {
                let cause =
                    "403 Forbidden; it takes \"get nodes/configz\" and a kubelet of 1.33 or later";
                return Err(wrong(cause.into()));
            }
            status => return Err(wrong(status.to_string())),
        }
        let body = body.map_err(|error| wrong(error.to_string()))?.to_bytes();
        Config::from_configz(&document::decode(&body).map_err(|error| wrong(error.to_string()))?)
    }
}

pub fn place(url: &Uri) -> String {
    format!("{}/configz", url.to_string().trim_end_matches('/'))
}

/// A certificate from the cluster's CA names the address; a self-signed one names only the host.
async fn connect(
    url: &Uri,
    cluster: Option<(&kube::Config, &str)>,
    identity: &Identity,
) -> Result<(Client, http::Response<Body>), String> {
    let mut names = vec![None];
    let mut config = kube::Config::new(url.clone());
    config.default_retry = false;
    // Even an empty list keeps the system's public authorities out.
    let authorities = config.root_cert.insert(identity.authorities.clone());
    if url.scheme_str() == Some("https") {
        let (cluster, node_name) = cluster.ok_or("there are no cluster credentials to ask with")?;
        authorities.extend(cluster.root_cert.iter().flatten().cloned());
        config.auth_info = cluster.auth_info.clone();
        let hosts = [Some(node_name), identity.hostname.as_deref()].into_iter().flatten();
        names.extend(hosts.filter(|name| ServerName::try_from(*name).is_ok()).map(Some));
        names.dedup();
    }
    let mut failure = String::new();
    for name in names {
        config.tls_server_name = name.map(String::from);
        let client = transport::client(&config).map_err(|error| error.to_string())?;
        match get(&client).await {
            Ok(response) => return Ok((client, response)),
            Err(error) => failure = root_cause(&error),
        }
    }
    Err(failure)
}

async fn get(client: &Client) -> kube::Result<http::Response<Body>> {
    let mut request = Request::new(Body::empty());
    *request.uri_mut() = Uri::from_static("/configz");
    client.send(request).await
}

fn root_cause(error: &kube::Error) -> String {
    std::iter::successors(error.source(), |cause| (*cause).source())
        .last()
        .map_or_else(|| error.to_string(), ToString::to_string)
}
