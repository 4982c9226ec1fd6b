//! Getting a report: from the running agent, which alone knows its timers and deadlines, or else
//! by taking the same look that it would.

use std::error::Error;
use std::io::{self, Write};
use std::net::{Ipv4Addr, SocketAddr};
use std::time::Duration;

use http_body_util::BodyExt;
use hyper_util::rt::TokioIo;
use tokio::net::TcpStream;
use tokio::time::timeout;

use super::Report;
use super::direct::look_directly;
use crate::flags::RunArgs;

/// Twice what the agent itself waits for its killer.
const AGENT_TIMEOUT: Duration = Duration::from_secs(10);

#[derive(Debug, clap::Args)]
pub struct StatusArgs {
    /// The form of the output
    #[arg(short, long, env = "GRACECAP_OUTPUT", value_name = "FORMAT", default_value = "table")]
    pub output: Output,

    #[command(flatten)]
    pub agent: RunArgs,

    /// The command line has flags that a running agent's answer would ignore.
    #[arg(skip)]
    pub describes_the_node: bool,
}

#[derive(Clone, Copy, Debug, clap::ValueEnum)]
pub enum Output {
    Table,
    Json,
}

pub async fn run(args: StatusArgs) -> Result<(), Box<dyn Error>> {
    let report = match args.describes_the_node {
        true => look_directly(args.agent).await?,
        false => match ask_agent(args.agent.node.listen).await {
            Ok(report) => report,
            Err(no_agent) => {
                let mut report = look_directly(args.agent).await?;
                report.warnings.insert(0, no_agent);
                report
            }
        },
    };
    print(&report, args.output)
}

fn print(report: &Report, output: Output) -> Result<(), Box<dyn Error>> {
    let text = match output {
        Output::Table => report.to_string(),
        Output::Json => serde_json::to_string_pretty(report)? + "\n",
    };
    match io::stdout().write_all(text.as_bytes()) {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => Err(error.into()),
        _ => Ok(()),
    }
}

async fn ask_agent(mut address: SocketAddr) -> Result<Report, String> {
    if address.ip().is_unspecified() {
        address.set_ip(Ipv4Addr::LOCALHOST.into());
    }
    let answer = timeout(AGENT_TIMEOUT, get_status(address)).await;
    let answer = answer.unwrap_or_else(|late| Err(late.into()));
    answer.map_err(|cause| format!("no agent answers at {address}: {cause}"))
}

async fn get_status(address: SocketAddr) -> Result<Report, Box<dyn Error>> {
    let stream = TokioIo::new(TcpStream::connect(address).await?);
    let (mut sender, connection) = hyper::client::conn::http1::handshake(stream).await?;
    tokio::spawn(connection);
    let request = http::Request::get("/status").header(http::header::HOST, address.to_string());
    let response = sender.send_request(request.body(kube::client::Body::empty())?).await?;
    if !response.status().is_success() {
        return Err(response.status().to_string().into());
    }
    Ok(serde_json::from_slice(&response.into_body().collect().await?.to_bytes())?)
}
