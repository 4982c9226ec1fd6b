//! Against a stand-in for the kubelet's port. The node tests ask the real one.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{SocketAddr, TcpListener};
use std::sync::{Arc, Mutex};
use std::thread;

use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};
use rustls::{ServerConfig, ServerConnection, StreamOwned};

use super::host::{Host, KUBELET_PID, assert_names, find, summary};
use crate::eviction::Signal;
use crate::kubelet::{Loader, Settings, Source};

const ANSWER: &str = r#"{"kubeletconfig": {"evictionHard": {"memory.available": "7"}}}"#;
const KUBELET_CRT: &str = "/var/lib/kubelet/pki/kubelet.crt";

type Authority = CertifiedIssuer<'static, KeyPair>;

fn authority(name: &str) -> Authority {
    let mut params = CertificateParams::default();
    params.distinguished_name.push(DnType::CommonName, name);
    params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    CertifiedIssuer::self_signed(params, KeyPair::generate().unwrap()).unwrap()
}

#[derive(Default)]
struct State {
    status: u16,
    body: String,
    connections: usize,
    requests: Vec<String>,
}

struct Server(SocketAddr, Arc<Mutex<State>>);

impl Server {
    /// With a certificate for a name from an authority, or else in plain HTTP.
    fn start(certificate: Option<(&str, &Authority)>) -> Self {
        let tls = certificate.map(|(name, authority)| {
            let key = KeyPair::generate().unwrap();
            let leaf = CertificateParams::new([name.into()]).unwrap().signed_by(&key, authority);
            #[expect(deprecated, reason = "ring, as in the agent, is the only provider linked")]
            let config = ServerConfig::builder().with_no_client_auth();
            Arc::new(config.with_single_cert(vec![leaf.unwrap().into()], key.into()).unwrap())
        });
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let server = Self(listener.local_addr().unwrap(), Arc::default());
        server.answer(200, ANSWER);
        let state = server.1.clone();
        thread::spawn(move || {
            for socket in listener.incoming().flatten() {
                state.lock().unwrap().connections += 1;
                let (tls, state) = (tls.clone().map(ServerConnection::new), state.clone());
                thread::spawn(move || match tls {
                    Some(tls) => serve(StreamOwned::new(tls.unwrap(), socket), &state),
                    None => serve(socket, &state),
                });
            }
        });
        server
    }

    fn answer(&self, status: u16, body: &str) {
        let mut state = self.1.lock().unwrap();
        (state.status, state.body) = (status, body.into());
    }

    fn requests(&self) -> Vec<String> {
        self.1.lock().unwrap().requests.clone()
    }

    /// The cluster's own connection skips verification, which must not carry over.
    async fn reload(&self, loader: &mut Loader, cluster_ca: &Authority) -> Settings {
        let mut cluster = kube::Config::new("https://127.0.0.1:1".parse().unwrap());
        cluster.root_cert = Some(vec![cluster_ca.der().to_vec()]);
        cluster.accept_invalid_certs = true;
        cluster.auth_info.token = Some("the-token".into());
        loader.reload(Some((&cluster, "node1", Some(self.0)))).await.clone()
    }
}

fn serve(stream: impl Read + Write, state: &Mutex<State>) -> Option<()> {
    let mut stream = BufReader::new(stream);
    loop {
        let mut request = String::new();
        while !request.ends_with("\r\n\r\n") {
            stream.read_line(&mut request).ok().filter(|length| *length > 0)?;
        }
        let mut state = state.lock().unwrap();
        state.requests.push(request);
        let State { status, body, .. } = &*state;
        let answer = format!("HTTP/1.1 {status} \r\ncontent-length: {}\r\n\r\n{body}", body.len());
        drop(state);
        stream.get_mut().write_all(answer.as_bytes()).ok()?;
    }
}

#[tokio::test]
async fn a_certificate_from_the_cluster_is_trusted_and_the_connection_is_kept() {
    let (host, cluster) = (Host::new(), authority("cluster"));
    let server = Server::start(Some(("127.0.0.1", &cluster)));
    let mut loader = host.loader("").unwrap();
    let settings = server.reload(&mut loader, &cluster).await;
    assert_eq!((settings.source, &*summary(&settings)), (Source::Configz, "memory.available<7"));
    assert_names(&server.requests()[0], &["GET /configz ", "Bearer the-token"]);
    assert_eq!(find(&settings, Signal::AllocatableMemory), None, "an omitted list is empty");

    server.answer(200, r#"{"kubeletconfig": {"evictionSoft": {"future.available": "1"}}}"#);
    let settings = server.reload(&mut loader, &cluster).await;
    assert_eq!((&*summary(&settings), settings.stale), ("", false), "an omitted map is empty");
    assert_eq!(server.1.lock().unwrap().connections, 1);
}

#[tokio::test]
async fn a_self_signed_certificate_is_trusted_only_if_it_is_the_hosts() {
    for name in ["node1", "the-hostname"] {
        let (host, cluster, own) = (Host::new(), authority("cluster"), authority("own"));
        host.write("/etc/hostname", "The-Hostname\n");
        host.write(KUBELET_CRT, authority("own").pem());
        let server = Server::start(Some((name, &own)));
        let mut loader = host.loader("").unwrap();
        let settings = server.reload(&mut loader, &cluster).await;
        assert_eq!((settings.source, server.requests()), (Source::None, vec![]));
        assert_names(&settings.warnings[1], &["/configz", "certificate"]);

        host.write(KUBELET_CRT, own.pem());
        assert_eq!(server.reload(&mut loader, &cluster).await.source, Source::Configz);
    }
}

#[tokio::test]
async fn another_nodes_certificate_gets_no_token() {
    let (host, cluster) = (Host::new(), authority("cluster"));
    let server = Server::start(Some(("node2", &cluster)));
    let settings = server.reload(&mut host.loader("").unwrap(), &cluster).await;
    assert_eq!((settings.source, server.requests()), (Source::None, vec![]));
}

#[tokio::test]
async fn plain_http_gets_no_token() {
    let (host, server) = (Host::new(), Server::start(None));
    let mut loader = host.loader(&format!("--kubelet-url=http://{}/configz", server.0)).unwrap();
    assert_eq!(server.reload(&mut loader, &authority("cluster")).await.source, Source::Configz);
    assert_names(&server.requests()[0], &["GET /configz "]);
    assert!(!server.requests()[0].contains("the-token"));
}

#[tokio::test]
async fn a_named_file_is_not_overruled() {
    let (host, cluster) = (Host::new(), authority("cluster"));
    host.config("/mine", "");
    let server = Server::start(Some(("127.0.0.1", &cluster)));
    let mut loader = host.loader("--kubelet-config=/mine").unwrap();
    assert_eq!(server.reload(&mut loader, &cluster).await.source, Source::File);
}

#[tokio::test]
async fn an_answer_stands_until_the_kubelet_restarts_and_then_the_command_line_serves() {
    let (host, cluster) = (Host::new(), authority("cluster"));
    host.start_kubelet("--eviction-hard=pid.available<1");
    let server = Server::start(Some(("127.0.0.1", &cluster)));
    let mut loader = host.loader("").unwrap();
    server.reload(&mut loader, &cluster).await;

    server.answer(403, "");
    let settings = server.reload(&mut loader, &cluster).await;
    assert_eq!((&*summary(&settings), settings.stale), ("memory.available<7", false));
    assert_eq!(server.requests().len(), 1);

    host.stop_kubelet();
    host.start(KUBELET_PID + 1, ["kubelet", "--eviction-hard=pid.available<2"]);
    let settings = server.reload(&mut loader, &cluster).await;
    assert_eq!((&*summary(&settings), settings.stale), ("pid.available<2", false));
    assert!(settings.warnings.is_empty());
}

#[tokio::test]
async fn a_kubelet_that_never_answers_does_not_hold_up_the_files() {
    let (host, silent) = (Host::new(), TcpListener::bind("127.0.0.1:0").unwrap());
    let flag = format!("--kubelet-url=http://{}", silent.local_addr().unwrap());
    let mut loader = host.loader(&flag).unwrap();
    host.start_kubelet("--eviction-hard=pid.available<1");
    let settings = loader.reload(None).await;
    assert_eq!(summary(settings), "pid.available<1");
    assert_names(&settings.warnings[0], &["/configz: no answer"]);
}

#[tokio::test]
async fn a_bad_answer_is_named_and_asked_for_less_and_less_often() {
    let oversized = ANSWER.to_owned() + &" ".repeat(1 << 20);
    for (status, body, cause) in
        [(200, "{", "JSON"), (200, &oversized, "limit"), (403, "", "nodes/configz")]
    {
        let (host, cluster) = (Host::new(), authority("cluster"));
        let server = Server::start(Some(("127.0.0.1", &cluster)));
        server.answer(status, body);
        let mut loader = host.loader("").unwrap();
        for _ in 0..100 {
            assert_names(
                &server.reload(&mut loader, &cluster).await.warnings[1],
                &["/configz", cause],
            );
        }
        assert_eq!(server.requests().len(), 8);

        server.answer(200, ANSWER);
        host.start_kubelet("--v=2");
        assert_eq!(server.reload(&mut loader, &cluster).await.source, Source::Configz);
    }
}
