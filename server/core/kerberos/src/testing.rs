//! A KDC's and a client's side of the exchange, for tests and fuzzing. Its keys are not secret.

use std::time::Duration;

use der::asn1::{AnyRef, GeneralizedTime};
use der::{Decode, Tag};
use sha2::{Digest, Sha256};

use crate::asn1::{self, Fields, encode, tagged};
use crate::crypto::{Enctype, Key, usage};
use crate::messages::{self, EncryptedData, EncryptionKey, VERSION, tag};
use crate::wrap::{ContextKey, Sender};
use crate::{Acceptor, Keytab, Mapping, Settings};

pub const SERVICE: &str = "zookeeper/host@R";
const SEQUENCE: u32 = 0x8000_0007;

/// A type that we do not have gets a key of type 17.
fn key(enctype: i32, seed: &str) -> Key {
    Key::from_random(Enctype::from_number(enctype).unwrap_or(Enctype::Aes128Sha1), &Sha256::digest(seed).into())
}

fn service_key(service: &str, enctype: i32, version: u32) -> Key {
    key(enctype, &format!("{} {enctype} {version}", service.to_lowercase()))
}

fn split(name: &str) -> (Vec<&str>, &str) {
    let (name, realm) = name.rsplit_once('@').unwrap_or((name, ""));
    (name.split('/').collect(), realm)
}

/// Takes each entry's principal, encryption type and key version.
pub fn keytab(entries: &[(&str, i32, u32)]) -> Vec<u8> {
    let counted = |bytes: &[u8]| [&(bytes.len() as u16).to_be_bytes(), bytes].concat();
    let mut file = vec![5, 2];
    for &(service, enctype, version) in entries {
        let (components, realm) = split(service);
        let mut record = (components.len() as u16).to_be_bytes().to_vec();
        record.extend([realm].iter().chain(&components).flat_map(|text| counted(text.as_bytes())));
        record.extend([0, 0, 0, 1, 0, 0, 0, 0, version as u8, 0, enctype as u8]);
        record.extend(counted(service_key(service, enctype, version).expose()));
        record.extend(version.to_be_bytes());
        file.extend((record.len() as u32).to_be_bytes().into_iter().chain(record));
    }
    file
}

/// It has version 1 of every key of [`SERVICE`].
pub fn acceptor(mapping: Mapping, monotonic_ms: u64) -> Acceptor {
    let keytab = Keytab::parse(&keytab(&[17, 18, 19, 20].map(|enctype| (SERVICE, enctype, 1))), None);
    Acceptor::new(Settings { clock_skew_s: 300, mapping }, keytab.expect("it is whole"), monotonic_ms)
}

/// One attempt to log in. Times are since 1970.
#[derive(Clone, Debug)]
pub struct Login {
    pub client: String,
    pub client_in_authenticator: Option<String>,
    pub service: String,
    pub enctype: i32,
    pub key_version: u32,
    pub stated_key_version: Option<u32>,
    pub session_enctype: i32,
    pub subkey_enctype: Option<i32>,
    pub start_s: u64,
    pub end_s: u64,
    pub is_invalid: bool,
    pub authorization_bytes: usize,
    pub time_ms: u64,
    pub is_mutual: bool,
    pub choice: Vec<u8>,
}

impl Login {
    /// As Java's client makes it.
    pub fn new(client: &str, time_ms: u64) -> Self {
        Self {
            client: client.into(),
            client_in_authenticator: None,
            service: SERVICE.into(),
            enctype: 18,
            key_version: 1,
            stated_key_version: None,
            session_enctype: 18,
            subkey_enctype: Some(18),
            start_s: time_ms / 1_000,
            end_s: time_ms / 1_000 + 3_600,
            is_invalid: false,
            authorization_bytes: 0,
            time_ms,
            is_mutual: false,
            choice: b"\x01\0\0\0super".to_vec(),
        }
    }

    pub fn first_token(&self) -> Vec<u8> {
        self.seal(&self.ticket(), &self.authenticator())
    }

    /// In plain text.
    pub fn ticket(&self) -> Vec<u8> {
        let flags = [0, if self.is_invalid { messages::INVALID_FLAG } else { 0 }, 0, 0, 0];
        let (realm, client) = name(&self.client);
        let fields = [
            (0, tagged(Tag::BitString, &flags)),
            (1, encode_key(self.session_enctype, "session")),
            (2, realm),
            (3, client),
            (5, time(self.start_s)),
            (7, time(self.end_s)),
            (10, tagged(Tag::Sequence, &vec![0; self.authorization_bytes])),
        ];
        asn1::message(tag::ENC_TICKET_PART, &fields)
    }

    /// In plain text.
    pub fn authenticator(&self) -> Vec<u8> {
        let flags = if self.is_mutual { messages::GSS_MUTUAL_FLAG } else { 0 };
        let checksum = tagged(Tag::OctetString, &[&[16, 0, 0, 0][..], &[0; 16], &[flags, 0, 0, 0]].concat());
        let (realm, client) = name(self.client_in_authenticator.as_ref().unwrap_or(&self.client));
        let mut fields = vec![
            (0, encode(&VERSION)),
            (1, realm),
            (2, client),
            (3, asn1::sequence(&[(0, encode(&messages::GSS_CHECKSUM)), (1, checksum)])),
            (4, encode(&(self.time_ms % 1_000 * 1_000))),
            (5, time(self.time_ms / 1_000)),
        ];
        fields.extend(self.subkey_enctype.map(|enctype| (6, encode_key(enctype, "subkey"))));
        fields.push((7, encode(&SEQUENCE)));
        asn1::message(tag::AUTHENTICATOR, &fields)
    }

    /// Encrypts any two plain texts into a first token.
    pub fn seal(&self, ticket: &[u8], authenticator: &[u8]) -> Vec<u8> {
        let cipher =
            &service_key(&self.service, self.enctype, self.key_version).encrypt(usage::TICKET, [1; 16], ticket);
        let key_version = self.stated_key_version.or(Some(self.key_version));
        let sealed = EncryptedData { enctype: self.enctype, key_version, cipher }.encode();
        let (realm, service) = name(&self.service);
        let ticket = asn1::message(tag::TICKET, &[(0, encode(&VERSION)), (1, realm), (2, service), (3, sealed)]);
        let cipher = &key(self.session_enctype, "session").encrypt(usage::AUTHENTICATOR, [2; 16], authenticator);
        let fields = [
            (0, encode(&VERSION)),
            (1, encode(&tag::AP_REQ)),
            (2, tagged(Tag::BitString, &[0; 5])),
            (3, ticket),
            (4, EncryptedData { enctype: self.session_enctype, key_version: None, cipher }.encode()),
        ];
        messages::context_token(messages::AP_REQ_ID, &asn1::message(tag::AP_REQ, &fields))
    }

    /// `challenge` is the answer to the first token.
    pub fn last_token(&self, challenge: &[u8]) -> Vec<u8> {
        let key = match self.subkey_enctype {
            _ if self.is_mutual => self.acceptor_subkey(challenge).expect("the challenge is an AP-REP"),
            Some(enctype) => key(enctype, "subkey"),
            None => key(self.session_enctype, "session"),
        };
        ContextKey { key, is_acceptor_subkey: self.is_mutual }.wrap(Sender::Initiator, SEQUENCE, &self.choice)
    }

    fn acceptor_subkey(&self, token: &[u8]) -> Option<Key> {
        let reply = Fields::of_message(messages::open_context_token(messages::AP_REP_ID, token).ok()?, tag::AP_REP);
        let sealed = EncryptedData::decode(reply.ok()?.sequence(2).ok()?).ok()?;
        let plain = key(self.session_enctype, "session").decrypt(usage::AP_REP, sealed.cipher)?;
        let part = Fields::of_message(AnyRef::from_der(&plain).ok()?, tag::ENC_AP_REP_PART).ok()?;
        let subkey = EncryptionKey::decode(part.sequence(2).ok()?).ok()?;
        Key::new(Enctype::from_number(subkey.enctype)?, subkey.bytes)
    }
}

fn encode_key(enctype: i32, seed: &str) -> Vec<u8> {
    EncryptionKey { enctype, bytes: key(enctype, seed).expose() }.encode()
}

/// The realm, and the rest.
fn name(text: &str) -> (Vec<u8>, Vec<u8>) {
    let (components, realm) = split(text);
    let strings: Vec<_> = components.iter().flat_map(|part| tagged(Tag::GeneralString, part.as_bytes())).collect();
    (
        tagged(Tag::GeneralString, realm.as_bytes()),
        asn1::sequence(&[(0, encode(&1)), (1, tagged(Tag::Sequence, &strings))]),
    )
}

fn time(seconds: u64) -> Vec<u8> {
    encode(&GeneralizedTime::from_unix_duration(Duration::from_secs(seconds)).expect("it is before the year 10000"))
}
