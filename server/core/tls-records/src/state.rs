//! A suspended [`RecordLayer`]: two bytes of version, and then a [`State`] in postcard's encoding.

use serde::{Deserialize, Serialize};

use crate::{Error, Keys, RecordLayer, StateError};

/// Raised only for a change that an older reader must not ignore.
pub(crate) const VERSION: u16 = 1;

/// A later release may put more after this, which this one ignores. Nothing within it may change.
#[derive(Serialize, Deserialize)]
struct State<'a> {
    suite: u16,
    receiving: Keys,
    sending: Keys,
    partial_record: &'a [u8],
    partial_handshake: &'a [u8],
    hello_bytes_left: u32,
    plaintext: &'a [u8],
    output: &'a [u8],
    records_without_data: u8,
    owes_key_update: bool,
    refused_renegotiation: bool,
    received_close: bool,
    sent_close: bool,
}

impl RecordLayer {
    /// The result holds the keys in the clear. A connection that has failed yields its error instead.
    pub fn suspend(mut self) -> Result<Vec<u8>, Error> {
        self.check()?;
        let state = State {
            suite: self.suite.id,
            receiving: self.receiving.keys,
            sending: self.sending.keys,
            partial_record: &self.partial_record,
            partial_handshake: &self.partial_handshake,
            hello_bytes_left: self.hello_bytes_left,
            plaintext: self.plaintext.make_contiguous(),
            output: &self.output,
            records_without_data: self.records_without_data,
            owes_key_update: self.owes_key_update,
            refused_renegotiation: self.refused_renegotiation,
            received_close: self.received_close,
            sent_close: self.sent_close,
        };
        Ok(postcard::to_extend(&state, VERSION.to_be_bytes().to_vec()).expect("a vector has room"))
    }

    /// A state must be resumed at most once, or nonces repeat.
    pub fn resume(state: &[u8]) -> Result<Self, StateError> {
        let (version, state) = state.split_first_chunk().ok_or(StateError::Damaged("version"))?;
        let version = u16::from_be_bytes(*version);
        if version != VERSION {
            return Err(StateError::Version(version));
        }
        let (state, _later_fields): (State, _) =
            postcard::take_from_bytes(state).map_err(|_| StateError::Damaged("encoding"))?;
        let layer = Self {
            partial_record: state.partial_record.to_vec(),
            partial_handshake: state.partial_handshake.to_vec(),
            hello_bytes_left: state.hello_bytes_left,
            plaintext: state.plaintext.to_vec().into(),
            output: state.output.to_vec(),
            records_without_data: state.records_without_data,
            owes_key_update: state.owes_key_update,
            refused_renegotiation: state.refused_renegotiation,
            received_close: state.received_close,
            sent_close: state.sent_close,
            ..Self::new(state.suite, state.receiving, state.sending)?
        };
        if !layer.record_bytes(&layer.partial_record).is_ok_and(|whole| layer.partial_record.len() < whole) {
            return Err(StateError::Damaged("half-read record"));
        }
        if layer.partial_handshake.len() > 4 {
            return Err(StateError::Damaged("half-read handshake message"));
        }
        Ok(layer)
    }
}
