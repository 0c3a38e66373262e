//! A server's side of a TLS 1.2 or 1.3 connection after its handshake, with no I/O.
//!
//! rustls cannot save a connection. So it does the handshake alone, and its [`Keys`] start a [`RecordLayer`], which
//! can be suspended between any two bytes and resumed in another process. The cryptography is ring's.

mod cipher;
mod error;
mod state;
#[cfg(feature = "testing")]
pub mod testing;

use std::collections::VecDeque;
use std::mem;

pub use cipher::Keys;
use cipher::{Cipher, Suite};
pub use error::{Error, StateError};

pub const HEADER_BYTES: usize = 5;
/// The most that a [`RecordLayer`] holds of what it received, if [`RecordLayer::input_limit`] is kept.
pub const MAX_INPUT_BYTES: usize = MAX_FRAGMENT_BYTES + MAX_OVERHEAD_BYTES;
/// The most that it holds of what it has to send.
pub const MAX_OUTPUT_BYTES: usize = 64 << 10;

/// rustls agrees to no extension that would lower this.
const MAX_FRAGMENT_BYTES: usize = 1 << 14;
/// A header, an explicit nonce and a tag.
const MAX_OVERHEAD_BYTES: usize = HEADER_BYTES + 8 + 16;
/// Leaves room for the overhead of four records, a key update, and every alert that could follow.
const MAX_WRITE_BYTES: usize = MAX_OUTPUT_BYTES - 256;
/// Records with no application data cost us work that no limit on requests would see.
const MAX_RECORDS_WITHOUT_DATA: u8 = 32;

const ALERT: u8 = 21;
const HANDSHAKE: u8 = 22;
const APPLICATION_DATA: u8 = 23;

const WARNING: u8 = 1;
const FATAL: u8 = 2;
const CLOSE_NOTIFY: u8 = 0;
const USER_CANCELED: u8 = 90;
const NO_RENEGOTIATION: u8 = 100;

const CLIENT_HELLO: u8 = 1;
const KEY_UPDATE: u8 = 24;

/// Never `Clone`: two copies would encrypt with the same nonces. Empty buffers hold no memory.
pub struct RecordLayer {
    suite: Suite,
    receiving: Cipher,
    sending: Cipher,
    /// The start of a record whose end has not arrived.
    partial_record: Vec<u8>,
    /// The start of a handshake message: its header at most.
    partial_handshake: Vec<u8>,
    /// What is still to come of a refused ClientHello.
    hello_bytes_left: u32,
    plaintext: VecDeque<u8>,
    output: Vec<u8>,
    records_without_data: u8,
    /// One update answers any number of requests, so a client that does not read cannot grow the output.
    owes_key_update: bool,
    refused_renegotiation: bool,
    received_close: bool,
    sent_close: bool,
    failure: Option<Error>,
}

impl RecordLayer {
    /// `suite` is the cipher suite's number in IANA's registry.
    pub fn new(suite: u16, receiving: Keys, sending: Keys) -> Result<Self, StateError> {
        let suite = Suite::find(suite).ok_or(StateError::Suite(suite))?;
        Ok(Self {
            suite,
            receiving: Cipher::new(suite, receiving)?,
            sending: Cipher::new(suite, sending)?,
            partial_record: Vec::new(),
            partial_handshake: Vec::new(),
            hello_bytes_left: 0,
            plaintext: VecDeque::new(),
            output: Vec::new(),
            records_without_data: 0,
            owes_key_update: false,
            refused_renegotiation: false,
            received_close: false,
            sent_close: false,
            failure: None,
        })
    }

    /// Takes plaintext that an earlier input left over. `None` asks for more input, and `Some(0)` is the end.
    pub fn read(&mut self, into: &mut [u8]) -> Result<Option<usize>, Error> {
        self.check()?;
        if self.plaintext.is_empty() {
            return Ok(self.received_close.then_some(0));
        }
        let count = into.len().min(self.plaintext.len());
        into[..count].copy_from_slice(&self.plaintext.make_contiguous()[..count]);
        self.plaintext.drain(..count);
        if self.plaintext.is_empty() {
            self.plaintext = VecDeque::new();
        }
        Ok(Some(count))
    }

    /// How much input to take for a reader with `room` bytes, once [`read`](Self::read) has asked for more.
    pub fn input_limit(&self, room: usize) -> usize {
        room + MAX_INPUT_BYTES - self.partial_record.len()
    }

    /// Decrypts `input` in place, and says how much plaintext it put in `into`. The rest is kept for
    /// [`read`](Self::read). An error is final, and may leave an alert in the output.
    pub fn handle_input(&mut self, input: &mut [u8], into: &mut [u8]) -> Result<usize, Error> {
        self.check()?;
        let room = into.len();
        let mut unfilled = into;
        let result = self.handle_records(input, &mut unfilled);
        self.plaintext.shrink_to_fit();
        result.map(|()| room - unfilled.len()).map_err(|error| self.fail(error))
    }

    fn handle_records(&mut self, mut input: &mut [u8], into: &mut &mut [u8]) -> Result<(), Error> {
        while !input.is_empty() && !self.received_close {
            if self.partial_record.is_empty()
                && let Some(record) = input.split_off_mut(..self.record_bytes(input)?)
            {
                self.handle_record(record, into)?;
                continue;
            }
            let missing = self.record_bytes(&self.partial_record)? - self.partial_record.len();
            let (more, rest) = input.split_at_mut(missing.min(input.len()));
            self.partial_record.reserve_exact(more.len());
            self.partial_record.extend_from_slice(more);
            input = rest;
            if self.partial_record.len() == self.record_bytes(&self.partial_record)? {
                let mut record = mem::take(&mut self.partial_record);
                self.handle_record(&mut record, into)?;
            }
        }
        Ok(())
    }

    /// The length of the record that begins with `start`, or of a header if `start` is shorter than one.
    fn record_bytes(&self, start: &[u8]) -> Result<usize, Error> {
        let Some(&[content_type, _, _, high, low]) = start.first_chunk() else { return Ok(HEADER_BYTES) };
        let length = HEADER_BYTES + usize::from(u16::from_be_bytes([high, low]));
        match content_type {
            _ if length > MAX_FRAGMENT_BYTES + self.suite.overhead_bytes() => Err(Error::RecordOverflow),
            APPLICATION_DATA => Ok(length),
            ALERT | HANDSHAKE if !self.suite.is_tls13() => Ok(length),
            _ => Err(Error::UnexpectedMessage),
        }
    }

    fn handle_record(&mut self, record: &mut [u8], into: &mut &mut [u8]) -> Result<(), Error> {
        let (content_type, content) = self.receiving.open(record)?;
        if content_type == APPLICATION_DATA && !content.is_empty() {
            self.records_without_data = 0;
        } else if self.records_without_data >= MAX_RECORDS_WITHOUT_DATA {
            return Err(Error::Flood);
        } else {
            self.records_without_data += 1;
        }
        let is_within_handshake = !self.partial_handshake.is_empty() || self.hello_bytes_left > 0;
        match content_type {
            HANDSHAKE if !content.is_empty() => self.handle_handshake(content),
            _ if is_within_handshake => Err(Error::UnexpectedMessage),
            ALERT => self.handle_alert(content),
            APPLICATION_DATA => {
                let room = if self.plaintext.is_empty() { into.len() } else { 0 };
                let (now, later) = content.split_at(room.min(content.len()));
                into.split_off_mut(..now.len()).expect("there is room").copy_from_slice(now);
                self.plaintext.extend(later);
                Ok(())
            }
            _ => Err(Error::UnexpectedMessage),
        }
    }

    fn handle_alert(&mut self, alert: &[u8]) -> Result<(), Error> {
        match *alert {
            [WARNING | FATAL, CLOSE_NOTIFY] => self.received_close = true,
            // Java sends this before it closes.
            [WARNING, USER_CANCELED] => {}
            [WARNING, _] if !self.suite.is_tls13() => {}
            [WARNING | FATAL, description] => return Err(Error::Alert(description)),
            _ => return Err(Error::Malformed),
        }
        Ok(())
    }

    /// Each version allows a client one message, after which its record must end.
    fn handle_handshake(&mut self, mut fragment: &[u8]) -> Result<(), Error> {
        if self.hello_bytes_left == 0 {
            let missing = 4 - self.partial_handshake.len();
            let (more, rest) = fragment.split_at(missing.min(fragment.len()));
            self.partial_handshake.extend_from_slice(more);
            fragment = rest;
            match (self.suite.is_tls13(), &self.partial_handshake[..]) {
                (true, [KEY_UPDATE, 0, 0, 1]) => return self.handle_key_update(fragment),
                (true, [KEY_UPDATE, _, _, _]) | (false, [CLIENT_HELLO, 0, 0, 0]) => return Err(Error::Malformed),
                (false, &[CLIENT_HELLO, a, b, c]) => self.hello_bytes_left = u32::from_be_bytes([0, a, b, c]),
                (_, [_, _, _, _]) => return Err(Error::UnexpectedMessage),
                _ => return Ok(()),
            }
            self.partial_handshake = Vec::new();
        }
        self.skip_hello(fragment)
    }

    fn handle_key_update(&mut self, body: &[u8]) -> Result<(), Error> {
        match body {
            [] => return Ok(()),
            [0] => {}
            [1] => self.owes_key_update = true,
            [_] => return Err(Error::IllegalParameter),
            _ => return Err(Error::UnexpectedMessage),
        }
        self.partial_handshake = Vec::new();
        self.receiving.update();
        Ok(())
    }

    /// A client may carry on after one refusal to renegotiate.
    fn skip_hello(&mut self, fragment: &[u8]) -> Result<(), Error> {
        let left = self.hello_bytes_left.checked_sub(fragment.len() as u32);
        self.hello_bytes_left = left.ok_or(Error::UnexpectedMessage)?;
        if self.hello_bytes_left == 0 {
            if mem::replace(&mut self.refused_renegotiation, true) {
                return Err(Error::Renegotiation);
            }
            self.send_alert(WARNING, NO_RENEGOTIATION);
        }
        Ok(())
    }

    /// Encrypts a start of `plaintext` into the output, and says how much. It takes nothing until the output is sent.
    pub fn write(&mut self, plaintext: &[u8]) -> Result<usize, Error> {
        self.check()?;
        if self.sent_close {
            return Err(Error::Closed);
        }
        if !self.output.is_empty() || plaintext.is_empty() {
            return Ok(0);
        }
        let plaintext = &plaintext[..plaintext.len().min(MAX_WRITE_BYTES)];
        let fragments = plaintext.chunks(MAX_FRAGMENT_BYTES);
        if self.owes_key_update || self.sending.is_nearly_spent() {
            if !self.suite.is_tls13() {
                return Err(self.fail(Error::KeyExhausted));
            }
            self.sending.seal(HANDSHAKE, &[KEY_UPDATE, 0, 0, 1, 0], 0, &mut self.output);
            self.sending.update();
            self.owes_key_update = false;
        }
        self.output.reserve_exact(plaintext.len() + fragments.len() * self.suite.overhead_bytes());
        for fragment in fragments {
            self.sending.seal(APPLICATION_DATA, fragment, 0, &mut self.output);
        }
        Ok(plaintext.len())
    }

    /// Ends our direction. The client's stays open.
    pub fn close(&mut self) {
        self.send_alert(WARNING, CLOSE_NOTIFY);
        self.sent_close = true;
    }

    pub fn output(&self) -> &[u8] {
        &self.output
    }

    pub fn handle_sent(&mut self, count: usize) {
        self.output.drain(..count);
        if self.output.is_empty() {
            self.output = Vec::new();
        }
    }

    fn send_alert(&mut self, level: u8, description: u8) {
        if !self.sent_close {
            self.sending.seal(ALERT, &[level, description], 0, &mut self.output);
        }
    }

    fn check(&self) -> Result<(), Error> {
        self.failure.map_or(Ok(()), Err)
    }

    fn fail(&mut self, error: Error) -> Error {
        match error.alert() {
            Some(CLOSE_NOTIFY) => self.close(),
            Some(description) => self.send_alert(FATAL, description),
            None => {}
        }
        self.sent_close = true;
        *self.failure.insert(error)
    }
}
