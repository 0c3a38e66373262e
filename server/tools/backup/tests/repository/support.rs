use std::io::{self, Cursor, Read};
use std::path::PathBuf;
use std::time::Duration;

use chrono::{DateTime, Utc};
use quorate_backup::{
    Archiver, Backup, Keys, Page, Repository, Restored, Selection, SnapshotInfo, Source, StoreOptions, Target,
};
use quorate_record::Record;
use quorate_tree::{Caller, Change, Credential, Identities, Owner, Planner, Policy, Session, Tenant, Tree, Txn, User};
use quorate_wire::{ANY_VERSION, Create, CreateMode, SessionId, Write};
use quorate_zab::{Body, EnsembleId, Entry, Epoch, Zxid};

const SESSION: SessionId = SessionId(7);
const OWNER: Owner = Owner { member: 1, incarnation: 1 };

pub fn at(seconds: i64) -> DateTime<Utc> {
    DateTime::from_timestamp(seconds, 0).unwrap()
}

/// Each change takes one second.
pub struct Ensemble {
    pub id: EnsembleId,
    pub tree: Tree,
    pub zxid: Zxid,
    pub seconds: i64,
    log: Vec<Entry>,
    purged: Zxid,
    /// Snapshots break off after this many bytes.
    pub breaks_after: Option<u64>,
}

impl Ensemble {
    pub fn new(id: u64) -> Self {
        let (tree, zxid) = (Tree::new(Policy::default(), [0; 16]), Zxid::new(Epoch(1), 0));
        let mut ensemble =
            Self { id: EnsembleId(id), tree, zxid, seconds: 0, log: Vec::new(), purged: zxid, breaks_after: None };
        let session = Session { timeout_ms: 1_000, password: [1; 16], owner: OWNER };
        ensemble.commit(Planner::new(&ensemble.tree).open_session(&ensemble.tree, zxid.next(), SESSION, session));
        ensemble
    }

    fn commit(&mut self, txn: Txn<'_>) -> Zxid {
        (self.zxid, self.seconds) = (self.zxid.next(), self.seconds + 1);
        let record =
            Record { origin: None, time_ms: self.seconds * 1000, txn, actor: Default::default(), apache: None };
        self.tree.apply(self.zxid, record.time_ms, &record.txn, |_| {}).unwrap();
        let payload = postcard::to_extend(&record, vec![1]).unwrap();
        self.log.push(Entry { zxid: self.zxid, body: Body::Payload(payload.into()) });
        self.zxid
    }

    fn write(&mut self, write: Write<'_>) -> Zxid {
        let caller = Caller { session: SESSION, owner: OWNER, identities: &Identities::default() };
        self.commit(Planner::new(&self.tree).write(&self.tree, self.zxid.next(), caller, write))
    }

    pub fn create(&mut self, path: &str) -> Zxid {
        self.write(Write::Create(Create::new(path, b"old", CreateMode::Persistent)))
    }

    pub fn create_ephemeral(&mut self, path: &str) {
        self.write(Write::Create(Create::new(path, b"", CreateMode::Ephemeral)));
    }

    pub fn create_large(&mut self, path: &str, bytes: usize) {
        self.write(Write::Create(Create::new(path, &vec![7; bytes], CreateMode::Persistent)));
    }

    pub fn set(&mut self, path: &str) {
        self.write(Write::SetData { path: path.into(), data: Some(b"new"), version: ANY_VERSION });
    }

    pub fn delete(&mut self, path: &str) {
        self.write(Write::Delete { path: path.into(), version: ANY_VERSION });
    }

    /// Changes the tree with no entry in the log, as in a member that has diverged.
    pub fn create_unlogged(&mut self, path: &str) {
        self.create(path);
        self.log.last_mut().unwrap().body = Body::EpochStart;
    }

    /// Opens a session, and gives a user and a tenant a new password. Each of the secrets is `[number; 16]`.
    pub fn add_secrets(&mut self, number: u8) {
        let credentials = vec![Credential { digest: format!("digest {number}"), sasl: [number; 16] }];
        let mut tenant =
            Tenant { name: format!("team{number}"), root: format!("/{number}").into(), ..Tenant::default() };
        (tenant.writer.credentials, tenant.reader.credentials) = (credentials.clone(), credentials.clone());
        let users = vec![User { name: "ann".into(), superuser: false, credentials }];
        self.create(&tenant.root);
        for change in [
            Change::OpenSession(Session { timeout_ms: 1_000, password: [number; 16], owner: OWNER }),
            Change::SetAccess(self.tree.access().updated(users, false)),
            Change::SetTenant { tenant: tenant.into(), ops: Vec::new() },
        ] {
            self.commit(Txn { session: SessionId(number.into()), change });
        }
    }

    pub fn elect(&mut self) {
        self.zxid = Zxid::new(Epoch(self.zxid.epoch().0 + 1), 0);
        self.log.push(Entry { zxid: self.zxid, body: Body::EpochStart });
    }

    pub fn purge(&mut self) {
        self.purged = self.zxid;
    }
}

struct Broken;

impl Read for Broken {
    fn read(&mut self, _: &mut [u8]) -> io::Result<usize> {
        Err(io::Error::other("the member went away"))
    }
}

impl Source for Ensemble {
    fn ensemble(&mut self) -> io::Result<EnsembleId> {
        Ok(self.id)
    }

    fn last_zxid(&mut self, _: Zxid) -> io::Result<Zxid> {
        Ok(self.zxid)
    }

    fn snapshot(&mut self) -> io::Result<(SnapshotInfo, Box<dyn Read>)> {
        let (digest, nodes) = (self.tree.digest(), self.tree.totals().nodes as u64 - 1);
        let origin = SnapshotInfo { ensemble: self.id, zxid: self.zxid, time: at(self.seconds), digest, nodes };
        let mut bytes = Vec::new();
        self.tree.snapshot().encode(&mut bytes)?;
        Ok(match self.breaks_after {
            Some(limit) => (origin, Box::new(Cursor::new(bytes).take(limit).chain(Broken))),
            None => (origin, Box::new(Cursor::new(bytes))),
        })
    }

    fn log(&mut self, ensemble: EnsembleId, after: Zxid) -> io::Result<Page> {
        let is_known = after == self.purged || after >= self.zxid || self.log.iter().any(|entry| entry.zxid == after);
        if ensemble != self.id || after < self.purged || !is_known {
            return Ok(Page::Gone);
        }
        let entries: Vec<_> = self.log.iter().filter(|entry| entry.zxid > after).take(2).cloned().collect();
        let complete = entries.last().is_none_or(|entry| entry.zxid == self.zxid);
        Ok(Page::Entries { entries, complete_until: complete.then(|| at(self.seconds)) })
    }
}

pub struct Store {
    pub repository: Repository,
    pub directory: tempfile::TempDir,
    runtime: tokio::runtime::Runtime,
}

fn open(directory: &tempfile::TempDir, encrypted: bool, runtime: &tokio::runtime::Runtime) -> Repository {
    let mut keys =
        if encrypted { Keys::parse("a key that is just about long enough").unwrap() } else { Keys::default() };
    keys.allow_unencrypted = true;
    let options = StoreOptions { variables: Vec::new(), stall_timeout: Duration::from_secs(30) };
    Repository::open(directory.path().to_str().unwrap(), &options, keys, runtime.handle().clone()).unwrap()
}

impl Store {
    pub fn new() -> Self {
        let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(1).build().unwrap();
        let directory = tempfile::Builder::new().prefix("back ups %41 ü").tempdir().unwrap();
        Self { repository: open(&directory, true, &runtime), directory, runtime }
    }

    pub fn set_encrypted(&mut self, encrypted: bool) {
        self.repository = open(&self.directory, encrypted, &self.runtime);
    }

    pub fn back_up(&self, ensemble: &mut Ensemble) -> Backup {
        self.repository.back_up(ensemble, None).unwrap()
    }

    /// With a new archiver each time, as after a restart.
    pub fn archive(&self, ensemble: &mut Ensemble) -> quorate_backup::Archived {
        Archiver::resume(self.repository.clone(), ensemble.id, None).unwrap().step(ensemble).unwrap()
    }

    pub fn restore(&self, target: Target) -> Result<Restored, String> {
        self.repository.restore(&Selection::default(), target).map_err(|error| error.to_string())
    }

    pub fn path(&self, ensemble: &Ensemble, object: &str) -> PathBuf {
        self.directory.path().join(ensemble.id.to_string()).join(object)
    }

    pub fn segments(&self, ensemble: &Ensemble) -> Vec<PathBuf> {
        let files = self.path(ensemble, "log").read_dir().unwrap().map(|entry| entry.unwrap().path());
        let mut segments: Vec<_> = files.filter(|path| path.extension().is_none()).collect();
        segments.sort();
        segments
    }
}
