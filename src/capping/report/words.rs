//! Amounts and causes, as an operator reads them.

use std::fmt;

use crate::capping::policy::{CapReason, Rule, Signal};

/// Bytes in the kubelet's binary units, or a plain count.
pub struct Quantity {
    amount: i128,
    is_bytes: bool,
}

impl Quantity {
    pub fn bytes(amount: u64) -> Self {
        Self { amount: amount.into(), is_bytes: true }
    }

    pub fn of(signal: Signal, amount: impl Into<i128>) -> Self {
        Self { amount: amount.into(), is_bytes: signal.resource().is_sized() }
    }
}

impl fmt::Display for Quantity {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let units = [("Ti", 40), ("Gi", 30), ("Mi", 20), ("Ki", 10)];
        match units.into_iter().find(|(_, bits)| self.is_bytes && self.amount.abs() >> bits > 0) {
            Some((unit, bits)) => {
                let tenths = (self.amount as f64 * 10.0 / (1_u64 << bits) as f64).round();
                write!(f, "{}{unit}", tenths / 10.0)
            }
            None => write!(f, "{}", self.amount),
        }
    }
}

pub fn title(rule: Rule) -> &'static str {
    match rule {
        Rule::Unblock => "Unblock",
        Rule::Protect => "Protect",
        Rule::Limit => "Limit",
        Rule::Overdue => "Overdue",
    }
}

/// One sentence, without its full stop, that starts with the rule.
pub fn explain(cause: &CapReason) -> String {
    let facts = match cause {
        CapReason::Pressure { shortage, usage, .. } => {
            let signal = shortage.threshold.signal;
            let [available, level, usage] = [shortage.reading.available, shortage.level(), *usage]
                .map(|it| Quantity::of(signal, it));
            let state = match shortage.reading.available < shortage.level() {
                true => "below",
                false => "short of the minimum reclaim above",
            };
            let kind = shortage.threshold.kind();
            format!(
                "{signal} is {available}, {state} the {kind} threshold of {level}, and the pod holds {usage}"
            )
        }
        CapReason::Limit(overrun) => {
            let [used, limit] = [overrun.used, overrun.limit].map(Quantity::bytes);
            format!("the pod's {} uses {used}, over its limit of {limit}", overrun.what)
        }
        CapReason::Overdue => "the pod's shortened grace period is over".to_owned(),
    };
    format!("{}: {facts}", title(cause.rule()))
}
