//! The kubelet's eviction settings, layered as the kubelet layers them.

use std::collections::BTreeMap;
use std::fmt;
use std::path::PathBuf;

use serde_json::Value;

use super::document::Document;
use super::syntax::{Pairs, Table, parse_seconds};
use super::{Error, FeatureGates, quoted};

const DEFAULT_HARD: [(&str, &str); 5] = [
    ("memory.available", "100Mi"),
    ("nodefs.available", "10%"),
    ("nodefs.inodesFree", "5%"),
    ("imagefs.available", "15%"),
    ("imagefs.inodesFree", "5%"),
];

/// Where a setting came from.
#[derive(Clone, Debug, PartialEq)]
pub enum Origin {
    Flag(Table),
    /// These two are for the agent's own threshold.
    MinMemAvailableFlag,
    AgentDefault,
    KubeletFlag(Table),
    File(PathBuf),
    Configz,
    Default,
}

impl Origin {
    /// Whether it is one of the agent's flags.
    pub fn is_own_flag(&self) -> bool {
        matches!(self, Self::Flag(_) | Self::MinMemAvailableFlag)
    }

    /// Names a setting in the spelling of its source.
    pub fn place(&self, field: &str) -> String {
        match self {
            Self::Flag(table) => table.flag().to_owned(),
            Self::KubeletFlag(table) => format!("the kubelet's {}", table.flag()),
            Self::File(path) => format!("{}: {field}", path.display()),
            Self::MinMemAvailableFlag | Self::AgentDefault | Self::Configz | Self::Default => {
                format!("{self}: {field}")
            }
        }
    }
}

impl fmt::Display for Origin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Flag(table) => write!(f, "flag {}", table.flag()),
            Self::KubeletFlag(table) => write!(f, "kubelet flag {}", table.flag()),
            Self::File(path) => write!(f, "file {}", path.display()),
            Self::MinMemAvailableFlag => f.write_str("flag --min-mem-available"),
            Self::AgentDefault => f.write_str("agent default"),
            Self::Configz => f.write_str("configz"),
            Self::Default => f.write_str("kubelet default"),
        }
    }
}

/// `None` is a setting that no layer has mentioned.
#[derive(Clone, Debug, Default)]
pub struct Config {
    pub tables: BTreeMap<Table, BTreeMap<String, (String, Origin)>>,
    pub max_pod_grace_period: i32,
    pub enforced_allocatable: Option<Vec<String>>,
    pub enforces_storage_limits: Option<bool>,
    pub feature_gates: FeatureGates,
    pub pod_logs_dir: Option<PathBuf>,
    pub warnings: Vec<String>,
    merges_defaults: bool,
}

impl Config {
    /// `/configz` leaves out empty values, so here an absent field is empty and not the default.
    pub fn from_configz(document: &Document) -> Result<Self, Error> {
        let mut config = Self { enforced_allocatable: Some(Vec::new()), ..Self::default() };
        config.merge(document, &Origin::Configz)?;
        Ok(config)
    }

    /// Applies a file as a JSON merge patch: maps merge by key, and `null` removes.
    pub fn merge(&mut self, document: &Document, origin: &Origin) -> Result<(), Error> {
        for (field, value) in document {
            self.merge_field(field, value, origin)
                .map_err(|cause| Error::new(origin.place(field), cause))?;
        }
        Ok(())
    }

    /// The kubelet does this once, to its `--config` file and before any drop-in.
    pub fn add_default_thresholds(&mut self) {
        if self.merges_defaults || !self.tables.contains_key(&Table::Hard) {
            let hard = self.tables.entry(Table::Hard).or_default();
            for (signal, level) in DEFAULT_HARD {
                hard.entry(signal.into()).or_insert((level.into(), Origin::Default));
            }
        }
    }

    /// Sets signals one by one, leaving the table's others as they are.
    pub fn extend(&mut self, table: Table, pairs: Pairs, origin: &Origin) {
        let entries = pairs.into_iter().map(|(signal, text)| (signal, (text, origin.clone())));
        self.tables.entry(table).or_default().extend(entries);
    }

    fn merge_field(&mut self, field: &str, value: &Value, origin: &Origin) -> Result<(), String> {
        if let Some(table) = Table::ALL.into_iter().find(|table| table.field() == field) {
            return self.merge_table(table, value, origin);
        }
        let value = Some(value).filter(|value| !value.is_null());
        match field {
            "evictionMaxPodGracePeriod" => {
                self.max_pod_grace_period = value.map(seconds).transpose()?.unwrap_or(0);
            }
            "mergeDefaultEvictionSettings" => {
                self.merges_defaults = value.map(boolean).transpose()?.unwrap_or(false);
            }
            "localStorageCapacityIsolation" => {
                self.enforces_storage_limits = value.map(boolean).transpose()?;
            }
            "enforceNodeAllocatable" => {
                self.enforced_allocatable = value.map(names).transpose()?;
            }
            "featureGates" => match value.map(Value::as_object) {
                None => self.feature_gates.clear(),
                Some(gates) => {
                    for (gate, value) in gates.ok_or("write a map like {SomeFeature: true}")? {
                        match value {
                            Value::Null => self.feature_gates.remove(gate),
                            _ => self.feature_gates.insert(gate.clone(), boolean(value)?),
                        };
                    }
                }
            },
            "podLogsDir" => {
                let path = value.map(|path| path.as_str().ok_or("write a path like /var/log/pods"));
                self.pod_logs_dir =
                    path.transpose()?.filter(|path| !path.is_empty()).map(PathBuf::from);
            }
            _ if is_misspelt(field) && *origin != Origin::Configz => {
                let place = origin.place(&quoted(field));
                self.warnings.push(format!("{place} is not a kubelet setting and is ignored"));
            }
            _ => {}
        }
        Ok(())
    }

    fn merge_table(&mut self, table: Table, value: &Value, origin: &Origin) -> Result<(), String> {
        let form = || format!("write a map like {{memory.available: {}}}", table.example_value());
        if value.is_null() {
            self.tables.remove(&table);
            return Ok(());
        }
        let entries = self.tables.entry(table).or_default();
        for (signal, value) in value.as_object().ok_or_else(form)? {
            match value {
                Value::Null => entries.remove(signal),
                _ => {
                    entries.insert(signal.clone(), (text(value).ok_or_else(form)?, origin.clone()))
                }
            };
        }
        Ok(())
    }
}

fn is_misspelt(field: &str) -> bool {
    field.trim().to_lowercase().starts_with("eviction")
        && field != "evictionPressureTransitionPeriod"
}

/// A string, or a number that someone forgot to quote.
fn text(value: &Value) -> Option<String> {
    match value {
        Value::String(text) => Some(text.clone()),
        Value::Number(number) if number.is_f64() => number.as_f64().map(|n| n.to_string()),
        Value::Number(number) => Some(number.to_string()),
        _ => None,
    }
}

fn seconds(value: &Value) -> Result<i32, String> {
    parse_seconds(&text(value).unwrap_or_default())
}

fn boolean(value: &Value) -> Result<bool, &'static str> {
    value.as_bool().ok_or("write true or false, without quotes")
}

fn names(value: &Value) -> Result<Vec<String>, &'static str> {
    Ok(value.as_array().ok_or("write a list like [pods]")?.iter().filter_map(text).collect())
}
