//! A real PostgreSQL, whose shutdown waits for a client while a neighbour grows.

use std::io::{Read, Write};
use std::net::{SocketAddr, TcpStream};
use std::time::Duration;

use anyhow::{Result, bail};
use serde_json::json;
use xtask::stage::{Setup, Spec, Stage, images};
use xtask::wait_for;

use crate::neighbours::Neighbours;

/// The timeout ends the stage's own connection, which never logs in and would hold the shutdown up.
const POSTGRES: &str = "set -e; cd /usr/lib/postgresql/15/bin
    ./initdb --no-sync --no-locale /data/db >/data/log 2>&1
    echo host all all all trust >/data/db/pg_hba.conf
    exec ./postgres -D /data/db -h 0.0.0.0 -p $0 -k '' -c shared_buffers=128MB \
        -c authentication_timeout=10 2>>/data/log";

#[test]
#[ignore = "needs the lab: cargo xtask matrix"]
fn postgres_commits_and_shuts_down_cleanly_while_a_neighbour_grows() -> Result<()> {
    let stage = Stage::new(Setup::MANAGED)?;
    stage.lab.node.import(&images::postgres()?)?;
    let _data = stage.meddle("install -d -o 999 /srv/postgres", "rm -r /srv/postgres")?;
    let (neighbours, []) = Neighbours::start(&stage, [])?;
    let spec = Spec::obedient("postgres")
        .script(images::POSTGRES, POSTGRES)
        .host_path("data", "/srv/postgres")
        .container("securityContext", json!({"runAsUser": 999}));
    let (postgres, set) = stage.start_stateful_set(spec.guaranteed("200Mi"))?;
    let address = postgres.address()?;
    let mut session = wait_for("a session", 60, || Session::open(address).map(Some))?;
    session.query(
        "BEGIN; CREATE TABLE orders (note text);
         INSERT INTO orders SELECT repeat('x', 1900) FROM generate_series(1, 45000)",
    )?;
    let await_log = |text: &str| {
        wait_for(text, 120, || {
            let log = stage.lab.node.sh("cat /srv/postgres/log")?;
            if log.contains(text) { Ok(true) } else { bail!("{log}") }
        })
    };

    stage.scale(&set, 0)?;
    await_log("received smart shutdown request")?;
    neighbours.leave(-30)?;
    session.query("SELECT 'still running'")?;
    neighbours.await_eviction()?;
    session.query("COMMIT")?;
    drop(session);
    await_log("database system is shut down")?;
    postgres.await_removal(60)?;
    assert!(!stage.lab.node.sh("cat /srv/postgres/log")?.contains("abnormal"));
    assert_eq!(postgres.events("GracePeriodCapped")?, [""; 0]);
    Ok(())
}

/// As much of PostgreSQL's protocol as it takes to keep a transaction open.
struct Session(TcpStream);

impl Session {
    fn open(address: SocketAddr) -> Result<Self> {
        let mut session = Self(TcpStream::connect(address)?);
        session.0.set_read_timeout(Some(Duration::from_secs(300)))?;
        session.exchange(b"", b"\0\x03\0\0user\0postgres\0\0")?;
        Ok(session)
    }

    fn query(&mut self, sql: &str) -> Result<()> {
        self.exchange(b"Q", format!("{sql}\0").as_bytes())
    }

    /// A message is its kind, its length and its body. `Z` says that the server is ready again.
    fn exchange(&mut self, kind: &[u8], body: &[u8]) -> Result<()> {
        let length = u32::try_from(body.len() + 4)?.to_be_bytes();
        self.0.write_all(&[kind, &length, body].concat())?;
        loop {
            let mut head = [0; 5];
            self.0.read_exact(&mut head)?;
            let [kind, length @ ..] = head;
            let mut body = vec![0; u32::from_be_bytes(length) as usize - 4];
            self.0.read_exact(&mut body)?;
            match kind {
                b'Z' => return Ok(()),
                b'E' => bail!("PostgreSQL says: {}", String::from_utf8_lossy(&body)),
                _ => {}
            }
        }
    }
}
