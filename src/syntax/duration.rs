//! Durations in Go's syntax, such as `1m30s`, which is what the kubelet reads.

use std::time::Duration;

use super::quantity::split_digits;

#[derive(Debug, PartialEq, thiserror::Error)]
pub enum DurationError {
    #[error("not a duration; write it like 30s or 1m30s (units: h m s ms us ns)")]
    Malformed,
    #[error("a duration cannot be negative; write it like 30s or 1m30s")]
    Negative,
    #[error("a duration cannot exceed 292 years; write it like 30s or 1m30s")]
    TooLong,
}

pub fn parse_duration(text: &str) -> Result<Duration, DurationError> {
    let mut rest = text.strip_prefix(['+', '-']).unwrap_or(text);
    if rest == "0" {
        return Ok(Duration::ZERO);
    }
    let mut nanoseconds = 0u64;
    loop {
        let (term, after) = split_term(rest)?;
        nanoseconds = nanoseconds.saturating_add(term);
        rest = after;
        if rest.is_empty() {
            break;
        }
    }
    if text.starts_with('-') && nanoseconds > 0 {
        Err(DurationError::Negative)
    } else if nanoseconds > i64::MAX as u64 {
        Err(DurationError::TooLong)
    } else {
        Ok(Duration::from_nanos(nanoseconds))
    }
}

/// The nanoseconds in a leading number and unit, and the text after them.
fn split_term(text: &str) -> Result<(u64, &str), DurationError> {
    let (whole, rest) = split_digits(text);
    let (fraction, rest) = rest.strip_prefix('.').map_or(("", rest), split_digits);
    if whole.is_empty() && fraction.is_empty() {
        return Err(DurationError::Malformed);
    }
    let unit_end = rest.find(|c: char| c == '.' || c.is_ascii_digit()).unwrap_or(rest.len());
    let (unit, rest) = rest.split_at(unit_end);
    let unit: u64 = match unit {
        "ns" => 1,
        "us" | "\u{b5}s" | "\u{3bc}s" => 1_000,
        "ms" => 1_000_000,
        "s" => 1_000_000_000,
        "m" => 60_000_000_000,
        "h" => 3_600_000_000_000,
        _ => return Err(DurationError::Malformed),
    };
    let times_unit = |digit: u8| u64::from(digit - b'0') * unit;
    let whole = whole.bytes().fold(0u64, |n, d| n.saturating_mul(10).saturating_add(times_unit(d)));
    let fraction = fraction.bytes().rev().fold(0, |n, d| (n + times_unit(d)) / 10);
    Ok((whole.saturating_add(fraction), rest))
}
