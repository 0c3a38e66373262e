//! Mutual TLS between members and on the admin API, and TLS for clients.

use std::fs;
use std::io::{Read, Write};
use std::net::{SocketAddr, TcpStream};
use std::path::{Path, PathBuf};
use std::process::Output;

use quorate_admin::Status;
use quorate_settings::{ClientAuth, Store, TlsSettings, TlsVersion};
use quorate_tls::Tls;
use quorate_wire::{ConnectRequest, OpCode, ReplyHeader, Request, Response};
use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};

use crate::support::client::await_close;
use crate::support::{Client, Ensemble, WAIT_TIMEOUT, assert_contains, error_line, eventually, printed};

/// A key, a certificate for loopback, and the authority that signed it.
pub struct Identity {
    key: PathBuf,
    certificate: PathBuf,
    ca: PathBuf,
}

impl Identity {
    pub fn new(directory: &Path, name: &str) -> Self {
        let mut authority = CertificateParams::default();
        authority.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        let authority = CertifiedIssuer::self_signed(authority, KeyPair::generate().unwrap()).unwrap();
        let mut leaf = CertificateParams::new(["127.0.0.1".to_owned()]).unwrap();
        leaf.distinguished_name.push(DnType::CommonName, name);
        let key = KeyPair::generate().unwrap();
        let leaf = leaf.signed_by(&key, &authority).unwrap();
        let write = |kind: &str, text: String| {
            let path = directory.join(format!("{name}-{kind}.pem"));
            fs::write(&path, text).unwrap();
            path
        };
        Self {
            key: write("key", key.serialize_pem()),
            certificate: write("leaf", leaf.pem()),
            ca: write("ca", authority.pem()),
        }
    }

    /// It trusts our authority, so only the member's own check can stop it.
    fn untrusted_peer(&self) -> Self {
        Self { ca: self.ca.clone(), ..Self::new(self.ca.parent().unwrap(), "untrusted") }
    }

    pub fn paths(&self) -> [&str; 3] {
        [&self.certificate, &self.key, &self.ca].map(|path| path.to_str().unwrap())
    }

    fn settings(&self) -> String {
        let [certificate, key, ca] = self.paths();
        format!("quorate.tls.certificate={certificate}\nquorate.tls.key={key}\nquorate.tls.ca={ca}")
    }

    fn ask_status(&self, ensemble: &Ensemble, ids: &[u64]) -> Output {
        let [certificate, key, ca] = self.paths();
        ensemble.command(&["ensemble", "status", "--json", "--certificate", certificate, "--key", key, "--ca", ca], ids)
    }

    fn connect(&self, address: SocketAddr) -> impl Read + Write + use<> {
        let socket = TcpStream::connect(address).unwrap();
        socket.set_read_timeout(Some(WAIT_TIMEOUT)).unwrap();
        self.secure(socket)
    }

    pub fn secure(&self, socket: TcpStream) -> impl Read + Write + Send + use<> {
        let tls = Tls::load(&TlsSettings {
            key_store: Store::pem(&self.certificate),
            key_file: Some(self.key.clone()),
            trust_store: Some(Store::pem(&self.ca)),
            client_auth: ClientAuth::Need,
            verify_hostname: true,
            versions: vec![TlsVersion::Tls13],
            cipher_suites: Vec::new(),
        });
        let name = socket.peer_addr().unwrap().ip().into();
        let connection = rustls::ClientConnection::new(tls.unwrap().client_config(), name).unwrap();
        rustls::StreamOwned::new(connection, socket)
    }
}

#[test]
fn members_and_the_admin_api_refuse_untrusted_certificates() {
    let mut ensemble = Ensemble::new(3, "");
    let ours = Identity::new(&ensemble.path(""), "ours");
    let untrusted = ours.untrusted_peer();
    ensemble.settings = ours.settings() + "\nquorate.founding=majority";
    ensemble.start(1);
    ensemble.start(2);
    ensemble.client(1).create("/secret", "value");
    ensemble.client(2);

    let statuses: Vec<Status> = serde_json::from_str(&printed(ours.ask_status(&ensemble, &[1, 2]))).unwrap();
    assert!(statuses.iter().all(|status| status.peer_tls.as_ref().is_some_and(|tls| tls.authorities.len() == 1)));
    assert_contains(&error_line(untrusted.ask_status(&ensemble, &[1])), "no answer");
    assert_contains(&error_line(ensemble.command(&["ensemble", "status"], &[1])), "no answer");
    for address in [ensemble.quorum_address(1), ensemble.election_address(1)] {
        let answer = |identity: &Identity| {
            let mut socket = identity.connect(address);
            socket.write_all(b"QUOR\x00\x63\x00\x00").and_then(|()| socket.read_exact(&mut [0; 4]))
        };
        assert!(answer(&ours).is_ok() && answer(&untrusted).is_err());
    }

    for settings in [untrusted.settings(), String::new()] {
        ensemble.settings = settings;
        let earlier = ensemble.log(3).matches("cannot reach a peer").count();
        ensemble.start(3);
        eventually("both members refuse it", || {
            (ensemble.log(3).matches("cannot reach a peer").count() >= earlier + 2).then_some(())
        });
        assert!(Client::try_connect(ensemble.client_address(3)).is_err());
        ensemble.kill(3);
    }
    assert!(!ensemble.log(3).contains("connected to a peer"));

    ensemble.settings = ours.settings();
    ensemble.start(3);
    assert_eq!(ensemble.client(3).read("/secret").as_deref(), Some("value"));
}

fn who_am_i(mut socket: impl Read + Write) -> std::io::Result<Vec<String>> {
    let mut bytes = Vec::new();
    ConnectRequest { timeout_ms: 30_000, ..ConnectRequest::default() }.encode(&mut bytes);
    Request::WhoAmI.encode(1, &mut bytes);
    socket.write_all(&bytes)?;
    for _ in 0..2 {
        let mut length = [0; 4];
        socket.read_exact(&mut length)?;
        bytes.resize(u32::from_be_bytes(length) as usize, 0);
        socket.read_exact(&mut bytes)?;
    }
    let Ok(Response::WhoAmI(identities)) = Response::decode(OpCode::WhoAmI, ReplyHeader::decode(&bytes).unwrap().1)
    else {
        panic!("whoAmI failed");
    };
    Ok(identities.into_iter().map(|identity| format!("{}:{}", identity.scheme, identity.user)).collect())
}

#[test]
fn a_clients_certificate_is_its_identity_on_the_secure_port_and_on_a_unified_one() {
    let mut ensemble = Ensemble::new(1, "");
    let ours = Identity::new(&ensemble.path(""), "orders");
    let [certificate, key, ca] = ours.paths();
    let (unified, secure) = (ensemble.client_address(1), ensemble.client_address(2));
    ensemble.settings = format!(
        "secureClientPortAddress={}\nsecureClientPort={}\nclient.portUnification=true\n\
         ssl.keyStore.location={certificate}\nssl.keyStore.keyLocation={key}\nssl.trustStore.location={ca}",
        secure.ip(),
        secure.port(),
    );
    ensemble.start(1);
    ensemble.settle();

    for address in [secure, unified] {
        assert!(who_am_i(ours.connect(address)).unwrap().contains(&"x509:CN=orders".to_owned()));
        assert!(who_am_i(ours.untrusted_peer().connect(address)).is_err());
    }
    assert_eq!(who_am_i(TcpStream::connect(unified).unwrap()).unwrap(), ["ip:127.0.0.1"]);
    let mut plain = TcpStream::connect(secure).unwrap();
    plain.write_all(b"ruok\n").unwrap();
    assert_ne!(await_close(&plain), b"imok");
}
