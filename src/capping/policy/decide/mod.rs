//! The decision under pressure: a function of one table, with no state, no history and no clock.
//!
//! `table.rs` is what it is given, and `choose.rs` is the decision. `stand_in.rs` has the one line
//! of it that is optional. `sparing.rs` and `excerpt.rs` only explain a choice.

mod choose;
mod excerpt;
mod sparing;
mod stand_in;
mod table;
#[cfg(test)]
mod tests;

pub use choose::{Choice, Ground, choose};
pub use sparing::{SpareReason, why_spared};
pub use table::{Kind, Pressure, Row, Standing, Table};
