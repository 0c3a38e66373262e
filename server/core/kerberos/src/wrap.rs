//! RFC 4121's Wrap token, signed and not encrypted, which is all that SASL's negotiation uses.

use subtle::ConstantTimeEq;

use crate::crypto::{Key, usage};

const HEADER_BYTES: usize = 16;
const ACCEPTOR_SUBKEY_FLAG: u8 = 4;
/// The rest are reserved, and must be ignored.
const KNOWN_FLAGS: u8 = 7;

#[derive(Clone, Copy)]
pub enum Sender {
    Initiator = 0,
    Acceptor = 1,
}

/// The key of an established context.
pub struct ContextKey {
    pub key: Key,
    pub is_acceptor_subkey: bool,
}

impl ContextKey {
    pub fn wrap(&self, sender: Sender, sequence: u32, payload: &[u8]) -> Vec<u8> {
        let mut header = header(self.flags(sender), sequence);
        let checksum = self.checksum(sender, payload, &header);
        header[5] = checksum.len() as u8;
        [&header, payload, &checksum].concat()
    }

    /// The payload, if `sender` signed it with this key and sequence number.
    pub fn unwrap(&self, sender: Sender, sequence: u32, token: &[u8]) -> Option<Vec<u8>> {
        let (given, rest) = token.split_first_chunk::<HEADER_BYTES>()?;
        let [_, _, flags, _, ec_high, ec_low, rrc_high, rrc_low, ..] = *given;
        let (header, checksum_bytes) = (header(flags, sequence), self.key.enctype().checksum_bytes());
        let is_expected = given[..4] == header[..4]
            && given[8..] == header[8..]
            && flags & KNOWN_FLAGS == self.flags(sender)
            && usize::from(u16::from_be_bytes([ec_high, ec_low])) == checksum_bytes;
        let payload_bytes = rest.len().checked_sub(checksum_bytes).filter(|_| is_expected)?;

        let mut payload = rest.to_vec();
        payload.rotate_left(usize::from(u16::from_be_bytes([rrc_high, rrc_low])) % rest.len());
        let checksum = payload.split_off(payload_bytes);
        bool::from(self.checksum(sender, &payload, &header).ct_eq(&checksum)).then_some(payload)
    }

    fn flags(&self, sender: Sender) -> u8 {
        sender as u8 | if self.is_acceptor_subkey { ACCEPTOR_SUBKEY_FLAG } else { 0 }
    }

    fn checksum(&self, sender: Sender, payload: &[u8], header: &[u8]) -> Vec<u8> {
        let usage = match sender {
            Sender::Initiator => usage::INITIATOR_SEAL,
            Sender::Acceptor => usage::ACCEPTOR_SEAL,
        };
        self.key.checksum(usage, &[payload, header])
    }
}

/// As the checksum covers it: with zero for the checksum's length and for the rotation.
fn header(flags: u8, sequence: u32) -> [u8; HEADER_BYTES] {
    let mut header = [0; HEADER_BYTES];
    header[..4].copy_from_slice(&[0x05, 0x04, flags, 0xff]);
    header[8..].copy_from_slice(&u64::from(sequence).to_be_bytes());
    header
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::crypto::Enctype;

    fn key() -> ContextKey {
        ContextKey { key: Key::from_random(Enctype::Aes256Sha1, &[3; 32]), is_acceptor_subkey: false }
    }

    #[test]
    fn a_token_that_windows_has_rotated_is_read() {
        let mut token = key().wrap(Sender::Initiator, 9, b"choice");
        token[7] = 12;
        token[HEADER_BYTES..].rotate_right(12);
        assert_eq!(key().unwrap(Sender::Initiator, 9, &token).unwrap(), b"choice");
    }

    #[test]
    fn a_token_that_is_reflected_or_out_of_sequence_or_changed_is_refused() {
        assert_eq!(key().unwrap(Sender::Initiator, 9, &key().wrap(Sender::Acceptor, 9, b"offer")), None);
        let token = key().wrap(Sender::Initiator, 9, b"choice");
        assert_eq!(key().unwrap(Sender::Initiator, 10, &token), None);
        for index in 0..token.len() {
            let mut changed = token.clone();
            changed[index] ^= 8;
            assert_eq!(key().unwrap(Sender::Initiator, 9, &changed), None, "{index}");
            assert_eq!(key().unwrap(Sender::Initiator, 9, &token[..index]), None, "{index}");
        }
    }
}
