//! What the agent tells the outside: logs, readiness, metrics, and the server for them.
//!
//! Every job holds a [`Health`], on which it names what keeps the agent unready and what else is
//! wrong, and registers its own series with [`Metrics`]. Nothing here can block a caller: a log line
//! that finds the queue full is dropped and counted.

mod health;
mod log;
mod metrics;
mod server;

pub use health::{Health, HealthReport};
pub use log::{Log, LogFormat, OneLine};
pub use metrics::{Labels, Metrics};
pub use server::{Pages, Server};
