//! Why a drain that was not chosen keeps its grace period. It ends nothing.

use super::stand_in::why_no_stand_in;
use super::{Choice, Table};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SpareReason {
    UsageUnknown,
    /// A running pod has not been measured, and may be the cause.
    Awaiting,
    /// The threshold is not met, and the pod may not go ahead of it.
    NotMetYet,
    /// The kernel can make the room, out of page cache or swap.
    KernelMakesRoom,
    /// The signal is back above the level, and short of the kubelet's minimum reclaim.
    OnlyTheReclaimIsMissing,
    NotNeeded,
    /// The kubelet will evict the cause itself.
    CauseGoesFirst,
    /// The pod is stateful, and the kubelet would not evict it.
    Stateful,
    ProtectOff,
    StandInsOff,
    /// The disk is short, and the pod is not what fills it.
    NotTheWriter,
    /// The pod that it would save has a lower priority.
    HigherPriority,
    /// It would not give back enough in time.
    TooSmall,
}

pub fn why_spared(table: &Table, choice: Choice, row: usize) -> SpareReason {
    match choice {
        Choice::End(..) | Choice::NobodyIsNeeded => SpareReason::NotNeeded,
        Choice::CauseGoesFirst => SpareReason::CauseGoesFirst,
        Choice::NobodyMayGo => why_no_stand_in(table, row).unwrap_or(SpareReason::NotNeeded),
    }
}
