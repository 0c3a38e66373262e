//! The part of a connection that its requests change: its stage, identities and output.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::task::Waker;

use quorate_wire::{ErrorCode, OpCode, Request, RequestHeader, Response, SessionId, encode_reply, encode_sasl_refusal};
use quorate_zab::Time;

use crate::Shared;
use crate::auth::{Authenticator, SaslFailure};
use crate::buffers::Charge;
use crate::handle::ConnectionHandle;
use crate::keeper::VirtualNode;
use crate::limits::{self, Load};
use crate::outbox::{CloseState, Outbox};
use crate::output::Output;
use crate::reads::Reader;
use crate::shared::Applied;
use crate::tenant_limits::TenantLimiter;

pub struct ConnectionState {
    pub stage: Stage,
    pub session: SessionId,
    pub authenticator: Authenticator,
    /// The memory that its identities take. Each of its updates carries them.
    pub identity_bytes: usize,
    /// Whether the credentials sufficed when requests were last taken.
    pub is_admitted: bool,
    pub limiter: TenantLimiter,
    pub output: Output,
    /// For its buffers.
    pub charge: Charge,
    /// The capacity of the outbox while it is empty.
    pub spare_bytes: usize,
    /// The next request is whole, and waits only for memory.
    pub is_awaiting_memory: bool,
    /// Requests given to the member whose replies have not reached `output`.
    pub load: Load,
    pub removal: Removal,
    /// How many requests were offered for sampling. It seeds the choice among the next.
    pub sampled: u64,
}

/// The size of a recursive remove says nothing of its work, so a pipeline of them could keep the leader from everyone
/// else. A connection submits one, and the next only once its load is empty.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Removal {
    None,
    Submitted,
    /// The next request is another.
    Waiting,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Stage {
    AwaitingHandshake,
    Serving,
    /// Takes nothing until all that is outstanding is answered. That is so after the handshake, and after a reconfig,
    /// which takes two entries that a later write could come between.
    Paused,
    /// Takes nothing more, and closes once all is answered and sent.
    Closing,
}

/// What is left in the outbox.
pub struct OutboxStatus {
    pub close_state: CloseState,
    pub has_output: bool,
    pub has_replies: bool,
}

impl ConnectionState {
    pub fn max_frame_bytes(&self, shared: &Shared) -> usize {
        let limit = shared.settings.max_request_bytes;
        match self.stage {
            _ if self.is_admitted => limit,
            Stage::AwaitingHandshake => limit.min(limits::HANDSHAKE_BYTES),
            _ if shared.settings.authentication.kerberos.is_some() => limit.min(quorate_kerberos::MAX_TOKEN_BYTES),
            _ => limit.min(limits::UNAUTHENTICATED_FRAME_BYTES),
        }
    }

    pub fn is_full(&self, shared: &Shared) -> bool {
        let (unsent, limit) = (self.output.unsent_bytes(), shared.settings.output_bytes);
        unsent >= limit || unsent > 0 && !self.charge.has_room() && unsent >= shared.buffers.small_bytes() / 2
    }

    /// Moves the outbox to the output, if there is room and the connection has a lease. Events need a lease too, since
    /// they restart the client's timer.
    pub fn collect(
        &mut self,
        shared: &Shared,
        handle: &ConnectionHandle,
        may_answer: bool,
        waker: &Waker,
    ) -> OutboxStatus {
        let mut outbox = handle.outbox.lock();
        if !outbox.waker.as_ref().is_some_and(|known| known.will_wake(waker)) {
            outbox.waker = Some(waker.clone());
        }
        let bytes = outbox.output.bytes.len();
        if bytes > 0 && (may_answer || outbox.close_state == CloseState::SessionEnded) && !self.is_full(shared) {
            self.take_output(shared, &mut outbox);
        }
        let has_output = !outbox.output.bytes.is_empty();
        self.spare_bytes = if has_output { 0 } else { outbox.output.bytes.capacity() };
        let waiting =
            OutboxStatus { close_state: outbox.close_state, has_output, has_replies: !outbox.answered.is_empty() };
        drop(outbox);

        if !matches!(waiting.close_state, CloseState::Open | CloseState::Frozen) {
            self.stage = Stage::Closing;
        } else if self.stage == Stage::Paused && self.load.is_empty() {
            self.session = handle.info.lock().session.expect("the handshake was accepted");
            self.stage = Stage::Serving;
        }
        waiting
    }

    pub fn take_output(&mut self, shared: &Shared, outbox: &mut Outbox) {
        shared.outbox_bytes.fetch_sub(outbox.output.bytes.len(), Relaxed);
        self.output.append(&mut outbox.output);
        shared.buffers.recycle(&mut outbox.output.bytes);
        self.load -= std::mem::take(&mut outbox.answered);
    }

    pub fn end(&mut self, handle: &ConnectionHandle, reason: &str) {
        tracing::info!(client = %handle.info.lock().peer.address, "closing a connection: {reason}");
        self.stage = Stage::Closing;
    }

    pub fn refresh_tenant(&mut self, shared: &Shared, handle: &Arc<ConnectionHandle>, applied: &Applied, now: Time) {
        // As past maxClientCnxns, the socket just closes. An error would make some clients give their session up.
        if !self.limiter.refresh(shared, handle, &applied.tree, &self.authenticator.principal.identities, now) {
            self.reader(shared, handle, applied).audit_refusal("connect", None, ErrorCode::QuotaExceeded, now);
            self.stage = Stage::Closing;
        }
        self.charge.move_to(self.limiter.account());
    }

    pub fn reader<'a>(
        &'a self,
        shared: &'a Shared,
        handle: &'a Arc<ConnectionHandle>,
        applied: &'a Applied,
    ) -> Reader<'a> {
        Reader { shared, applied, handle, session: self.session, identities: &self.authenticator.principal.identities }
    }

    /// Answers authentication, and the requests that end a connection.
    pub fn authenticate_or_reject(
        &mut self,
        shared: &Shared,
        handle: &Arc<ConnectionHandle>,
        applied: &Applied,
        header: RequestHeader,
        body: &[u8],
        now: Time,
    ) {
        let (settings, access) = (&shared.settings.authentication, applied.tree.access());
        let mut reply = |zxid, result: Result<Response<'_>, _>| {
            self.output.frame(header.xid, |xid, out| encode_reply(xid, zxid, &result, out))
        };
        let op = OpCode::from_code(header.opcode);
        let authenticated = match (op, Request::decode(header.opcode, body)) {
            (_, Ok(Request::Auth { scheme, credential })) => {
                let result = self.authenticator.handle_auth(&scheme, credential, settings);
                reply(0, result.map(|()| Response::Empty));
                result.is_ok()
            }
            (_, Ok(Request::Sasl { token })) => {
                let result = self.authenticator.handle_sasl(token, shared, access, now);
                match &result {
                    Ok(token) => reply(0, Ok(Response::Sasl { token: token.as_deref() })),
                    Err(SaslFailure::Refused(error)) => {
                        self.output.frame(header.xid, |xid, out| encode_sasl_refusal(xid, *error, out))
                    }
                    Err(SaslFailure::Transient) => {}
                }
                result.is_ok()
            }
            (Some(OpCode::Auth | OpCode::Sasl), _) => false,
            (_, request) if !self.authenticator.principal.may_be_served(settings, access) => {
                if let Some(node) = request.ok().as_ref().and_then(VirtualNode::named_by) {
                    return node.read(shared, applied, handle, |result| reply(0, result));
                }
                reply(0, Err(ErrorCode::SessionClosedRequireAuth));
                let reader = self.reader(shared, handle, applied);
                reader.audit_refusal("connect", None, ErrorCode::SessionClosedRequireAuth, now);
                return self.end(handle, "it must authenticate first");
            }
            _ => {
                reply(-1, Err(ErrorCode::Unimplemented));
                return self.end(handle, &format!("opcode {} is not a request", header.opcode));
            }
        };
        self.identity_bytes = self.authenticator.principal.identities.footprint();
        if self.identity_bytes > limits::SMALL_BYTES && !shared.has_room_for_identities() {
            self.end(handle, "there is no memory for so many identities");
        } else if authenticated {
            handle.outbox.lock().identities = self.authenticator.principal.identities.clone();
            self.limiter.identities_changed();
        } else {
            self.reader(shared, handle, applied).audit_refusal("authenticate", None, ErrorCode::AuthFailed, now);
            shared.counters.lock().authentication_failures += 1;
            self.end(handle, "it failed to authenticate");
        }
    }
}
