//! The reference model: ZooKeeper as a sequential state machine, which shares no code with the tree and ignores speed.
//!
//! It takes only the order of writes from the log. It works out the effect of each from the client's request.

mod keeper;

use std::collections::{BTreeMap, BTreeSet};

use quorate_tree::Tree;
use quorate_wire::keeper::KeeperWrite;
use quorate_wire::{Create, CreateMode, CreateOp, ErrorCode, EventType, Read, Response, SessionId, Stat, Write};
use quorate_zab::Zxid;

use crate::checks::{CheckResult, ensure};

#[derive(Clone, Default)]
pub struct Node {
    data: Option<&'static [u8]>,
    pub stat: Stat,
    children: BTreeSet<String>,
    children_created: i32,
    is_container: bool,
}

pub struct NodeEvent {
    pub zxid: Zxid,
    pub event: EventType,
    pub path: String,
    /// A session's end deletes its nodes in no particular order.
    pub is_ordered: bool,
}

pub struct Model {
    /// Every state that each path has had, oldest first.
    nodes: BTreeMap<String, Vec<(Zxid, Option<Node>)>>,
    sessions: BTreeSet<SessionId>,
    /// Sessions that have ended for their clients, and still have nodes.
    pub closing: BTreeSet<SessionId>,
    pub events: Vec<NodeEvent>,
    zxid: Zxid,
    time_ms: i64,
    /// A leader may refuse a recursive remove only if its transaction would delete more nodes than this.
    removable_nodes: usize,
}

/// The position of an operation that the leader refused for lack of resources, and its error.
pub type Refusal = (usize, ErrorCode);

/// What one operation did.
pub enum OpResult {
    Created(String, Option<Stat>),
    Deleted,
    Checked,
    Set(Stat),
    Multi(Vec<OpResult>),
    MultiFailed { count: usize, index: usize, error: ErrorCode },
}

impl OpResult {
    pub fn response(&self) -> Response<'_> {
        match self {
            Self::Created(path, stat) => Response::Created { path, stat: *stat },
            Self::Deleted => Response::Deleted,
            Self::Checked => Response::Checked,
            Self::Set(stat) => Response::Stat(*stat),
            Self::Multi(each) => Response::Multi(each.iter().map(Self::response).collect()),
            &Self::MultiFailed { count, index, error } => Response::failed_multi(count, index, error),
        }
    }
}

fn split(path: &str) -> (&str, &str) {
    let (parent, name) = path.rsplit_once('/').expect("clients send good paths");
    (if parent.is_empty() { "/" } else { parent }, name)
}

fn require(condition: bool, error: ErrorCode) -> Result<(), ErrorCode> {
    if condition { Ok(()) } else { Err(error) }
}

impl Model {
    pub fn new(removable_nodes: usize) -> Self {
        let stat = Stat { cversion: -1, num_children: 1, ..Stat::default() };
        let root = Node { data: Some(&[]), stat, children: ["zookeeper".into()].into(), ..Node::default() };
        let nodes = [("/".into(), vec![(Zxid::ZERO, Some(root))])].into();
        Self {
            nodes,
            sessions: BTreeSet::new(),
            closing: BTreeSet::new(),
            events: Vec::new(),
            zxid: Zxid::ZERO,
            time_ms: 0,
            removable_nodes,
        }
    }

    pub fn node(&self, path: &str, at: Zxid) -> Option<&Node> {
        self.nodes.get(path)?.iter().rfind(|(zxid, _)| *zxid <= at)?.1.as_ref()
    }

    pub fn sessions(&self) -> impl Iterator<Item = SessionId> {
        self.sessions.iter().copied()
    }

    pub fn has_session(&self, session: SessionId) -> bool {
        self.sessions.contains(&session)
    }

    /// Children come sorted.
    pub fn read(&self, read: &Read<'_>, at: Zxid) -> Result<Response<'_>, ErrorCode> {
        let node = |path: &str| self.node(path, at).ok_or(ErrorCode::NoNode);
        match read {
            Read::Exists { path, .. } => node(path).map(|node| Response::Stat(node.stat)),
            Read::GetData { path, .. } => node(path).map(|node| Response::Data { data: node.data, stat: node.stat }),
            Read::GetChildren2 { path, .. } => node(path).map(|node| Response::Children {
                names: node.children.iter().map(String::as_str).collect(),
                stat: Some(node.stat),
            }),
            Read::Keeper(read) => self.read_keeper(read, at),
            Read::Multi(reads) => {
                let answer = |read| self.read(read, at).unwrap_or_else(|error| Response::Failed(Some(error)));
                Ok(Response::Multi(reads.iter().map(answer).collect()))
            }
            _ => unreachable!("clients send no other read"),
        }
    }

    /// Sets the zxid and time of the changes that follow.
    pub fn begin(&mut self, zxid: Zxid, time_ms: i64) {
        (self.zxid, self.time_ms) = (zxid, time_ms);
    }

    pub fn open_session(&mut self, session: SessionId) {
        self.sessions.insert(session);
    }

    pub fn begin_closing(&mut self, session: SessionId) {
        self.sessions.remove(&session);
        self.closing.insert(session);
    }

    /// Deletes a node of a closing session. Returns whether the path is one.
    pub fn delete_closing_ephemeral(&mut self, session: SessionId, path: &str) -> bool {
        self.closing.contains(&session)
            && self.latest(path).is_ok_and(|node| node.stat.ephemeral_owner == session)
            && self.delete(path, -1).is_ok()
    }

    pub fn close_session(&mut self, session: SessionId) {
        self.sessions.remove(&session);
        self.closing.remove(&session);
        let is_owned = |path: &&String| self.latest(path).is_ok_and(|node| node.stat.ephemeral_owner == session);
        let first = self.events.len();
        for path in self.nodes.keys().filter(is_owned).cloned().collect::<Vec<_>>() {
            self.delete(&path, -1).expect("ephemeral nodes have no children");
        }
        self.events[first..].iter_mut().for_each(|change| change.is_ordered = false);
    }

    /// Deletes a container that has had children and has none. Returns whether the path is one.
    pub fn delete_empty_container(&mut self, path: &str) -> bool {
        self.latest(path).is_ok_and(|node| node.is_container && node.children_created > 0)
            && self.delete(path, -1).is_ok()
    }

    /// The model accepts the leader's refusal only of an operation that adds bytes, or of a large recursive remove.
    pub fn write(
        &mut self,
        session: SessionId,
        write: &Write<'static>,
        refused: Option<Refusal>,
    ) -> Result<OpResult, ErrorCode> {
        match write {
            _ if refused == Some((0, ErrorCode::QuotaExceeded)) && self.would_grow(write) => {
                Err(ErrorCode::QuotaExceeded)
            }
            Write::Keeper(KeeperWrite::RemoveRecursive { path, .. })
                if refused == Some((0, ErrorCode::NotEmpty)) && self.is_large_removal(path) =>
            {
                Err(ErrorCode::NotEmpty)
            }
            Write::Keeper(write) => self.write_keeper(session, write),
            Write::Create(create) => self.create(session, create),
            Write::Delete { path, version } => self.delete(path, *version),
            Write::Check { path, version } => self.versioned(path, *version).map(|_| OpResult::Checked),
            Write::SetData { path, data, version } => {
                let mut node = self.versioned(path, *version)?.clone();
                node.data = *data;
                node.stat.data_length = data.map_or(0, <[u8]>::len) as i32;
                (node.stat.mzxid, node.stat.mtime) = (self.zxid.0 as i64, self.time_ms);
                node.stat.version += 1;
                let stat = node.stat;
                self.put(path, Some(node), EventType::DataChanged);
                Ok(OpResult::Set(stat))
            }
            Write::Multi(writes) => Ok(self.multi(session, writes, refused)),
            Write::SetAcl { .. } => unreachable!("clients set no ACL"),
        }
    }

    fn would_grow(&self, write: &Write<'_>) -> bool {
        let length = |data: Option<&[u8]>| data.map_or(0, <[u8]>::len);
        match write {
            Write::Create(_) => true,
            Write::SetData { path, data, .. } => self.latest(path).is_ok_and(|node| length(*data) > length(node.data)),
            _ => false,
        }
    }

    fn multi(&mut self, session: SessionId, writes: &[Write<'static>], refused: Option<Refusal>) -> OpResult {
        let (first, mut each) = (self.events.len(), Vec::new());
        for (index, write) in writes.iter().enumerate() {
            match self.write(session, write, refused.filter(|(at, _)| *at == index).map(|(_, error)| (0, error))) {
                Ok(done) => each.push(done),
                Err(error) => {
                    for undone in self.events.drain(first..) {
                        self.nodes.get_mut(&undone.path).and_then(Vec::pop);
                    }
                    return OpResult::MultiFailed { count: writes.len(), index, error };
                }
            }
        }
        OpResult::Multi(each)
    }

    fn create(&mut self, session: SessionId, create: &Create<'static>) -> Result<OpResult, ErrorCode> {
        let mode = CreateMode::from_code(create.flags).expect("clients send good flags");
        let parent = self.latest(split(&create.path).0)?;
        let suffix = if mode.is_sequential() { format!("{:010}", parent.children_created) } else { String::new() };
        let path = format!("{}{suffix}", create.path);
        require(self.latest(&path).is_err(), ErrorCode::NodeExists)?;
        require(parent.stat.ephemeral_owner == SessionId::NONE, ErrorCode::NoChildrenForEphemerals)?;

        let zxid = self.zxid.0 as i64;
        let stat = Stat {
            czxid: zxid,
            mzxid: zxid,
            pzxid: zxid,
            ctime: self.time_ms,
            mtime: self.time_ms,
            data_length: create.data.map_or(0, <[u8]>::len) as i32,
            ephemeral_owner: if mode.is_ephemeral() { session } else { SessionId::NONE },
            ..Stat::default()
        };
        let node = Node { data: create.data, stat, is_container: mode == CreateMode::Container, ..Node::default() };
        self.put(&path, Some(node), EventType::Created);
        self.update_parent(&path, true);
        Ok(OpResult::Created(path, (create.op != CreateOp::Create).then_some(stat)))
    }

    fn delete(&mut self, path: &str, version: i32) -> Result<OpResult, ErrorCode> {
        require(self.versioned(path, version)?.children.is_empty(), ErrorCode::NotEmpty)?;
        self.put(path, None, EventType::Deleted);
        self.update_parent(path, false);
        Ok(OpResult::Deleted)
    }

    fn update_parent(&mut self, child: &str, is_created: bool) {
        let (path, name) = split(child);
        let mut parent = self.latest(path).expect("a node has a parent").clone();
        if is_created {
            parent.children.insert(name.into());
            parent.children_created += 1;
        } else {
            parent.children.remove(name);
        }
        parent.stat.num_children = parent.children.len() as i32;
        parent.stat.cversion += 1;
        parent.stat.pzxid = self.zxid.0 as i64;
        self.put(path, Some(parent), EventType::ChildrenChanged);
    }

    fn latest(&self, path: &str) -> Result<&Node, ErrorCode> {
        self.node(path, self.zxid).ok_or(ErrorCode::NoNode)
    }

    fn versioned(&self, path: &str, version: i32) -> Result<&Node, ErrorCode> {
        let node = self.latest(path)?;
        require(version == -1 || version == node.stat.version, ErrorCode::BadVersion).map(|()| node)
    }

    fn put(&mut self, path: &str, node: Option<Node>, event: EventType) {
        self.nodes.entry(path.into()).or_default().push((self.zxid, node));
        self.events.push(NodeEvent { zxid: self.zxid, event, path: path.into(), is_ordered: true });
    }

    pub fn compare(&self, tree: &Tree, at: Zxid) -> CheckResult {
        for path in self.nodes.keys() {
            let expected = self.node(path, at).map(|node| (node.data, node.stat));
            let found = tree.node(path).map(|node| (node.data, node.stat));
            ensure!(found == expected, "model", "{path} at {at} is {found:?}, not {expected:?}");
        }
        Ok(())
    }
}
