//! The report as an operator reads it.

use std::fmt;

use super::forecast::PodVerdict;
use super::report::{Candidate, Nearest, Report, SignalState};
use crate::capping::report::{Quantity, trend};
use crate::eviction::Signal;
use crate::observe::OneLine;

const SIGNALS: [&str; 9] =
    ["SIGNAL", "AVAILABLE", "TREND", "THRESHOLD", "LEVEL", "HEADROOM", "MARGIN", "MET", "SOURCE"];
const PODS: [&str; 6] = ["RANK", "POD", "MEMORY", "DISK", "VERDICT", "WHY"];

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let seen_by =
            if self.source == "agent" { "the running agent" } else { "this command alone" };
        let dry_run = if self.dry_run { ", in a dry run" } else { "" };
        let node = OneLine(self.node.as_deref().unwrap_or("unknown"));
        writeln!(f, "Node: {node}, as seen by {seen_by}{dry_run}")?;
        if let Some(taint) = &self.taint {
            write!(f, "{taint}")?;
        }
        if let Some(settings) = &self.settings {
            let cap = settings.max_pod_grace_period_seconds;
            writeln!(f, "Settings: from {}, with a cap of {cap} s", settings.source)?;
            let exclusions =
                if self.exclusions.is_empty() { "none".into() } else { self.exclusions.join("  ") };
            writeln!(f, "Exclusions: {}", OneLine(&exclusions))?;
            self.nearest
                .iter()
                .try_for_each(|nearest| writeln!(f, "Nearest to short: {nearest}"))?;
            writeln!(f)?;
            columns(f, SIGNALS, self.signals.iter().flat_map(signal_rows))?;
            match (&self.ranked_by, self.candidates.is_empty()) {
                (Some(signal), false) => {
                    writeln!(
                        f,
                        "\nTerminating pods, ranked among {} by {signal}:",
                        self.ranking.len()
                    )?;
                    columns(f, PODS, self.candidates.iter().map(pod_row))?;
                    writeln!(f, "\nWhat holds them:")?;
                    self.candidates.iter().try_for_each(|pod| write_holders(f, pod))?;
                }
                _ => writeln!(f, "\nNo pod is known to be terminating.")?,
            }
        }
        if !self.warnings.is_empty() {
            writeln!(f, "\nWarnings:")?;
        }
        self.warnings.iter().try_for_each(|warning| writeln!(f, "- {}", OneLine(warning)))
    }
}

impl fmt::Display for Nearest {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { signal, kind, headroom, seconds_to_go } = self;
        if *headroom == 0 {
            return write!(f, "{signal}, which has reached its {kind} threshold");
        }
        let headroom = signal_named(signal)
            .map_or(headroom.to_string(), |it| Quantity::of(it, *headroom).to_string());
        write!(f, "{signal}, {headroom} above its {kind} threshold, ")?;
        match seconds_to_go {
            Some(seconds) => write!(f, "with {seconds} s to go"),
            None => f.write_str("with over an hour to go"),
        }
    }
}

fn write_holders(f: &mut fmt::Formatter<'_>, pod: &Candidate) -> fmt::Result {
    let Candidate {
        namespace, name, terminating_for_seconds: age, grace_left_seconds: left, ..
    } = pod;
    writeln!(
        f,
        "{}/{}: terminating for {age} s, with {left} s of its grace period left",
        OneLine(namespace),
        OneLine(name)
    )?;
    pod.holders.iter().try_for_each(|it| writeln!(f, "  - {}. {}", OneLine(&it.detail), it.advice))
}

fn signal_named(name: &str) -> Option<Signal> {
    Signal::ALL.into_iter().find(|signal| signal.name() == name)
}

fn signal_rows(state: &SignalState) -> Vec<[String; 9]> {
    let signal = signal_named(&state.name);
    let amount = |amount: Option<i128>| match signal.zip(amount) {
        Some((signal, amount)) => Quantity::of(signal, amount).to_string(),
        None => "unknown".to_owned(),
    };
    let (name, available) = (state.name.clone(), amount(state.available.map(Into::into)));
    let trend = signal.zip(state.fall_per_second).map_or("-".into(), |(it, fall)| trend(it, fall));
    if state.thresholds.is_empty() {
        return vec![
            [&*name, &available, &trend, "none", "-", "-", "-", "-", "-"].map(String::from),
        ];
    }
    let rows = state.thresholds.iter().map(|threshold| {
        let kind = match threshold.grace_period_seconds {
            0.0 => threshold.kind.clone(),
            seconds => format!("{}, {seconds} s", threshold.kind),
        };
        let level = amount(threshold.level.map(Into::into));
        let headroom = amount(threshold.headroom.map(Into::into));
        let met = if threshold.met { "YES" } else { "no" }.to_owned();
        let (margin, source) = (amount(threshold.margin.map(Into::into)), &threshold.source);
        [&name, &available, &trend, &kind, &level, &headroom, &margin, &met, source]
            .map(String::clone)
    });
    rows.collect()
}

fn pod_row(pod: &Candidate) -> [String; 6] {
    let bytes =
        |amount: Option<u64>| amount.map_or("unknown".into(), |it| Quantity::bytes(it).to_string());
    let seconds = pod.deadline_in_seconds.unwrap_or_default();
    let verdict = match pod.verdict {
        PodVerdict::Capped | PodVerdict::WillBeCapped if pod.dry_run => {
            format!("would be capped, to end in {seconds} s")
        }
        PodVerdict::Capped => format!("capped, ends in {seconds} s"),
        PodVerdict::WillBeCapped => format!("will be capped, to end in {seconds} s"),
        PodVerdict::Spared => "spared".into(),
        PodVerdict::Exempt => "exempt".into(),
        PodVerdict::Exited => "exited".into(),
    };
    let rank = pod.rank.map_or("-".into(), |rank| rank.to_string());
    let name = format!("{}/{}", pod.namespace, pod.name);
    let memory = match pod.outside_memory_bytes {
        None | Some(0) => bytes(pod.memory_bytes),
        outside => format!("{} + {} outside", bytes(pod.memory_bytes), bytes(outside)),
    };
    [rank, name, memory, bytes(pod.disk_bytes), verdict, pod.reason.clone()]
}

fn columns<const N: usize>(
    f: &mut fmt::Formatter<'_>,
    heading: [&str; N],
    rows: impl Iterator<Item = [String; N]>,
) -> fmt::Result {
    let rows = rows.map(|row| row.map(|cell| OneLine(&cell).to_string()));
    let rows: Vec<_> = std::iter::once(heading.map(String::from)).chain(rows).collect();
    let widths: [usize; N] = std::array::from_fn(|column| {
        rows.iter().map(|row| row[column].chars().count()).max().unwrap_or_default()
    });
    for row in &rows {
        let cells = row.iter().zip(widths).map(|(cell, width)| format!("{cell:width$}  "));
        writeln!(f, "{}", cells.collect::<String>().trim_end())?;
    }
    Ok(())
}
