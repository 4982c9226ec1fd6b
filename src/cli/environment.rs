//! clap blames the flag for a bad value even when it came from the flag's variable.

use std::ffi::OsString;

use clap::error::{ContextKind, ContextValue, ErrorKind};
use clap::{Command, Error};

/// Makes `error` name the variable, if that is where the value came from. `command` must be built.
pub fn blame_variable(mut error: Error, command: &Command, words: &[OsString]) -> Error {
    if matches!(error.kind(), ErrorKind::ValueValidation | ErrorKind::InvalidValue)
        && let Some(variable) = source_variable(&error, command, words)
    {
        error.insert(ContextKind::InvalidArg, ContextValue::String(variable));
    }
    error
}

fn source_variable(error: &Error, command: &Command, words: &[OsString]) -> Option<String> {
    let blamed = error.get(ContextKind::InvalidArg)?.to_string();
    let mut flags = command.get_subcommands().flat_map(Command::get_arguments);
    let flag = flags.find(|flag| flag.to_string() == blamed)?;
    let (name, variable) = (format!("--{}", flag.get_long()?), flag.get_env()?);
    if words.iter().any(|word| word.to_string_lossy().split('=').next() == Some(&name)) {
        return None;
    }
    std::env::var_os(variable).map(|_| format!("environment variable {}", variable.display()))
}
