//! With `--stand-ins`: a drain that is not the cause, and goes in a healthy pod's place.

use super::{Kind, Pressure, SpareReason, Table};

/// The first in the ranking against which nothing speaks.
pub fn stand_in(table: &Table) -> Option<usize> {
    table.indexes().find(|row| table.may_go_early(*row) && objection(table, *row).is_none())
}

/// For a drain that may go early.
pub fn objection(table: &Table, row: usize) -> Option<SpareReason> {
    let (drain, saved) = (&table.rows[row], table.first_healthy().map(|it| &table.rows[it]));
    let Some(needed) = table.stand_in_needs.filter(|_| would_save_a_bystander(table)) else {
        return Some(SpareReason::NotTheCause);
    };
    if saved.is_some_and(|it| it.priority < drain.priority) {
        Some(SpareReason::HigherPriority)
    } else if drain.gives_back < needed {
        Some(SpareReason::TooSmall)
    } else {
        None
    }
}

/// Not if the kubelet's first choice is a drain that will go anyway, or a healthy cause.
fn would_save_a_bystander(table: &Table) -> bool {
    let largest = table.largest_grower().map(|row| &table.rows[row]);
    let is_rightly_chosen = table.head().map(|row| &table.rows[row]).is_some_and(|head| {
        let is_a_cause = head.is_over_request() && largest.is_some_and(|it| head.grows_beside(it));
        head.would_free_the_kubelet() || (head.kind == Kind::Healthy && is_a_cause)
    });
    table.pressure != Pressure::NotMet
        && table.is_below(table.level)
        && table.is_complete()
        && !is_rightly_chosen
}
