//! The agent's own flags for thresholds and for finding the kubelet's.

use std::net::IpAddr;
use std::path::PathBuf;

use http::Uri;

use super::config::{Config, Origin};
use super::quoted;
use super::syntax::{self, Pairs, Table};
use crate::syntax::parse_quantity;

#[derive(Clone, Debug, clap::Args)]
#[group(id = "settings")]
#[command(next_help_heading = "Thresholds (the kubelet's own, unless set here)")]
pub struct Flags {
    /// Levels below which a terminating pod is ended at once, like
    /// 'memory.available<200Mi,nodefs.available<10%'
    ///
    /// Replaces all of the kubelet's hard thresholds; an empty value leaves none. The signals are
    /// memory.available, allocatableMemory.available, nodefs.available, nodefs.inodesFree,
    /// imagefs.available, imagefs.inodesFree and pid.available.
    #[arg(long, env = "GRACECAP_EVICTION_HARD", value_name = "SIGNAL<LEVEL,...")]
    #[arg(value_parser = levels)]
    eviction_hard: Vec<Pairs>,

    /// Levels below which a terminating pod's grace period is capped, like 'memory.available<1Gi'
    ///
    /// Replaces all of the kubelet's soft thresholds. Each needs a soft grace period.
    #[arg(long, env = "GRACECAP_EVICTION_SOFT", value_name = "SIGNAL<LEVEL,...")]
    #[arg(value_parser = levels)]
    eviction_soft: Vec<Pairs>,

    /// How long a soft threshold must be met before it counts, like 'memory.available=1m30s'
    ///
    /// A signal that is not named keeps the kubelet's period.
    #[arg(long, env = "GRACECAP_EVICTION_SOFT_GRACE_PERIOD", value_name = "SIGNAL=DURATION,...")]
    #[arg(value_parser = periods)]
    eviction_soft_grace_period: Vec<Pairs>,

    /// How far above its threshold a signal must recover, like 'nodefs.available=1Gi'
    #[arg(long, env = "GRACECAP_EVICTION_MINIMUM_RECLAIM", value_name = "SIGNAL=AMOUNT,...")]
    #[arg(value_parser = reclaims)]
    eviction_minimum_reclaim: Vec<Pairs>,

    /// The cap: the seconds that a terminating pod gets under a soft threshold
    ///
    /// 0 ends it at once. With a negative value, soft thresholds cap nothing.
    #[arg(long, env = "GRACECAP_EVICTION_MAX_POD_GRACE_PERIOD", value_name = "SECONDS")]
    #[arg(value_parser = syntax::parse_seconds, allow_negative_numbers = true)]
    pub(super) eviction_max_pod_grace_period: Option<i32>,

    /// A hard threshold on the kernel's MemAvailable; 0 turns it off [default: 100Mi]
    ///
    /// The kubelet's memory.available leaves out kernel memory, so it can miss a coming OOM kill.
    #[arg(long, env = "GRACECAP_MIN_MEM_AVAILABLE", value_name = "QUANTITY")]
    #[arg(value_parser = parse_quantity)]
    pub(super) min_mem_available: Option<u64>,

    /// The kubelet's config file (YAML or JSON), to use in place of what the agent would find
    ///
    /// It is looked for under --host-root, then as given. By default the agent asks the kubelet's
    /// /configz, and failing that reads the kubelet's command line and the files it names.
    #[arg(long, env = "GRACECAP_KUBELET_CONFIG", value_name = "FILE")]
    pub(super) kubelet_config: Option<PathBuf>,

    /// The kubelet's directory of *.conf drop-ins, merged over --kubelet-config
    #[arg(long, env = "GRACECAP_KUBELET_CONFIG_DIR", value_name = "DIR")]
    pub(super) kubelet_config_dir: Option<PathBuf>,

    /// Where to ask for /configz, like https://10.0.0.5:10250 [default: the Node's address]
    ///
    /// The certificate must come from the cluster's CA or be the host's own kubelet.crt. Plain
    /// http:// works for a loopback address only, and is sent no credentials.
    #[arg(long, env = "GRACECAP_KUBELET_URL", value_name = "URL", value_parser = kubelet_url)]
    pub(super) kubelet_url: Option<Uri>,
}

impl Flags {
    pub(super) fn names_files(&self) -> bool {
        self.kubelet_config.is_some() || self.kubelet_config_dir.is_some()
    }

    pub(super) fn apply_to(&self, config: &mut Config) {
        for (table, lists) in [
            (Table::Hard, &self.eviction_hard),
            (Table::Soft, &self.eviction_soft),
            (Table::GracePeriod, &self.eviction_soft_grace_period),
            (Table::MinimumReclaim, &self.eviction_minimum_reclaim),
        ] {
            // Replacing every period could leave one of the kubelet's soft thresholds without.
            if !lists.is_empty() && table != Table::GracePeriod {
                config.tables.remove(&table);
            }
            config.extend(table, lists.concat(), &Origin::Flag(table));
        }
        if let Some(cap) = self.eviction_max_pod_grace_period {
            config.max_pod_grace_period = cap;
        }
    }
}

fn levels(list: &str) -> Result<Pairs, String> {
    checked(Table::Hard.split(list)?, syntax::parse_level)
}

fn periods(list: &str) -> Result<Pairs, String> {
    checked(Table::GracePeriod.split(list)?, syntax::parse_grace_period)
}

fn reclaims(list: &str) -> Result<Pairs, String> {
    checked(Table::MinimumReclaim.split(list)?, syntax::parse_minimum_reclaim)
}

fn checked<T>(pairs: Pairs, parse: fn(&str) -> Result<T, String>) -> Result<Pairs, String> {
    for (name, text) in &pairs {
        let signal = syntax::parse_signal(name)?;
        parse(text).map_err(|cause| format!("{signal} is {}: {cause}", quoted(text)))?;
    }
    Ok(pairs)
}

fn kubelet_url(text: &str) -> Result<Uri, &'static str> {
    const FORM: &str = "write it like https://10.0.0.5:10250";
    let base = text.trim_end_matches('/').trim_end_matches("/configz");
    let url: Uri = base.parse().map_err(|_| FORM)?;
    let host = url.host().ok_or(FORM)?.trim_matches(['[', ']']);
    let is_loopback = host == "localhost" || host.parse().is_ok_and(|ip: IpAddr| ip.is_loopback());
    match url.scheme_str() {
        Some("https") => Ok(url),
        Some("http") if is_loopback => Ok(url),
        Some("http") => Err("http:// is for loopback only; write it like https://10.0.0.5:10250"),
        _ => Err(FORM),
    }
}
