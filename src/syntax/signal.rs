//! The names of signals.

use nix::sys::signal::Signal;

/// The number of a signal that a process can catch, written like `SIGUSR1`, `USR1` or `usr1`.
pub fn parse_catchable_signal(name: &str) -> Option<i32> {
    let name = name.trim().to_ascii_uppercase();
    let signal = format!("SIG{}", name.strip_prefix("SIG").unwrap_or(&name)).parse().ok()?;
    (![Signal::SIGKILL, Signal::SIGSTOP].contains(&signal)).then_some(signal as i32)
}
