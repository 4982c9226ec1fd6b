//! A line to one container's process. `bin/workload.rs` is the other end, and lists the commands.

use std::io::{BufRead, BufReader, Write};
use std::net::{Shutdown, SocketAddr, TcpStream};
use std::sync::mpsc::{Receiver, channel};
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};

use crate::lab::network::NODE_IP;
use crate::wait_for;

/// A million files take the emulated node many minutes.
const LONGEST_COMMAND: Duration = Duration::from_secs(1800);

/// Times are the host's, so they owe nothing to the agent, the kubelet or the node's clock.
/// Dropping this ends the process.
pub struct Process {
    name: String,
    connection: TcpStream,
    answers: Receiver<String>,
    ending: Arc<Ending>,
}

#[derive(Default)]
struct Ending {
    sigterm_at: OnceLock<Instant>,
    sigusr2_at: OnceLock<Instant>,
    died_at: OnceLock<Instant>,
}

impl Process {
    pub(super) fn connect(name: &str, port: &str) -> Result<Self> {
        let address = SocketAddr::new(NODE_IP.parse()?, port.parse()?);
        let connection = wait_for(&format!("{name} to listen"), 120, || {
            Ok(Some(TcpStream::connect_timeout(&address, Duration::from_secs(5))?))
        })?;
        connection.set_nodelay(true)?;
        let (sender, answers) = channel();
        let ending = Arc::new(Ending::default());
        let (lines, seen) = (BufReader::new(connection.try_clone()?).lines(), ending.clone());
        std::thread::spawn(move || {
            for line in lines.map_while(Result::ok) {
                match line.as_str() {
                    "term" => _ = seen.sigterm_at.set(Instant::now()),
                    "usr2" => _ = seen.sigusr2_at.set(Instant::now()),
                    _ => _ = sender.send(line),
                }
            }
            seen.died_at.get_or_init(Instant::now);
        });
        Ok(Self { name: name.into(), connection, answers, ending })
    }

    /// Carries out a command, and returns the node's `MemAvailable` afterwards in MiB.
    pub fn run(&self, command: &str) -> Result<u64> {
        let answer = self.ask(command)?;
        match answer.strip_prefix("done ") {
            Some(number) => Ok(number.parse()?),
            None => bail!("{}: `{command}` {answer}", self.name),
        }
    }

    /// Sends one line and returns the next, which also suits a server such as Redis.
    pub fn ask(&self, command: &str) -> Result<String> {
        self.begin(command)?;
        let answer = self.answers.recv_timeout(LONGEST_COMMAND);
        answer.with_context(|| format!("{} did not finish `{command}`", self.name))
    }

    /// Gives a last command, which the process need not survive.
    pub fn begin(&self, command: &str) -> Result<()> {
        let line = format!("{command}\n");
        (&self.connection).write_all(line.as_bytes()).with_context(|| self.name.clone())
    }

    pub fn address(&self) -> Result<SocketAddr> {
        Ok(self.connection.peer_addr()?)
    }

    pub fn is_alive(&self) -> bool {
        self.died_at().is_none()
    }

    pub fn sigterm_at(&self) -> Option<Instant> {
        self.ending.sigterm_at.get().copied()
    }

    pub fn sigusr2_at(&self) -> Option<Instant> {
        self.ending.sigusr2_at.get().copied()
    }

    pub fn died_at(&self) -> Option<Instant> {
        self.ending.died_at.get().copied()
    }

    pub fn await_sigterm(&self) -> Result<Instant> {
        wait_for(&format!("{} to get SIGTERM", self.name), 30, || Ok(self.sigterm_at()))
    }

    pub fn await_death(&self, seconds: u64) -> Result<Instant> {
        wait_for(&format!("{} to die", self.name), seconds, || Ok(self.died_at()))
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.connection.shutdown(Shutdown::Both).ok();
    }
}
