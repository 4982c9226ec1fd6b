//! What is left of a resource.

use std::collections::BTreeMap;

use super::Signal;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Reading {
    pub available: u64,
    pub capacity: u64,
}

/// A missing signal is unknown, and meets no threshold.
pub type Readings = BTreeMap<Signal, Reading>;
