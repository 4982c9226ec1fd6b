//! `--wait-for` gates: their syntax, and whether each is open. Pure.

use std::fmt;
use std::str::FromStr;

use jiff::Timestamp;

use super::daemon_set::{self, Answer};
use super::flags::Flags;
use crate::cluster::{CsiNode, Node, Pods, Seen};
use crate::syntax::{is_dns_label, is_dns_subdomain, is_qualified_name};

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Gate {
    CsiDriver { name: String, needs_volume_limit: bool },
    DaemonSet { namespace: String, name: String, on_every_node: bool },
    Condition { kind: String, status: &'static str },
    NoTaint { key: String },
}

/// Each state but `Open` carries its reason.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum GateState {
    Open,
    Shut(String),
    /// Holds the taint as `Shut` does, but never brings it back.
    Unknown(String),
}

/// What a gate is judged by.
pub struct Facts<'a> {
    pub flags: &'a Flags,
    pub node: &'a Node,
    pub csi_node: &'a Seen<CsiNode>,
    pub pods: Option<&'a Pods>,
    /// The gate's own, if it has one.
    pub daemon_set: &'a Answer,
    /// This process has seen the gate open on this Node.
    pub was_open: bool,
    pub server_time: Option<Timestamp>,
}

impl Gate {
    pub fn state(&self, facts: &Facts) -> GateState {
        let shut = |reason: &str| GateState::Shut(reason.to_owned());
        match self {
            Self::CsiDriver { name, needs_volume_limit } => match facts.csi_node {
                Seen::NotYet => GateState::Unknown("the CSINode has not been read".into()),
                Seen::Absent => shut("there is no CSINode"),
                Seen::Present(csi) if csi.owner.as_ref().is_some_and(|o| *o != facts.node.uid) => {
                    shut("the CSINode belongs to an earlier Node of this name")
                }
                Seen::Present(csi) => {
                    match csi.drivers.iter().find(|driver| driver.name == *name) {
                        None => shut("the CSINode does not list the driver"),
                        Some(driver) if *needs_volume_limit && !driver.has_volume_limit => {
                            shut("the driver has no allocatable.count")
                        }
                        Some(_) => GateState::Open,
                    }
                }
            },
            Self::DaemonSet { namespace, name, on_every_node } => {
                daemon_set::state(namespace, name, *on_every_node, facts)
            }
            Self::Condition { kind, status } => match facts.node.conditions.get(kind) {
                Some(actual) if actual == status => GateState::Open,
                Some(actual) => GateState::Shut(format!("the condition is {actual}")),
                None => shut("the Node has no such condition"),
            },
            Self::NoTaint { key } => match facts.node.taints.iter().find(|t| t.key == *key) {
                Some(taint) => GateState::Shut(format!("the Node has {taint}")),
                None => GateState::Open,
            },
        }
    }
}

impl GateState {
    pub fn reason(&self) -> Option<&str> {
        match self {
            Self::Open => None,
            Self::Shut(reason) | Self::Unknown(reason) => Some(reason),
        }
    }
}

impl FromStr for Gate {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let (kind, value) = text.split_once('=').unwrap_or((text, ""));
        match kind {
            "csi-driver" => {
                let name = value.strip_suffix(":allocatable").unwrap_or(value);
                // Unlike most names, a driver's may have capitals.
                is_dns_subdomain(&name.to_ascii_lowercase())
                    .then(|| Self::CsiDriver {
                        name: name.into(),
                        needs_volume_limit: name != value,
                    })
                    .ok_or(
                        "expected csi-driver=NAME[:allocatable], as in csi-driver=ebs.csi.aws.com",
                    )
            }
            "daemonset" => {
                let path = value.strip_suffix(":always").unwrap_or(value);
                path.split_once('/')
                    .filter(|(namespace, name)| is_dns_label(namespace) && is_dns_subdomain(name))
                    .map(|(namespace, name)| Self::DaemonSet {
                        namespace: namespace.into(),
                        name: name.into(),
                        on_every_node: path != value,
                    })
                    .ok_or(
                        "expected daemonset=NAMESPACE/NAME[:always], as in \
                         daemonset=kube-system/cilium",
                    )
            }
            "condition" => {
                let (kind, status) = value.split_once('=').unwrap_or((value, "True"));
                ["True", "False", "Unknown"]
                    .into_iter()
                    .find(|known| known.eq_ignore_ascii_case(status) && is_qualified_name(kind))
                    .map(|status| Self::Condition { kind: kind.into(), status })
                    .ok_or(
                        "expected condition=TYPE[=STATUS] with a status of True, False or Unknown, \
                         as in condition=NetworkUnavailable=False",
                    )
            }
            "no-taint" => is_qualified_name(value)
                .then(|| Self::NoTaint { key: value.into() })
                .ok_or("expected no-taint=KEY, as in no-taint=node.cilium.io/agent-not-ready"),
            _ => Err("expected csi-driver=NAME[:allocatable], daemonset=NAMESPACE/NAME[:always], \
                      condition=TYPE[=STATUS] or no-taint=KEY"),
        }
    }
}

impl fmt::Display for Gate {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::CsiDriver { name, needs_volume_limit: false } => write!(f, "csi-driver={name}"),
            Self::CsiDriver { name, .. } => write!(f, "csi-driver={name}:allocatable"),
            Self::DaemonSet { namespace, name, on_every_node: false } => {
                write!(f, "daemonset={namespace}/{name}")
            }
            Self::DaemonSet { namespace, name, .. } => {
                write!(f, "daemonset={namespace}/{name}:always")
            }
            Self::Condition { kind, status: "True" } => write!(f, "condition={kind}"),
            Self::Condition { kind, status } => write!(f, "condition={kind}={status}"),
            Self::NoTaint { key } => write!(f, "no-taint={key}"),
        }
    }
}
