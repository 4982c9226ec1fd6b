//! Decides when the taint goes and when it comes back. Pure: no I/O, and time is an argument.

use std::time::{Duration, Instant};

use super::flags::{Flags, OnTimeout};
use super::gate::GateState;
use super::patch::Write;
use crate::cluster::Node;

/// Everything that the planner remembers, all of it about one Node UID.
#[derive(Debug, Default)]
pub struct Planner {
    uid: String,
    held_since: Option<Instant>,
    all_open_since: Option<Instant>,
    gates: Vec<GateHistory>,
    /// The caller keeps this up to date. A shut gate then restores the taint at once.
    pub has_just_rebooted: bool,
}

#[derive(Clone, Copy, Debug, Default)]
enum GateHistory {
    /// A gate in this state restores nothing, so neither does a restart of the agent.
    #[default]
    NeverOpen,
    /// The same, even after a reboot: the timeout has removed the taint in spite of it.
    GivenUp,
    WasOpen,
    ShutAgainSince(Instant),
}

#[derive(Debug, Default, PartialEq)]
pub struct Plan {
    pub write: Option<Write>,
    /// How long an own taint has been on the Node. `None` if there is none.
    pub held_for: Option<Duration>,
    /// What stands against removal, or calls for restoring.
    pub blocker: Option<Blocker>,
    pub timed_out: bool,
    /// When the plan will change even if nothing else does.
    pub wake: Option<Instant>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Blocker {
    NotReady,
    /// An index into the gates.
    Gate(usize),
    Settling,
}

impl Planner {
    /// `gates` has the state of each gate of `flags`, in order.
    pub fn plan(
        &mut self,
        flags: &Flags,
        node: &Node,
        ready: bool,
        gates: &[GateState],
        now: Instant,
    ) -> Plan {
        self.remember(flags, node, gates, now);
        let mut periods = Periods { now, next: None };
        let settled = periods.elapsed(self.all_open_since, flags.gate_settle);
        let mut blocker = match gates.iter().position(|gate| *gate != GateState::Open) {
            _ if !ready => Some(Blocker::NotReady),
            Some(index) => Some(Blocker::Gate(index)),
            None => (!settled).then_some(Blocker::Settling),
        };
        let timed_out =
            !flags.taint_timeout.is_zero() && periods.elapsed(self.held_since, flags.taint_timeout);
        let give_up = timed_out && flags.on_taint_timeout == OnTimeout::Remove;
        if give_up {
            // Or the gates that were given up on would bring the taint straight back.
            for (history, _) in
                self.gates.iter_mut().zip(gates).filter(|(_, g)| **g != GateState::Open)
            {
                *history = GateHistory::GivenUp;
            }
        }

        let mut write = None;
        if self.held_since.is_some() && (blocker.is_none() || give_up) {
            write = Some(Write::Remove);
        } else if flags.restore_taint
            && !Write::Restore.taints(flags, node).is_empty()
            && let Some((since, index)) = self.longest_shut_again()
            && (self.has_just_rebooted || periods.elapsed(Some(since), flags.restore_taint_after))
        {
            write = Some(Write::Restore);
            blocker = Some(Blocker::Gate(index));
        }
        let held_for = self.held_since.map(|since| now.saturating_duration_since(since));
        Plan { write, held_for, blocker, timed_out, wake: periods.next }
    }

    pub fn has_been_open(&self, node: &Node, gate: usize) -> bool {
        let history = self.gates.get(gate).filter(|_| self.uid == node.uid);
        matches!(history, Some(GateHistory::WasOpen | GateHistory::ShutAgainSince(_)))
    }

    fn remember(&mut self, flags: &Flags, node: &Node, gates: &[GateState], now: Instant) {
        if self.uid != node.uid {
            *self = Self {
                uid: node.uid.clone(),
                has_just_rebooted: self.has_just_rebooted,
                ..Self::default()
            };
        }
        let held = node.taints.iter().any(|taint| flags.owns(taint));
        self.held_since = held.then(|| self.held_since.unwrap_or(now));
        let all_open = gates.iter().all(|gate| *gate == GateState::Open);
        self.all_open_since = all_open.then(|| self.all_open_since.unwrap_or(now));
        self.gates.resize(gates.len(), GateHistory::default());
        for (history, gate) in self.gates.iter_mut().zip(gates) {
            *history = match (*history, gate) {
                (_, GateState::Open) => GateHistory::WasOpen,
                (GateHistory::WasOpen, GateState::Shut(_)) => GateHistory::ShutAgainSince(now),
                (GateHistory::NeverOpen, GateState::Shut(_)) if self.has_just_rebooted => {
                    GateHistory::ShutAgainSince(now)
                }
                (GateHistory::ShutAgainSince(_), GateState::Unknown(_)) => GateHistory::WasOpen,
                (unchanged, _) => unchanged,
            };
        }
    }

    fn longest_shut_again(&self) -> Option<(Instant, usize)> {
        let shut_again = self.gates.iter().enumerate().filter_map(|(index, gate)| match gate {
            GateHistory::ShutAgainSince(since) => Some((*since, index)),
            _ => None,
        });
        shut_again.min()
    }
}

/// Answers whether periods have passed, and notes when the first of the others will.
struct Periods {
    now: Instant,
    next: Option<Instant>,
}

impl Periods {
    fn elapsed(&mut self, since: Option<Instant>, period: Duration) -> bool {
        let Some(end) = since.and_then(|since| since.checked_add(period)) else { return false };
        if end > self.now {
            self.next = Some(self.next.map_or(end, |next| next.min(end)));
        }
        end <= self.now
    }
}

#[cfg(test)]
mod tests;
