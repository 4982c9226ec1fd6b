//! All that the decision knows of one threshold. Amounts are in the unit of its signal.

#[derive(Clone, Debug, PartialEq)]
pub struct Table {
    pub level: u64,
    pub available: u64,
    /// What is on its way back.
    pub credit: u64,
    /// How far above the level a cause is ended.
    pub margin: u64,
    pub pressure: Pressure,
    /// What must come back for the kubelet to be content.
    pub kubelet_shortfall: u64,
    /// The kubelet watches this signal.
    pub is_watched: bool,
    /// The last victim's credit is neither spent nor expired.
    pub awaits_a_victim: bool,
    /// A running pod is missing from the ranking, and is still waited for.
    pub awaits_a_ranking: bool,
    /// The kernel can make the room, and nothing has taken it that the kernel cannot take back.
    pub starves_nobody: bool,
    /// A drain may be ended although a healthy pod is ahead of it in the ranking.
    pub protect: bool,
    /// What a stand-in must give back. `None` if there may be none.
    pub stand_in_needs: Option<u64>,
    /// In the order of the kubelet's ranking.
    pub rows: Vec<Row>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Pressure {
    NotMet,
    Met,
}

/// A pod, or the node's own daemons.
#[derive(Clone, Copy, Debug, PartialEq)]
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
    /// Its own limit stops it above the level.
    pub stops_short: bool,
    /// It is too soon to say whether it grows.
    pub is_new: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    /// Whatever no pod accounts for.
    Daemons,
    Healthy,
    /// A drain that is exempt, has exited, is not measured, or has its deadline already.
    Untouchable,
    /// The rest are drains that the agent may end.
    Stateful,
    Stateless,
}

/// Its place with the kubelet.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Standing {
    Ranked,
    /// It would be ranked here, but its object is gone.
    Removed,
    /// The kubelet would never pick it.
    Unranked,
}

impl Table {
    /// The index of the healthy pod that the kubelet would evict first.
    pub fn first_healthy(&self) -> Option<usize> {
        self.rows.iter().position(|it| it.kind == Kind::Healthy && it.standing == Standing::Ranked)
    }

    /// Whether the kubelet would come to this drain before any healthy pod, and hang on it.
    pub fn blocks_the_kubelet(&self, row: usize) -> bool {
        let is_passed_over = self.rows[row].standing == Standing::Removed && self.protect;
        self.first_healthy().is_none_or(|healthy| row < healthy && !is_passed_over)
    }
}

impl Row {
    pub fn may_be_ended(&self) -> bool {
        matches!(self.kind, Kind::Stateful | Kind::Stateless)
    }

    pub fn is_drain(&self) -> bool {
        !matches!(self.kind, Kind::Daemons | Kind::Healthy)
    }

    pub fn is_over_request(&self) -> bool {
        self.usage > self.request
    }
}
