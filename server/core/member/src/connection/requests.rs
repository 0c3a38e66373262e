//! Takes a connection's requests as far as rate limits and the member's memory allow.

use std::sync::atomic::Ordering::Relaxed;
use std::task::Waker;

use bytes::Bytes;
use quorate_wire::{OpCode, split_frame};
use quorate_zab::Time;

use super::state::{ConnectionState, Removal, Stage};
use super::{Connection, load_of};
use crate::Shared;
use crate::activity::PathSampler;
use crate::handle::ConnectionHandle;
use crate::keeper::removes_recursively;
use crate::limits::{self, Load};
use crate::opcodes::{is_costly, is_listing, is_update};
use crate::output::RequestContext;
use crate::reads::Reader;
use crate::shared::ConnectionEvent;

impl Connection {
    pub(super) fn take_requests(&mut self, now: Time, held_ms: u64, waker: &Waker) {
        let Self { shared, handle, input, state, .. } = self;
        let applied = shared.applied.read();
        if shared.is_freezing.load(Relaxed) {
            return;
        }
        // Every event for what this lock shows is in the outbox by now, and must go before any reply that reveals it.
        state.collect(shared, handle, true, waker);
        let (unread, mut taken) = (input.unread(), 0);
        let (mut reads, mut submitted, mut submitted_from) = (0, Load::default(), 0);
        let admitted = |state: &ConnectionState| {
            state.authenticator.principal.may_be_served(&shared.settings.authentication, applied.tree.access())
        };
        state.is_admitted = admitted(state);
        state.refresh_tenant(shared, handle, &applied, now);
        let dialect = state.output.dialect;
        let is_memory_low = !state.charge.has_room() || shared.are_outboxes_filling();
        let mut sampler = PathSampler::new(&shared.recorder, state.sampled ^ handle.id.0.rotate_right(24));

        while state.stage == Stage::Serving && !state.is_full(shared) {
            let Some(frame) = split_frame(&unread[taken..], state.max_frame_bytes(shared)).transpose() else {
                break;
            };
            let Some((frame, (header, body, standard))) =
                frame.ok().and_then(|f| Some((f, dialect.decode_request(f.body).ok()?)))
            else {
                state.end(handle, "a frame is too short, or longer than jute.maxbuffer");
                break;
            };
            let (op, end) = (OpCode::from_code(header.opcode), unread.len() - frame.rest.len());
            let others = || state.load.requests + frame.rest.len().div_ceil(end - taken);
            if !state.limiter.may_take(shared, op, others, now) {
                break;
            }
            let is_ordinary =
                state.is_admitted && !matches!(op, None | Some(OpCode::Check | OpCode::Auth | OpCode::Sasl));
            let reply_bytes = match is_ordinary && (is_memory_low || is_listing(op)) && !is_update(header.opcode) {
                true => state.reader(shared, handle, &applied).reply_bytes(header.opcode, body),
                false => 0,
            };
            let is_large = reply_bytes > 0 && reply_bytes > shared.buffers.small_bytes();

            if is_ordinary && (is_update(header.opcode) || !state.load.is_empty() && !is_large) {
                let added = load_of(header.opcode, standard.len() + state.identity_bytes);
                if state.load.is_empty() {
                    state.removal = Removal::None;
                }
                if state.removal == Removal::Waiting || !state.may_submit(shared, handle, added, submitted, waker) {
                    break;
                }
                if removes_recursively(op, body) {
                    if state.removal == Removal::Submitted {
                        state.removal = Removal::Waiting;
                        break;
                    }
                    state.removal = Removal::Submitted;
                    state.limiter.record_bytes(limits::REMOVAL_BYTES);
                }
                state.load += added;
                submitted += added;
                match op {
                    Some(OpCode::CloseSession) => state.stage = Stage::Closing,
                    Some(OpCode::Reconfig) => state.stage = Stage::Paused,
                    _ => {}
                }
            } else if !state.load.is_empty() {
                // Identities change only between requests, and an error that closes the connection must follow the
                // earlier replies. A large reply may have to wait for memory, which it could not do between two writes.
                break;
            } else if reads == limits::READS_PER_LOCK {
                waker.wake_by_ref();
                break;
            } else if is_large
                && !state.charge.admit(handle.id, waker, reply_bytes, reply_slack(shared, frame.body.len()))
            {
                state.is_awaiting_memory = true;
                break;
            } else {
                if is_ordinary {
                    let ConnectionState { session, authenticator, output, .. } = state;
                    let identities = &authenticator.principal.identities;
                    let reader = Reader { shared, applied: &applied, handle, session: *session, identities };
                    reader.answer(RequestContext { header, received: now, now }, body, output);
                } else {
                    state.authenticate_or_reject(shared, handle, &applied, header, body, now);
                    state.refresh_tenant(shared, handle, &applied, now);
                    state.is_admitted = admitted(state);
                }
                reads = if is_costly(header.opcode) { limits::READS_PER_LOCK } else { reads + 1 };
                submitted_from = end;
            }
            if op == Some(OpCode::Ping) {
                handle.silence.record_ping(now);
            } else if let Some(sampler) = sampler.as_mut().filter(|_| is_ordinary) {
                sampler.offer(header.opcode, body);
                state.output.traffic.held_ms += held_ms;
                state.sampled += 1;
            }
            state.output.traffic.packets_received += 1;
            state.limiter.record_request(frame.body.len(), now);
            taken = end;
        }
        if !submitted.is_empty() {
            shared.charge(submitted);
        }
        drop(applied);
        sampler.iter_mut().for_each(PathSampler::flush);

        if taken > 0 {
            shared.touch(handle);
        }
        if !submitted.is_empty() {
            let frames = Bytes::copy_from_slice(&unread[submitted_from..taken]);
            let (identities, identity_bytes) = (state.authenticator.principal.identities.clone(), state.identity_bytes);
            shared.submit(
                handle.id,
                ConnectionEvent::Requests { frames, dialect, identities, identity_bytes, received: now, held_ms },
            );
        }
        input.take(taken);
    }
}

/// Large requests can together fill the share, and free it only when they are answered. To avoid a deadlock, their
/// replies may overrun it by more than the requests can.
fn reply_slack(shared: &Shared, request_bytes: usize) -> usize {
    let slack = shared.shares.buffers / 4 + 2 * shared.settings.max_request_bytes;
    if request_bytes > limits::SMALL_BYTES { slack } else { 0 }
}

impl ConnectionState {
    /// Whether the member has room for one more request, beside those that are about to be submitted.
    fn may_submit(
        &mut self,
        shared: &Shared,
        handle: &ConnectionHandle,
        request: Load,
        unsubmitted: Load,
        waker: &Waker,
    ) -> bool {
        let is_guaranteed = || {
            self.load.is_below(limits::GUARANTEED_LOAD)
                && request.bytes <= limits::SMALL_BYTES
                && shared.has_room_for_guaranteed_load()
        };
        let may_submit = self.load.is_below(limits::CONNECTION_LOAD) && shared.has_room(unsubmitted)
            || is_guaranteed()
            || self.load.is_empty() && (request.bytes <= limits::TINY_BYTES || shared.admit_request(handle.id, waker));
        self.is_awaiting_memory = !may_submit && self.load.is_empty();
        may_submit
    }
}
