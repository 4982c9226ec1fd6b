//! Checks a merged configuration and turns it into thresholds.

use std::collections::BTreeMap;
use std::time::Duration;

use super::config::{Config, Origin};
use super::syntax::{Table, parse_grace_period, parse_level, parse_minimum_reclaim, parse_signal};
use super::{Error, Flags, Settings, Source, quoted};
use crate::eviction::{Amount, Filesystem, Signal, Threshold};

const DEFAULT_MIN_MEM_AVAILABLE: u64 = 100 << 20;
/// A level under this many bytes has most likely lost its unit, or has `m` (thousandths) for `Mi`.
const SMALLEST_LIKELY_LEVEL: u64 = 1 << 20;

/// The settings in force, given what the kubelet has and the agent's own flags.
pub fn resolve(mut config: Config, source: Source, flags: &Flags) -> Result<Settings, Error> {
    let kubelets_cap = config.max_pod_grace_period;
    // The kubelet's manual says that a pod then keeps its own period, but its code gives it 1 s.
    config.max_pod_grace_period = kubelets_cap.max(0);
    flags.apply_to(&mut config);
    let mut warnings = std::mem::take(&mut config.warnings);
    let mut thresholds = kubelet_thresholds(&config, &mut warnings)?;
    let (level, origin) = match flags.min_mem_available {
        Some(level) => (level, Origin::MinMemAvailableFlag),
        None => (DEFAULT_MIN_MEM_AVAILABLE, Origin::AgentDefault),
    };
    if level > 0 {
        let threshold = Threshold {
            signal: Signal::MemAvailable,
            level: Amount::Absolute(level),
            grace_period: Duration::ZERO,
            minimum_reclaim: Amount::Absolute(0),
        };
        thresholds.push((threshold, origin));
    }
    warnings.extend(thresholds.iter().filter_map(|(it, origin)| few_bytes_warning(it, origin)));
    let enforced = config.enforced_allocatable.as_ref();
    if enforced.map_or(source.is_complete(), |list| list.iter().any(|it| it == "pods")) {
        thresholds.extend(allocatable_copies(&thresholds));
    }
    thresholds.sort_by_key(|(threshold, _)| (threshold.signal, threshold.grace_period));

    thresholds.retain(|(Threshold { signal, .. }, origin)| {
        let derived = matches!(
            signal,
            Signal::Bytes(Filesystem::Container) | Signal::Inodes(Filesystem::Container)
        );
        if derived {
            warnings.push(format!(
                "{signal} ({origin}) is ignored, as in the kubelet: containerfs takes the \
                 thresholds of the filesystem that it shares"
            ));
        }
        !derived
    });
    if config.max_pod_grace_period < 0 {
        warnings.push(format!(
            "evictionMaxPodGracePeriod is {}: soft thresholds cap nothing while it is negative",
            config.max_pod_grace_period
        ));
    } else if kubelets_cap < 0 && flags.eviction_max_pod_grace_period.is_none() {
        warnings.push(format!(
            "the kubelet's evictionMaxPodGracePeriod is {kubelets_cap}, with which it evicts at \
             once under a soft threshold, so the cap is 0"
        ));
    }
    warnings.extend(source_warning(source).map(String::from));
    Ok(Settings {
        thresholds,
        max_pod_grace_period: config.max_pod_grace_period.into(),
        enforces_storage_limits: config.enforces_storage_limits.unwrap_or(source.is_complete()),
        feature_gates: config.feature_gates,
        source,
        stale: false,
        warnings,
        kubelet_root_dir: None,
        pod_logs_dir: config.pod_logs_dir,
    })
}

fn few_bytes_warning(
    Threshold { signal, level, .. }: &Threshold,
    origin: &Origin,
) -> Option<String> {
    let Amount::Absolute(bytes) = *level else { return None };
    let unit = if bytes == 1 { "byte" } else { "bytes" };
    (signal.resource().is_sized() && bytes < SMALLEST_LIKELY_LEVEL).then(|| {
        format!(
            "the threshold on {signal} ({origin}) is only {bytes} {unit}, which is too late to \
             help; check its unit: 100Mi is mebibytes, 100m is a tenth of a byte, and 10 is not 10%"
        )
    })
}

fn source_warning(source: Source) -> Option<&'static str> {
    match source {
        Source::GuessedFile => Some(
            "the kubelet's config file was guessed, so its defaults and flags are unknown and do \
             not apply; name the file with --kubelet-config",
        ),
        Source::None => Some(
            "no kubelet settings were found, so only --min-mem-available and the agent's own \
             --eviction-* flags apply; mount the folder of the kubelet's settings, and if that is \
             not enough, name its file with --kubelet-config",
        ),
        Source::Configz | Source::CommandLine | Source::File => None,
    }
}

fn kubelet_thresholds(
    config: &Config,
    warnings: &mut Vec<String>,
) -> Result<Vec<(Threshold, Origin)>, Error> {
    let periods = parse_table(config, Table::GracePeriod, parse_grace_period)?;
    let reclaims = parse_table(config, Table::MinimumReclaim, parse_minimum_reclaim)?;
    let mut thresholds = Vec::new();
    for table in [Table::Hard, Table::Soft] {
        for (signal, (level, origin)) in parse_table(config, table, parse_level)? {
            let Some(level) = level else { continue };
            let grace_period = match (table, periods.get(&signal)) {
                (Table::Soft, Some((period, _))) => *period,
                // Each node's kubelet may or may not have the period, so no chart can check this.
                (Table::Soft, None) if matches!(origin, Origin::Flag(_)) => {
                    warnings.push(format!("ignoring {}", no_period(signal, origin)));
                    continue;
                }
                (Table::Soft, None) => return Err(no_period(signal, origin)),
                _ => Duration::ZERO,
            };
            let minimum_reclaim = reclaims.get(&signal).map_or(Amount::Absolute(0), |r| r.0);
            let threshold = Threshold { signal, level, grace_period, minimum_reclaim };
            thresholds.push((threshold, origin.clone()));
        }
    }
    Ok(thresholds)
}

fn parse_table<T>(
    config: &Config,
    table: Table,
    parse: fn(&str) -> Result<T, String>,
) -> Result<BTreeMap<Signal, (T, &Origin)>, Error> {
    let mut parsed = BTreeMap::new();
    for (name, (text, origin)) in config.tables.get(&table).into_iter().flatten() {
        let wrong = |cause| Error::new(origin.place(table.field()), cause);
        let signal = match parse_signal(name) {
            // The kubelet runs with it, so it is a signal of a release newer than the agent.
            Err(_) if *origin == Origin::Configz => continue,
            signal => signal.map_err(wrong)?,
        };
        let value =
            parse(text).map_err(|cause| wrong(format!("{signal} is {}: {cause}", quoted(text))))?;
        parsed.insert(signal, (value, origin));
    }
    Ok(parsed)
}

fn no_period(signal: Signal, origin: &Origin) -> Error {
    let remedy = match origin {
        Origin::Flag(_) | Origin::KubeletFlag(_) => {
            format!("{}={signal}=1m30s", Table::GracePeriod.flag())
        }
        _ => format!("{}: {{{signal}: 1m30s}}", Table::GracePeriod.field()),
    };
    let cause = format!("{signal} has no grace period; add one like {remedy}");
    Error::new(origin.place(Table::Soft.field()), cause)
}

/// The kubelet holds all pods together to the node's hard memory threshold too.
fn allocatable_copies(thresholds: &[(Threshold, Origin)]) -> Vec<(Threshold, Origin)> {
    thresholds
        .iter()
        .filter(|(threshold, _)| threshold.signal == Signal::Memory && threshold.is_hard())
        .map(|(threshold, origin)| {
            (Threshold { signal: Signal::AllocatableMemory, ..*threshold }, origin.clone())
        })
        .collect()
}
