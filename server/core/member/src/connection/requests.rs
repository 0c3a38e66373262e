//! Takes a connection's requests as far as its turn and the member's memory allow.

use std::task::Waker;

use bytes::Bytes;
use quorate_wire::{OpCode, RequestHeader, split_frame};
use quorate_zab::Time;

use super::dialogue::{Dialogue, Stage};
use super::{Connection, load_of};
use crate::Shared;
use crate::limits::{self, Load};
use crate::link::Link;
use crate::output::{Turn, is_costly, is_listing, is_update};
use crate::reads::Reader;
use crate::shared::Post;

impl Connection {
    pub(super) fn take_requests(&mut self, now: Time, waker: &Waker) {
        let Self { shared, link, input, dialogue, .. } = self;
        let applied = shared.applied.read();
        // Every event for what this lock shows is in the outbox by now, and must go before any reply that reveals it.
        dialogue.collect(shared, link, true, waker);
        let (unread, mut taken) = (input.unread(), 0);
        let (mut reads, mut posted, mut posted_from) = (0, Load::default(), 0);
        let admitted = |dialogue: &Dialogue| {
            dialogue.authenticator.principal.may_enter(&shared.settings.authentication, applied.tree.access())
        };
        dialogue.is_admitted = admitted(dialogue);
        dialogue.review_tenancy(shared, link, &applied, now);
        let is_tight = !dialogue.charge.has_room() || shared.are_outboxes_filling();

        while dialogue.stage == Stage::Serving && !dialogue.is_full(shared) {
            let Some(frame) = split_frame(&unread[taken..], dialogue.max_frame_bytes(shared)).transpose() else {
                break;
            };
            let Some((frame, (header, body))) = frame.ok().and_then(|f| Some((f, RequestHeader::decode(f.body).ok()?)))
            else {
                dialogue.end(link, "a frame is too short, or longer than jute.maxbuffer");
                break;
            };
            let (op, end) = (OpCode::from_code(header.opcode), unread.len() - frame.rest.len());
            let others = || dialogue.load.requests + frame.rest.len().div_ceil(end - taken);
            if !dialogue.tenancy.may_take(shared, op, others, now) {
                break;
            }
            let is_plain =
                dialogue.is_admitted && !matches!(op, None | Some(OpCode::Check | OpCode::Auth | OpCode::Sasl));
            let reply_bytes = match is_plain && (is_tight || is_listing(op)) && !is_update(header.opcode) {
                true => dialogue.reader(shared, link, &applied).reply_bytes(header.opcode, body),
                false => 0,
            };
            let is_large = reply_bytes > 0 && reply_bytes > shared.buffers.small_bytes();

            if is_plain && (is_update(header.opcode) || !dialogue.load.is_empty() && !is_large) {
                let added = load_of(header.opcode, frame.body.len() + dialogue.identity_bytes);
                if !dialogue.may_post(shared, link, added, posted, waker) {
                    break;
                }
                dialogue.load += added;
                posted += added;
                match op {
                    Some(OpCode::CloseSession) => dialogue.stage = Stage::Ending,
                    Some(OpCode::Reconfig) => dialogue.stage = Stage::Paused,
                    _ => {}
                }
            } else if !dialogue.load.is_empty() {
                // Identities change only between requests, and a farewell comes after the replies before it. A large
                // reply may have to wait for memory, which it could not do between two writes.
                break;
            } else if reads == limits::READS_PER_LOCK {
                waker.wake_by_ref();
                break;
            } else if is_large
                && !dialogue.charge.admit(link.id, waker, reply_bytes, reply_slack(shared, frame.body.len()))
            {
                dialogue.is_rationed = true;
                break;
            } else {
                if is_plain {
                    let Dialogue { session, authenticator, output, .. } = dialogue;
                    let identities = &authenticator.principal.identities;
                    let reader = Reader { shared, applied: &applied, link, session: *session, identities };
                    reader.answer(Turn { header, received: now, now }, body, output);
                } else {
                    dialogue.answer_specially(shared, link, &applied, header, body, now);
                    dialogue.review_tenancy(shared, link, &applied, now);
                    dialogue.is_admitted = admitted(dialogue);
                }
                reads = if is_costly(header.opcode) { limits::READS_PER_LOCK } else { reads + 1 };
                posted_from = end;
            }
            dialogue.output.traffic.packets_received += 1;
            dialogue.tenancy.took(frame.body.len(), now);
            taken = end;
        }
        drop(applied);

        if taken > 0 {
            shared.touch(link);
        }
        if !posted.is_empty() {
            shared.charge(posted);
            let frames = Bytes::copy_from_slice(&unread[posted_from..taken]);
            let (identities, identity_bytes) =
                (dialogue.authenticator.principal.identities.clone(), dialogue.identity_bytes);
            shared.post(link.id, Post::Requests { frames, identities, identity_bytes, received: now });
        }
        input.take(taken);
    }
}

/// Large requests may fill the share between them, and give it back only by being answered. So their replies may
/// overrun it by more than the requests can.
fn reply_slack(shared: &Shared, request_bytes: usize) -> usize {
    let slack = shared.shares.buffers / 4 + 2 * shared.settings.max_request_bytes;
    if request_bytes > limits::SMALL_BYTES { slack } else { 0 }
}

impl Dialogue {
    /// Whether the member has room for one more request, beside those that are about to be posted.
    fn may_post(&mut self, shared: &Shared, link: &Link, request: Load, unposted: Load, waker: &Waker) -> bool {
        let is_assured =
            || self.load.is_below(limits::ASSURED_LOAD) && request.bytes <= limits::SMALL_BYTES && shared.assures();
        let may_post = self.load.is_below(limits::CONNECTION_LOAD) && shared.has_room(unposted)
            || is_assured()
            || self.load.is_empty() && (request.bytes <= limits::TINY_BYTES || shared.admit_request(link.id, waker));
        self.is_rationed = !may_post && self.load.is_empty();
        may_post
    }
}
