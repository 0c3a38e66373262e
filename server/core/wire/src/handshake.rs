//! The first frame in each direction, which has no header.

use crate::codec::{Decoder, Encoder, Malformed, frame};
use crate::records::SessionId;

const PROTOCOL_VERSION: i32 = 0;

pub const PASSWORD_BYTES: usize = 16;

pub type Password = [u8; PASSWORD_BYTES];

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct ConnectRequest<'a> {
    pub last_zxid_seen: i64,
    pub timeout_ms: i32,
    pub session: SessionId,
    pub password: &'a [u8],
    /// Old clients leave this byte out, and must not be sent it in return.
    pub read_only: Option<bool>,
}

impl<'a> ConnectRequest<'a> {
    pub fn decode(body: &'a [u8]) -> Result<Self, Malformed> {
        let mut input = Decoder(body);
        let _protocol_version = input.int()?;
        Self::decode_fields(input)
    }

    pub(crate) fn decode_fields(mut input: Decoder<'a>) -> Result<Self, Malformed> {
        Ok(Self {
            last_zxid_seen: input.long()?,
            timeout_ms: input.int()?,
            session: SessionId(input.long()?),
            password: input.buffer()?.unwrap_or_default(),
            read_only: input.bool().ok(),
        })
    }

    pub fn encode(&self, out: &mut Vec<u8>) {
        frame(out, |out| {
            out.int(PROTOCOL_VERSION).long(self.last_zxid_seen).int(self.timeout_ms).long(self.session.0);
            encode_password_and_read_only(out, self.password, self.read_only);
        });
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ConnectResponse {
    pub timeout_ms: i32,
    pub session: SessionId,
    pub password: Password,
    /// Present only if the request had it.
    pub read_only: Option<bool>,
}

impl ConnectResponse {
    /// Tells a client that its session is gone. Clients treat this as final.
    pub fn expired(read_only: Option<bool>) -> Self {
        Self { timeout_ms: 0, session: SessionId::NONE, password: Password::default(), read_only }
    }

    pub fn is_expired(&self) -> bool {
        self.timeout_ms <= 0
    }

    pub fn decode(body: &[u8]) -> Result<Self, Malformed> {
        let mut input = Decoder(body);
        let _protocol_version = input.int()?;
        Ok(Self {
            timeout_ms: input.int()?,
            session: SessionId(input.long()?),
            password: input.buffer()?.and_then(|bytes| bytes.try_into().ok()).ok_or(Malformed)?,
            read_only: input.bool().ok(),
        })
    }

    pub fn encode(&self, out: &mut Vec<u8>) {
        self.encode_with_version(PROTOCOL_VERSION, out);
    }

    pub(crate) fn encode_with_version(&self, version: i32, out: &mut Vec<u8>) {
        frame(out, |out| {
            out.int(version).int(self.timeout_ms).long(self.session.0);
            encode_password_and_read_only(out, &self.password, self.read_only);
        });
    }
}

fn encode_password_and_read_only(out: &mut Encoder<'_>, password: &[u8], read_only: Option<bool>) {
    out.buffer(Some(password));
    if let Some(read_only) = read_only {
        out.bool(read_only);
    }
}
