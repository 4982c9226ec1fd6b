//! A proxy between one agent and the real API server, which records each request and can spoil it.

mod wire;

use std::io::{BufReader, Read, Write};
use std::net::{Ipv4Addr, Shutdown, SocketAddr, TcpListener, TcpStream};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::{fs, io, thread};

use anyhow::Result;
use serde_json::json;

use crate::lab::{Lab, SERVER};

pub use wire::Request;

/// What happens to one request.
pub enum Fault {
    None,
    /// The server never sees it.
    Refuse {
        status: u16,
        retry_after: Option<u32>,
    },
    /// The server carries it out, and the connection closes before the answer.
    LoseAnswer,
    /// The server never sees it, and the connection stays open and silent.
    Hang,
    /// A watch is accepted, and then told that its version is too old, as the server tells it.
    Expire,
    /// The server never sees it, and the agent gets 200 with this body.
    Answer(serde_json::Value),
    /// The server gets it with this path and query.
    Retarget(String),
}

/// Speaks plain HTTP on the lab's loopback, and adds the token on the way to the server.
pub struct Proxy {
    address: SocketAddr,
    shared: Arc<Shared>,
}

type Hook = dyn Fn(&Request) -> Result<Fault> + Send + Sync;

struct Shared {
    upstream: ureq::Agent,
    token: String,
    hook: Box<Hook>,
    requests: Mutex<Vec<Request>>,
    /// Each watch's connection, and whether it is stalled.
    watches: Mutex<Vec<(TcpStream, Arc<AtomicBool>)>>,
    stopped: AtomicBool,
}

impl Proxy {
    /// `hook` runs while the request is held, so what it does lands just before that request.
    pub fn start(
        lab: &Lab,
        token: &str,
        hook: impl Fn(&Request) -> Result<Fault> + Send + Sync + 'static,
    ) -> Result<Self> {
        let upstream = ureq::Agent::config_builder()
            .tls_config(crate::api::trusting(&fs::read(lab.ca_file())?)?)
            .proxy(None)
            .http_status_as_error(false);
        let shared = Arc::new(Shared {
            upstream: upstream.build().into(),
            token: token.into(),
            hook: Box::new(hook),
            requests: Mutex::default(),
            watches: Mutex::default(),
            stopped: AtomicBool::new(false),
        });
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?;
        let proxy = Self { address: listener.local_addr()?, shared: shared.clone() };
        thread::spawn(move || {
            let clients = listener.incoming().flatten();
            for client in clients.take_while(|_| !shared.stopped.load(Ordering::Relaxed)) {
                let shared = shared.clone();
                thread::spawn(move || {
                    // An error closes the connection, as it would on a real network.
                    let _ = shared.serve(&client);
                    client.shutdown(Shutdown::Both)
                });
            }
        });
        Ok(proxy)
    }

    pub fn kubeconfig_text(&self) -> String {
        let config = json!({
            "apiVersion": "v1",
            "kind": "Config",
            "current-context": "proxy",
            "clusters": [{"name": "proxy", "cluster": {"server": format!("http://{}", self.address)}}],
            "contexts": [{"name": "proxy", "context": {"cluster": "proxy"}}],
        });
        config.to_string()
    }

    /// Every request so far, in order of arrival.
    pub fn requests(&self) -> Vec<Request> {
        lock(&self.shared.requests).clone()
    }

    /// The requests of one kind, such as `patch nodes`.
    pub fn sent(&self, kind: &str) -> Vec<Request> {
        self.requests().into_iter().filter(|request| request.kind == kind).collect()
    }

    /// Breaks the connection of each open watch.
    pub fn cut_watches(&self) {
        for (client, _) in lock(&self.shared.watches).drain(..) {
            let _ = client.shutdown(Shutdown::Both);
        }
    }

    /// Each open watch stays connected but passes nothing more, not even its end.
    pub fn stall_watches(&self) {
        for (_, stalled) in lock(&self.shared.watches).iter() {
            stalled.store(true, Ordering::Relaxed);
        }
    }

    /// How many watches the server has accepted since the last cut.
    pub fn watches(&self) -> usize {
        lock(&self.shared.watches).len()
    }
}

impl Drop for Proxy {
    fn drop(&mut self) {
        self.shared.stopped.store(true, Ordering::Relaxed);
        // Wakes the accepting thread.
        let _ = TcpStream::connect(self.address);
    }
}

impl Shared {
    fn serve(&self, mut client: &TcpStream) -> Result<()> {
        client.set_nodelay(true)?;
        let mut reader = BufReader::new(client);
        while let Some(request) = Request::read(&mut reader)? {
            lock(&self.requests).push(request.clone());
            let fault = (self.hook)(&request).inspect_err(|e| eprintln!("proxy hook: {e:#}"))?;
            match fault {
                Fault::None => self.relay(&request, &request.target, client)?,
                Fault::Retarget(target) => self.relay(&request, &target, client)?,
                Fault::Refuse { status, retry_after } => {
                    client.write_all(wire::refusal(status, retry_after).as_bytes())?;
                }
                Fault::LoseAnswer => return self.forward(&request, &request.target).map(drop),
                Fault::Answer(body) => client.write_all(wire::success(&body).as_bytes())?,
                Fault::Expire => client.write_all(wire::expired_watch().as_bytes())?,
                Fault::Hang => return wait_for_hang_up(client),
            }
        }
        Ok(())
    }

    fn forward(&self, request: &Request, target: &str) -> Result<ureq::http::Response<ureq::Body>> {
        let head = ureq::http::Request::builder()
            .method(request.method.as_str())
            .uri(format!("{SERVER}{target}"))
            .header("authorization", format!("Bearer {}", self.token));
        Ok(match &request.content_type {
            Some(kind) => {
                self.upstream.run(head.header("content-type", kind).body(&request.body)?)?
            }
            None => self.upstream.run(head.body(())?)?,
        })
    }

    fn relay(&self, request: &Request, target: &str, mut client: &TcpStream) -> Result<()> {
        let (head, body) = self.forward(request, target)?.into_parts();
        client.write_all(wire::chunked_head(&head).as_bytes())?;
        let stalled = Arc::new(AtomicBool::new(false));
        if request.kind.starts_with("watch") && head.status.is_success() {
            lock(&self.watches).push((client.try_clone()?, stalled.clone()));
        }
        let (mut body, mut buffer) = (body.into_reader(), [0; 16384]);
        loop {
            let length = body.read(&mut buffer)?;
            if stalled.load(Ordering::Relaxed) {
                return wait_for_hang_up(client);
            }
            client.write_all(&wire::chunk(&buffer[..length]))?;
            if length == 0 {
                return Ok(());
            }
        }
    }
}

fn wait_for_hang_up(mut client: &TcpStream) -> Result<()> {
    Ok(io::copy(&mut client, &mut io::sink()).map(drop)?)
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
