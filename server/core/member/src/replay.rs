//! Rebuilding the tree from disk, for a start or for a recovery.

use std::sync::Arc;

use bytes::Bytes;
use quorate_record::{Committed, Content, FormatError, Inconsistency, drop_sessions};
use quorate_storage::{Reader, Recovery};
use quorate_tree::{DecodeError, HashKey, Policy, Tree};
use quorate_zab::{
    Address, Body, Checkpoint, Configuration, EnsembleId, Entry, Epoch, Epochs, Identity, Level, Log, MemberId,
    QuorumServer, Role, Zxid,
};
use rand_chacha::ChaCha20Rng;
use rand_chacha::rand_core::{RngCore, SeedableRng};

use crate::Now;
use crate::divergence::Digests;
use crate::shared::Applied;

/// How far a recovery jumps the epoch. Clients may have seen epochs that the survivor never did, and would refuse it.
pub const RECOVERY_EPOCH_MARGIN: u32 = 1_000;

#[derive(Debug, thiserror::Error)]
pub enum OpenError {
    #[error(transparent)]
    Storage(#[from] quorate_storage::Error),
    #[error("the snapshot at {0} cannot be read: {1}")]
    Snapshot(Zxid, DecodeError),
    #[error("the log entry at {0} cannot be read: {1}")]
    Entry(Zxid, FormatError),
    #[error("this member holds no data of any ensemble, so there is nothing to recover from")]
    NothingToRecover,
    /// It ran standalone but was never used, as when a package starts it on installation. It is reset so that it can join.
    #[error("this member now has peers, and no client ever used it while it was standalone")]
    Unused,
    #[error(
        "{0}; no other voter is known to have those writes, so nothing was changed: restore a copy or a backup, or give \
         them up with `quorate recover --config` on this member's zoo.cfg"
    )]
    LostTail(quorate_storage::Error),
}

impl OpenError {
    /// Whether quarantining the data, and fetching it from the peers, would help.
    pub fn is_corruption(&self) -> bool {
        matches!(self, Self::Storage(error) if error.is_corruption())
    }
}

/// How much has been applied since the last snapshot.
#[derive(Clone, Copy, Default)]
pub(crate) struct LogGrowth {
    pub entries: u64,
    pub bytes: u64,
}

impl LogGrowth {
    pub fn add(&mut self, entry: &Entry) {
        self.entries += 1;
        self.bytes += entry.memory_bytes() as u64;
    }
}

pub(crate) struct Replay {
    pub applied: Applied,
    /// Still holds the entries that are not known to be committed.
    pub log: Log,
    pub digests: Digests,
    pub growth: LogGrowth,
    /// Whether it holds anything but configurations and epoch-start entries.
    pub is_used: bool,
    /// The first entry that did not fit.
    pub inconsistency: Option<Inconsistency>,
}

impl Replay {
    pub fn run(reader: &mut Reader, policy: Policy, random: &mut ChaCha20Rng) -> Result<Self, OpenError> {
        let mut key = HashKey::default();
        random.fill_bytes(&mut key);
        let (tree, checkpoint) = match reader.snapshot()? {
            Some(snapshot) => {
                let checkpoint = snapshot.checkpoint.clone();
                let tree = Tree::decode(snapshot, policy, key);
                (tree.map_err(|error| OpenError::Snapshot(checkpoint.zxid, error))?, checkpoint)
            }
            None => (Tree::new(policy, key), Checkpoint::default()),
        };
        let mut digests = Digests::default();
        digests.record(checkpoint.zxid, tree.digest());
        let level = checkpoint.configuration.as_ref().map_or(Level::FIRST, |configuration| configuration.level);
        let applied = Applied { tree, zxid: checkpoint.zxid, level };
        let is_used = checkpoint.zxid > Zxid::ZERO;
        let mut replay = Self {
            applied,
            log: Log::new(checkpoint),
            digests,
            growth: LogGrowth::default(),
            is_used,
            inconsistency: None,
        };
        while let Some(batch) = reader.next_batch()? {
            replay.is_used |= batch.entries.iter().any(|entry| matches!(entry.body, Body::Payload(_)));
            batch.entries.into_iter().for_each(|entry| replay.log.append(entry));
            replay.apply_through(batch.committed)?;
        }
        Ok(replay)
    }

    fn apply_through(&mut self, committed: Zxid) -> Result<(), OpenError> {
        self.log.commit(committed);
        while let Some(entry) = self.log.next_committed() {
            let tree = &mut self.applied.tree;
            let decoded = Committed::decode(&entry).map_err(|error| OpenError::Entry(entry.zxid, error))?;
            self.inconsistency = self.inconsistency.or(decoded.apply(tree, |_| {}).inconsistency);
            self.digests.record(entry.zxid, tree.digest());
            self.applied.advance_to(&entry);
            self.growth.add(&entry);
        }
        Ok(())
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Recovered {
    pub ensemble: EnsembleId,
    /// The last entry that the survivor had.
    pub kept_through: Zxid,
    /// Where the new ensemble's history begins.
    pub zxid: Zxid,
}

/// A stopped member's state, with its whole log applied.
pub struct OfflineState {
    pub tree: Tree,
    pub zxid: Zxid,
    /// The last configuration in its log.
    pub configuration: Arc<Configuration>,
    pub identity: Identity,
    pub epochs: Epochs,
    /// The first entry that did not fit, after which the tree is not the ensemble's.
    pub inconsistency: Option<Inconsistency>,
}

/// Replays the whole log, including any uncommitted tail, and writes nothing.
pub fn read_offline_state(reader: &mut Reader, seed: [u8; 32]) -> Result<OfflineState, OpenError> {
    let mut replay = Replay::run(reader, Policy::default(), &mut ChaCha20Rng::from_seed(seed))?;
    let founded = replay.log.configuration().filter(|configuration| configuration.founded);
    let configuration = founded.ok_or(OpenError::NothingToRecover)?.clone();
    // The tail may have been acknowledged by members that we cannot ask.
    replay.apply_through(replay.log.last())?;
    let Applied { tree, zxid, .. } = replay.applied;
    Ok(OfflineState {
        tree,
        zxid,
        configuration,
        identity: reader.identity(),
        epochs: reader.epochs(),
        inconsistency: replay.inconsistency,
    })
}

/// Makes a survivor the sole voter of a new ensemble, with its whole log applied and no sessions. The change is
/// atomic, and the old files are quarantined. Open the member again afterwards.
pub fn recover(
    mut recovery: Recovery,
    id: MemberId,
    address: Address,
    seed: [u8; 32],
    now: Now,
) -> Result<Recovered, OpenError> {
    let (mut random, mut key_seed) = (ChaCha20Rng::from_seed(seed), [0; 32]);
    random.fill_bytes(&mut key_seed);
    let OfflineState { mut tree, zxid: kept_through, .. } = read_offline_state(&mut recovery, key_seed)?;

    let epoch = Epoch(recovery.epochs().accepted.max(kept_through.epoch()).0 + RECOVERY_EPOCH_MARGIN);
    let (zxid, ensemble) = (Zxid::new(epoch, 0), EnsembleId(random.next_u64()));
    let configuration = Configuration {
        ensemble,
        level: recovery.level(),
        founded: true,
        version: zxid,
        members: [(id, QuorumServer { address, role: Role::Voter, disk: Some(recovery.identity().disk) })].into(),
        outgoing: None,
        preferred: [].into(),
        request_tag: Bytes::new(),
    };
    drop_sessions(&mut tree, zxid, now.wall_ms);
    let _ = Committed { zxid, content: Content::Configuration(&configuration) }.apply(&mut tree, |_| {});

    let checkpoint = Checkpoint { zxid, configuration: Some(Arc::new(configuration)) };
    let epochs = Epochs { accepted: epoch, accepted_from: Some(id), current: epoch, maybe_stale: false };
    recovery.finish()?.replace(&checkpoint, epochs, |out| tree.snapshot().encode(out))?;
    Ok(Recovered { ensemble, kept_through, zxid })
}
