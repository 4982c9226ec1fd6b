//! The decision under pressure: a function of one table, with no state, no history and no clock.
//!
//! `table.rs` is what it is given, and `choose.rs` is the decision. `stand_in.rs` has the one line
//! of it that is optional, and `sparing.rs` says why each other drain is spared.

mod choose;
mod sparing;
mod stand_in;
mod table;

pub use choose::{Choice, Ground, choose};
pub use sparing::{SpareReason, why_spared};
pub use table::{Kind, Pressure, Row, Standing, Table};
