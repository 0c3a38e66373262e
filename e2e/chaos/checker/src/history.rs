//! What the clients of a chaos run record: one JSON line for each operation.

use serde::Deserialize;

#[derive(Clone, Debug, Deserialize)]
pub struct Record {
    pub register: u32,
    /// On one monotonic clock that all clients share.
    pub called_ns: i64,
    pub returned_ns: i64,
    #[serde(flatten)]
    pub outcome: Outcome,
}

/// `expected` is the version on which a write is conditional.
#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(tag = "kind", rename_all = "lowercase")]
pub enum Outcome {
    /// `sync`, then `getData`.
    Read { value: u64, version: u32 },
    /// An acknowledged `setData`.
    Written { value: u64, expected: Option<u32>, version: u32 },
    /// A `setData` that failed with BadVersion.
    Refused { expected: u32 },
    /// A `setData` whose connection was lost. It takes effect at any later time, or never.
    Unanswered { value: u64, expected: Option<u32> },
}
