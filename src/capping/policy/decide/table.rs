//! All that the decision knows of one threshold. Amounts are in the unit of its signal.

use std::ops::Range;

use serde::Serialize;

#[derive(Clone, Debug, PartialEq, Serialize)]
#[cfg_attr(test, derive(serde::Deserialize))]
pub struct Table {
    pub level: u64,
    pub available: u64,
    /// What is on its way back.
    pub credit: u64,
    /// What the drains that may go early take in the time that a kill needs.
    pub margin: u64,
    pub pressure: Pressure,
    /// A drain may go although the kubelet would come to a healthy pod first.
    pub protect: bool,
    /// What a stand-in must give back. `None` if there may be none.
    pub stand_in_needs: Option<u64>,
    /// In the order of the kubelet's ranking.
    pub rows: Vec<Row>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[cfg_attr(test, derive(serde::Deserialize))]
pub enum Pressure {
    NotMet,
    /// Met, but so lately that the kubelet may not have looked.
    Met,
    /// Met for so long that it has.
    Seen,
    /// Met, on the agent's own threshold, which the kubelet does not watch.
    Unwatched,
}

/// A pod, or the node's own daemons.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[cfg_attr(test, derive(serde::Deserialize))]
pub struct Row {
    pub kind: Kind,
    pub standing: Standing,
    pub priority: i32,
    pub usage: u64,
    pub request: u64,
    /// 0 unless it has grown by more than noise.
    pub growth: u64,
    /// Within seconds of a kill.
    pub gives_back: u64,
    /// The kubelet is counting down its `preStop.sleep`, and no kill gets it past that.
    pub is_sleeping: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[cfg_attr(test, derive(serde::Deserialize))]
pub enum Kind {
    /// Whatever no pod accounts for.
    Daemons,
    Healthy,
    /// A drain that is exempt, has exited, is not measured, or has its deadline already.
    Untouchable,
    /// A drain that a StatefulSet owns or owned, or that mounts a claim.
    Stateful,
    /// A drain whose limit on what is short is no more than its request.
    Reserved,
    /// Any other drain.
    Ordinary,
}

/// Its place with the kubelet.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[cfg_attr(test, derive(serde::Deserialize))]
pub enum Standing {
    Ranked,
    /// It is running, and its usage is unknown, so it may rank anywhere.
    Unmeasured,
    /// The kubelet would not pick it: it is system-critical, force-deleted, or has no processes.
    Unranked,
}

impl Table {
    pub fn indexes(&self) -> Range<usize> {
        0..self.rows.len()
    }

    /// Counting on the credit.
    pub fn is_below(&self, line: u64) -> bool {
        self.available.saturating_add(self.credit) < line
    }

    /// In a tie, one that may not go early.
    pub fn largest_grower(&self) -> Option<usize> {
        let growers = self.indexes().filter(|row| self.rows[*row].growth > 0);
        growers.max_by_key(|row| (self.rows[*row].growth, !self.may_go_early(*row)))
    }

    pub fn may_go_early(&self, row: usize) -> bool {
        self.rows[row].kind == Kind::Ordinary && (self.protect || self.blocks_the_kubelet(row))
    }

    /// The first of the pods that are measured.
    pub fn first_ranked(&self) -> Option<usize> {
        self.rows.iter().position(|row| row.standing == Standing::Ranked)
    }

    pub fn is_complete(&self) -> bool {
        self.rows.iter().all(|row| row.standing != Standing::Unmeasured)
    }

    /// The kubelet's first choice, if it has one and that is known.
    pub fn head(&self) -> Option<usize> {
        self.first_ranked().filter(|_| self.is_complete() && self.pressure != Pressure::Unwatched)
    }

    /// The healthy pod that the kubelet would evict first.
    pub fn first_healthy(&self) -> Option<usize> {
        self.rows.iter().position(|it| it.kind == Kind::Healthy && it.standing == Standing::Ranked)
    }

    /// Whether the kubelet would come to this drain before any healthy pod, and hang on it.
    pub fn blocks_the_kubelet(&self, row: usize) -> bool {
        self.rows[row].standing == Standing::Ranked
            && self.rows[..row]
                .iter()
                .all(|it| it.kind != Kind::Healthy || it.standing != Standing::Ranked)
    }
}

impl Row {
    /// Whether it is a drain that the agent may end, and whose end lets the kubelet go on.
    pub fn would_free_the_kubelet(&self) -> bool {
        matches!(self.kind, Kind::Stateful | Kind::Reserved | Kind::Ordinary) && !self.is_sleeping
    }

    /// Whether it has grown by at least a quarter as much.
    pub fn grows_beside(&self, largest: &Self) -> bool {
        self.growth >= largest.growth.div_ceil(4)
    }

    pub fn is_over_request(&self) -> bool {
        self.usage > self.request
    }
}
