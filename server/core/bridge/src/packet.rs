//! Apache's `QuorumPacket`. Packets follow each other with no length before them.

use quorate_wire::{Decoder, Encoder, Malformed, SessionId};

/// The types of packet.
pub mod kind {
    pub const REQUEST: i32 = 1;
    pub const PROPOSAL: i32 = 2;
    pub const ACK: i32 = 3;
    pub const COMMIT: i32 = 4;
    pub const PING: i32 = 5;
    pub const REVALIDATE: i32 = 6;
    pub const SYNC: i32 = 7;
    pub const INFORM: i32 = 8;
    pub const COMMIT_AND_ACTIVATE: i32 = 9;
    pub const NEW_LEADER: i32 = 10;
    pub const FOLLOWER_INFO: i32 = 11;
    pub const UP_TO_DATE: i32 = 12;
    pub const DIFF: i32 = 13;
    pub const TRUNC: i32 = 14;
    pub const SNAP: i32 = 15;
    pub const OBSERVER_INFO: i32 = 16;
    pub const LEADER_INFO: i32 = 17;
    pub const ACK_EPOCH: i32 = 18;
    pub const INFORM_AND_ACTIVATE: i32 = 19;
}

/// A scheme and an id. Apache's leader trusts those that come with a request.
pub type Identity = (&'static str, String);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Packet<'a> {
    pub kind: i32,
    pub zxid: i64,
    pub data: Option<&'a [u8]>,
}

impl<'a> Packet<'a> {
    /// Skips the identities, which a leader never sends.
    pub fn decode(input: &mut Decoder<'a>) -> Result<Self, Malformed> {
        let packet = Self { kind: input.int()?, zxid: input.long()?, data: input.buffer()? };
        input.nullable_vector(|input| input.buffer().and_then(|_| input.buffer()).map(drop))?;
        Ok(packet)
    }

    pub fn encode(self, out: &mut Vec<u8>) {
        Encoder(out).int(self.kind).long(self.zxid).buffer(self.data).int(-1);
    }
}

/// A client's request, as a learner forwards it.
#[derive(Clone, Copy, Debug)]
pub struct Request<'a> {
    pub session: SessionId,
    pub cxid: i32,
    pub opcode: i32,
    pub body: &'a [u8],
    pub identities: &'a [Identity],
}

impl Request<'_> {
    pub fn encode(self, out: &mut Vec<u8>) {
        let mut data = Vec::with_capacity(16 + self.body.len());
        Encoder(&mut data).long(self.session.0).int(self.cxid).int(self.opcode).0.extend_from_slice(self.body);
        let mut out = Encoder(out);
        out.int(kind::REQUEST).long(-1).buffer(Some(&data));
        out.vector(self.identities, |out, (scheme, id)| out.text(scheme).text(id));
    }
}

/// Whatever `write` appends.
pub(crate) fn encoded(write: impl for<'e, 'o> FnOnce(&'e mut Encoder<'o>) -> &'e mut Encoder<'o>) -> Vec<u8> {
    let mut bytes = Vec::new();
    write(&mut Encoder(&mut bytes));
    bytes
}
