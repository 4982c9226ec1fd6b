//! `gracecap status`: what the agent sees, and what it would do about it.

mod command;
mod direct;
mod forecast;
mod report;
mod table;

pub use command::{StatusArgs, run};
pub use report::Report;
