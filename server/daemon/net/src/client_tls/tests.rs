//! Conversations with rustls's client, under every suite that a server offers.

use std::fs;
use std::future::poll_fn;
use std::io::{ErrorKind, Read, Write};
use std::sync::Arc;

use quorate_settings::TlsSettings;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::{ClientConfig, ClientConnection, RootCertStore, SupportedCipherSuite};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpListener;

use super::*;

/// ring cannot make an RSA key.
const RSA_KEY: &str = include_str!("test-rsa-key.pem");

struct Case {
    tls: Tls,
    client: Arc<ClientConfig>,
    suite: SupportedCipherSuite,
}

/// One for each suite. Both sides present the same certificate.
fn cases() -> Vec<Case> {
    let identity = |key: rcgen::KeyPair| {
        let certificate = rcgen::CertificateParams::new(["localhost".into()]).unwrap().self_signed(&key).unwrap();
        let directory = tempfile::tempdir().unwrap();
        let (certificate_path, key_path) = (directory.path().join("tls.crt"), directory.path().join("tls.key"));
        fs::write(&certificate_path, certificate.pem()).unwrap();
        fs::write(&key_path, key.serialize_pem()).unwrap();
        let settings = TlsSettings::mutual(certificate_path.clone(), key_path, certificate_path);
        (Tls::load(&settings).unwrap(), CertificateDer::from(certificate), key.serialize_pem())
    };
    let (ecdsa, rsa) =
        (identity(rcgen::KeyPair::generate().unwrap()), identity(rcgen::KeyPair::from_pem(RSA_KEY).unwrap()));
    let offered = ecdsa.0.server_config().crypto_provider().clone();
    assert!(offered.cipher_suites.len() >= 9);
    let case = |&suite: &SupportedCipherSuite| {
        let (tls, certificate, key) = if format!("{suite:?}").contains("_RSA_") { &rsa } else { &ecdsa };
        let provider = rustls::crypto::CryptoProvider { cipher_suites: vec![suite], ..(*offered).clone() };
        let mut roots = RootCertStore::empty();
        roots.add(certificate.clone()).unwrap();
        let client = ClientConfig::builder_with_provider(provider.into())
            .with_protocol_versions(&[suite.version()])
            .unwrap()
            .with_root_certificates(roots)
            .with_client_auth_cert(vec![certificate.clone()], PrivateKeyDer::from_pem_slice(key.as_bytes()).unwrap())
            .unwrap();
        Case { tls: tls.clone(), client: client.into(), suite }
    };
    offered.cipher_suites.iter().map(case).collect()
}

async fn socket_pair() -> (TcpStream, TcpStream) {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let client = TcpStream::connect(listener.local_addr().unwrap()).await.unwrap();
    client.set_nodelay(true).unwrap();
    (client, crate::accept(&listener).await.0)
}

struct Client {
    tls: ClientConnection,
    stream: TcpStream,
}

impl Client {
    fn new(case: &Case, stream: TcpStream) -> Self {
        let mut tls = ClientConnection::new(case.client.clone(), "localhost".try_into().unwrap()).unwrap();
        tls.set_buffer_limit(None);
        Self { tls, stream }
    }

    /// Under TLS 1.3 the client's Finished is left in its output.
    async fn handshake(&mut self) {
        while self.tls.is_handshaking() {
            self.flush().await;
            self.receive().await.unwrap();
        }
    }

    /// Queues `plaintext`, behind a key update if the version has them.
    fn write(&mut self, plaintext: &[u8]) {
        if self.tls.protocol_version() == Some(rustls::ProtocolVersion::TLSv1_3) {
            self.tls.refresh_traffic_keys().unwrap();
        }
        self.tls.writer().write_all(plaintext).unwrap();
    }

    fn output(&mut self) -> Vec<u8> {
        let mut wire = Vec::new();
        while self.tls.wants_write() {
            self.tls.write_tls(&mut wire).unwrap();
        }
        wire
    }

    async fn flush(&mut self) {
        let wire = self.output();
        self.stream.write_all(&wire).await.unwrap();
    }

    fn handle_input(&mut self, mut wire: &[u8]) -> Result<Vec<u8>, rustls::Error> {
        let mut plaintext = Vec::new();
        while !wire.is_empty() {
            self.tls.read_tls(&mut wire).unwrap();
            let start = plaintext.len();
            plaintext.resize(start + self.tls.process_new_packets()?.plaintext_bytes_to_read(), 0);
            self.tls.reader().read_exact(&mut plaintext[start..]).unwrap();
        }
        Ok(plaintext)
    }

    async fn receive(&mut self) -> Result<Vec<u8>, rustls::Error> {
        let mut wire = [0; 4096];
        let count = self.stream.read(&mut wire).await.unwrap();
        assert_ne!(count, 0, "the server closed without close_notify");
        self.handle_input(&wire[..count])
    }

    async fn read_to_close_notify(&mut self) -> Vec<u8> {
        let mut plaintext = Vec::new();
        while !self.tls.process_new_packets().unwrap().peer_has_closed() {
            plaintext.extend(self.receive().await.unwrap());
        }
        plaintext
    }
}

async fn connect(case: &Case) -> (Client, ResumableTls) {
    let (client, server) = socket_pair().await;
    let mut client = Client::new(case, client);
    let dial = async {
        client.handshake().await;
        client.flush().await;
    };
    let (server, subject) = tokio::join!(accept_client_tls(&case.tls, server), dial).0.unwrap();
    assert_eq!(subject.as_deref(), Some("CN=rcgen self signed cert"));
    assert_eq!(client.tls.negotiated_cipher_suite(), Some(case.suite));
    (client, *server)
}

/// Keeps only what another process would get.
fn pass_on(server: ResumableTls) -> ResumableTls {
    let (stream, state) = server.suspend().unwrap();
    ResumableTls::resume(TcpStream::from_std(stream.into_std().unwrap()).unwrap(), &state).unwrap()
}

#[tokio::test]
async fn a_conversation_survives_a_suspension_after_every_byte() {
    for case in cases() {
        let (mut client, mut server) = connect(&case).await;
        for round in 0..3 {
            let (request, reply) = ([round; 20], [round + 100; 20]);
            client.write(&request);
            for byte in client.output() {
                assert_eq!(server.records.handle_input(&mut [byte], &mut []), Ok(0));
                server = pass_on(server);
            }
            for byte in request {
                assert_eq!(server.read_u8().await.unwrap(), byte);
                server = pass_on(server);
            }

            assert_eq!(server.records.write(&reply), Ok(reply.len()));
            let (mut wire, mut received) = (Vec::new(), Vec::new());
            while let Some(&byte) = server.records.output().first() {
                server.records.handle_sent(1);
                server = pass_on(server);
                wire.push(byte);
                received.extend(client.handle_input(&[byte]).unwrap());
            }
            assert_eq!(received, reply, "{:?}", case.suite);
            if case.suite.tls13().is_some() {
                assert_eq!(wire.len(), 27 + 22 + reply.len(), "a key update comes before the reply");
            }
        }
        client.tls.send_close_notify();
        client.flush().await;
        assert_eq!(server.read(&mut [0]).await.unwrap(), 0);
        pass_on(server).shutdown().await.unwrap();
        assert_eq!(client.read_to_close_notify().await, b"");
    }
}

#[tokio::test]
async fn any_part_of_a_request_may_arrive_with_the_clients_finished() {
    let case = cases().into_iter().find(|case| case.suite.tls13().is_some()).unwrap();
    // A key update and the request take 56 bytes, so the last few split the Finished itself.
    for late_bytes in 0..60 {
        let (client, server) = socket_pair().await;
        let mut client = Client::new(&case, client);
        let dial = async {
            client.handshake().await;
            client.write(b"request");
            let wire = client.output();
            let (early, late) = wire.split_at(wire.len() - late_bytes);
            client.stream.write_all(early).await.unwrap();
            tokio::task::yield_now().await;
            client.stream.write_all(late).await.unwrap();
        };
        let (server, _) = tokio::join!(accept_client_tls(&case.tls, server), dial).0.unwrap();
        let mut request = [0; 7];
        pass_on(*server).read_exact(&mut request).await.unwrap();
        assert_eq!(&request, b"request");
    }
}

#[tokio::test]
async fn a_large_request_is_read_across_successors() {
    let request = Vec::from_iter((0..=250).cycle().take(200_000));
    for case in cases() {
        let (mut client, mut server) = connect(&case).await;
        client.write(&request);
        let read = async {
            let (mut received, mut sizes) = (Vec::new(), [4, 100_000, 512, 20_000].into_iter().cycle());
            while received.len() < request.len() {
                let mut room = vec![0; sizes.next().unwrap()];
                let count = server.read(&mut room).await.unwrap();
                assert_ne!(count, 0);
                received.extend_from_slice(&room[..count]);
                server = pass_on(server);
            }
            received
        };
        assert!(tokio::join!(read, client.flush()).0 == request);
    }
}

#[tokio::test]
async fn records_that_a_full_socket_held_back_are_sent_by_the_successor() {
    let chunk = Vec::from_iter((0..=250).cycle().take(100_000));
    for case in cases() {
        let (mut client, mut server) = connect(&case).await;
        socket2::SockRef::from(server.tcp()).set_send_buffer_size(64 << 10).unwrap();
        let mut accepted = Vec::new();
        while poll_fn(|context| Poll::Ready(Pin::new(&mut server).poll_flush(context))).await.is_ready() {
            assert_eq!(server.write(&[]).await.unwrap(), 0);
            accepted.extend_from_slice(&chunk[..server.write(&chunk).await.unwrap()]);
        }
        assert!(!server.records.output().is_empty());

        let mut server = pass_on(server);
        let (closed, received) = tokio::join!(server.shutdown(), client.read_to_close_notify());
        closed.unwrap();
        assert!(received == accepted);
        assert_eq!(server.write(b"late").await.unwrap_err().kind(), ErrorKind::BrokenPipe);
    }
}

#[tokio::test]
async fn a_damaged_record_is_answered_with_an_alert() {
    for case in cases() {
        let (mut client, mut server) = connect(&case).await;
        client.write(b"request");
        let mut wire = client.output();
        *wire.last_mut().unwrap() ^= 1;
        client.stream.write_all(&wire).await.unwrap();
        assert_eq!(server.read_u8().await.unwrap_err().kind(), ErrorKind::InvalidData);
        assert_eq!(client.receive().await, Err(rustls::Error::AlertReceived(rustls::AlertDescription::BadRecordMac)));
        assert!(server.suspend().is_err());
    }
}

#[tokio::test]
async fn an_end_without_close_notify_is_an_error() {
    let (client, mut server) = connect(&cases()[0]).await;
    drop(client);
    assert_eq!(server.read(&mut [0]).await.unwrap_err().kind(), ErrorKind::UnexpectedEof);
}

#[tokio::test]
async fn a_handshake_fails_at_once_on_plain_text_or_a_close() {
    let tls = cases().remove(0).tls;
    let (mut client, server) = socket_pair().await;
    client.write_all(b"ruok").await.unwrap();
    assert_eq!(accept_client_tls(&tls, server).await.err().unwrap().kind(), ErrorKind::InvalidData);
    assert_eq!(client.read_u8().await.unwrap(), 21, "an alert says why");

    let (mut client, server) = socket_pair().await;
    client.write_all(&[22, 3, 1, 0]).await.unwrap();
    drop(client);
    assert_eq!(accept_client_tls(&tls, server).await.err().unwrap().kind(), ErrorKind::UnexpectedEof);
}
