//! A Kubernetes node agent that caps grace periods under pressure and removes its startup taint.

mod backstop;
mod capping;
mod cli;
mod cluster;
mod eviction;
mod flags;
mod host;
mod kubelet;
mod observe;
mod run;
mod runtime;
mod startup_taint;
mod status;
mod syntax;

use std::error::Error;
use std::io::Write;
use std::process::ExitCode;

use cli::Command;

/// Runs the `gracecap` command with this process's arguments and environment.
pub fn main() -> ExitCode {
    match execute(Command::from_process()) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            let _ = writeln!(std::io::stderr(), "error: {error}");
            ExitCode::FAILURE
        }
    }
}

fn execute(command: Command) -> Result<(), Box<dyn Error>> {
    cluster::choose_tls_provider();
    let runtime = runtime::start()?;
    let outcome = match command {
        Command::Run(args) => runtime.block_on(run::run(args)),
        Command::Status(args) => runtime.block_on(status::run(args)),
    };
    // A name lookup that hangs must not hold up the exit.
    runtime.shutdown_background();
    outcome
}
