//! Takes handshakes and requests from the connections, and sends on those that need the leader.

use std::borrow::Cow;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use bytes::Bytes;
use md5::{Digest, Md5};
use quorate_tree::{Identities, Session};
use quorate_wire::keeper::KeeperWrite;
use quorate_wire::{
    ConnectResponse, CreateMode, Dialect, ErrorCode, OpCode, Password, Request, RequestHeader, SessionId, Write,
    split_frame,
};
use quorate_zab::Time;

use super::bridge::Authority;
use super::clients::{Awaits, Queued, Stage, same_password};
use super::{Lifecycle, Member, Waiter};
use crate::forward::ForwardedRequest;
use crate::handle::ConnectionId;
use crate::keeper::{KeeperFeatures, is_keeper_write};
use crate::limits;
use crate::opcodes::is_update;
use crate::shared::{ConnectionEvent, Handshake};

impl Member {
    pub(super) fn handle_connection_events(&mut self) {
        let mut inbox = self.shared.inbox.lock();
        inbox.signalled = false;
        if std::mem::take(&mut inbox.urgent) {
            self.lease.request_report();
        }
        let events = std::mem::take(&mut inbox.events);
        drop(inbox);

        for (id, event) in events {
            match event {
                ConnectionEvent::Opened(handle) => {
                    self.clients.insert(handle, self.now.monotonic);
                    if !matches!(self.lifecycle, Lifecycle::Running) {
                        self.clients.abort(id);
                    }
                }
                ConnectionEvent::Handshake(handshake) => self.take_handshake(id, handshake),
                ConnectionEvent::Requests { frames, dialect, identities, identity_bytes, received, held_ms } => {
                    let before = self.last_sequence;
                    self.take_requests(id, &frames, dialect, (identities, identity_bytes), received);
                    let waited_ms = held_ms + self.now.monotonic.since(received);
                    self.waits.admission += (self.last_sequence - before) * waited_ms;
                }
                ConnectionEvent::Closed => {
                    self.clients.abort(id);
                    self.shared.watches.lock().forget(id);
                }
            }
        }
    }

    /// A handshake that cannot be served here gets no reply, which makes the client try another member.
    pub(super) fn take_handshake(&mut self, id: ConnectionId, mut handshake: Handshake) {
        let settings = &self.shared.settings;
        handshake.timeout_ms =
            handshake.timeout_ms.min(settings.max_session_timeout_ms).max(settings.min_session_timeout_ms);
        let is_ahead = handshake.last_zxid_seen > self.shared.client_zxid().0.cast_signed();
        if self.shared.read_only.load(Relaxed) && !is_ahead {
            return self.open_read_only_session(id, handshake);
        }
        let has_room = handshake.session != SessionId::NONE || self.has_room_for_session();
        let has_leader = !self.has_given_up() && self.bridging.authority != Authority::Absent;
        let can_forward = has_leader && self.forwards.len() < limits::FORWARDS && has_room;
        let Some(client) = self.clients.get(id) else { return };
        if !can_forward || is_ahead && matches!(client.stage, Stage::Behind(_)) {
            return self.clients.abort(id);
        }
        if is_ahead {
            client.stage = Stage::Behind(handshake);
            self.lease.await_report(Waiter::Client(id));
            return;
        }

        client.stage = Stage::Opening { read_only: handshake.read_only.map(|_| false) };
        let Handshake { session, password, timeout_ms, .. } = handshake;
        let request = if session == SessionId::NONE {
            let session = Session { timeout_ms, password: self.shared.random(), owner: self.owner };
            ForwardedRequest::Open { id: self.new_session_id(), session }
        } else {
            self.clients.bind_session(id, session, password);
            ForwardedRequest::Resume { id: session, password, timeout_ms }
        };
        self.forward(request, Waiter::Client(id));
    }

    /// As in ZooKeeper, the top byte names the member. The rest is random, since a clock may repeat itself.
    fn new_session_id(&self) -> SessionId {
        // A top byte of 0xff marks a TTL node in ZooKeeper's files.
        let member = self.owner.member % 0xff;
        SessionId((member << 56 | self.shared.random_number() >> 8 | 1).cast_signed())
    }

    /// Such a session owns nothing, so its password follows from its id and nothing is stored.
    fn open_read_only_session(&mut self, id: ConnectionId, handshake: Handshake) {
        let is_new = handshake.session == SessionId::NONE;
        let session = if is_new { self.new_session_id() } else { handshake.session };
        let password: Password =
            Md5::new().chain_update(self.secret).chain_update(session.0.to_be_bytes()).finalize().into();
        if handshake.read_only != Some(true) || !(is_new || same_password(&password, &handshake.password)) {
            return self.clients.abort(id);
        }
        self.clients.bind_session(id, session, password);
        let response = ConnectResponse { timeout_ms: handshake.timeout_ms, session, password, read_only: Some(true) };
        self.clients.accept_session(id, response, self.now.monotonic);
    }

    fn take_requests(
        &mut self,
        id: ConnectionId,
        frames: &Bytes,
        dialect: Dialect,
        identities: (Arc<Identities>, usize),
        received: Time,
    ) {
        let (identities, identity_bytes) = identities;
        let client = self.clients.get(id).map(|client| {
            client.identities = identities.clone();
            (client.session, matches!(client.stage, Stage::ReadOnly))
        });
        let mut rest = &frames[..];
        while let Ok(Some(frame)) = split_frame(rest, usize::MAX) {
            rest = frame.rest;
            let (header, body, frame) = dialect.decode_request(frame.body).expect("the connection has checked it");
            let op = OpCode::from_code(header.opcode);
            let awaits = match client {
                Some((session, read_only)) if is_update(header.opcode) => {
                    match self.local_reply(header, body, read_only) {
                        Some(local_reply) => Awaits::LocalReply(local_reply),
                        None if op == Some(OpCode::Sync) => Awaits::Report(self.lease.await_report(Waiter::Client(id))),
                        None => {
                            let identities = Cow::Borrowed(&*identities);
                            self.forward(ForwardedRequest::Request { session, identities, frame }, Waiter::Client(id));
                            Awaits::Entry
                        }
                    }
                }
                _ => Awaits::Nothing,
            };
            self.clients
                .enqueue(id, Queued { header, frame: frames.slice_ref(frame), identity_bytes, received, awaits });
        }
    }

    /// The answer to an update that never goes to the leader.
    fn local_reply(&self, header: RequestHeader, body: &[u8], read_only: bool) -> Option<Result<(), ErrorCode>> {
        let settings = &self.shared.settings;
        match OpCode::from_code(header.opcode)? {
            OpCode::CloseSession if read_only => Some(Ok(())),
            _ if read_only => Some(Err(ErrorCode::NotReadOnly)),
            OpCode::Reconfig if !settings.reconfig_enabled || self.is_bridged() => {
                Some(Err(ErrorCode::ReconfigDisabled))
            }
            op if (op == OpCode::Multi || op.is_keepers())
                && self.shared.keeper_features() != KeeperFeatures::All
                && is_keeper_write(op, body) =>
            {
                Some(Err(ErrorCode::Unimplemented))
            }
            _ if settings.refuse_ephemerals && creates_ephemeral(header, body) => {
                Some(Err(ErrorCode::EphemeralOnLocalSession))
            }
            _ => None,
        }
    }
}

fn creates_ephemeral(header: RequestHeader, body: &[u8]) -> bool {
    let is_ephemeral = |write: &Write<'_>| match write {
        Write::Create(create) | Write::Keeper(KeeperWrite::CreateIfNotExists(create)) => {
            CreateMode::from_code(create.flags).is_some_and(CreateMode::is_ephemeral)
        }
        _ => false,
    };
    match Request::decode(header.opcode, body) {
        Ok(Request::Write(Write::Multi(writes))) => writes.iter().any(is_ephemeral),
        Ok(Request::Write(write)) => is_ephemeral(&write),
        _ => false,
    }
}
