//! The taint job's flags.

use std::time::Duration;

use super::gate::Gate;
use super::own::{NO_SCHEDULE, OwnTaint};
use crate::cluster::Taint;
use crate::syntax::{Switch, parse_duration};

/// The cluster autoscaler treats this prefix as a startup taint without being told.
const DEFAULT_TAINT: &str = "startup-taint.cluster-autoscaler.kubernetes.io/gracecap";

#[derive(Clone, Debug, clap::Args)]
#[group(id = "taint-flags")]
#[command(next_help_heading = "Startup taint")]
pub struct Flags {
    /// A taint to remove once the agent is ready and its gates are open. Without an effect, the
    /// key is removed under every effect. Repeatable
    #[arg(long = "taint", env = "GRACECAP_TAINT", value_name = "KEY[:EFFECT]")]
    #[arg(value_delimiter = ',', default_value = DEFAULT_TAINT)]
    pub(super) taints: Vec<OwnTaint>,

    /// Keep the taint until this gate is open: csi-driver=NAME[:allocatable],
    /// daemonset=NAMESPACE/NAME[:always], condition=TYPE[=STATUS] or no-taint=KEY. Repeatable
    #[arg(
        long = "wait-for",
        env = "GRACECAP_WAIT_FOR",
        value_name = "GATE",
        value_delimiter = ','
    )]
    pub(super) gates: Vec<Gate>,

    /// How long all gates must have been open before the taint goes
    #[arg(long, env = "GRACECAP_GATE_SETTLE", value_name = "DURATION")]
    #[arg(default_value = "0s", value_parser = parse_duration)]
    pub(super) gate_settle: Duration,

    /// Put a Warning Event on the Node when the taint has been held this long. 0s means never
    #[arg(long, env = "GRACECAP_TAINT_TIMEOUT", value_name = "DURATION")]
    #[arg(default_value = "10m", value_parser = parse_duration)]
    pub(super) taint_timeout: Duration,

    /// What happens to the taint after --taint-timeout
    #[arg(long, env = "GRACECAP_ON_TAINT_TIMEOUT", value_name = "ACTION", default_value = "keep")]
    pub(super) on_taint_timeout: OnTimeout,

    /// Put the taint back, as NoSchedule, when a gate that was open stays shut
    #[arg(long, env = "GRACECAP_RESTORE_TAINT", switch = false)]
    pub(super) restore_taint: bool,

    /// How long a gate must stay shut before --restore-taint acts
    #[arg(long, env = "GRACECAP_RESTORE_TAINT_AFTER", value_name = "DURATION")]
    #[arg(default_value = "30s", value_parser = parse_duration)]
    pub(super) restore_taint_after: Duration,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum OnTimeout {
    Keep,
    Remove,
}

impl Flags {
    /// Refuses values that are each valid but together would strand the node.
    pub fn check(&self) -> Result<(), String> {
        for gate in &self.gates {
            if let Gate::NoTaint { key } = gate
                && self.taints.iter().any(|own| own.key == *key)
            {
                return Err(format!(
                    "--wait-for {gate} would never open, because --taint makes that key the \
                     agent's own; name another component's taint"
                ));
            }
        }
        Ok(())
    }

    /// Whether a gate needs this node's pods.
    pub fn needs_pods(&self) -> bool {
        self.gates.iter().any(|g| matches!(g, Gate::DaemonSet { .. }))
    }

    pub(super) fn needs_csi_node(&self) -> bool {
        self.gates.iter().any(|gate| matches!(gate, Gate::CsiDriver { .. }))
    }

    /// What the agent may restore it must be able to remove, whatever effect `--taint` names.
    pub(super) fn owns(&self, taint: &Taint) -> bool {
        let restorable = self.restore_taint && taint.effect == NO_SCHEDULE;
        self.taints.iter().any(|own| own.matches(taint) || (restorable && own.key == taint.key))
    }
}

#[cfg(test)]
impl Flags {
    pub(super) fn parse(line: &str) -> Result<Self, clap::Error> {
        use clap::{Args, FromArgMatches};
        let command = Self::augment_args(clap::Command::new("test").no_binary_name(true));
        Self::from_arg_matches(&command.try_get_matches_from(line.split_whitespace())?)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_bad_value_is_refused_with_its_cause_and_a_valid_form() {
        for (line, expected) in [
            ("--taint a=b:NoSchedule", "leave the value out"),
            ("--taint a:noschedule", "must be NoSchedule"),
            ("--taint a:", "must be NoSchedule"),
            ("--taint a/b/c", "KEY[:EFFECT]"),
            ("--wait-for csi=x", "csi-driver=NAME"),
            ("--wait-for csi-driver=x:count", "csi-driver=NAME[:allocatable]"),
            ("--wait-for daemonset=cilium", "daemonset=NAMESPACE/NAME"),
            ("--wait-for daemonset=a/b:never", "daemonset=NAMESPACE/NAME[:always]"),
            ("--wait-for condition=Ready=yes", "True, False or Unknown"),
            ("--wait-for no-taint=a:NoSchedule", "no-taint=KEY"),
        ] {
            let error = Flags::parse(line).unwrap_err().to_string();
            assert!(error.contains(expected), "{line}: {error}");
        }
    }

    #[test]
    fn waiting_for_an_own_taint_is_refused() {
        assert!(
            Flags::parse("--taint a:NoExecute --wait-for no-taint=a").unwrap().check().is_err()
        );
        assert!(Flags::parse("--taint a --wait-for no-taint=b").unwrap().check().is_ok());
    }
}
