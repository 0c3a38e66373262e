//! The variants of the protocol that ClickHouse's client may ask for, by the version in its handshake.

use crate::codec::{Decoder, Malformed, split_frame};
use crate::handshake::{ConnectRequest, ConnectResponse};
use crate::request::RequestHeader;

const COMPRESSION_VERSION: i32 = 10;
const LONG_XIDS_VERSION: i32 = 11;
const TRACING_VERSION: i32 = 12;

/// ClickHouse declares this length even when options follow the version.
const CLICKHOUSE_HANDSHAKE_BYTES: usize = 45;

/// How one connection's headers are laid out.
///
/// A frame with a long xid is a standard one with the xid's upper half in front. Only the connection and its own
/// member see that half: what is forwarded or logged is the standard frame.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Dialect {
    #[default]
    Standard,
    /// ClickHouse's `use_xid_64`.
    LongXids,
}

/// Why a handshake is answered by closing the connection.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum HandshakeError {
    #[error("its handshake is malformed")]
    Malformed,
    #[error("it asks for ClickHouse's use_compression, which is not offered; it will try again without")]
    Compression,
    #[error("it asks for ClickHouse's pass_opentelemetry_tracing_context, which is not offered; turn that off")]
    Tracing,
}

impl From<Malformed> for HandshakeError {
    fn from(_: Malformed) -> Self {
        Self::Malformed
    }
}

/// A client's first message, and the input that follows it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Handshake<'a> {
    pub dialect: Dialect,
    pub request: ConnectRequest<'a>,
    pub rest: &'a [u8],
}

/// Cuts the handshake off `input`, or returns `None` until all of it has arrived.
pub fn split_handshake(input: &[u8], max_bytes: usize) -> Result<Option<Handshake<'_>>, HandshakeError> {
    let Some(frame) = split_frame(input, max_bytes).or(Err(Malformed))? else { return Ok(None) };
    match Decoder(frame.body).int()? {
        COMPRESSION_VERSION => Err(HandshakeError::Compression),
        TRACING_VERSION => Err(HandshakeError::Tracing),
        LONG_XIDS_VERSION => {
            let length = frame.body.len() + usize::from(frame.body.len() == CLICKHOUSE_HANDSHAKE_BYTES);
            let Some((body, rest)) = input[4..].split_at_checked(length) else { return Ok(None) };
            let mut fields = Decoder(&body[4..]);
            if fields.bool()? {
                return Err(HandshakeError::Compression);
            }
            Ok(Some(Handshake { dialect: Dialect::LongXids, request: ConnectRequest::decode_fields(fields)?, rest }))
        }
        // Apache ignores the version.
        _ => {
            let request = ConnectRequest::decode(frame.body)?;
            Ok(Some(Handshake { dialect: Dialect::Standard, request, rest: frame.rest }))
        }
    }
}

impl Dialect {
    /// The bytes by which each header is longer than the standard one.
    pub fn extra_bytes(self) -> usize {
        match self {
            Self::Standard => 0,
            Self::LongXids => 4,
        }
    }

    pub fn encode_response(self, response: &ConnectResponse, out: &mut Vec<u8>) {
        match self {
            Self::Standard => response.encode(out),
            Self::LongXids => response.encode_with_version(LONG_XIDS_VERSION, out),
        }
    }

    /// Returns a request's header, its body, and the same request as a standard frame without the length.
    #[inline]
    pub fn decode_request(self, frame: &[u8]) -> Result<(RequestHeader, &[u8], &[u8]), Malformed> {
        let standard = frame.get(self.extra_bytes()..).ok_or(Malformed)?;
        let (mut header, body) = RequestHeader::decode(standard)?;
        if self == Self::LongXids {
            header.xid = Decoder(frame).long()?;
        }
        Ok((header, body, standard))
    }

    /// Appends a reply or an event in this dialect. `encode` appends the standard frame for the xid that it is given.
    #[inline]
    pub fn encode_frame(self, xid: i64, out: &mut Vec<u8>, encode: impl FnOnce(i32, &mut Vec<u8>)) {
        let start = out.len();
        out.resize(start + self.extra_bytes(), 0);
        encode(xid as i32, out);
        if self == Self::LongXids {
            let length = i32::try_from(out.len() - start - 4).unwrap_or(i32::MAX);
            out[start..][..4].copy_from_slice(&length.to_be_bytes());
            out[start + 4..][..8].copy_from_slice(&xid.to_be_bytes());
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// As ClickHouse 26.11 sends it.
    fn handshake(version: i32, options: &[u8]) -> Vec<u8> {
        let mut standard = Vec::new();
        ConnectRequest { timeout_ms: 30_000, password: &[0; 16], read_only: Some(true), ..Default::default() }
            .encode(&mut standard);
        [&standard[..4], &version.to_be_bytes(), options, &standard[8..]].concat()
    }

    #[test]
    fn a_handshake_for_long_xids_is_a_byte_longer_than_it_says() {
        let mut input = handshake(11, &[0]);
        for length in 0..input.len() {
            assert_eq!(split_handshake(&input[..length], 500), Ok(None));
        }
        input.extend(b"next");

        for declared in [45, 46] {
            input[3] = declared;
            let Handshake { dialect, request, rest } = split_handshake(&input, 500).unwrap().unwrap();
            assert_eq!((dialect, rest), (Dialect::LongXids, &b"next"[..]));
            assert_eq!((request.timeout_ms, request.read_only), (30_000, Some(true)));
        }
    }

    #[test]
    fn compression_and_tracing_are_refused_by_name() {
        assert_eq!(split_handshake(&handshake(10, &[]), 500), Err(HandshakeError::Compression));
        assert_eq!(split_handshake(&handshake(11, &[1]), 500), Err(HandshakeError::Compression));
        assert_eq!(split_handshake(&handshake(12, &[1, 0]), 500), Err(HandshakeError::Tracing));
    }

    #[test]
    fn any_other_version_is_standard() {
        for version in [0, 1, -1, 13] {
            assert_eq!(split_handshake(&handshake(version, &[]), 500).unwrap().unwrap().dialect, Dialect::Standard);
        }
    }

    #[test]
    fn a_handshake_that_ends_early_is_malformed() {
        for body in [&[][..], &[0, 0, 0, 11], &[0, 0, 0, 11, 0]] {
            let input = [&[0, 0, 0, body.len() as u8], body].concat();
            assert_eq!(split_handshake(&input, 500), Err(HandshakeError::Malformed));
        }
    }
}
