//! A terminating pod is ended only if it is the cause, or if the kubelet would have evicted it.
//!
//! This is the whole decision for one threshold. docs/behaviour.md opens with the same lines.

use super::stand_in::stand_in;
use super::{Pressure, Table};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Choice {
    /// The drain in the row with this index.
    End(usize, Ground),
    /// There is enough, or it is on its way back.
    NobodyIsNeeded,
    NobodyMayGo,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ground {
    Cause,
    KubeletsChoice,
    StandIn,
}

pub fn choose(table: &Table) -> Choice {
    if !table.is_below(table.level.saturating_add(table.margin)) {
        Choice::NobodyIsNeeded
    } else if let Some(row) = cause(table) {
        Choice::End(row, Ground::Cause)
    } else if let Some(row) = kubelets_choice(table) {
        Choice::End(row, Ground::KubeletsChoice)
    } else if let Some(row) = stand_in(table) {
        Choice::End(row, Ground::StandIn)
    } else {
        Choice::NobodyMayGo
    }
}

/// The largest grower decides whether anyone goes early. It need not be the one that goes: a brief
/// flush outgrows a leak, and only the leaker's end makes lasting room.
fn cause(table: &Table) -> Option<usize> {
    let largest = table.largest_grower().filter(|row| table.may_go_early(*row))?;
    let rows = &table.rows;
    (table.indexes())
        .filter(|row| table.may_go_early(*row) && rows[*row].grows_beside(&rows[largest]))
        .max_by_key(|row| (rows[*row].is_over_request(), rows[*row].gives_back))
}

/// The drain that the kubelet would now be evicting, were it a running pod.
fn kubelets_choice(table: &Table) -> Option<usize> {
    let is_evicting = table.pressure == Pressure::Seen && table.is_below(table.level);
    table.head().filter(|row| is_evicting && table.rows[*row].would_free_the_kubelet())
}
