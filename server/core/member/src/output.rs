//! Frames on their way to one client, with the counts that go with them.

use std::collections::VecDeque;
use std::sync::Arc;

use quorate_wire::{
    ConnectResponse, Dialect, ErrorCode, EventType, Notification, OpCode, RequestHeader, Response, Stat, encode_reply,
    xid,
};
use quorate_zab::{Time, Zxid};

use crate::buffers::SharedValue;
use crate::opcodes::is_update;
use crate::{Traffic, limits};

/// The last request that a connection had answered.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Answered {
    pub opcode: i32,
    pub xid: i64,
    pub zxid: Zxid,
    pub at: Time,
}

/// A frame's length and a reply's header come before the length of its data.
const DATA_LENGTH_OFFSET: usize = 4 + 16;

/// What is needed to answer a request and to record its latency.
#[derive(Clone, Copy)]
pub struct RequestContext {
    pub header: RequestHeader,
    pub received: Time,
    pub now: Time,
}

#[derive(Default)]
pub struct Output {
    pub dialect: Dialect,
    /// All but the shared values.
    pub bytes: Vec<u8>,
    /// Values that are shared with the tree, each with the offset in `bytes` before which it belongs.
    values: VecDeque<(usize, Arc<SharedValue>)>,
    /// How much of `bytes`, and of the first of `values`, the socket has taken.
    sent: (usize, usize),
    unsent_value_bytes: usize,
    /// Not yet added to the totals.
    pub traffic: Traffic,
    pub last: Option<Answered>,
}

impl Output {
    pub fn handshake(&mut self, response: &ConnectResponse) {
        let start = self.bytes.len();
        self.dialect.encode_response(response, &mut self.bytes);
        self.traffic.packet_sizes.record((self.bytes.len() - start) as u64);
    }

    /// `encode` appends the standard frame for the xid that it is given.
    pub fn frame(&mut self, xid: i64, encode: impl FnOnce(i32, &mut Vec<u8>)) {
        let start = self.bytes.len();
        self.dialect.encode_frame(xid, &mut self.bytes, encode);
        self.traffic.packet_sizes.record((self.bytes.len() - start) as u64);
    }

    pub fn event(&mut self, event: EventType, path: &str, zxid: i64) {
        self.frame(xid::NOTIFICATION.into(), |_, out| Notification { event, path }.encode(zxid, out));
    }

    /// A standard frame that was encoded once for many connections.
    pub fn encoded_event(&mut self, frame: &[u8]) {
        self.frame(xid::NOTIFICATION.into(), |_, out| out.extend_from_slice(frame));
    }

    pub fn reply(&mut self, context: RequestContext, zxid: Zxid, result: &Result<Response<'_>, ErrorCode>) {
        self.frame(context.header.xid, |xid, out| encode_reply(xid, zxid.0.cast_signed(), result, out));
        self.count_reply(context, zxid);
    }

    /// The reply to `getData`: one with no data, whose two lengths are then corrected.
    pub(crate) fn reply_with_value(
        &mut self,
        context: RequestContext,
        zxid: Zxid,
        value: Arc<SharedValue>,
        stat: Stat,
    ) {
        let (start, length) = (self.bytes.len(), value.bytes.len());
        let empty = Ok(Response::Data { data: Some(&[]), stat });
        let encode = |xid, out: &mut Vec<u8>| encode_reply(xid, zxid.0.cast_signed(), &empty, out);
        self.dialect.encode_frame(context.header.xid, &mut self.bytes, encode);
        let data_length_offset = DATA_LENGTH_OFFSET + self.dialect.extra_bytes();
        let frame_bytes = self.bytes.len() - start + length;
        for (offset, length) in [(0, frame_bytes - 4), (data_length_offset, length)] {
            self.bytes[start + offset..][..4].copy_from_slice(&(length as u32).to_be_bytes());
        }
        self.values.push_back((start + data_length_offset + 4, value));
        self.unsent_value_bytes += length;
        self.traffic.packet_sizes.record(frame_bytes as u64);
        self.count_reply(context, zxid);
    }

    fn count_reply(&mut self, context: RequestContext, zxid: Zxid) {
        let RequestHeader { xid, opcode } = context.header;
        let listings =
            [OpCode::GetChildren, OpCode::GetChildren2, OpCode::FilteredList, OpCode::FilteredListWithStatsAndData];
        self.traffic.listings += u64::from(listings.map(OpCode::code).contains(&opcode));
        self.traffic.pings += u64::from(opcode == OpCode::Ping.code());
        let Traffic { read_latency_ms, update_latency_ms, .. } = &mut self.traffic;
        let latency_ms = if is_update(opcode) { update_latency_ms } else { read_latency_ms };
        latency_ms.record(context.now.since(context.received));
        self.last = Some(Answered { opcode, xid, zxid, at: context.now });
    }

    pub fn unsent_bytes(&self) -> usize {
        self.bytes.len() - self.sent.0 + self.unsent_value_bytes
    }

    pub fn holds_memory(&self) -> bool {
        self.bytes.len() > limits::TINY_BYTES || !self.values.is_empty()
    }

    /// Whether it is sending a value that many others are sent too, so that closing it alone would free nothing.
    pub fn sends_widely_shared_value(&self) -> bool {
        self.values.front().is_some_and(|(_, value)| Arc::strong_count(value) > limits::FEW_READERS)
    }

    /// As much of what is to be sent next as lies in one piece.
    pub fn next_piece(&self) -> &[u8] {
        match self.values.front() {
            Some((offset, value)) if *offset == self.sent.0 => &value.bytes[self.sent.1..],
            next => &self.bytes[self.sent.0..next.map_or(self.bytes.len(), |(offset, _)| *offset)],
        }
    }

    /// The socket has taken this much of the next piece. Returns whether that ended a value, or all there is.
    pub fn consume(&mut self, bytes: usize) -> bool {
        if let Some((_, value)) = self.values.front().filter(|(offset, _)| *offset == self.sent.0) {
            self.sent.1 += bytes;
            self.unsent_value_bytes -= bytes;
            let is_done = self.sent.1 == value.bytes.len();
            if is_done {
                self.values.pop_front();
                self.sent.1 = 0;
            }
            return is_done;
        }
        self.sent.0 += bytes;
        if self.sent.0 == self.bytes.len() {
            self.bytes.clear();
            self.sent.0 = 0;
        } else if self.sent.0 > self.bytes.len() / 2 {
            let sent = std::mem::take(&mut self.sent.0);
            self.bytes.drain(..sent);
            self.values.iter_mut().for_each(|(offset, _)| *offset -= sent);
        }
        self.bytes.is_empty()
    }

    /// All that is unsent, in one piece.
    pub fn take_unsent(&mut self) -> Vec<u8> {
        let mut unsent = Vec::with_capacity(self.unsent_bytes());
        while self.unsent_bytes() > 0 {
            let piece = self.next_piece();
            unsent.extend_from_slice(piece);
            self.consume(piece.len());
        }
        unsent
    }

    /// Moves everything from `later`, of which nothing is sent, to the end of this.
    pub fn append(&mut self, later: &mut Self) {
        self.values.extend(later.values.drain(..).map(|(offset, value)| (self.bytes.len() + offset, value)));
        self.unsent_value_bytes += std::mem::take(&mut later.unsent_value_bytes);
        if self.bytes.is_empty() {
            std::mem::swap(&mut self.bytes, &mut later.bytes);
        } else {
            self.bytes.append(&mut later.bytes);
        }
        self.traffic.merge(&std::mem::take(&mut later.traffic));
        self.last = later.last.take().or(self.last);
    }
}
