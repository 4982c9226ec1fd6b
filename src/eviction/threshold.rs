//! The line below which a signal means pressure.

use std::time::Duration;

use super::Signal;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Amount {
    Absolute(u64),
    /// Of the signal's capacity, from 0 to 1. Single precision, as in the kubelet.
    Fraction(f32),
}

impl Amount {
    pub fn of(self, capacity: u64) -> u64 {
        match self {
            Self::Absolute(amount) => amount,
            Self::Fraction(fraction) => (capacity as f64 * f64::from(fraction)) as u64,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Threshold {
    pub signal: Signal,
    pub level: Amount,
    /// Zero makes the threshold hard.
    pub grace_period: Duration,
    pub minimum_reclaim: Amount,
}

impl Threshold {
    pub fn is_hard(&self) -> bool {
        self.grace_period.is_zero()
    }

    pub fn kind(&self) -> &'static str {
        if self.is_hard() { "hard" } else { "soft" }
    }
}
