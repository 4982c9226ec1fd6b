//! What the agent says of a cap: in the log, the metrics, Events and the pod's own object.
//!
//! All of it happens after the fact and on another thread, so no kill waits for it.

mod announce;
mod fleet;
mod last_call;
mod metrics;
mod record;
mod words;

pub use announce::Announcer;
pub use metrics::Gauges;
pub use words::{
    Quantity, explain, explain_impasse, explain_sparing, title, trend, why_exempt, why_spared,
};
