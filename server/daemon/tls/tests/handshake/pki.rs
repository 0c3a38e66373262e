//! Generated certificates, and a handshake between two loaded configurations.

use std::fs;
use std::path::PathBuf;

use quorate_settings::TlsSettings;
use quorate_tls::Tls;
use rcgen::{BasicConstraints, CertificateParams, DnType, IsCa, Issuer, KeyPair, SigningKey};
use rustls::{ClientConnection, Connection, Error, ServerConnection};
use tempfile::TempDir;
use x509_parser::asn1_rs::{Any, BitString, FromDer, Sequence, ToDer};

pub struct Identity {
    pub der: Vec<u8>,
    pub key: KeyPair,
    params: CertificateParams,
    /// The issuers, up to but without the root.
    chain: Vec<Vec<u8>>,
    is_root: bool,
}

pub fn leaf(name: &str) -> CertificateParams {
    let mut params = CertificateParams::new([name.to_owned()]).unwrap();
    params.distinguished_name.push(DnType::CommonName, name);
    params
}

pub fn authority(name: &str) -> CertificateParams {
    let mut params = leaf(name);
    params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    params
}

pub fn pem(tag: &str, der: &[u8]) -> String {
    pem::encode(&pem::Pem::new(tag, der))
}

impl Identity {
    pub fn root(params: CertificateParams) -> Self {
        let key = KeyPair::generate().unwrap();
        Self { der: params.self_signed(&key).unwrap().der().to_vec(), key, params, chain: Vec::new(), is_root: true }
    }

    pub fn issue(&self, params: CertificateParams) -> Self {
        let key = KeyPair::generate().unwrap();
        let der = params.signed_by(&key, &Issuer::from_params(&self.params, &self.key)).unwrap().der().to_vec();
        let chain = if self.is_root { Vec::new() } else { [vec![self.der.clone()], self.chain.clone()].concat() };
        Self { der, key, params, chain, is_root: false }
    }

    /// Version 1 is version 3 without its first field and its last.
    pub fn issue_v1(&self, params: CertificateParams) -> Self {
        let mut identity = self.issue(params);
        let [body, algorithm, _] = fields(&identity.der).try_into().unwrap();
        let body = sequence(&fields(&body)[1..7]);
        let signature = BitString::new(0, &self.key.sign(&body).unwrap()).to_der_vec().unwrap();
        identity.der = sequence(&[body, algorithm, signature]);
        identity
    }

    pub fn chain_pem(&self) -> String {
        [&self.der].into_iter().chain(&self.chain).map(|der| pem("CERTIFICATE", der)).collect()
    }
}

fn fields(der: &[u8]) -> Vec<Vec<u8>> {
    let mut rest = Any::from_der(der).unwrap().1.data;
    let mut fields = Vec::new();
    while let Ok((after, _)) = Any::from_der(rest) {
        fields.push(rest[..rest.len() - after.len()].to_vec());
        rest = after;
    }
    fields
}

fn sequence(fields: &[Vec<u8>]) -> Vec<u8> {
    Sequence::new(fields.concat().into()).to_der_vec().unwrap()
}

/// One side's files.
pub struct Side {
    directory: TempDir,
    pub settings: TlsSettings,
}

impl Side {
    pub fn new(identity: &Identity, trusted: &[&Identity]) -> Self {
        let directory = TempDir::new().unwrap();
        let path = |name| directory.path().join(name);
        let side = Self { settings: TlsSettings::mutual(path("tls.crt"), path("tls.key"), path("ca.crt")), directory };
        side.present(identity);
        side.trust(trusted);
        side
    }

    pub fn write(&self, name: &str, contents: impl AsRef<[u8]>) -> PathBuf {
        let path = self.directory.path().join(name);
        fs::write(&path, contents).unwrap();
        path
    }

    pub fn present(&self, identity: &Identity) {
        self.write("tls.crt", identity.chain_pem());
        self.write("tls.key", identity.key.serialize_pem());
    }

    pub fn trust(&self, trusted: &[&Identity]) {
        self.write("ca.crt", trusted.iter().map(|identity| pem("CERTIFICATE", &identity.der)).collect::<String>());
    }

    pub fn load(&self) -> Tls {
        Tls::load(&self.settings).unwrap()
    }

    pub fn refusal(&self) -> String {
        Tls::load(&self.settings).err().expect("the stores are refused").to_string()
    }
}

/// The subject that the server saw, or the first error of either side.
pub fn handshake(client: &Tls, server: &Tls, host: &str) -> Result<Option<String>, Error> {
    connect(ClientConnection::new(client.client_config(), quorate_tls::server_name(host).unwrap())?, server)
}

pub fn connect(client: ClientConnection, server: &Tls) -> Result<Option<String>, Error> {
    let mut client = Connection::from(client);
    let mut server = Connection::from(ServerConnection::new(server.server_config())?);
    while client.wants_write() || server.wants_write() {
        transfer(&mut client, &mut server)?;
        transfer(&mut server, &mut client)?;
    }
    assert!(!client.is_handshaking() && !server.is_handshaking());
    Ok(server.peer_certificates().and_then(|chain| quorate_tls::subject(&chain[0])))
}

fn transfer(from: &mut Connection, to: &mut Connection) -> Result<(), Error> {
    let mut wire = Vec::new();
    while from.wants_write() {
        from.write_tls(&mut wire).unwrap();
    }
    let mut unread = wire.as_slice();
    while !unread.is_empty() {
        to.read_tls(&mut unread).unwrap();
        to.process_new_packets()?;
    }
    Ok(())
}
