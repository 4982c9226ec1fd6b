//! The taint job's part of `gracecap status`.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::flags::Flags;
use super::gate::GateState;
use super::patch::Write;
use super::planner::{Blocker, Plan};
use crate::cluster::Node;
use crate::observe::{HealthReport, OneLine};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Status {
    /// Whether the Node has a taint of the agent. `None` while there is no Node to look at.
    pub held: Option<bool>,
    /// Those taints, as `KEY:EFFECT`.
    pub taints: Vec<String>,
    /// Since the agent first saw them.
    pub held_seconds: Option<u64>,
    /// Why they are still there.
    pub blocker: Option<String>,
    pub gates: Vec<GateStatus>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct GateStatus {
    pub gate: String,
    /// `None` when that is not known.
    pub open: Option<bool>,
    pub reason: Option<String>,
}

impl Status {
    pub(super) fn without_node(flags: &Flags) -> Self {
        let gates = flags.gates.iter().map(|gate| GateStatus {
            gate: gate.to_string(),
            open: None,
            reason: Some("the Node has not been seen".into()),
        });
        Self { gates: gates.collect(), ..Self::default() }
    }

    /// `failure` is why the planned write keeps failing.
    pub(super) fn new(
        flags: &Flags,
        node: &Node,
        states: &[GateState],
        plan: &Plan,
        health: &HealthReport,
        failure: Option<&str>,
    ) -> Self {
        let gates = flags.gates.iter().zip(states).map(|(gate, state)| GateStatus {
            gate: gate.to_string(),
            open: (!matches!(state, GateState::Unknown(_))).then_some(*state == GateState::Open),
            reason: state.reason().map(str::to_owned),
        });
        let gates: Vec<_> = gates.collect();
        let blocker = match plan.blocker {
            _ if plan.held_for.is_none() && plan.write.is_none() => None,
            None => failure.map(str::to_owned),
            Some(Blocker::NotReady) => {
                let unmet: Vec<_> =
                    health.unmet.iter().map(|(n, why)| format!("{n}: {why}")).collect();
                Some(format!("the agent is not ready ({})", unmet.join("; ")))
            }
            Some(Blocker::Gate(index)) => {
                gates.get(index).map(|GateStatus { gate, reason, .. }| {
                    format!("gate {gate} is not open ({})", reason.as_deref().unwrap_or_default())
                })
            }
            Some(Blocker::Settling) => {
                Some(format!("the gates have not been open for {:?} yet", flags.gate_settle))
            }
        };
        Self {
            held: Some(plan.held_for.is_some()),
            taints: Write::Remove.taints(flags, node).iter().map(ToString::to_string).collect(),
            held_seconds: plan.held_for.map(|held_for| held_for.as_secs()),
            blocker,
            gates,
        }
    }
}

/// Whole lines.
impl fmt::Display for Status {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let age = self.held_seconds.map(|seconds| format!(" for {seconds} s")).unwrap_or_default();
        match self.held {
            None => writeln!(f, "Startup taint: unknown, the Node has not been seen")?,
            Some(false) => writeln!(f, "Startup taint: not on the Node")?,
            Some(true) => writeln!(f, "Startup taint: held{age} ({})", self.taints.join(", "))?,
        }
        if let Some(blocker) = &self.blocker {
            writeln!(f, "  blocker: {}", OneLine(blocker))?;
        }
        for GateStatus { gate, open, reason } in &self.gates {
            let reason = OneLine(reason.as_deref().unwrap_or_default());
            match open {
                Some(true) => writeln!(f, "  gate {gate}: open")?,
                Some(false) => writeln!(f, "  gate {gate}: shut, {reason}")?,
                None => writeln!(f, "  gate {gate}: unknown, {reason}")?,
            }
        }
        Ok(())
    }
}
