//! Rebuilding the tree from disk, for a start or for a recovery.

use std::sync::Arc;

use bytes::Bytes;
use quorate_storage::{Reader, Recovery};
use quorate_tree::{Change, DecodeError, Event, HashKey, Policy, Tree, Txn};
use quorate_wire::SessionId;
use quorate_zab::{
    Address, Body, Checkpoint, Configuration, EnsembleId, Entry, Epoch, Epochs, Identity, Log, MemberId, Role, Seat,
    Zxid, is_standalone,
};
use rand_chacha::ChaCha20Rng;
use rand_chacha::rand_core::{RngCore, SeedableRng};

use crate::divergence::Digests;
use crate::record::{FormatError, Record};
use crate::shared::Applied;
use crate::{Now, membership};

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
    /// As after a package has started it once. Its ensemble would only keep it from joining its new peers.
    #[error("this member now has peers, and no client ever used it while it was standalone")]
    Unused,
    #[error(
        "{0}; no other voter is known to have those writes, so nothing was changed: restore a copy or a backup, or give \
         them up with `quorate recover --config` on this member's zoo.cfg"
    )]
    LostTail(quorate_storage::Error),
}

impl OpenError {
    /// Whether setting the data aside, and taking the peers', would help.
    pub fn is_corruption(&self) -> bool {
        matches!(self, Self::Storage(error) if error.is_corruption())
    }
}

/// How much has been applied since the last snapshot.
#[derive(Clone, Copy, Default)]
pub(crate) struct Growth {
    pub entries: u64,
    pub bytes: u64,
}

impl Growth {
    pub fn add(&mut self, entry: &Entry) {
        self.entries += 1;
        self.bytes += entry.weight() as u64;
    }
}

pub(crate) struct Replay {
    pub applied: Applied,
    /// Still holds the entries that are not known to be committed.
    pub log: Log,
    pub digests: Digests,
    pub growth: Growth,
    /// Whether it holds anything but configurations and the openings of epochs.
    pub is_used: bool,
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
        let applied = Applied { tree, zxid: checkpoint.zxid };
        let is_used = checkpoint.zxid > Zxid::ZERO;
        let mut replay = Self { applied, log: Log::new(checkpoint), digests, growth: Growth::default(), is_used };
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
            match &entry.body {
                Body::Opening => {}
                Body::Configuration(configuration) => show_configuration(tree, entry.zxid, configuration, |_| {}),
                Body::Payload(payload) => {
                    let record = Record::decode(payload).map_err(|error| OpenError::Entry(entry.zxid, error))?;
                    // The result is the reply, and nobody waits for it any more.
                    let _ = tree.apply(entry.zxid.0, record.time_ms, &record.txn, |_| {});
                }
            }
            self.applied.zxid = entry.zxid;
            self.digests.record(entry.zxid, tree.digest());
            self.growth.add(&entry);
        }
        Ok(())
    }
}

/// Updates `/zookeeper/config` at the first entry of a change. Once that is committed the change is sure to become
/// final, and this way the node's `mzxid` is the configuration's version, as clients expect.
pub(crate) fn show_configuration(
    tree: &mut Tree,
    zxid: Zxid,
    configuration: &Configuration,
    sink: impl FnMut(Event<'_>),
) {
    if configuration.version == zxid && !is_standalone(&configuration.members) {
        tree.set_configuration(zxid.0, 0, &membership::text(configuration), sink);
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

/// A stopped member's tree after all that it logged.
pub struct Whole {
    pub tree: Tree,
    pub zxid: Zxid,
    /// The last that it logged.
    pub configuration: Arc<Configuration>,
    pub identity: Identity,
    pub epochs: Epochs,
}

/// Nothing is written.
pub fn read_whole(reader: &mut Reader, seed: [u8; 32]) -> Result<Whole, OpenError> {
    let mut replay = Replay::run(reader, Policy::default(), &mut ChaCha20Rng::from_seed(seed))?;
    let sealed = replay.log.configuration().filter(|configuration| configuration.sealed);
    let configuration = sealed.ok_or(OpenError::NothingToRecover)?.clone();
    // The tail may have been acknowledged by members that we cannot ask.
    replay.apply_through(replay.log.last())?;
    let Applied { tree, zxid } = replay.applied;
    Ok(Whole { tree, zxid, configuration, identity: reader.identity(), epochs: reader.epochs() })
}

/// Makes a survivor the sole voter of a new ensemble, with its whole log applied and no sessions. The change is
/// atomic, and the old files are set aside. Open the member again afterwards.
pub fn recover(
    mut recovery: Recovery,
    id: MemberId,
    address: Address,
    seed: [u8; 32],
    now: Now,
) -> Result<Recovered, OpenError> {
    let (mut random, mut key_seed) = (ChaCha20Rng::from_seed(seed), [0; 32]);
    random.fill_bytes(&mut key_seed);
    let Whole { mut tree, zxid: kept_through, .. } = read_whole(&mut recovery, key_seed)?;

    let epoch = Epoch(recovery.epochs().accepted.max(kept_through.epoch()).0 + RECOVERY_EPOCH_MARGIN);
    let (zxid, ensemble) = (Zxid::new(epoch, 0), EnsembleId(random.next_u64()));
    let configuration = Configuration {
        ensemble,
        level: recovery.level(),
        sealed: true,
        version: zxid,
        members: [(id, Seat { address, role: Role::Voter, disk: Some(recovery.identity().disk) })].into(),
        outgoing: None,
        preferred: [].into(),
        cause: Bytes::new(),
    };
    let drop_sessions = Txn { session: SessionId::NONE, change: Change::DropSessions };
    tree.apply(zxid.0, now.wall_ms, &drop_sessions, |_| {}).expect("sessions can always be dropped");
    show_configuration(&mut tree, zxid, &configuration, |_| {});

    let checkpoint = Checkpoint { zxid, configuration: Some(Arc::new(configuration)) };
    let epochs = Epochs { accepted: epoch, accepted_from: Some(id), current: epoch, doubtful: false };
    recovery.finish()?.replace(&checkpoint, epochs, |out| tree.snapshot().encode(out))?;
    Ok(Recovered { ensemble, kept_through, zxid })
}
