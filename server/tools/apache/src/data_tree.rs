//! ZooKeeper's tree while its log is replayed over it.
//!
//! A snapshot is written while the tree changes, so it may hold any part of the changes that follow its zxid. Each
//! change must therefore be harmless where its effect, or a later one, is already there.

use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

use quorate_tree::apache;
use quorate_tree::{Builder, CONFIG_PATH, History, Kind, NodeRecord, Owner, Policy, Session, Tree, Zxid};
use quorate_wire::password::apache_session_password;
use quorate_wire::{Acl, SessionId};

use crate::error::Error;
use crate::log::{Change, Record};
use crate::node::Node;

/// A path with NUL for each slash, which sorts every subtree directly behind its top. The root's is empty.
type Key = String;

fn key(path: &str) -> Key {
    if path == "/" { Key::new() } else { path.replace('/', "\0") }
}

fn path(key: &str) -> String {
    key.replace('\0', "/")
}

#[derive(Default)]
pub(crate) struct DataTree {
    nodes: BTreeMap<Key, Node>,
    /// With their timeouts.
    pub sessions: BTreeMap<i64, i32>,
    owned: BTreeSet<(i64, Key)>,
    acls: Vec<Rc<[Acl]>>,
}

impl DataTree {
    /// What ZooKeeper 3.4 starts from: it writes no snapshot of an empty tree.
    pub fn fresh() -> Self {
        let mut data_tree = Self::default();
        data_tree.add_built_ins();
        data_tree
    }

    fn add_built_ins(&mut self) {
        for built_in in Tree::new(Policy::default(), [0; 16]).snapshot().nodes() {
            let path = match built_in.depth {
                0 => String::new(),
                1 => format!("/{}", built_in.name),
                _ => format!("/zookeeper/{}", built_in.name),
            };
            let node =
                Node { data: Some(Vec::new()), acl: Some(built_in.acl.into()), history: built_in.history, owner: 0 };
            self.nodes.entry(key(&path)).or_insert(node);
        }
    }

    pub fn insert(&mut self, path: &str, node: Node) {
        if node.owner != 0 {
            self.owned.insert((node.owner, key(path)));
        }
        self.nodes.insert(key(path), node);
    }

    pub fn apply(&mut self, record: Record) {
        let Record { session, zxid, time_ms, changes, .. } = record;
        let zxid = Zxid(zxid);
        for change in changes {
            match change {
                Change::Create { path, data, acl, owner, parent_created } => {
                    let (acl, history) = (Some(self.share(acl)), History::starting(zxid, time_ms));
                    self.create(&path, Node { data, acl, history, owner }, parent_created);
                }
                Change::Delete { path } => self.delete(&key(&path), zxid),
                Change::SetData { path, data, version } => {
                    if let Some(node) = self.nodes.get_mut(&key(&path)) {
                        node.data = data;
                        (node.history.mzxid, node.history.mtime, node.history.version) = (zxid, time_ms, version);
                    }
                }
                Change::SetAcl { path, acl, aversion } => {
                    let acl = self.share(acl);
                    if let Some(node) = self.nodes.get_mut(&key(&path)) {
                        (node.acl, node.history.aversion) = (Some(acl), aversion);
                    }
                }
                Change::OpenSession { timeout_ms } => drop(self.sessions.insert(session, timeout_ms)),
                Change::CloseSession => self.close(session, zxid),
            }
        }
    }

    /// Runs of nodes tend to have one ACL, so looking at the last few saves nearly every copy.
    fn share(&mut self, acl: Vec<Acl>) -> Rc<[Acl]> {
        if let Some(shared) = self.acls.iter().find(|shared| ***shared == *acl) {
            return shared.clone();
        }
        self.acls.truncate(7);
        self.acls.insert(0, acl.into());
        self.acls[0].clone()
    }

    fn parent(&mut self, key: &str) -> Option<&mut Node> {
        self.nodes.get_mut(key.rsplit_once('\0')?.0)
    }

    fn create(&mut self, path: &str, node: Node, parent_created: Option<i32>) {
        let key = key(path);
        let exists = self.nodes.contains_key(&key);
        let Some(Node { history: parent, .. }) = self.parent(&key) else { return };
        let created = parent_created.unwrap_or(parent.created.wrapping_add((!exists).into()));
        if created > parent.created {
            (parent.created, parent.pzxid) = (created, node.history.czxid);
        }
        match self.nodes.get_mut(&key) {
            Some(existing) => existing.acl = node.acl,
            None => self.insert(path, node),
        }
    }

    fn delete(&mut self, key: &str, zxid: Zxid) {
        let Some(Node { history: parent, .. }) = self.parent(key) else { return };
        parent.pzxid = parent.pzxid.max(zxid);
        // Children can only be those of a later node of this name, and the log will create them again.
        for (key, node) in self.nodes.extract_if(key.to_owned()..format!("{key}\x01"), |_, _| true) {
            self.owned.remove(&(node.owner, key));
        }
    }

    fn close(&mut self, session: i64, zxid: Zxid) {
        let owned = self.owned.range((session, Key::new())..).take_while(|(owner, _)| *owner == session);
        for key in owned.map(|(_, key)| key.clone()).collect::<Vec<_>>() {
            self.delete(&key, zxid);
        }
        self.sessions.remove(&session);
    }

    /// The text of `/zookeeper/config`, and the zxid of its last change. ZooKeeper 3.4 has no such node.
    pub fn configuration(&self) -> Option<(&str, u64)> {
        let Node { data, history, .. } = self.nodes.get(&key(CONFIG_PATH))?;
        Some((str::from_utf8(data.as_deref().unwrap_or_default()).unwrap_or_default(), history.mzxid.0))
    }

    /// The zxids and times of the nodes' creations and last changes.
    pub fn times(&self) -> impl Iterator<Item = (u64, i64)> {
        // Each member stamps the configuration by its own clock.
        let configuration = key(CONFIG_PATH);
        let histories = self.nodes.iter().filter(move |(key, _)| **key != configuration).map(|(_, node)| node.history);
        histories.flat_map(|it| [(it.czxid.0, it.ctime), (it.mzxid.0, it.mtime)]).filter(|(zxid, _)| *zxid != 0)
    }

    pub fn digest(&self) -> u64 {
        let shares = self
            .nodes
            .iter()
            .map(|(key, node)| apache::digest(&path(key), node.data.as_deref(), &node.history, node.owner));
        shares.fold(0, u64::wrapping_add)
    }

    /// Also returns how many ephemeral nodes had no session, and were dropped as ZooKeeper drops them at start.
    pub fn into_tree(mut self) -> Result<(Tree, usize), Error> {
        // The old ensemble's membership means nothing here.
        self.nodes.remove(&key(CONFIG_PATH));
        self.add_built_ins();

        // The names are an administrator's own, so the hash needs no secret.
        let mut builder = Builder::new(Policy::default(), [0; 16]);
        for (&id, &timeout_ms) in &self.sessions {
            let (id, owner) = (SessionId(id), Owner { member: 0, incarnation: 0 });
            builder.session(id, Session { timeout_ms, password: apache_session_password(id), owner });
        }
        let (mut orphans, mut previous) = (0, Key::new());
        for (key, Node { data, acl, history, owner }) in self.nodes {
            let refuse = |cause: &dyn ToString| Error::Node { path: path(&key), cause: cause.to_string() };
            let kind = match apache::kind_of(owner) {
                _ if self.sessions.contains_key(&owner) => Kind::Ephemeral(SessionId(owner)),
                Kind::Ephemeral(_) => {
                    orphans += 1;
                    continue;
                }
                kind => kind,
            };
            let (parent, name) = key.rsplit_once('\0').unwrap_or_default();
            if !previous.strip_prefix(parent).is_some_and(|below| below.is_empty() || below.starts_with('\0')) {
                return Err(refuse(&"its parent is missing"));
            }
            let acl = acl.ok_or_else(|| refuse(&"its ACL is in neither the snapshot nor the log"))?;
            let depth = key.matches('\0').count() as u32;
            let record = NodeRecord { depth, name, data: data.as_deref(), acl: &acl, kind, history };
            builder.node(record).map_err(|cause| refuse(&cause))?;
            previous = key;
        }
        let mut tree = builder.finish().map_err(|cause| Error::Node { path: "/".into(), cause: cause.to_string() })?;
        tree.recount_quotas();
        Ok((tree, orphans))
    }
}
