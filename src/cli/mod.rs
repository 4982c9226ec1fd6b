//! The command line: words and `GRACECAP_*` variables in, one [`Command`] out.
//!
//! Each job declares its own flags, and `flags.rs` at the top of the crate gathers them. This folder
//! only parses them, so nothing but the entry point imports it.

mod environment;
#[cfg(test)]
mod tests;

use std::ffi::OsString;

use clap::parser::ValueSource;
use clap::{Args, CommandFactory, FromArgMatches, Parser, Subcommand};

use crate::flags::RunArgs;
use crate::status::StatusArgs;

/// Caps a terminating pod's grace period when its node runs short of memory or disk, and removes
/// the node's startup taint once that protection works.
#[derive(Debug, Parser)]
#[command(name = "gracecap", version, max_term_width = 100)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Debug, Subcommand)]
pub enum Command {
    /// Run the agent for one node
    Run(RunArgs),
    /// Show what the agent sees and would do, changing nothing
    ///
    /// With no flags but -o and --listen, the running agent answers. Otherwise, or if there is
    /// none, the command takes its own look, which works without a cluster.
    Status(StatusArgs),
}

impl Command {
    /// Exits after printing help, the version or what is wrong.
    pub fn from_process() -> Self {
        let words: Vec<_> = std::env::args_os().collect();
        Self::from_words(&words).unwrap_or_else(|error| {
            let mut command = Cli::command();
            command.build();
            environment::blame_variable(error, &command, &words).exit()
        })
    }

    fn from_words(words: &[OsString]) -> Result<Self, clap::Error> {
        let matches = Cli::command().try_get_matches_from(words)?;
        let mut command = Cli::from_arg_matches(&matches)?.command;
        if let (Self::Status(args), Some((_, given))) = (&mut command, matches.subcommand()) {
            let agent_flags = RunArgs::augment_args(clap::Command::new(""));
            let mut ids = agent_flags.get_arguments().map(|flag| flag.get_id().as_str());
            args.describes_the_node = ids.any(|id| {
                id != "listen" && given.value_source(id) == Some(ValueSource::CommandLine)
            });
        }
        if let Self::Run(args) = &mut command {
            args.unknown_variables = environment::unknown_variables(&Cli::command());
        }
        Ok(command)
    }
}
