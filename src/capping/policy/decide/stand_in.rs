//! A drain that is not the cause, and goes in a healthy pod's place.

use super::choose::why_the_threshold_does_not_count;
use super::{Kind, SpareReason, Table};

pub fn stand_in(table: &Table) -> Option<usize> {
    let mut drains = (0..table.rows.len()).filter(|row| table.rows[*row].may_be_ended());
    drains.find(|row| why_no_stand_in(table, *row).is_none())
}

pub fn why_no_stand_in(table: &Table, index: usize) -> Option<SpareReason> {
    let (drain, saved) = (&table.rows[index], table.first_healthy().map(|it| &table.rows[it]));
    Some(match (why_the_threshold_does_not_count(table), table.stand_in_needs) {
        (Some(reason), _) => reason,
        _ if drain.kind == Kind::Stateful => SpareReason::Stateful,
        _ if !table.protect && !table.blocks_the_kubelet(index) => SpareReason::ProtectOff,
        (_, None) => SpareReason::StandInsOff,
        _ if saved.is_some_and(|it| it.priority < drain.priority) => SpareReason::HigherPriority,
        (_, Some(needed)) if drain.gives_back < needed => SpareReason::TooSmall,
        // The pod that it would save may yet turn out to be the cause.
        _ if saved.is_some_and(|it| it.is_new) => SpareReason::Awaiting,
        _ => return None,
    })
}
