//! The state file: one atomic record of who this disk is, what it promised, and which files count.

use std::sync::Arc;

use quorate_zab::{Configuration, Edit, Epochs, Identity, Level, MemberId, Membership, or_default};
use serde::{Deserialize, Serialize};

use crate::Result;
use crate::layout::{Generation, Layout, SECTOR_BYTES};
use crate::record::Record;

pub(crate) const NAME: &str = "state";

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct State {
    pub identity: Identity,
    pub epochs: Epochs,
    /// The sealed configuration that was logged last. It outlives damage to the log, and tells a corrupt member its
    /// ensemble and whether it has peers.
    pub configuration: Option<Arc<Configuration>>,
    pub generation: Generation,
    /// The log reaches at least this segment. Without this, losing the newest segment would go unnoticed.
    pub head: u64,
    /// The generation began with a snapshot, so its log alone is never the whole history.
    pub based_on_snapshot: bool,
    /// Generations that are kept for a person to look at.
    pub set_aside: Vec<Generation>,
    #[serde(deserialize_with = "or_default")]
    pub extension: Extension,
    /// The file that this was read from is not the one that it was saved in.
    #[serde(skip)]
    pub is_copy: bool,
}

/// The first release reads no further than this, and drops it when it saves.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Extension {
    /// Of the state file itself.
    pub fingerprint: Option<u64>,
    /// Counts the openings that left a mark.
    pub opening: u64,
    /// The highest that was logged.
    pub level: Option<Level>,
    /// [`Identity::lost_data`]
    pub lost_data: bool,
    pub start: Option<Start>,
}

/// What a member was started with.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Start {
    pub member: MemberId,
    /// The membership in its `zoo.cfg`.
    pub file: Arc<Membership>,
    pub edit: Option<Edit>,
}

impl Record for State {
    const MAGIC: &[u8; 8] = b"QUORSTAT";

    fn level(&self) -> Level {
        self.extension.level.unwrap_or(Level::FIRST)
    }
}

impl State {
    /// Remembers a configuration if it is sealed, and returns whether it is.
    pub fn note(&mut self, configuration: Option<&Arc<Configuration>>) -> bool {
        self.extension.level = self.extension.level.max(configuration.map(|configuration| configuration.level));
        let sealed = configuration.filter(|configuration| configuration.sealed);
        if sealed.is_some() {
            self.configuration = sealed.cloned();
            self.extension.lost_data = false;
        }
        sealed.is_some()
    }

    pub fn load(layout: &Layout) -> Result<Option<Self>> {
        let file = match layout.open(layout.data.join(NAME)) {
            Err(error) if error.is_not_found() => return Ok(None),
            outcome => outcome?,
        };
        let (state, _) = match Self::read(&file, 0) {
            Err(error) if error.is_corruption() => Self::read(&file, file.size()? / 2),
            outcome => outcome,
        }?;
        let is_copy = match state.extension.fingerprint {
            Some(saved) => saved != file.fingerprint()?,
            None => file.is_backdated()?,
        };
        Ok(Some(Self { is_copy, ..state }))
    }

    /// The file holds the record twice, since repairing anything else starts from it.
    pub fn save(&mut self, layout: &Layout) -> Result<()> {
        let contents = |fingerprint| {
            self.extension.fingerprint = Some(fingerprint);
            let mut copy = self.encode();
            copy.resize(copy.len().next_multiple_of(SECTOR_BYTES), 0);
            copy.repeat(2)
        };
        layout.write_atomically(layout.data.join(NAME), contents).map(drop)
    }
}
