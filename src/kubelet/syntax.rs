//! The kubelet's four per-signal settings, and what may be written in each.

use std::time::Duration;

use super::quoted;
use crate::eviction::{Amount, Signal};
use crate::syntax::{parse_duration, parse_quantity};

/// Signal names and their values, not yet checked.
pub type Pairs = Vec<(String, String)>;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Table {
    Hard,
    Soft,
    GracePeriod,
    MinimumReclaim,
}

impl Table {
    pub const ALL: [Self; 4] = [Self::Hard, Self::Soft, Self::GracePeriod, Self::MinimumReclaim];

    pub fn field(self) -> &'static str {
        match self {
            Self::Hard => "evictionHard",
            Self::Soft => "evictionSoft",
            Self::GracePeriod => "evictionSoftGracePeriod",
            Self::MinimumReclaim => "evictionMinimumReclaim",
        }
    }

    pub fn flag(self) -> &'static str {
        match self {
            Self::Hard => "--eviction-hard",
            Self::Soft => "--eviction-soft",
            Self::GracePeriod => "--eviction-soft-grace-period",
            Self::MinimumReclaim => "--eviction-minimum-reclaim",
        }
    }

    pub fn example_value(self) -> &'static str {
        if self == Self::GracePeriod { "1m30s" } else { "500Mi" }
    }

    /// Splits a flag's value, such as `memory.available<1Gi,nodefs.available<10%`.
    pub fn split(self, list: &str) -> Result<Pairs, String> {
        let separator = if matches!(self, Self::Hard | Self::Soft) { '<' } else { '=' };
        let pair = |item: &str| match item.split_once(separator) {
            Some((signal, value)) => Ok((signal.trim().to_owned(), value.trim().to_owned())),
            None => Err(format!(
                "{} has no '{separator}'; write it like 'memory.available{separator}{}'",
                quoted(item),
                self.example_value()
            )),
        };
        list.split(',').filter(|item| !item.is_empty()).map(pair).collect()
    }
}

pub fn parse_signal(name: &str) -> Result<Signal, String> {
    let signals = || Signal::ALL.into_iter().filter(|signal| *signal != Signal::MemAvailable);
    signals().find(|signal| signal.name() == name).ok_or_else(|| {
        let names: Vec<_> = signals().map(Signal::name).collect();
        format!("unknown signal {}; use one of {}", quoted(name), names.join(", "))
    })
}

/// A threshold's level, or `None` for the two spellings that turn it off.
pub fn parse_level(text: &str) -> Result<Option<Amount>, String> {
    if text == "0%" || text == "100%" {
        return Ok(None);
    }
    match parse_amount(text)? {
        Amount::Absolute(0) => Err("a threshold must be above zero; 0% turns it off".into()),
        Amount::Fraction(fraction) if !(0.0..=1.0).contains(&fraction) => {
            Err("a percentage must be from 0% to 100%".into())
        }
        level => Ok(Some(level)),
    }
}

pub fn parse_minimum_reclaim(text: &str) -> Result<Amount, String> {
    match parse_amount(text)? {
        Amount::Fraction(fraction) if fraction <= 0.0 => {
            Err("a percentage must be above 0%; write 0 to reclaim nothing more".into())
        }
        amount => Ok(amount),
    }
}

pub fn parse_grace_period(text: &str) -> Result<Duration, String> {
    parse_duration(text).map_err(|error| error.to_string())
}

fn parse_amount(text: &str) -> Result<Amount, String> {
    if !text.ends_with('%') {
        return parse_quantity(text).map(Amount::Absolute).map_err(|error| error.to_string());
    }
    match text.trim_end_matches('%').parse::<f32>() {
        Ok(percent) if percent.is_finite() => Ok(Amount::Fraction(percent / 100.0)),
        _ => Err("not a percentage; write it like 10% or 7.5%".into()),
    }
}

/// The cap as a flag gives it. Go reads a leading `0` as octal, and `0x`, `0o` and `0b` too.
pub fn parse_seconds(text: &str) -> Result<i32, String> {
    let unsigned = text.strip_prefix(['+', '-']).unwrap_or(text);
    let sign = &text[..text.len() - unsigned.len()];
    let (radix, digits) = match unsigned.as_bytes() {
        [b'0', b'x' | b'X', ..] => (16, &unsigned[2..]),
        [b'0', b'o' | b'O', ..] => (8, &unsigned[2..]),
        [b'0', b'b' | b'B', ..] => (2, &unsigned[2..]),
        [b'0', ..] => (8, unsigned),
        _ => (10, unsigned),
    };
    match i32::from_str_radix(&format!("{sign}{digits}"), radix) {
        Ok(seconds) if !digits.starts_with(['+', '-']) => Ok(seconds),
        _ => Err("not a whole number of seconds; write it like 30, with no unit".into()),
    }
}
