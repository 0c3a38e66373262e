//! Takes out of snapshots and transactions what is enough to log in with: sessions' passwords, and SASL hashes.
//!
//! The result is an ordinary snapshot or transaction. Redacting commutes with applying, so a redacted log leads from
//! one redacted snapshot to the next.

use std::io::{self, Read, Write};

use quorate_wire::{Password, SessionId};
use serde::Serialize;

use crate::access::{Access, Credential};
use crate::session::Session;
use crate::snapshot::{DecodeError, Record, read_block, read_header, take_record, write_block, write_header};
use crate::store::hash_of;
use crate::tenants::{READER_SUFFIX, Tenant};
use crate::tree::Tree;
use crate::txn::Change;

/// Given a [`Credential::digest`], what to store in place of its SASL hash.
pub type Placeholder<'a> = &'a dyn Fn(&str) -> [u8; 16];

/// Is given each credential, after the name that logs in with it.
type Edit<'a> = &'a mut dyn FnMut(&str, &mut Credential);

fn edit_users(access: &Access, edit: Edit<'_>) -> Access {
    let mut users: Vec<_> = access.users().cloned().collect();
    for user in &mut users {
        user.credentials.iter_mut().for_each(|credential| edit(&user.name, credential));
    }
    access.updated(users, access.requires_authentication())
}

fn edit_tenant(tenant: &Tenant, edit: Edit<'_>) -> Tenant {
    let (mut edited, reader) = (tenant.clone(), format!("{}{READER_SUFFIX}", tenant.name));
    edited.writer.credentials.iter_mut().for_each(|credential| edit(&tenant.name, credential));
    edited.reader.credentials.iter_mut().for_each(|credential| edit(&reader, credential));
    edited
}

/// The tree's digest is a sum over its parts, so it can follow the redaction of one part at a time.
struct Redactor<'a> {
    placeholder: Placeholder<'a>,
    digest: u64,
}

impl Redactor<'_> {
    fn session(&mut self, id: SessionId, session: Session) -> Session {
        self.replace(&(id, session), (id, Session { password: Password::default(), ..session })).1
    }

    fn access(&mut self, access: &Access) -> Access {
        let redacted = edit_users(access, &mut |_, credential| self.credential(credential));
        self.replace(access, redacted)
    }

    fn tenant(&mut self, tenant: &Tenant) -> Tenant {
        let redacted = edit_tenant(tenant, &mut |_, credential| self.credential(credential));
        self.replace(tenant, redacted)
    }

    fn credential(&self, credential: &mut Credential) {
        credential.sasl = (self.placeholder)(&credential.digest);
    }

    fn replace<T: Serialize>(&mut self, old: &T, new: T) -> T {
        self.digest = self.digest.wrapping_sub(hash_of(old)).wrapping_add(hash_of(&new));
        new
    }
}

/// Copies an encoded tree that has this digest, one block at a time. Returns the digest of the copy.
pub fn redact_snapshot(
    mut input: impl Read,
    out: &mut dyn Write,
    digest: u64,
    placeholder: Placeholder<'_>,
) -> Result<u64, DecodeError> {
    read_header(&mut input)?;
    write_header(out)?;
    let (mut redactor, mut block, mut copy, mut ended) = (Redactor { placeholder, digest }, vec![], vec![], false);
    while !ended {
        read_block(&mut input, &mut block)?;
        let mut rest = block.as_slice();
        while !rest.is_empty() {
            let (mut record, after) = take_record(rest)?;
            match &mut record {
                Record::Session(id, session) => *session = redactor.session(*id, *session),
                Record::Access(access) => *access.to_mut() = redactor.access(access),
                Record::Tenant(tenant) => *tenant.to_mut() = redactor.tenant(tenant),
                Record::Acl(_) | Record::Node { .. } | Record::Bridge(_) => {}
                Record::End => ended = true,
            }
            copy = postcard::to_extend(&record, copy).map_err(io::Error::other)?;
            rest = after;
        }
        write_block(out, &copy)?;
        copy.clear();
    }
    Ok(redactor.digest)
}

impl Change<'_> {
    /// Returns whether this kind of change holds secrets.
    pub fn redact(&mut self, placeholder: Placeholder<'_>) -> bool {
        let mut redactor = Redactor { placeholder, digest: 0 };
        // No wildcard, so that whoever adds a kind must decide.
        match self {
            Self::OpenSession(session) => *session = redactor.session(SessionId::NONE, *session),
            Self::SetAccess(access) => *access = redactor.access(access),
            Self::SetTenant { tenant, .. } => **tenant = redactor.tenant(tenant),
            Self::Nothing
            | Self::Refused(_)
            | Self::Op(_)
            | Self::Multi(_)
            | Self::MultiRefused { .. }
            | Self::ResumeSession { .. }
            | Self::CloseSession
            | Self::DropSessions
            | Self::ForgetTenant { .. }
            | Self::Bridge(_) => return false,
        }
        true
    }
}

impl Tree {
    /// The digest that its snapshot would have after [`redact_snapshot`].
    pub fn redacted_digest(&self, placeholder: Placeholder<'_>) -> u64 {
        let mut redactor = Redactor { placeholder, digest: self.digest() };
        self.sessions().for_each(|(id, &session)| _ = redactor.session(id, session));
        self.tenants().iter().for_each(|tenant| _ = redactor.tenant(tenant));
        redactor.access(self.access());
        redactor.digest
    }

    /// Gives `edit` each credential of a managed user, after the user's name. Not for a tree that is replicated.
    pub fn edit_user_credentials(&mut self, mut edit: impl FnMut(&str, &mut Credential)) {
        self.set_access(edit_users(self.access(), &mut edit));
    }

    /// The same for tenants' writers and readers.
    pub fn edit_tenant_credentials(&mut self, mut edit: impl FnMut(&str, &mut Credential)) {
        let edited: Vec<_> = self.tenants().iter().map(|tenant| edit_tenant(tenant, &mut edit)).collect();
        edited.into_iter().for_each(|tenant| self.set_tenant(tenant));
    }
}
