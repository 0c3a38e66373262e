//! Virtual time.

use std::fmt;
use std::ops::Add;

/// One millisecond, in the microseconds that all durations here are measured in.
pub const MS: u64 = 1_000;
pub const SECOND: u64 = 1_000 * MS;

/// Microseconds since the simulation began.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Instant(pub u64);

impl Add<u64> for Instant {
    type Output = Self;

    fn add(self, microseconds: u64) -> Self {
        Self(self.0 + microseconds)
    }
}

impl fmt::Display for Instant {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{}.{:03} ms", self.0 / MS, self.0 % MS)
    }
}
