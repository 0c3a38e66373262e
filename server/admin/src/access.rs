use std::fmt;

use quorate_wire::password::{digest_hash, sasl_hash};
use serde::{Deserialize, Serialize};

/// The ensemble's users, replacing those that it had. Nothing is written when nothing differs.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Access {
    pub users: Vec<User>,
    #[serde(default)]
    pub require_authentication: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct User {
    pub name: String,
    #[serde(default)]
    pub superuser: bool,
    /// One for each password that is accepted now.
    pub credentials: Vec<Credential>,
}

/// The hashes of one password.
#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Credential {
    /// The SHA-1 of `user:password`, in base64.
    pub digest: String,
    /// The MD5 of `user:zk-sasl-md5:password`, in hexadecimal.
    pub sasl: String,
}

impl Credential {
    pub fn new(user: &str, password: &[u8]) -> Self {
        let user = user.as_bytes();
        Self { digest: digest_hash(&[user, password].join(&b':')), sasl: hex::encode(sasl_hash(user, password)) }
    }
}

// The SASL hash is enough to log in with, so it must never reach a log.
impl fmt::Debug for Credential {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("Credential").finish_non_exhaustive()
    }
}

/// Paths that must exist with exactly these ACLs. A missing one is created empty, and missing
/// ancestors with it, under the same ACL. Nothing is written when nothing differs.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Acls {
    pub paths: Vec<PathAcl>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct PathAcl {
    pub path: String,
    pub acl: Vec<AclEntry>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct AclEntry {
    pub scheme: String,
    pub id: String,
    pub permissions: Vec<Permission>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Permission {
    Read,
    Write,
    Create,
    Delete,
    Admin,
}
