//! Opens and reopens a member. It decides whether the data may be used, when it is quarantined, and what `zoo.cfg` may
//! decide. The daemon and the simulator differ only in the [`Disk`] that they pass. All of this blocks.

use std::collections::BTreeSet;
use std::io::ErrorKind;
use std::sync::Arc;

use quorate_storage::{Disk, Error, Options, Purged, Recovery, StartRecord, Store};
use quorate_zab::{Configuration, DiskId, FileEdit, Founding, MemberId, QuorumServers, Zxid, voters};
use rand_chacha::ChaCha20Rng;
use rand_chacha::rand_core::{RngCore, SeedableRng};
use tracing::{error, warn};

use crate::{Member, Now, OfflineState, OpenError, RECOVERY_EPOCH_MARGIN, Recovered, Settings};

/// As for Apache, a file of this name in `dataDir` says that the ensemble is new. It is deleted after one start.
const INITIALIZE: &str = "initialize";

/// Why a member could not be opened.
#[derive(Debug, thiserror::Error)]
pub enum Failure {
    /// The disk has no room.
    #[error("{0}")]
    Full(Error),
    /// It may be transient, but at the start it more likely means a mistake in the settings.
    #[error("{0}")]
    Disk(Error),
    /// Only a person can help.
    #[error("{0}")]
    Fatal(String),
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        use ErrorKind::{FileTooLarge, QuotaExceeded, StorageFull};
        match &error {
            Error::Io { cause, .. } if matches!(cause.kind(), StorageFull | QuotaExceeded | FileTooLarge) => {
                Self::Full(error)
            }
            Error::Io { .. } | Error::Transfer(_) | Error::Closed => Self::Disk(error),
            _ => Self::Fatal(error.to_string()),
        }
    }
}

impl From<OpenError> for Failure {
    fn from(error: OpenError) -> Self {
        match error {
            OpenError::Storage(error) => error.into(),
            other => Self::Fatal(other.to_string()),
        }
    }
}

pub struct Supervisor {
    disk: Arc<dyn Disk>,
    options: Options,
    settings: Settings,
    random: ChaCha20Rng,
    /// Why the data must be quarantined before the next opening.
    quarantine_reason: Option<String>,
}

impl Supervisor {
    /// `seed` must be secret, and new at each call.
    pub fn new(disk: Arc<dyn Disk>, options: Options, settings: Settings, seed: [u8; 32]) -> Self {
        Self { disk, options, settings, random: ChaCha20Rng::from_seed(seed), quarantine_reason: None }
    }

    /// Voters that the file does not list, without which this member must not found an ensemble.
    pub fn set_unlisted_voters(&mut self, voters: BTreeSet<MemberId>) {
        self.settings.zab.unlisted_voters = voters;
    }

    /// The data on disk is wrong in a way that opening cannot see.
    pub fn quarantine(&mut self, reason: impl ToString) {
        self.quarantine_reason = Some(reason.to_string());
    }

    /// Opens the member, with its data or, if that is unusable and peers have it, without.
    pub fn open(&mut self, clock: impl Fn() -> Now) -> Result<(Member, Store), Failure> {
        if self.quarantine_reason.is_none() {
            match self.load(&clock) {
                Err(cause) if cause.is_corruption() => self.quarantine(cause),
                Err(OpenError::Unused) => {
                    self.reset()?;
                    return Ok(self.load(&clock)?);
                }
                opened => return Ok(opened?),
            }
        }
        let cause = self.quarantine_reason.clone().unwrap_or_default();
        let logged = Store::last_configuration(self.disk.clone(), &self.options)?;
        if !has_peers(self.settings.zab.id, logged.as_deref(), &self.settings.zab.file.members) {
            return Err(Failure::Fatal(format!(
                "{cause}; no other voter is known to repair it from, so nothing was changed: restore the directory from a copy"
            )));
        }
        let fresh = self.fresh_disk();
        Store::quarantine(self.disk.clone(), &self.options, fresh)?;
        warn!(cause, "quarantined this member's data, to fetch it again from its peers");
        self.quarantine_reason = None;
        Ok(self.load(&clock)?)
    }

    /// The last entry and the configuration that [`Supervisor::recover`] would start from.
    pub fn recovery_point(&mut self) -> Result<(Zxid, Arc<Configuration>), Failure> {
        if Store::last_configuration(self.disk.clone(), &self.options)?.is_none() {
            return Err(OpenError::NothingToRecover.into());
        }
        let mut recovery = self.open_store()?;
        let OfflineState { zxid, configuration, .. } = crate::read_offline_state(&mut recovery, self.seed())?;
        Ok((zxid, configuration))
    }

    /// Makes this member the sole voter of a new ensemble.
    pub fn recover(&mut self, now: Now) -> Result<Recovered, Failure> {
        let mut recovery = self.open_store()?;
        let (member, file) = (self.settings.zab.id, self.settings.zab.file.clone());
        let address = file.members.get(&member).map(|server| server.address.clone()).unwrap_or_default();
        recovery.record_start(StartRecord { member, file, edit: None });
        let recovered = crate::recover(recovery, member, address, self.seed(), now)?;
        let Recovered { ensemble, kept_through, .. } = recovered;
        warn!(%ensemble, %kept_through, "recovered: this member is the sole voter of a new ensemble");
        Ok(recovered)
    }

    pub fn reset(&mut self) -> Result<(), Failure> {
        let fresh = self.fresh_disk();
        Store::reset(self.disk.clone(), &self.options, fresh)?;
        warn!("reset: this member has quarantined its data and left its ensemble");
        Ok(())
    }

    fn open_store(&mut self) -> Result<Recovery, Error> {
        let fresh = self.fresh_disk();
        Store::open(self.disk.clone(), &self.options, fresh)
    }

    fn load(&mut self, clock: impl Fn() -> Now) -> Result<(Member, Store), OpenError> {
        let recovery = self.open_store()?;
        if recovery.is_copy() {
            warn!("this member's files are a copy, and may lack writes; it is possibly stale until it has caught up");
        }
        let initialize = self.options.data_directory.join(INITIALIZE);
        let is_new = self.disk.open_read_only(&initialize).is_ok();
        let mut settings = self.settings.clone();
        settings.zab.founding = founding(settings.zab.founding, is_new);
        let mut opened = Member::open(settings, recovery, self.seed(), clock())?;
        compact(&opened.0, &mut opened.1)?;
        if is_new && let Err(error) = self.disk.remove(&initialize) {
            warn!(%error, "cannot remove {}; do so, or the member may found a new ensemble if it loses its data", initialize.display());
        }
        Ok(opened)
    }

    fn fresh_disk(&mut self) -> DiskId {
        DiskId(self.random.next_u64())
    }

    fn seed(&mut self) -> [u8; 32] {
        let mut seed = [0; 32];
        self.random.fill_bytes(&mut seed);
        seed
    }
}

/// A member that is short of space frees it before it takes any write, which could use up the room for that.
fn compact(member: &Member, store: &mut Store) -> Result<(), Error> {
    let (store_handle, bytes) = (store.handle(), member.shared().snapshot_bytes());
    if log_space_purge(store_handle.make_room_to_open(bytes)?).wants_snapshot
        && let Some(snapshot) = member.snapshot()
    {
        match store_handle.write_snapshot(&snapshot.checkpoint, |out| snapshot.encode(out)) {
            Ok(_) => store.end_segment()?,
            // The log may yet have room, and deletes would make the next attempt smaller.
            Err(error) => warn!(%error, "cannot write a snapshot to free space"),
        }
        log_space_purge(store_handle.make_room(bytes)?);
    }
    Ok(())
}

/// Logs what [`quorate_storage::StoreHandle::make_room`] purged.
pub fn log_space_purge(purged: Purged) -> Purged {
    if purged.files > 0 {
        warn!(files = purged.files, "short of disk space: purged snapshots and log that would have been kept");
    }
    log_archive_gap(purged)
}

/// Logs whether a purge overtook the archiver.
pub fn log_archive_gap(purged: Purged) -> Purged {
    if let Some(zxid) = purged.unarchived_after {
        error!(%zxid, "purged log that the archiver has not taken from here; unless another member has it, the archive has a gap after this zxid");
    }
    purged
}

fn founding(configured: Founding, is_new: bool) -> Founding {
    if is_new && configured != Founding::Explicit { Founding::Majority } else { configured }
}

/// Whether some other voter can make up for what this member has lost.
pub(crate) fn has_peers(id: MemberId, logged: Option<&Configuration>, listed: &QuorumServers) -> bool {
    voters(logged.map_or(listed, |configuration| &configuration.members)).any(|(member, _)| member != id)
}

/// What to remember of this start.
pub(crate) fn start(
    settings: &quorate_zab::Settings,
    last: Option<&StartRecord>,
    logged: Option<&Configuration>,
) -> StartRecord {
    let edit = logged.and_then(|logged| match last {
        Some(last) => FileEdit::after(last.edit, &last.file, &settings.file, logged),
        // The first release recorded nothing. Only a founding's membership is sure to have come from a file.
        None => is_as_founded(logged).then_some(FileEdit { base_version: logged.base_version(), changes_roles: true }),
    });
    StartRecord { member: settings.id, file: settings.file.clone(), edit }
}

fn is_as_founded(configuration: &Configuration) -> bool {
    let version = configuration.version;
    quorate_zab::is_standalone(&configuration.members)
        || version.counter() == 0 && version.epoch().0 < RECOVERY_EPOCH_MARGIN
}
