//! Why a drain that was not chosen keeps its grace period. It ends nothing.

use super::stand_in::objection;
use super::{Choice, Kind, Pressure, Table};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SpareReason {
    /// There is enough, or it is on its way back.
    NotNeeded,
    AnotherGoes,
    /// The threshold is not met, and the pod may not go ahead of it.
    NotMetYet,
    /// It heads the ranking, and the kubelet may not have seen the threshold.
    NotSeenYet,
    /// It is ahead of every pod that is measured, and a running pod is not.
    RankingIncomplete,
    /// It heads the ranking, in a `preStop.sleep`.
    Sleeping,
    Stateful,
    Reserved,
    ProtectOff,
    NotTheCause,
    /// As a stand-in: the pod that it would save has a lower priority.
    HigherPriority,
    /// As a stand-in: it would not give back enough in time.
    TooSmall,
    /// The table does not show these three.
    UsageUnknown,
    KernelMakesRoom,
    /// The signal is back above the level, and short of the kubelet's minimum reclaim.
    OnlyTheReclaimIsMissing,
}

pub fn why_spared(table: &Table, choice: Choice, index: usize) -> SpareReason {
    let row = &table.rows[index];
    let is_first = table.first_ranked() == Some(index) && table.pressure != Pressure::Unwatched;
    match choice {
        Choice::End(..) => SpareReason::AnotherGoes,
        Choice::NobodyIsNeeded => SpareReason::NotNeeded,
        Choice::NobodyMayGo if table.pressure == Pressure::NotMet => SpareReason::NotMetYet,
        Choice::NobodyMayGo if !table.is_below(table.level) => SpareReason::NotNeeded,
        Choice::NobodyMayGo => match row.kind {
            Kind::Daemons | Kind::Healthy | Kind::Untouchable => SpareReason::NotNeeded,
            _ if is_first && !table.is_complete() => SpareReason::RankingIncomplete,
            _ if is_first && row.is_sleeping => SpareReason::Sleeping,
            _ if is_first => SpareReason::NotSeenYet,
            Kind::Stateful => SpareReason::Stateful,
            Kind::Reserved => SpareReason::Reserved,
            Kind::Ordinary if !table.may_go_early(index) => SpareReason::ProtectOff,
            Kind::Ordinary => objection(table, index).unwrap_or(SpareReason::NotTheCause),
        },
    }
}
