//! Kubernetes quantities, such as `1.5Gi`, `500M` and `1e9`.

/// Kubernetes counts in signed 64-bit integers.
const LARGEST: u64 = i64::MAX as u64;

#[derive(Debug, PartialEq, thiserror::Error)]
pub enum QuantityError {
    #[error("not a quantity; write it like 500Mi, 1.5Gi, 500M or 1e9")]
    Malformed,
    #[error(
        "unknown unit; write it like 500Mi or 500M (units: Ki Mi Gi Ti Pi Ei, k M G T P E, or none)"
    )]
    UnknownUnit,
    #[error("a quantity cannot be negative; write it like 500Mi")]
    Negative,
}

/// Reads a quantity exactly, rounds it up to a whole number and saturates at `i64::MAX`.
pub fn parse_quantity(text: &str) -> Result<u64, QuantityError> {
    let unsigned = text.strip_prefix(['+', '-']).unwrap_or(text);
    let (whole, rest) = split_digits(unsigned);
    let (fraction, suffix) = rest.strip_prefix('.').map_or(("", rest), split_digits);
    if whole.is_empty() && fraction.is_empty() {
        return Err(QuantityError::Malformed);
    }
    let (factor, exponent) = scale(suffix)?;
    let digits = multiply(whole.bytes().chain(fraction.bytes()), factor);
    let amount = round_up(&digits, i64::from(exponent) - fraction.len() as i64);
    if text.starts_with('-') && amount > 0 { Err(QuantityError::Negative) } else { Ok(amount) }
}

pub(super) fn split_digits(text: &str) -> (&str, &str) {
    text.split_at(text.bytes().take_while(u8::is_ascii_digit).count())
}

/// What a suffix multiplies by: a factor and a power of ten.
fn scale(suffix: &str) -> Result<(u64, i32), QuantityError> {
    let position = |units: &[&str]| units.iter().position(|unit| *unit == suffix);
    if let Some(step) = position(&["", "Ki", "Mi", "Gi", "Ti", "Pi", "Ei"]) {
        return Ok((1 << (10 * step), 0));
    }
    if let Some(step) = position(&["n", "u", "m", "", "k", "M", "G", "T", "P", "E"]) {
        return Ok((1, 3 * step as i32 - 9));
    }
    match suffix.strip_prefix(['e', 'E']).and_then(|exponent| exponent.parse().ok()) {
        Some(exponent) => Ok((1, exponent)),
        None if suffix.chars().all(char::is_alphabetic) => Err(QuantityError::UnknownUnit),
        None => Err(QuantityError::Malformed),
    }
}

/// Long multiplication of ASCII digits. The product has its least significant digit first.
fn multiply(digits: impl DoubleEndedIterator<Item = u8>, factor: u64) -> Vec<u8> {
    let mut digits = digits.rev().peekable();
    let mut product = Vec::new();
    let mut carry = 0;
    while carry > 0 || digits.peek().is_some() {
        // At most 10 × 2⁶⁰, which fits.
        carry += digits.next().map_or(0, |digit| u64::from(digit - b'0') * factor);
        product.push((carry % 10) as u8);
        carry /= 10;
    }
    product
}

fn round_up(digits: &[u8], exponent: i64) -> u64 {
    let (fraction, whole) = digits.split_at((-exponent).clamp(0, digits.len() as i64) as usize);
    whole
        .iter()
        .rev()
        .fold(0u64, |sum, digit| sum.saturating_mul(10).saturating_add(u64::from(*digit)))
        .saturating_mul(10u64.saturating_pow(exponent.max(0) as u32))
        .saturating_add(u64::from(fraction.iter().any(|digit| *digit > 0)))
        .min(LARGEST)
}
