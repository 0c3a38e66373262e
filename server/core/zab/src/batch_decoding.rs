//! Decodes the two messages that carry many payloads, with one allocation for them all.

use std::sync::Arc;

use bytes::Bytes;
use serde::Deserialize;

use crate::{Body, Configuration, DecodeError, Entry, Message, Zxid, decode};

/// Their positions in [`Message`].
const PROPOSAL: u8 = 8;
const FORWARD: u8 = 11;

#[derive(Deserialize)]
enum BorrowedBody<'a> {
    EpochStart,
    Configuration(Arc<Configuration>),
    Payload(&'a [u8]),
}

impl Message {
    /// The same as [`decode`], but the payloads share one copy of `bytes`.
    pub fn decode(bytes: &[u8]) -> Result<Self, DecodeError> {
        match bytes {
            [PROPOSAL, fields @ ..] => {
                let fields = Bytes::copy_from_slice(fields);
                let (previous, entries, committed): (_, Vec<(Zxid, BorrowedBody<'_>)>, _) =
                    postcard::from_bytes(&fields)?;
                let entry = |(zxid, body)| {
                    let body = match body {
                        BorrowedBody::EpochStart => Body::EpochStart,
                        BorrowedBody::Configuration(configuration) => Body::Configuration(configuration),
                        BorrowedBody::Payload(payload) => Body::Payload(fields.slice_ref(payload)),
                    };
                    Entry { zxid, body }
                };
                Ok(Self::Proposal { previous, entries: entries.into_iter().map(entry).collect(), committed })
            }
            [FORWARD, fields @ ..] => {
                let fields = Bytes::copy_from_slice(fields);
                let payloads: Vec<&[u8]> = postcard::from_bytes(&fields)?;
                Ok(Self::Forward(payloads.into_iter().map(|payload| fields.slice_ref(payload)).collect()))
            }
            _ => decode(bytes),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{EnsembleId, Level, encode};

    #[test]
    fn it_agrees_with_the_plain_decoder_on_every_prefix() {
        let configuration = Configuration {
            ensemble: EnsembleId(5),
            level: Level::HIGHEST,
            founded: true,
            version: Zxid(2),
            members: [].into(),
            outgoing: None,
            preferred: [].into(),
            request_tag: "tag".into(),
        };
        let bodies = [Body::EpochStart, Body::Configuration(configuration.into()), Body::Payload("write".into())];
        let entries = bodies.into_iter().zip(1..).map(|(body, zxid)| Entry { zxid: Zxid(zxid), body }).collect();
        let proposal = Message::Proposal { previous: Zxid(300), entries, committed: Zxid(7) };
        for (tag, message) in [(PROPOSAL, proposal), (FORWARD, Message::Forward(vec!["a".into(), Bytes::new()]))] {
            let mut bytes = Vec::new();
            encode(&message, &mut bytes);
            assert_eq!(bytes[0], tag);
            assert_eq!(Message::decode(&bytes).unwrap(), message);
            for prefix in (0..bytes.len()).map(|length| &bytes[..length]) {
                assert_eq!(Message::decode(prefix).ok(), decode(prefix).ok());
            }
        }
    }
}
