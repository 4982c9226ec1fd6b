//! Which drain, if any, answers for one threshold. docs/behaviour.md opens with the same lines.

use super::stand_in::stand_in;
use super::{Kind, Pressure, SpareReason, Standing, Table};

/// Something "grows" if it has grown by at least a quarter of the largest growth.
const SHARE: u64 = 4;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Choice {
    /// The drain in the row with this index.
    End(usize, Ground),
    /// There is enough, or it is on its way back.
    NobodyIsNeeded,
    /// The kubelet will evict the cause itself.
    CauseGoesFirst,
    NobodyMayGo,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ground {
    Cause,
    KubeletsChoice,
    StandIn,
}

pub fn choose(table: &Table) -> Choice {
    let head = head(table).map(|index| (index, &table.rows[index]));
    let growers = (0..table.rows.len()).filter(|row| may_go_early(table, *row));

    if !is_short(table, table.margin) || table.awaits_a_victim {
        Choice::NobodyIsNeeded
    } else if let Some((index, row)) = head
        && row.kind == Kind::Healthy
        && row.is_over_request()
        && grows(table, index)
    {
        Choice::CauseGoesFirst
    } else if drains_are_most_of_the_growth(table)
        && let Some(cause) = growers.max_by_key(|row| table.rows[*row].gives_back)
    {
        Choice::End(cause, Ground::Cause)
    } else if let Some((index, row)) = head
        && row.may_be_ended()
        && !row.is_sleeping
        && why_the_threshold_does_not_count(table).is_none()
    {
        Choice::End(index, Ground::KubeletsChoice)
    } else if let Some(index) = stand_in(table) {
        Choice::End(index, Ground::StandIn)
    } else {
        Choice::NobodyMayGo
    }
}

fn is_short(table: &Table, margin: u64) -> bool {
    table.available.saturating_add(table.credit) < table.level.saturating_add(margin)
}

impl Table {
    pub fn head(&self) -> Option<usize> {
        head(self)
    }

    pub fn grows(&self, row: usize) -> bool {
        grows(self, row)
    }
}

/// The kubelet's first choice.
fn head(table: &Table) -> Option<usize> {
    table.rows.iter().position(|row| table.is_watched && row.standing == Standing::Ranked)
}

fn grows(table: &Table, row: usize) -> bool {
    let largest = table.rows.iter().map(|it| it.growth).max().unwrap_or_default();
    table.rows[row].growth > 0 && table.rows[row].growth >= largest / SHARE
}

fn drains_are_most_of_the_growth(table: &Table) -> bool {
    let growers =
        || (0..table.rows.len()).filter(|row| table.rows[*row].growth > 0 && grows(table, *row));
    let amount = |row: usize| u128::from(table.rows[row].growth);
    let of_drains: u128 = growers().filter(|row| table.rows[*row].is_drain()).map(amount).sum();
    2 * of_drains > growers().map(amount).sum()
}

fn may_go_early(table: &Table, index: usize) -> bool {
    let row = &table.rows[index];
    row.kind == Kind::Stateless
        && grows(table, index)
        && is_short(table, if row.stops_short { 0 } else { table.margin })
        && if table.blocks_the_kubelet(index) { !table.starves_nobody } else { table.protect }
}

/// `None` if it counts, or will when its period is over.
pub fn why_the_threshold_does_not_count(table: &Table) -> Option<SpareReason> {
    if table.starves_nobody {
        Some(SpareReason::KernelMakesRoom)
    } else if table.pressure == Pressure::NotMet {
        Some(SpareReason::NotMetYet)
    } else if table.kubelet_shortfall <= table.credit {
        Some(SpareReason::NotNeeded)
    } else {
        table.awaits_a_ranking.then_some(SpareReason::Awaiting)
    }
}
