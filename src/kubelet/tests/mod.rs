//! Tests of the settings, on fixture hosts.

mod configz;
mod distributions;
mod flags;
mod host;
mod kubelet_syntax;
mod process;
mod properties;
mod reload;
mod saved_files;
