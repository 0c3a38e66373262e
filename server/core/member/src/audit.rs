//! The queue of audit events. The member only queues the raw entries; another thread turns them into lines.

use std::borrow::Cow;
use std::fmt;

use bytes::Bytes;
use parking_lot::Mutex;
use quorate_record::{self as record, Record};
use quorate_tree::{Actor, CONFIG_PATH, Change, Kind, Op};
use quorate_wire::keeper::KeeperWrite;
use quorate_wire::{Acl, CreateMode, ErrorCode, Request, RequestHeader, SessionId, Write};
use quorate_zab::Zxid;

use crate::forward::{Forward, ForwardedRequest};

/// Each kind of item has a bound of its own, so that a flood of refused reads cannot crowd out the writes.
const MAX_ENTRY_BYTES: usize = 32 << 20;
const MAX_LINE_BYTES: usize = 4 << 20;
/// A refused request's path may be as long as its sender likes.
const MAX_REFUSED_PATH_BYTES: usize = 1 << 10;

/// Items on their way to the thread that writes them. When it falls behind they are counted and dropped, since
/// waiting for it would stop the ensemble.
#[derive(Default)]
pub struct AuditQueue(Mutex<Queue>);

#[derive(Default)]
struct Queue {
    items: Vec<Item>,
    entry_bytes: usize,
    line_bytes: usize,
    lost: u64,
}

pub enum Item {
    /// A committed entry, with the forward that asked for it if this member still has that.
    Entry { zxid: Zxid, record: Bytes, forward: Option<Bytes> },
    /// A session's end, which deleted these nodes.
    Ephemerals { zxid: Zxid, record: Bytes, paths: Box<[String]> },
    /// An event that has no log entry, such as a refused read.
    Line(Box<Line<'static>>),
}

/// One event. It has no field that could hold a node's value.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Line<'a> {
    pub time_ms: i64,
    pub actor: Actor<'a>,
    pub session: SessionId,
    pub operation: &'static str,
    pub path: Option<Cow<'a, str>>,
    pub zxid: Option<Zxid>,
    /// Of a create.
    pub mode: Option<CreateMode>,
    /// Of a setAcl. Its digests are secrets.
    pub acl: Option<&'a [Acl]>,
    pub is_in_multi: bool,
    /// `None` is success.
    pub refusal: Option<Cow<'static, str>>,
}

impl AuditQueue {
    pub(crate) fn push(&self, item: Item) {
        let mut queue = self.0.lock();
        let (held, max, bytes) = match &item {
            Item::Entry { record, forward, .. } => {
                (&mut queue.entry_bytes, MAX_ENTRY_BYTES, record.len() + forward.as_ref().map_or(0, Bytes::len))
            }
            Item::Ephemerals { paths, .. } => {
                (&mut queue.entry_bytes, MAX_ENTRY_BYTES, paths.iter().map(String::len).sum())
            }
            Item::Line(line) => (
                &mut queue.line_bytes,
                MAX_LINE_BYTES,
                size_of::<Line>() + line.path.as_ref().map_or(0, |path| path.len()),
            ),
        };
        if *held < max {
            *held += size_of::<Item>() + bytes;
            queue.items.push(item);
        } else {
            queue.lost += 1;
        }
    }

    pub fn push_line(&self, line: Line<'static>) {
        self.push(Item::Line(line.into()));
    }

    /// Swaps what is queued for `empty`, and returns how many items were dropped since the last call.
    pub fn take(&self, empty: &mut Vec<Item>) -> u64 {
        let mut queue = self.0.lock();
        std::mem::swap(&mut queue.items, empty);
        (queue.entry_bytes, queue.line_bytes) = (0, 0);
        std::mem::take(&mut queue.lost)
    }
}

pub const DELETE_ON_CLOSE: &str = "deleteOnSessionClose";
pub const DELETE_ON_EXPIRY: &str = "deleteOnSessionExpiry";
const REMOVE_RECURSIVE: &str = "removeRecursive";

impl<'a> Line<'a> {
    /// What every line of an entry has in common.
    pub fn of_entry(zxid: Zxid, record: &Record<'a>) -> Self {
        let (time_ms, actor, session) = (record.time_ms, record.actor.clone(), record.txn.session);
        Self { time_ms, actor, session, zxid: Some(zxid), ..Self::default() }
    }

    /// Gives `sink` this line for each node that the operation changes.
    pub fn describe(&mut self, op: &'a Op<'_>, mut sink: impl FnMut(&mut Self)) {
        let is_cleanup = self.session == SessionId::NONE && self.actor == Actor::default();
        let (operation, path, mode, acl) = match op {
            Op::Create { path, kind, .. } => ("create", path, Some(mode_of(*kind)), None),
            // A batch of a large session's nodes, which no client asked for.
            Op::Delete { path } if self.actor == Actor::default() && !is_cleanup => {
                (DELETE_ON_EXPIRY, path, None, None)
            }
            Op::Delete { path } => (if is_cleanup { "deleteOnSweep" } else { "delete" }, path, None, None),
            Op::SetData { path, .. } => ("setData", path, None, None),
            Op::SetAcl { path, acl, .. } => ("setAcl", path, None, Some(acl.as_slice())),
            Op::DeleteSubtree { paths } => {
                (self.operation, self.mode, self.acl) = (REMOVE_RECURSIVE, None, None);
                return paths.iter().for_each(|path| {
                    self.path = Some(Cow::Borrowed(path));
                    sink(self);
                });
            }
            Op::Check | Op::AlreadyCreated { .. } => return,
        };
        (self.operation, self.path, self.mode, self.acl) = (operation, Some(Cow::Borrowed(&**path)), mode, acl);
        sink(self);
    }

    fn describe_refused(&mut self, write: &'a Write<'_>) {
        let (operation, path, mode, acl) = match write {
            Write::Create(create) | Write::Keeper(KeeperWrite::CreateIfNotExists(create)) => {
                ("create", &create.path, CreateMode::from_code(create.flags), None)
            }
            Write::Delete { path, .. } | Write::Keeper(KeeperWrite::TryRemove { path, .. }) => {
                ("delete", path, None, None)
            }
            Write::SetData { path, .. } => ("setData", path, None, None),
            Write::SetAcl { path, acl, .. } => ("setAcl", path, None, Some(acl.as_slice())),
            Write::Check { path, .. } => ("check", path, None, None),
            Write::Keeper(KeeperWrite::CheckNotExists { path, .. }) => ("checkNotExists", path, None, None),
            Write::Keeper(KeeperWrite::CheckStat { path, .. }) => ("checkStat", path, None, None),
            Write::Keeper(KeeperWrite::RemoveRecursive { path, .. }) => (REMOVE_RECURSIVE, path, None, None),
            Write::Multi(_) => return self.operation = "multi",
        };
        (self.operation, self.path, self.mode, self.acl) = (operation, Some(shortened(path).into()), mode, acl);
    }
}

/// What to call the deletion of ephemeral nodes by this entry.
pub fn session_ending(record: &Record<'_>) -> &'static str {
    if record.origin.is_some() { DELETE_ON_CLOSE } else { DELETE_ON_EXPIRY }
}

impl Item {
    pub fn lines(&self, mut sink: impl FnMut(&Line<'_>)) {
        match self {
            Self::Line(line) => sink(line),
            Self::Ephemerals { zxid, record, paths } => {
                let Ok(record) = Record::decode(record) else { return };
                let mut line = Line { operation: session_ending(&record), ..Line::of_entry(*zxid, &record) };
                for path in paths {
                    line.path = Some(path.into());
                    sink(&line);
                }
            }
            Self::Entry { zxid, record, forward } => {
                if let Ok(record) = Record::decode(record) {
                    entry_lines(*zxid, &record, forward.as_deref(), sink);
                }
            }
        }
    }
}

fn entry_lines(zxid: Zxid, record: &Record<'_>, forward: Option<&[u8]>, mut sink: impl FnMut(&Line<'_>)) {
    let change = &record.txn.change;
    let is_refused = matches!(change, Change::Refused(_) | Change::MultiRefused { .. });
    // The entry holds the outcome alone: only the request says what was refused, or that a name is sequential.
    let may_be_sequential = |op: &Op<'_>| matches!(op, Op::Create { path, .. } if ends_in_a_number(path));
    let request = forward.filter(|_| is_refused || record.ops().iter().any(may_be_sequential)).and_then(request_of);
    let writes = match &request {
        Some(Request::Write(Write::Multi(writes))) => writes,
        Some(Request::Write(write)) => std::slice::from_ref(write),
        _ => &[],
    };
    let mut line = Line::of_entry(zxid, record);
    line.is_in_multi =
        matches!(change, Change::Multi(_) | Change::MultiRefused { .. }) && !line.actor.is_administrator();
    for (index, op) in record.ops().iter().enumerate() {
        line.describe(op, |line| {
            if let Some(Write::Create(create)) = writes.get(index) {
                line.mode = CreateMode::from_code(create.flags);
            }
            sink(line);
        });
    }
    (line.path, line.mode, line.acl) = (None, None, None);
    match (change, &request) {
        (Change::SetAccess(_), _) => line.operation = "setUsers",
        (Change::SetTenant { tenant, .. }, _) => {
            line.operation = if tenant.removed { "removeTenant" } else { "declareTenant" };
            line.path = Some(Cow::Borrowed(&tenant.root));
        }
        (Change::ForgetTenant { root }, _) => (line.operation, line.path) = ("forgetTenant", Some(root.into())),
        (Change::Refused(error), Some(Request::Write(write))) => {
            line.describe_refused(write);
            line.refusal = Some(name_of(*error));
        }
        (Change::Refused(error), Some(Request::Reconfig(_))) => {
            (line.operation, line.path, line.refusal) = ("reconfig", Some(CONFIG_PATH.into()), Some(name_of(*error)));
        }
        (Change::MultiRefused { index, error, .. }, _) => {
            line.operation = "multi";
            writes.get(*index as usize).into_iter().for_each(|write| line.describe_refused(write));
            line.refusal = Some(name_of(*error));
        }
        _ => return,
    }
    sink(&line);
}

fn request_of(forward: &[u8]) -> Option<Request<'_>> {
    let Forward { request: ForwardedRequest::Request { frame, .. }, .. } = record::decode(forward).ok()? else {
        return None;
    };
    let (header, body) = RequestHeader::decode(frame).ok()?;
    Request::decode(header.opcode, body).ok()
}

fn ends_in_a_number(path: &str) -> bool {
    path.as_bytes().last_chunk::<10>().is_some_and(|digits| digits.iter().all(u8::is_ascii_digit))
}

fn mode_of(kind: Kind) -> CreateMode {
    match kind {
        Kind::Persistent => CreateMode::Persistent,
        Kind::Ephemeral(_) => CreateMode::Ephemeral,
        Kind::Container => CreateMode::Container,
        Kind::Ttl { .. } => CreateMode::Ttl,
    }
}

pub(crate) fn shortened(path: &str) -> &str {
    &path[..path.floor_char_boundary(MAX_REFUSED_PATH_BYTES)]
}

pub(crate) fn name_of(error: ErrorCode) -> Cow<'static, str> {
    format!("{error:?}").into()
}

impl fmt::Debug for AuditQueue {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("AuditQueue").finish_non_exhaustive()
    }
}
