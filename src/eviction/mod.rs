//! The kubelet's words for pressure, shared by those who read it, set it and act on it.
//!
//! A *resource* is what a pod holds. A *signal* is one way to measure what is left of a resource,
//! and a *reading* is one such measurement. A *threshold* is a level on a signal. This folder
//! imports nothing else of the crate.

mod reading;
mod signal;
mod threshold;

pub use reading::{NextStep, Reading, Readings};
pub use signal::{Filesystem, Resource, Signal};
pub use threshold::{Amount, Threshold};
