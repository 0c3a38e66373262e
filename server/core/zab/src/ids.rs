//! Identifiers, and the clock that callers pass in.

use std::fmt;
use std::ops::Add;

pub use quorate_zxid::{Epoch, Zxid};
use serde::{Deserialize, Serialize};

macro_rules! identifier {
    ($(#[$doc:meta])* $name:ident($inner:ty), $format:literal) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
        pub struct $name(pub $inner);

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                write!(f, $format, self.0)
            }
        }

        impl fmt::Debug for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                fmt::Display::fmt(self, f)
            }
        }
    };
}

identifier!(
    /// ZooKeeper's `myid`.
    MemberId(u64), "{}"
);
identifier!(
    /// Drawn at random when a data directory is formatted. Promises are made by a disk, not by a member id.
    DiskId(u64), "{:016x}"
);
identifier!(
    /// Drawn at random when an ensemble is founded.
    EnsembleId(u64), "{:016x}"
);
identifier!(
    /// A feature level.
    Level(u8), "{}"
);
identifier!(
    /// One connection between a follower and its leader. A `Zab` never gives out the same one twice.
    StreamId(u64), "stream {}"
);
identifier!(
    /// Numbers the writes to disk, in order.
    WriteId(u64), "write {}"
);
identifier!(
    /// Milliseconds on a monotonic clock with any origin.
    Time(u64), "{} ms"
);

impl Time {
    /// Milliseconds since `earlier`, or zero if that is later.
    pub fn since(self, earlier: Self) -> u64 {
        self.0.saturating_sub(earlier.0)
    }
}

impl Add<u64> for Time {
    type Output = Self;

    fn add(self, milliseconds: u64) -> Self {
        Self(self.0.saturating_add(milliseconds))
    }
}
