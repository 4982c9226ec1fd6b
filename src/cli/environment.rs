//! Mistakes in `GRACECAP_*` variables. clap ignores a wrong name, and blames the flag for a wrong value.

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

/// The names of those that no flag reads, less what Kubernetes sets for a Service named gracecap.
pub fn unknown_variables(command: &Command) -> Vec<String> {
    let is_known = |name: &OsString| {
        let mut flags = command.get_subcommands().flat_map(Command::get_arguments);
        flags.any(|flag| flag.get_env() == Some(name))
    };
    let names = std::env::vars_os().map(|(name, _)| name).filter(|name| !is_known(name));
    let names = names.map(|name| name.to_string_lossy().into_owned());
    let is_for_a_service = |name: &str| name.contains("_SERVICE_") || name.contains("_PORT");
    names
        .filter(|name| name.to_uppercase().starts_with("GRACECAP_") && !is_for_a_service(name))
        .collect()
}
