//! Users whom the ensemble itself manages, and whose passwords can be rotated. Only hashes are kept.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::tenants::Tenants;

#[derive(Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Access {
    users: BTreeMap<String, User>,
    require_authentication: bool,
    /// Every digest that each name has ever had. ACLs written under an old password go on naming it, even after the
    /// user has been removed and added again.
    known_digests: BTreeMap<String, BTreeSet<String>>,
    /// Each tenant has entries and snapshot records of its own.
    #[serde(skip)]
    pub(crate) tenants: Arc<Tenants>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct User {
    pub name: String,
    pub superuser: bool,
    /// One for each password that is accepted now.
    pub credentials: Vec<Credential>,
}

/// The hashes of one password.
#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Credential {
    /// The SHA-1 of `user:password`, in base64.
    pub digest: String,
    /// The MD5 of `user:realm:password`.
    pub sasl: [u8; 16],
}

impl Access {
    /// In order of name.
    pub fn users(&self) -> impl Iterator<Item = &User> {
        self.users.values()
    }

    pub fn user(&self, name: &str) -> Option<&User> {
        self.users.get(name)
    }

    /// Whether a connection must be one of the users before it is served.
    pub fn requires_authentication(&self) -> bool {
        self.require_authentication
    }

    /// What this becomes once `users` replace the present ones. It equals `self` if nothing differs.
    pub fn updated(&self, users: Vec<User>, require_authentication: bool) -> Self {
        let mut known_digests = self.known_digests.clone();
        for user in &users {
            let digests = user.credentials.iter().map(|credential| credential.digest.clone());
            known_digests.entry(user.name.clone()).or_default().extend(digests);
        }
        let users = users.into_iter().map(|user| (user.name.clone(), user)).collect();
        Self { users, require_authentication, known_digests, tenants: self.tenants.clone() }
    }

    #[inline]
    pub fn tenants(&self) -> &Tenants {
        &self.tenants
    }

    pub(crate) fn tenants_mut(&mut self) -> &mut Tenants {
        Arc::make_mut(&mut self.tenants)
    }

    /// Whether anyone could log in by SASL without a JAAS file.
    pub fn has_passwords(&self) -> bool {
        !self.users.is_empty() || !self.tenants.is_empty()
    }

    /// Whether an ACL entry with this digest names the user, whatever its password is now.
    pub fn ever_had_digest(&self, name: &str, digest: &str) -> bool {
        self.known_digests.get(name).is_some_and(|digests| digests.contains(digest))
    }
}

impl fmt::Debug for Access {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut fields = formatter.debug_struct("Access");
        fields.field("users", &self.users).field("require_authentication", &self.require_authentication);
        fields.finish_non_exhaustive()
    }
}

// The SASL hash is enough to log in with, so it must never reach a log.
impl fmt::Debug for Credential {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("Credential").finish_non_exhaustive()
    }
}
