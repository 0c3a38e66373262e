//! A client with fixed keys, which can send records that no real one would.

use crate::cipher::{Cipher, Suite};
use crate::{HEADER_BYTES, Keys, RecordLayer};

/// One suite for each way of protecting records: TLS 1.3's three, and then TLS 1.2's.
pub const SUITES: [u16; 6] = [0x1301, 0x1302, 0x1303, 0xc02b, 0xc030, 0xcca9];

pub struct Client {
    sending: Cipher,
    receiving: Cipher,
}

/// Both ends of a connection on which the server has already sent `sent` records.
pub fn connect(id: u16, sent: u64) -> (Client, RecordLayer) {
    let suite = Suite::find(id).expect("the suite is known");
    let keys = |seed, sequence| match suite.hkdf {
        Some(hkdf) => Keys { sequence, ..suite.derive(vec![seed; ring::hkdf::KeyType::len(hkdf)]) },
        None => Keys { key: vec![seed; suite.aead.key_len()], iv: [seed; 12], sequence, secret: Vec::new() },
    };
    let cipher = |keys| Cipher::new(suite, keys).expect("the keys fit");
    let client = Client { sending: cipher(keys(1, 0)), receiving: cipher(keys(2, sent)) };
    (client, RecordLayer::new(id, keys(1, 0), keys(2, sent)).expect("the keys fit"))
}

impl Client {
    pub fn seal(&mut self, content_type: u8, content: &[u8], padding: usize) -> Vec<u8> {
        let mut record = Vec::new();
        self.sending.seal(content_type, content, padding, &mut record);
        record
    }

    /// Does nothing under TLS 1.2.
    pub fn update_sending_key(&mut self) {
        if !self.sending.keys.secret.is_empty() {
            self.sending.update();
        }
    }

    /// Takes the server's output, as each record's content type and content. Follows its key updates.
    pub fn receive(&mut self, server: &mut RecordLayer) -> Vec<(u8, Vec<u8>)> {
        let mut output = server.output().to_vec();
        server.handle_sent(output.len());
        let mut records = Vec::new();
        let mut rest = &mut output[..];
        while !rest.is_empty() {
            let length = HEADER_BYTES + usize::from(u16::from_be_bytes([rest[3], rest[4]]));
            let record = rest.split_off_mut(..length).expect("the server's records are whole");
            let (content_type, content) = self.receiving.open(record).expect("the server's records decrypt");
            if content_type == crate::HANDSHAKE {
                self.receiving.update();
            }
            records.push((content_type, content.to_vec()));
        }
        records
    }
}

/// The memory that a layer's buffers take: for what it received, and for what it has to send.
pub fn held_bytes(layer: &RecordLayer) -> (usize, usize) {
    (layer.partial_record.capacity() + layer.plaintext.capacity(), layer.output.capacity())
}
