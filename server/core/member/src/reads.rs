//! The requests that a member answers alone: reads, pings, and everything to do with watches.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use bytes::Bytes;
use quorate_tree::{Identities, Measure};
use quorate_wire::keeper::KeeperRead;
use quorate_wire::{
    AddWatchMode, ErrorCode, EventType, Notification, OpCode, Read, Request, Response, SessionId, SetWatches, xid,
};
use quorate_zab::Time;

use crate::audit::{self, Line};
use crate::handle::ConnectionHandle;
use crate::keeper::VirtualNode;
use crate::opcodes::is_listing;
use crate::output::{Output, RequestContext};
use crate::shared::Applied;
use crate::{Shared, WatchKind, limits};

/// A tenant may exceed its watch limit by this factor when restoring watches. They concentrate on the remaining members
/// when one fails, and a client cannot be told that one was not restored.
const RESTORING_ALLOWANCE: u64 = 2;

/// One client's view of the tree. The tree's lock is held, so reading and setting a watch are one step.
pub struct Reader<'a> {
    pub shared: &'a Shared,
    pub applied: &'a Applied,
    pub handle: &'a Arc<ConnectionHandle>,
    pub session: SessionId,
    pub identities: &'a Identities,
}

impl<'a> Reader<'a> {
    pub fn answer(&self, mut context: RequestContext, body: &[u8], output: &mut Output) {
        if context.header.opcode == OpCode::Ping.code() {
            context.header.xid = xid::PING.into();
        }
        let request = Request::decode(context.header.opcode, body);
        let found = |found: bool| if found { Ok(Response::Empty) } else { Err(ErrorCode::NoWatcher) };
        let result = match &request {
            Ok(Request::Read(read)) => self.read(read, context.now),
            Ok(Request::Ping) => Ok(Response::Empty),
            Ok(Request::Sync { path }) => Ok(Response::Synced { path: path.as_deref() }),
            Ok(Request::WhoAmI) => Ok(Response::WhoAmI(self.identities.describe(self.applied.tree.access()))),
            Ok(Request::SetWatches(watches)) => self.restore(watches, output, context.now).map(|()| Response::Empty),
            Ok(Request::AddWatch { path, mode }) => {
                let recursive = *mode == AddWatchMode::PersistentRecursive;
                let kind = if recursive { WatchKind::Recursive } else { WatchKind::Persistent };
                self.check_boundary(path)
                    .and_then(|()| self.watch(path, kind, 1, context.now))
                    .map(|()| Response::WatchAdded)
            }
            Ok(Request::CheckWatches { path, watcher }) => {
                // Whether a watch has fired reveals whether its node has changed.
                self.check_boundary(path)
                    .and_then(|()| found(self.shared.watches.lock().contains(self.handle.id, path, *watcher)))
            }
            Ok(Request::RemoveWatches { path, watcher }) => self
                .check_boundary(path)
                .and_then(|()| found(self.shared.watches.lock().remove(self.handle.id, path, *watcher))),
            // The opcode has already sent every other kind of request elsewhere.
            Ok(_) | Err(_) => Err(ErrorCode::MarshallingError),
        };
        if result.is_err()
            && let Some(node) = request.as_ref().ok().and_then(VirtualNode::named_by)
        {
            let zxid = self.applied.client_zxid();
            return node.read(self.shared, self.applied, self.handle, |result| output.reply(context, zxid, &result));
        }
        if let (Some(_), Ok(request)) = (&self.shared.settings.audit, &request) {
            self.audit(request, &result, context.now);
        }
        if let (Ok(Request::Read(Read::GetData { path, .. })), Ok(Response::Data { data: Some(data), stat })) =
            (&request, &result)
            && data.len() >= limits::SHARED_VALUE_BYTES
            && let Some((offset, bytes)) = self.applied.tree.shared_data(path)
        {
            let value =
                self.shared.buffers.share(Bytes::from_owner(bytes).slice(offset..), self.handle.account.lock().clone());
            return output.reply_with_value(context, self.applied.client_zxid(), value, *stat);
        }
        if let (Ok(Request::Read(read)), Ok(list)) = (&request, &result)
            && is_listing(Some(read.opcode()))
        {
            // Growing the buffer step by step would briefly hold a long list twice.
            output.bytes.reserve(quorate_tree::response_bytes(list));
        }
        output.reply(context, self.applied.client_zxid(), &result);
    }

    /// About how much memory the reply to this request would take, if that depends on the tree.
    pub fn reply_bytes(&self, opcode: i32, body: &[u8]) -> usize {
        let (tree, Ok(Request::Read(read))) = (&self.applied.tree, Request::decode(opcode, body)) else { return 0 };
        let children = |path: &str| tree.node(path).map_or(0, |node| node.stat.num_children.unsigned_abs() as usize);
        match &read {
            Read::GetChildren { path, .. } | Read::GetChildren2 { path, .. }
                if children(path) >= limits::MANY_CHILDREN =>
            {
                children(path) * limits::NAME_BYTES
            }
            Read::Keeper(KeeperRead::FilteredList { path, details, .. }) if children(path) >= limits::MANY_CHILDREN => {
                children(path) * if details.is_some() { limits::DETAILED_CHILD_BYTES } else { limits::NAME_BYTES }
            }
            // Finding out would cost as much as answering.
            Read::Multi(_) | Read::GetEphemerals { .. } | Read::Keeper(KeeperRead::ListRecursive { .. }) => {
                limits::OUTPUT_BYTES
            }
            _ => match tree.read(&read, self.session, self.identities) {
                Ok(Response::Data { data: Some(data), .. })
                    if data.len() >= limits::SHARED_VALUE_BYTES && self.shared.buffers.is_shared(data) =>
                {
                    0
                }
                response => response.map_or(0, |response| quorate_tree::response_bytes(&response)),
            },
        }
    }

    fn read(&self, read: &Read<'_>, now: Time) -> Result<Response<'a>, ErrorCode> {
        let share = self.shared.shares.buffers;
        let max_bytes = match read {
            Read::Multi(_)
            | Read::Keeper(KeeperRead::FilteredList { details: Some(_), .. } | KeeperRead::ListRecursive { .. }) => {
                limits::MULTI_READ_BYTES.min(share / 2)
            }
            _ => 2 * share,
        };
        let speaks_keeper = self.handle.speaks_keeper.load(Relaxed);
        let is_apaches = |read: &Read<'_>| matches!(read, Read::GetData { .. } | Read::GetChildren { .. });
        if matches!(read, Read::Multi(reads) if !speaks_keeper && !reads.iter().all(is_apaches)) {
            return Err(ErrorCode::MarshallingError);
        }
        match (read, self.applied.tree.read_within(read, self.session, self.identities, max_bytes)) {
            (Read::Multi(reads), Ok(Response::Multi(answers))) if speaks_keeper => {
                let entries = reads.iter().zip(answers).map(|(read, answer)| {
                    let result = if let Response::Failed(Some(error)) = answer { Err(error) } else { Ok(answer) };
                    let result = self.set_watch(read, result, now);
                    (read.opcode(), result.unwrap_or_else(|error| Response::Failed(Some(error))))
                });
                Ok(Response::KeeperMulti(entries.collect()))
            }
            (_, result) => self.set_watch(read, result, now),
        }
    }

    /// Sets the watch that a read asks for, if its result calls for one. The read fails if that does.
    #[inline]
    fn set_watch(
        &self,
        read: &Read<'_>,
        result: Result<Response<'a>, ErrorCode>,
        now: Time,
    ) -> Result<Response<'a>, ErrorCode> {
        let (path, kind) = match (read, &result) {
            (Read::Exists { path, watch: true }, Ok(_) | Err(ErrorCode::NoNode))
            | (Read::GetData { path, watch: true }, Ok(_)) => (path, WatchKind::Data),
            (Read::GetChildren { path, watch: true } | Read::GetChildren2 { path, watch: true }, Ok(_))
            | (Read::Keeper(KeeperRead::FilteredList { path, watch: true, .. }), Ok(_)) => (path, WatchKind::Children),
            _ => return result,
        };
        // A tenant is told that its root's ancestors exist, but cannot watch them.
        if self.check_boundary(path).is_ok() {
            self.watch(path, kind, 1, now)?;
        }
        result
    }

    fn check_boundary(&self, path: &str) -> Result<(), ErrorCode> {
        if self.applied.tree.boundary_allows(self.identities, path) { Ok(()) } else { Err(ErrorCode::NoAuth) }
    }

    /// A tenant may have up to `allowance` times its limit.
    fn watch(&self, path: &str, kind: WatchKind, allowance: u64, now: Time) -> Result<(), ErrorCode> {
        let tree = &self.applied.tree;
        let tenant = self.identities.tenant(tree.access()).map(|user| user.tenant);
        let limited = tenant.filter(|tenant| tenant.limit(Measure::Watches).is_some());
        let limited = limited.map(|tenant| (tenant, self.shared.meters.of(tree, tenant)));
        let mut watches = self.shared.watches.lock();
        if let Some((tenant, meter)) = limited
            && !watches.has(self.handle.id, path, kind)
            && !meter.allows(tenant, Measure::Watches, (meter.watches.load(Relaxed) + 1).div_ceil(allowance), now)
        {
            return Err(ErrorCode::QuotaExceeded);
        }
        if !watches.has_room(self.handle.id, self.shared.shares.watch_limit(tree.footprint()))
            && !watches.has(self.handle.id, path, kind)
        {
            drop(watches);
            self.shared.counters.lock().watches_refused += 1;
            return Err(ErrorCode::QuotaExceeded);
        }
        watches.add(self.handle, self.session, path, kind);
        Ok(())
    }

    /// Audits a refused request, or the first refused part of a multiRead.
    fn audit(&self, request: &Request<'_>, result: &Result<Response<'_>, ErrorCode>, now: Time) {
        let is_refusal = |error: &ErrorCode| matches!(error, ErrorCode::NoAuth | ErrorCode::QuotaExceeded);
        let refused_part = |(read, answer): (_, &Response<'_>)| match answer {
            Response::Failed(Some(error)) if is_refusal(error) => Some((name_and_path(read), *error)),
            _ => None,
        };
        let refused = match (request, result) {
            (Request::Read(Read::Multi(reads)), Ok(Response::Multi(answers))) => {
                reads.iter().zip(answers).find_map(refused_part)
            }
            (Request::Read(Read::Multi(reads)), Ok(Response::KeeperMulti(entries))) => {
                reads.iter().zip(entries.iter().map(|(_, answer)| answer)).find_map(refused_part)
            }
            (_, Err(error)) if is_refusal(error) => match request {
                Request::Read(read) => Some(name_and_path(read)),
                Request::AddWatch { path, .. } => Some(("addWatch", &**path)),
                Request::CheckWatches { path, .. } => Some(("checkWatches", &**path)),
                Request::RemoveWatches { path, .. } => Some(("removeWatches", &**path)),
                _ => None,
            }
            .map(|what| (what, *error)),
            _ => None,
        };
        if let Some(((operation, path), error)) = refused {
            self.audit_refusal(operation, Some(path), error, now);
        }
    }

    pub fn audit_refusal(&self, operation: &'static str, path: Option<&str>, error: ErrorCode, now: Time) {
        let Some(trail) = &self.shared.settings.audit else { return };
        trail.push_line(Line {
            time_ms: now.0.cast_signed() + self.shared.wall_offset_ms.load(Relaxed),
            actor: self.identities.actor(self.applied.tree.access()).into_owned(),
            session: self.session,
            operation,
            path: path.map(|path| audit::shortened(path).to_owned().into()),
            refusal: Some(audit::name_of(error)),
            ..Line::default()
        });
    }

    /// Sets the watches that a client had on an earlier connection, or fires those whose change it has missed.
    fn restore(&self, watches: &SetWatches<'_>, output: &mut Output, now: Time) -> Result<(), ErrorCode> {
        let stat = |path: &str| self.applied.tree.node(path).map(|node| node.stat);
        let since = |zxid: i64, event| (zxid > watches.relative_zxid).then_some(event);
        let (mut is_first_refusal, mut outcome) = (true, Ok(()));
        let mut restore = |path: &str, kind, missed: Option<EventType>| {
            let restored = self.check_boundary(path).and_then(|()| match missed {
                Some(event) => {
                    output.event(event, path, Notification::CATCH_UP_ZXID);
                    Ok(())
                }
                None => self.watch(path, kind, RESTORING_ALLOWANCE, now),
            });
            let Err(error) = restored else { return };
            if std::mem::take(&mut is_first_refusal) {
                self.audit_refusal("setWatches", Some(path), error, now);
            }
            if error == ErrorCode::QuotaExceeded {
                self.handle.lost_watches.store(true, Relaxed);
                outcome = Err(error);
            }
        };
        let deleted = Some(EventType::Deleted);
        for path in &watches.data {
            restore(
                path,
                WatchKind::Data,
                stat(path).map_or(deleted, |stat| since(stat.mzxid, EventType::DataChanged)),
            );
        }
        for path in &watches.exist {
            restore(path, WatchKind::Data, stat(path).map(|_| EventType::Created));
        }
        for path in &watches.child {
            let missed = stat(path).map_or(deleted, |stat| since(stat.pzxid, EventType::ChildrenChanged));
            restore(path, WatchKind::Children, missed);
        }
        watches.persistent.iter().for_each(|path| restore(path, WatchKind::Persistent, None));
        watches.recursive.iter().for_each(|path| restore(path, WatchKind::Recursive, None));
        outcome
    }
}

fn name_and_path<'r>(read: &'r Read<'_>) -> (&'static str, &'r str) {
    match read {
        Read::Exists { path, .. } => ("exists", path),
        Read::GetData { path, .. } => ("getData", path),
        Read::GetChildren { path, .. } | Read::GetChildren2 { path, .. } => ("getChildren", path),
        Read::GetAcl { path } => ("getAcl", path),
        Read::GetAllChildrenNumber { path } => ("getAllChildrenNumber", path),
        Read::GetEphemerals { prefix } => ("getEphemerals", prefix),
        Read::Multi(_) => ("multiRead", ""),
        Read::Keeper(KeeperRead::FilteredList { path, .. }) => ("getChildren", path),
        Read::Keeper(KeeperRead::ListRecursive { path, .. }) => ("listRecursive", path),
    }
}
