//! Runs rustls to the end of a handshake and not a byte further, and takes its keys.

use std::sync::Arc;
use std::{fmt, io, mem};

use parking_lot::Mutex;
use quorate_tls::Tls;
use quorate_tls_records::{HEADER_BYTES, Keys, RecordLayer};
use rustls::{ConnectionTrafficSecrets, KeyLog, ServerConfig, ServerConnection};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

use super::invalid_data;

const READ_BYTES: usize = 4 << 10;

pub async fn accept(tls: &Tls, stream: &mut TcpStream) -> io::Result<(RecordLayer, Option<String>)> {
    let secrets = Arc::new(TrafficSecrets::default());
    let mut config = ServerConfig::clone(&tls.server_config());
    config.enable_secret_extraction = true;
    config.key_log = secrets.clone();
    let mut connection = ServerConnection::new(config.into()).map_err(invalid_data)?;
    let mut early_input = exchange(&mut connection, stream).await?;

    let subject = connection.peer_certificates().and_then(<[_]>::first).and_then(quorate_tls::subject);
    let suite = connection.negotiated_cipher_suite().expect("the handshake is complete").suite();
    let extracted = connection.dangerous_extract_secrets().map_err(invalid_data)?;
    let (receiving, sending) = (keys(extracted.rx, &secrets.client)?, keys(extracted.tx, &secrets.server)?);
    let mut records = RecordLayer::new(suite.into(), receiving, sending).map_err(invalid_data)?;
    records.handle_input(&mut early_input, &mut []).map_err(invalid_data)?;
    Ok((records, subject))
}

/// Yields what arrived behind the client's Finished. rustls would not give back a part of a record.
async fn exchange(connection: &mut ServerConnection, stream: &mut TcpStream) -> io::Result<Vec<u8>> {
    let mut input = Vec::with_capacity(READ_BYTES);
    let mut position = RecordPosition::default();
    while connection.is_handshaking() {
        if input.is_empty() {
            stream.read_buf(&mut input).await?;
        }
        let count = connection.read_tls(&mut &input[..position.bytes_left().min(input.len())])?;
        if count == 0 {
            return Err(io::Error::new(io::ErrorKind::UnexpectedEof, "closed during the TLS handshake"));
        }
        input.drain(..count).for_each(|byte| position.advance(byte));
        let processed = connection.process_new_packets();
        let mut output = Vec::new();
        while connection.wants_write() {
            connection.write_tls(&mut output)?;
        }
        // After a failure this is the alert, and the failure says more than an error in sending it.
        let sent = stream.write_all(&output).await;
        processed.map_err(invalid_data)?;
        sent?;
    }
    Ok(input)
}

#[derive(Default)]
struct RecordPosition {
    header: [u8; HEADER_BYTES],
    offset: usize,
}

impl RecordPosition {
    /// To the end of the header, and after that to the end of the record.
    fn bytes_left(&self) -> usize {
        let [.., high, low] = self.header;
        let body_bytes = if self.offset < HEADER_BYTES { 0 } else { u16::from_be_bytes([high, low]).into() };
        HEADER_BYTES + body_bytes - self.offset
    }

    fn advance(&mut self, byte: u8) {
        if let Some(slot) = self.header.get_mut(self.offset) {
            *slot = byte;
        }
        self.offset += 1;
        if self.bytes_left() == 0 {
            self.offset = 0;
        }
    }
}

fn keys((sequence, extracted): (u64, ConnectionTrafficSecrets), secret: &Mutex<Vec<u8>>) -> io::Result<Keys> {
    use ConnectionTrafficSecrets::{Aes128Gcm, Aes256Gcm, Chacha20Poly1305};
    let (Aes128Gcm { key, iv } | Aes256Gcm { key, iv } | Chacha20Poly1305 { key, iv }) = extracted else {
        return Err(invalid_data("the TLS handshake chose a cipher that the record layer lacks"));
    };
    let iv = iv.as_ref().try_into().map_err(invalid_data)?;
    Ok(Keys { key: key.as_ref().to_vec(), iv, sequence, secret: mem::take(&mut secret.lock()) })
}

/// A TLS 1.3 key update starts from these, and rustls shows them only to a key log.
#[derive(Default)]
struct TrafficSecrets {
    client: Mutex<Vec<u8>>,
    server: Mutex<Vec<u8>>,
}

impl KeyLog for TrafficSecrets {
    fn log(&self, label: &str, _client_random: &[u8], secret: &[u8]) {
        match label {
            "CLIENT_TRAFFIC_SECRET_0" => *self.client.lock() = secret.to_vec(),
            "SERVER_TRAFFIC_SECRET_0" => *self.server.lock() = secret.to_vec(),
            _ => {}
        }
    }
}

impl fmt::Debug for TrafficSecrets {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("TrafficSecrets").finish_non_exhaustive()
    }
}
