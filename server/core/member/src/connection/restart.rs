//! A connection's own part in a restart. `member/restart.rs` has the steps.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use bytes::Bytes;
use quorate_wire::Dialect;
use quorate_zab::Time;

use super::Connection;
use super::state::Stage;
use crate::handle::ConnectionHandle;
use crate::{FrozenConnection, Peer, Shared, limits};

impl Connection {
    /// After [`Flow::Frozen`](crate::Flow::Frozen). `None` if the socket must be closed instead: a request is
    /// unanswered, a login is half done, or there is no memory for a copy of its buffers.
    pub fn freeze(&mut self) -> Option<FrozenConnection> {
        let Self { shared, handle, input, state, backlog, .. } = self;
        let session = {
            let mut outbox = handle.outbox.lock();
            state.take_output(shared, &mut outbox);
            outbox.frozen.take()?
        };
        let is_serving = matches!(state.stage, Stage::Serving | Stage::Paused) && !handle.lost_watches.load(Relaxed);
        if !is_serving || !state.load.is_empty() || state.authenticator.is_logging_in() {
            return None;
        }
        // Replies share large values, and copies would not.
        let bytes = (input.unread().len() + state.output.unsent_bytes()).saturating_sub(limits::TINY_BYTES);
        let add = |used: usize| Some(used + bytes).filter(|total| *total <= shared.shares.buffers / 2);
        shared.frozen_bytes.try_update(Relaxed, Relaxed, add).ok()?;

        let (_, watches) = shared.watches.lock().of(handle.id, usize::MAX);
        let info = handle.info.lock();
        Some(FrozenConnection {
            session,
            address: info.peer.address,
            is_secure: info.peer.secure,
            subject: info.peer.subject.clone(),
            identities: state.authenticator.principal.identities.clone(),
            is_admitted: state.is_admitted,
            established_ms: info.established_ms,
            has_long_xids: state.output.dialect == Dialect::LongXids,
            speaks_keeper: handle.speaks_keeper.load(Relaxed),
            silent_since: handle.silence.since(),
            backlog: *backlog,
            watches: watches.into_iter().map(|watch| (watch.path, watch.kind)).collect(),
            input: Bytes::copy_from_slice(input.unread()),
            output: state.output.take_unsent().into(),
        })
    }

    /// `None` if this member's limits leave no room for it, or for its watches.
    pub(crate) fn resume(
        shared: &Arc<Shared>,
        frozen: FrozenConnection,
        now: Time,
    ) -> Option<(Self, Arc<ConnectionHandle>)> {
        let FrozenConnection { session, address, is_secure, subject, identities, .. } = frozen;
        let peer = Peer { address, secure: is_secure, subject };
        let mut connection = Self::register(shared, peer, frozen.established_ms, now).ok()?;
        let Self { handle, input, state, backlog, .. } = &mut connection;

        let dialect = if frozen.has_long_xids { Dialect::LongXids } else { Dialect::Standard };
        let mut outbox = handle.outbox.lock();
        (outbox.output.dialect, outbox.identities) = (dialect, identities.clone());
        drop(outbox);
        let mut info = handle.info.lock();
        (info.session, info.timeout_ms) = (Some(session.id), session.timeout_ms);
        drop(info);
        handle.speaks_keeper.store(frozen.speaks_keeper, Relaxed);
        handle.silence.record_activity(frozen.silent_since);
        *backlog = frozen.backlog;
        handle.set_read_by(backlog.read_by());
        input.push(&frozen.input);
        (state.stage, state.session, state.identity_bytes) = (Stage::Serving, session.id, identities.footprint());
        (state.output.dialect, state.is_admitted) = (dialect, frozen.is_admitted);
        if handle.silence.may_be_alive(now, session.timeout_ms) {
            state.output.bytes = frozen.output.into();
        } else {
            // Unsent output asks for a lease, which would renew the session. What is in the outbox only waits for one.
            shared.outbox_bytes.fetch_add(frozen.output.len(), Relaxed);
            handle.outbox.lock().output.bytes = frozen.output.into();
        }
        state.authenticator.principal.identities = identities;

        let handle = handle.clone();
        let limit = shared.shares.watch_limit(shared.tree().footprint());
        let mut watches = shared.watches.lock();
        for (path, kind) in frozen.watches {
            // Not `has_room`, which depends on the order in which the connections come.
            if watches.bytes() >= limit {
                watches.forget(handle.id);
                watches.remove_closed(usize::MAX);
                return None;
            }
            watches.add(&handle, session.id, &path, kind);
        }
        drop(watches);
        Some((connection, handle))
    }
}
