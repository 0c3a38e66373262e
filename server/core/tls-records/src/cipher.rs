//! The protection of one direction's records: RFC 8446 (sections 5 and 7) for TLS 1.3, RFCs 5288 and 7905 for 1.2.

use ring::aead::{self, Aad, LessSafeKey, NONCE_LEN, Nonce, UnboundKey};
use ring::hkdf;
use serde::{Deserialize, Serialize};

use crate::{APPLICATION_DATA, Error, HEADER_BYTES, StateError};

const TAG_BYTES: usize = 16;
/// More than one write and the alerts after it can take.
const RESERVED_RECORDS: u64 = 16;

/// One direction's keys, as the handshake left them. Never `Debug`. Its fields are part of the suspended state.
#[derive(Serialize, Deserialize)]
pub struct Keys {
    pub key: Vec<u8>,
    pub iv: [u8; NONCE_LEN],
    /// The number of the next record.
    pub sequence: u64,
    /// The traffic secret from which the key and IV came. TLS 1.2 has none.
    pub secret: Vec<u8>,
}

#[derive(Clone, Copy)]
pub(crate) struct Suite {
    pub id: u16,
    pub aead: &'static aead::Algorithm,
    /// Only under TLS 1.3.
    pub hkdf: Option<&'static hkdf::Algorithm>,
}

impl Suite {
    pub fn find(id: u16) -> Option<Self> {
        let (aead, hkdf) = match id {
            0x1301 => (&aead::AES_128_GCM, Some(&hkdf::HKDF_SHA256)),
            0x1302 => (&aead::AES_256_GCM, Some(&hkdf::HKDF_SHA384)),
            0x1303 => (&aead::CHACHA20_POLY1305, Some(&hkdf::HKDF_SHA256)),
            // With ECDSA, and with RSA.
            0xc02b | 0xc02f => (&aead::AES_128_GCM, None),
            0xc02c | 0xc030 => (&aead::AES_256_GCM, None),
            0xcca9 | 0xcca8 => (&aead::CHACHA20_POLY1305, None),
            _ => return None,
        };
        Some(Self { id, aead, hkdf })
    }

    pub fn is_tls13(self) -> bool {
        self.hkdf.is_some()
    }

    /// What a record without padding adds to its content.
    pub fn overhead_bytes(self) -> usize {
        HEADER_BYTES + self.explicit_nonce_bytes() + usize::from(self.is_tls13()) + TAG_BYTES
    }

    fn is_gcm(self) -> bool {
        *self.aead != aead::CHACHA20_POLY1305
    }

    fn explicit_nonce_bytes(self) -> usize {
        if self.is_gcm() && !self.is_tls13() { 8 } else { 0 }
    }

    /// How many records one key may encrypt (RFC 8446, section 5.5).
    fn record_limit(self) -> u64 {
        if self.is_gcm() { 1 << 24 } else { u64::MAX }
    }

    /// The keys of a TLS 1.3 traffic secret.
    pub fn derive(self, secret: Vec<u8>) -> Keys {
        let (mut key, mut iv) = (vec![0; self.aead.key_len()], [0; NONCE_LEN]);
        self.expand_label(&secret, b"key", &mut key);
        self.expand_label(&secret, b"iv", &mut iv);
        Keys { key, iv, sequence: 0, secret }
    }

    fn expand_label(self, secret: &[u8], label: &[u8], output: &mut [u8]) {
        struct Length(usize);
        impl hkdf::KeyType for Length {
            fn len(&self) -> usize {
                self.0
            }
        }
        const PREFIX: &[u8] = b"tls13 ";
        let info = [&[0, output.len() as u8, (PREFIX.len() + label.len()) as u8], PREFIX, label, &[0]];
        let secret = hkdf::Prk::new_less_safe(*self.hkdf.expect("only TLS 1.3 derives keys"), secret);
        secret.expand(&info, Length(output.len())).and_then(|it| it.fill(output)).expect("HKDF yields a key's length");
    }
}

pub(crate) struct Cipher {
    suite: Suite,
    pub keys: Keys,
    aead: LessSafeKey,
}

impl Cipher {
    pub fn new(suite: Suite, keys: Keys) -> Result<Self, StateError> {
        let damaged = StateError::Damaged("keys");
        if let Some(hkdf) = suite.hkdf {
            // From a secret older than the key, an update could lead to a key that was used before.
            let is_whole = keys.secret.len() == hkdf::KeyType::len(hkdf);
            if !is_whole || suite.derive(keys.secret.clone()).iv != keys.iv {
                return Err(damaged);
            }
        }
        let aead = LessSafeKey::new(UnboundKey::new(suite.aead, &keys.key).map_err(|_| damaged)?);
        Ok(Self { suite, keys, aead })
    }

    /// Moves to the next TLS 1.3 traffic secret.
    pub fn update(&mut self) {
        let mut secret = vec![0; self.keys.secret.len()];
        self.suite.expand_label(&self.keys.secret, b"traffic upd", &mut secret);
        *self = Self::new(self.suite, self.suite.derive(secret)).expect("derived keys fit their suite");
    }

    pub fn is_nearly_spent(&self) -> bool {
        self.keys.sequence >= self.suite.record_limit() - RESERVED_RECORDS
    }

    /// Uses up a sequence number. Refuses to wrap, which would repeat a nonce.
    fn next_nonce(&mut self) -> Option<(u64, [u8; NONCE_LEN])> {
        let sequence = self.keys.sequence;
        self.keys.sequence = sequence.checked_add(1)?;
        let mut nonce = self.keys.iv;
        nonce[4..].iter_mut().zip(sequence.to_be_bytes()).for_each(|(byte, other)| *byte ^= other);
        Some((sequence, nonce))
    }

    /// Appends a record to `output`. Only TLS 1.3 has padding.
    pub fn seal(&mut self, content_type: u8, content: &[u8], padding: usize, output: &mut Vec<u8>) {
        // Writes stop well before the last number, so only a damaged state gets here without one.
        let Some((sequence, nonce)) = self.next_nonce() else { return };
        let is_tls13 = self.suite.is_tls13();
        let record_bytes = self.suite.overhead_bytes() + content.len() + if is_tls13 { padding } else { 0 };
        let [high, low] = ((record_bytes - HEADER_BYTES) as u16).to_be_bytes();
        let header = [if is_tls13 { APPLICATION_DATA } else { content_type }, 3, 3, high, low];
        output.reserve_exact(record_bytes);
        output.extend_from_slice(&header);
        output.extend_from_slice(&nonce[NONCE_LEN - self.suite.explicit_nonce_bytes()..]);
        let start = output.len();
        output.extend_from_slice(content);
        let aad: &[u8] = if is_tls13 {
            output.push(content_type);
            output.resize(output.len() + padding, 0);
            &header
        } else {
            &tls12_aad(sequence, &header, content.len())
        };
        let nonce = Nonce::assume_unique_for_key(nonce);
        let tag = self.aead.seal_in_place_separate_tag(nonce, Aad::from(aad), &mut output[start..]);
        output.extend_from_slice(tag.expect("a record is within the cipher's length").as_ref());
    }

    /// Decrypts a whole record in place, and yields its content type and content.
    pub fn open<'a>(&mut self, record: &'a mut [u8]) -> Result<(u8, &'a [u8]), Error> {
        let (sequence, mut nonce) = self.next_nonce().ok_or(Error::KeyExhausted)?;
        let (header, body) = record.split_at_mut(HEADER_BYTES);
        let (explicit, body) = body.split_at_mut_checked(self.suite.explicit_nonce_bytes()).ok_or(Error::BadRecord)?;
        nonce[NONCE_LEN - explicit.len()..].copy_from_slice(explicit);
        let is_tls13 = self.suite.is_tls13();
        let aad: &[u8] =
            if is_tls13 { header } else { &tls12_aad(sequence, header, body.len().saturating_sub(TAG_BYTES)) };
        let nonce = Nonce::assume_unique_for_key(nonce);
        let content = self.aead.open_in_place(nonce, Aad::from(aad), body).map_err(|_| Error::BadRecord)?;
        if !is_tls13 {
            return Ok((header[0], content));
        }
        let end = content.iter().rposition(|&byte| byte != 0).ok_or(Error::UnexpectedMessage)?;
        Ok((content[end], &content[..end]))
    }
}

fn tls12_aad(sequence: u64, header: &[u8], content_bytes: usize) -> [u8; 13] {
    let mut aad = [0; 13];
    aad[..8].copy_from_slice(&sequence.to_be_bytes());
    aad[8..11].copy_from_slice(&header[..3]);
    aad[11..].copy_from_slice(&(content_bytes as u16).to_be_bytes());
    aad
}
