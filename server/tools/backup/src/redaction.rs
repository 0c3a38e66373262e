//! Keeps whoever reads an unencrypted backup or log from logging in with it.

use std::collections::BTreeSet;
use std::io::{self, Read, Write};

use quorate_record::{FormatError, Record};
use quorate_tree::{Credential, DecodeError, Tree, redact_snapshot};
use quorate_zab::{Body, EnsembleId, Entry};
use ring::digest::{SHA256, digest};

use crate::Restored;

const HALF: usize = 8;

/// Depends only on the ensemble and the credential, so that every backup and segment in one folder agrees.
#[derive(Clone, Copy)]
pub(crate) struct Redaction(pub EnsembleId);

fn derive(seed: &[u8], password_digest: &str) -> [u8; HALF] {
    let hash = digest(&SHA256, &[b"quorate redacted ", seed, password_digest.as_bytes()].concat());
    *hash.as_ref().first_chunk().expect("SHA-256 is longer")
}

fn is_placeholder(credential: &Credential) -> bool {
    credential.sasl[HALF..] == derive(&credential.sasl[..HALF], &credential.digest)
}

impl Redaction {
    /// The second half follows from the first, so a placeholder is recognised even in another ensemble's folder.
    fn placeholder(self, password_digest: &str) -> [u8; 16] {
        let first = derive(&self.0.0.to_be_bytes(), password_digest);
        [first, derive(&first, password_digest)].as_flattened().try_into().expect("two halves")
    }

    /// Copies an encoded tree that has this digest. Returns the digest of the copy.
    pub fn snapshot(self, input: &mut dyn Read, out: &mut dyn Write, digest: u64) -> io::Result<u64> {
        redact_snapshot(input, out, digest, &|it| self.placeholder(it)).map_err(|error| match error {
            DecodeError::Io(cause) => cause,
            other => io::Error::other(other),
        })
    }

    pub fn digest(self, tree: &Tree) -> u64 {
        tree.redacted_digest(&|it| self.placeholder(it))
    }

    pub fn entry(self, entry: &Entry) -> Result<Entry, FormatError> {
        let Body::Payload(payload) = &entry.body else { return Ok(entry.clone()) };
        let mut record = Record::decode(payload)?;
        let had_secrets = record.txn.change.redact(&|it| self.placeholder(it));
        let payload = if had_secrets { quorate_record::encode(&record) } else { payload.clone() };
        Ok(Entry { zxid: entry.zxid, body: Body::Payload(payload) })
    }
}

/// The names that cannot log in by SASL until their passwords are declared again.
#[derive(Debug, Default, PartialEq, Eq)]
pub struct RevokedLogins {
    pub users: BTreeSet<String>,
    pub tenants: BTreeSet<String>,
}

impl Restored {
    /// A member would accept a placeholder as it does any hash, so each is replaced with bytes that nobody knows.
    pub fn revoke_placeholders(&mut self) -> RevokedLogins {
        let revoke = |names: &mut BTreeSet<String>, name: &str, credential: &mut Credential| {
            if is_placeholder(credential) {
                credential.sasl = rand::random();
                names.insert(name.to_owned());
            }
        };
        let mut revoked = RevokedLogins::default();
        self.tree.edit_user_credentials(|name, credential| revoke(&mut revoked.users, name, credential));
        self.tree.edit_tenant_credentials(|name, credential| revoke(&mut revoked.tenants, name, credential));
        revoked
    }
}
