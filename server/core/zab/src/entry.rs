//! What the log holds.

use std::sync::Arc;

use bytes::Bytes;
use serde::{Deserialize, Serialize};

use crate::{Configuration, Zxid};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Entry {
    pub zxid: Zxid,
    pub body: Body,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Body {
    /// The first entry of an epoch, with counter 0. Committing it commits the history before it. During a founding or a
    /// disk reassignment, a configuration takes its place.
    EpochStart,
    /// In force from the moment that it is logged.
    Configuration(Arc<Configuration>),
    /// The application's, and opaque here.
    Payload(Bytes),
}

impl Entry {
    /// About what the entry costs in memory; windows and caches are measured in this.
    pub fn memory_bytes(&self) -> usize {
        const OVERHEAD: usize = 64;
        match &self.body {
            Body::Payload(payload) => OVERHEAD + payload.len(),
            Body::EpochStart | Body::Configuration(_) => OVERHEAD,
        }
    }
}

/// What a snapshot must record beside the application's state.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Checkpoint {
    /// The last entry that the snapshot reflects.
    pub zxid: Zxid,
    /// The configuration in force at that entry; `None` before founding.
    pub configuration: Option<Arc<Configuration>>,
}
