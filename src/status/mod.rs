//! `gracecap status`: what the agent sees, and what it would do about it.
//!
//! The command asks the running agent for a [`Report`] (`command.rs`), or takes the same look by
//! itself (`direct.rs`), and prints it as a table or as JSON. Its verdicts come from the policy's
//! own code, run on a copy of the killer's state, so it cannot disagree with what then happens.
//!
//! `holders/` says why a terminating pod is still there. `inspector.rs` brings that answer to the
//! operator unasked, as often as `stuck.rs` allows.

mod command;
mod direct;
mod forecast;
mod holders;
mod inspector;
mod report;
mod stuck;
mod table;

pub use command::{StatusArgs, run};
pub use inspector::Inspector;
pub use report::Report;
