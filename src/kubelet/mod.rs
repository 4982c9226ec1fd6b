//! The node's kubelet: its eviction settings with the agent's flags laid over them, and what differs
//! by its version.
//!
//! Each source becomes a [`config::Config`], whose values are still text. Only the merged result
//! is checked, as in the kubelet, where a later layer may replace a wrong value.

mod config;
mod configz;
mod discovery;
mod document;
mod embedded;
mod files;
mod flags;
mod loader;
mod process;
mod syntax;
#[cfg(test)]
mod tests;
mod thresholds;
mod version;

use std::fmt;
use std::path::PathBuf;

pub use config::Origin;
pub use flags::Flags;
pub use loader::Loader;
pub use version::{Behaviour, FeatureGates, KubeletVersion};

use crate::eviction::Threshold;

#[derive(Clone, Debug, PartialEq)]
pub struct Settings {
    /// Each with where its level came from, by signal and hard before soft. There is none for
    /// containerfs, which takes those of the filesystem it shares.
    pub thresholds: Vec<(Threshold, Origin)>,
    /// The cap, in seconds. Negative means that soft thresholds cap nothing.
    pub max_pod_grace_period: i64,
    /// The kubelet's `localStorageCapacityIsolation`.
    pub enforces_storage_limits: bool,
    pub feature_gates: FeatureGates,
    pub source: Source,
    /// The latest reload failed, and these are the last good settings.
    pub stale: bool,
    pub warnings: Vec<String>,
    /// Host paths, where the kubelet's settings name them.
    pub kubelet_root_dir: Option<PathBuf>,
    pub pod_logs_dir: Option<PathBuf>,
}

/// Where the kubelet's settings were found.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Source {
    Configz,
    /// The running kubelet's flags and the files that they name.
    CommandLine,
    /// `--kubelet-config` or `--kubelet-config-dir`.
    File,
    GuessedFile,
    None,
}

impl Source {
    pub const ALL: [Self; 5] =
        [Self::Configz, Self::CommandLine, Self::File, Self::GuessedFile, Self::None];

    pub fn name(self) -> &'static str {
        match self {
            Self::Configz => "configz",
            Self::CommandLine => "command-line",
            Self::File => "file",
            Self::GuessedFile => "guessed-file",
            Self::None => "none",
        }
    }

    /// Whether the source shows everything, so that what it leaves out has the kubelet's default.
    fn is_complete(self) -> bool {
        !matches!(self, Self::GuessedFile | Self::None)
    }
}

impl fmt::Display for Source {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[error("{place}: {cause}")]
pub struct Error {
    /// The flag, or the file and field.
    place: String,
    cause: String,
}

impl Error {
    fn new(place: impl fmt::Display, cause: impl fmt::Display) -> Self {
        Self { place: place.to_string(), cause: cause.to_string() }
    }
}

/// Outside text as a message shows it: escaped, and cut short if it is long.
fn quoted(text: &str) -> String {
    match text.char_indices().nth(60) {
        Some((end, _)) => format!("{:?}...", &text[..end]),
        None => format!("{text:?}"),
    }
}
