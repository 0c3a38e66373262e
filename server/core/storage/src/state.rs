//! The state file: one atomic record of this disk's identity, its epochs, and which files are current.

use std::sync::Arc;

use quorate_zab::{Configuration, Epochs, FileEdit, Identity, Level, MemberId, Membership, or_default};
use serde::{Deserialize, Serialize};

use crate::Result;
use crate::layout::{Generation, Layout, SECTOR_BYTES};
use crate::record::Record;

pub(crate) const NAME: &str = "state";

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct State {
    pub identity: Identity,
    pub epochs: Epochs,
    /// The founded configuration that was logged last. It survives damage to the log, and tells a corrupt member its
    /// ensemble and whether it has peers.
    pub configuration: Option<Arc<Configuration>>,
    pub generation: Generation,
    /// The log reaches at least this segment. Without this, losing the newest segment would go unnoticed.
    pub newest_segment: u64,
    /// The generation began with a snapshot, so its log alone is never the whole history.
    pub based_on_snapshot: bool,
    /// Quarantined generations, which are kept for a person to inspect.
    pub quarantined: Vec<Generation>,
    #[serde(deserialize_with = "or_default")]
    pub extension: Extension,
    /// The file that this was read from is not the one that it was saved in.
    #[serde(skip)]
    pub is_copy: bool,
}

/// Fields that the first release does not read, and drops when it saves.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Extension {
    /// Of the state file itself.
    pub fingerprint: Option<u64>,
    /// How many times the store was opened by a release that writes a sync mark.
    pub open_count: u64,
    /// The highest feature level that was logged.
    pub level: Option<Level>,
    /// [`Identity::lost_data`]
    pub lost_data: bool,
    pub start: Option<StartRecord>,
}

/// What a member was started with, so that its next start can tell what changed.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct StartRecord {
    pub member: MemberId,
    /// The membership in its `zoo.cfg`.
    pub file: Arc<Membership>,
    pub edit: Option<FileEdit>,
}

impl Record for State {
    const MAGIC: &[u8; 8] = b"QUORSTAT";

    fn level(&self) -> Level {
        self.extension.level.unwrap_or(Level::FIRST)
    }
}

impl State {
    /// Records a configuration if it is founded, and returns whether it is.
    pub fn record_configuration(&mut self, configuration: Option<&Arc<Configuration>>) -> bool {
        self.extension.level = self.extension.level.max(configuration.map(|configuration| configuration.level));
        let founded = configuration.filter(|configuration| configuration.founded);
        if founded.is_some() {
            self.configuration = founded.cloned();
            self.extension.lost_data = false;
        }
        founded.is_some()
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
