//! How people write values: quantities, durations, names, selectors and on/off flags.
//!
//! Each parser takes text and gives a value or a sentence that says how to write it. The caller
//! adds the flag, file or field. This folder imports nothing else of the crate.

mod duration;
mod names;
mod quantity;
mod selector;
mod signal;
mod switch;

pub use duration::parse_duration;
pub use names::{is_dns_label, is_dns_subdomain, is_qualified_name};
pub use quantity::parse_quantity;
pub use selector::parse_selector;
pub use signal::parse_catchable_signal;
pub use switch::Switch;
