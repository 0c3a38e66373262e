//! A lone leader that applies each transaction as soon as it is planned.

use quorate_tree::{Zxid, *};
use quorate_wire::*;

pub const OWNER: Owner = Owner { member: 1, incarnation: 1 };
pub const SESSION: Session = Session { timeout_ms: 4000, password: [7; 16], owner: OWNER };
pub const POLICY: Policy =
    Policy { skip_acl: false, ttl_enabled: true, enforce_quota: true, sasl_enabled: true, x509_enabled: true };

pub struct Leader {
    pub tree: Tree,
    pub planner: Planner,
    pub zxid: Zxid,
    pub time_ms: i64,
    pub session: SessionId,
    pub identities: Identities,
    pub events: Vec<(EventType, String)>,
}

impl Leader {
    pub fn new() -> Self {
        Self::with(POLICY)
    }

    pub fn with(policy: Policy) -> Self {
        let tree = Tree::new(policy, [1; 16]);
        let (planner, identities) = (Planner::new(&tree), Identities::default());
        let mut leader = Self {
            tree,
            planner,
            zxid: Zxid::ZERO,
            time_ms: 1000,
            session: SessionId::NONE,
            identities,
            events: vec![],
        };
        leader.session = leader.open_session();
        leader
    }

    pub fn open_session(&mut self) -> SessionId {
        self.run(|planner, tree, zxid| planner.open_session(tree, zxid, SessionId(1), SESSION)).session
    }

    pub fn run<'a>(&mut self, plan: impl FnOnce(&mut Planner, &Tree, Zxid) -> Txn<'a>) -> Txn<'a> {
        let txn = plan(&mut self.planner, &self.tree, self.zxid.next());
        self.zxid = self.zxid.next();
        self.events.clear();
        let sink = |event: Event<'_>| self.events.push((event.kind, event.path.to_owned()));
        assert_ne!(self.tree.apply(self.zxid, self.time_ms, &txn, sink), Err(ErrorCode::DataInconsistency));
        self.planner.forget_applied(self.zxid);
        txn
    }

    pub fn write<'a>(&mut self, write: Write<'a>) -> Result<Change<'a>, ErrorCode> {
        let identities = self.identities.clone();
        let caller = Caller { session: self.session, owner: OWNER, identities: &identities };
        match self.run(|planner, tree, zxid| planner.write(tree, zxid, caller, write)).change {
            Change::Refused(error) | Change::MultiRefused { error, .. } => Err(error),
            change => Ok(change),
        }
    }

    pub fn refusal(&mut self, write: Write<'_>) -> Option<ErrorCode> {
        self.write(write).err()
    }

    /// Returns the path that the node got.
    pub fn create(&mut self, path: &str, mode: CreateMode) -> String {
        match self.write(create(path, mode)) {
            Ok(Change::Op(Op::Create { path, .. })) => path.into_owned(),
            other => panic!("creating {path}: {other:?}"),
        }
    }

    pub fn read(&self, read: Read<'_>) -> Result<Response<'_>, ErrorCode> {
        self.tree.read(&read, self.session, &self.identities)
    }

    pub fn can_read(&self, path: &str) -> bool {
        match self.read(Read::GetData { path: path.into(), watch: false }) {
            Ok(_) => true,
            Err(ErrorCode::NoAuth) => false,
            Err(error) => panic!("reading {path}: {error}"),
        }
    }

    pub fn children(&self, path: &str) -> Vec<&str> {
        match self.read(Read::GetChildren { path: path.into(), watch: false }) {
            Ok(Response::Children { names, .. }) => names,
            other => panic!("listing {path}: {other:?}"),
        }
    }

    pub fn stat(&self, path: &str) -> Stat {
        self.tree.node(path).unwrap().stat
    }

    pub fn events(&self) -> Vec<(EventType, &str)> {
        self.events.iter().map(|(kind, path)| (*kind, path.as_str())).collect()
    }
}

/// A TTL mode gets a hundred milliseconds.
pub fn create(path: &str, mode: CreateMode) -> Write<'static> {
    let create = Create::new(path.to_owned(), b"", mode);
    Write::Create(if mode.is_ttl() { Create { op: CreateOp::Ttl { ttl_ms: 100 }, ..create } } else { create })
}

pub fn create_with<'a>(path: &str, data: &'a [u8], acl: Vec<Acl>) -> Write<'a> {
    Write::Create(Create { acl, ..Create::new(path.to_owned(), data, CreateMode::Persistent) })
}

pub fn set<'a>(path: &str, data: &'a [u8]) -> Write<'a> {
    Write::SetData { path: path.to_owned().into(), data: Some(data), version: ANY_VERSION }
}

pub fn delete(path: &str) -> Write<'static> {
    Write::Delete { path: path.to_owned().into(), version: ANY_VERSION }
}

pub fn encoded(snapshot: &Snapshot) -> Vec<u8> {
    let mut bytes = Vec::new();
    snapshot.encode(&mut bytes).unwrap();
    bytes
}

pub fn reloaded(tree: &Tree) -> Tree {
    Tree::decode(encoded(&tree.snapshot()).as_slice(), POLICY, [2; 16]).unwrap()
}
