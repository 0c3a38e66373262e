//! Tenants: teams that each have a root path, credentials and limits. Only hashes of passwords are kept.

mod boundary;
mod hidden;
mod usage;

use std::collections::BTreeMap;
use std::sync::Arc;

use quorate_wire::path::is_within;
use serde::{Deserialize, Serialize};

pub use self::boundary::TenantUser;
pub(crate) use self::hidden::{Hidden, Names, is_placeholder};
pub use self::usage::StorageUsage;
pub(crate) use self::usage::{Content, measure};
use crate::access::Credential;
use crate::acl::Network;
use crate::store::hash_of;
use crate::tree::Tree;

/// Follows a tenant's name in the user name of its read-only credentials.
pub const READER_SUFFIX: &str = "_reader";

/// Logs and snapshots store this as it is, so its fields and their order are fixed.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Tenant {
    pub name: String,
    pub root: Arc<str>,
    pub owner: String,
    pub purpose: String,
    /// The program that declares it. No other may change it.
    pub manager: String,
    pub note: String,
    pub writer: Login,
    pub reader: Login,
    /// Unless this is empty, its credentials are accepted only from these networks.
    pub networks: Vec<Network>,
    /// By [`Measure`].
    pub limits: [Option<Limit>; Measure::ALL.len()],
    /// It has no credentials, and stays only so that the data that it left is not open to everyone.
    pub removed: bool,
}

/// The ways to become a tenant's writer, or its reader.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(from = "StoredLogin", into = "StoredLogin")]
pub struct Login {
    pub credentials: Vec<Credential>,
    /// Of client certificates.
    pub subjects: Vec<String>,
    /// Of Kerberos, each `primary[/instance]@REALM`. The instance `*` stands for any. From feature level 2.
    pub principals: Vec<String>,
}

/// The first release's format, which has no room for another field.
#[derive(Serialize, Deserialize)]
struct StoredLogin {
    credentials: Vec<Credential>,
    /// The subjects. Any principals follow, after an empty name, which no release has taken for a subject.
    names: Vec<String>,
}

impl From<Login> for StoredLogin {
    fn from(Login { credentials, subjects: mut names, principals }: Login) -> Self {
        names.extend((!principals.is_empty()).then(String::new).into_iter().chain(principals));
        Self { credentials, names }
    }
}

impl From<StoredLogin> for Login {
    fn from(StoredLogin { credentials, names }: StoredLogin) -> Self {
        let mut names = names.into_iter();
        let subjects = names.by_ref().take_while(|name| !name.is_empty()).collect();
        Self { credentials, subjects, principals: names.collect() }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Limit {
    pub max: u64,
    /// Otherwise it only warns.
    pub refuses: bool,
}

/// What a limit bounds. The leader enforces the first five, and each member the rest.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Measure {
    Nodes,
    Bytes,
    BytesPerNode,
    Depth,
    Children,
    Watches,
    Connections,
    RequestsPerSecond,
}

impl Measure {
    pub const ALL: [Self; 8] = [
        Self::Nodes,
        Self::Bytes,
        Self::BytesPerNode,
        Self::Depth,
        Self::Children,
        Self::Watches,
        Self::Connections,
        Self::RequestsPerSecond,
    ];
}

impl Tenant {
    pub fn limit(&self, measure: Measure) -> Option<Limit> {
        self.limits[measure as usize]
    }

    /// The limit, if `amount` is over it.
    pub fn exceeded(&self, measure: Measure, amount: u64) -> Option<Limit> {
        self.limit(measure).filter(|limit| amount > limit.max)
    }

    pub fn principals(&self) -> impl Iterator<Item = &String> {
        self.writer.principals.iter().chain(&self.reader.principals)
    }

    pub(crate) fn subjects(&self) -> impl Iterator<Item = &String> {
        self.writer.subjects.iter().chain(&self.reader.subjects)
    }
}

/// Every tenant, removed ones included. No two roots overlap, and no two tenants share a subject or a principal.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Tenants {
    by_name: BTreeMap<String, Arc<Tenant>>,
    by_root: BTreeMap<Arc<str>, Arc<Tenant>>,
    by_subject: BTreeMap<String, Arc<Tenant>>,
    by_principal: BTreeMap<String, Arc<Tenant>>,
    /// No longer prefix of a path need be looked up.
    longest_root_bytes: usize,
    digest: u64,
}

impl Tenants {
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.by_name.is_empty()
    }

    /// In order of name.
    pub fn iter(&self) -> impl Iterator<Item = &Tenant> {
        self.by_name.values().map(Arc::as_ref)
    }

    pub fn named(&self, name: &str) -> Option<&Tenant> {
        self.by_name.get(name).map(Arc::as_ref)
    }

    /// What a connection becomes by proving a password of this user.
    pub fn user(&self, name: &str) -> Option<TenantUser<'_>> {
        let (name, read_only) = name.strip_suffix(READER_SUFFIX).map_or((name, false), |name| (name, true));
        Some(TenantUser { tenant: self.named(name)?, read_only })
    }

    /// What a connection becomes by presenting a certificate with this subject.
    pub fn subject(&self, subject: &String) -> Option<TenantUser<'_>> {
        let tenant = self.by_subject.get(subject)?;
        Some(TenantUser { tenant, read_only: !tenant.writer.subjects.contains(subject) })
    }

    /// What a connection becomes by logging in as this Kerberos principal. Its own name comes before `primary/*`.
    pub fn principal(&self, principal: &str) -> Option<TenantUser<'_>> {
        self.bound_to(principal).or_else(|| {
            let (primary, rest) = principal.split_once('/').filter(|_| !self.by_principal.is_empty())?;
            self.bound_to(&[primary, "/*@", rest.split_once('@')?.1].concat())
        })
    }

    /// The tenant that lists exactly this among its principals.
    pub(crate) fn bound_to(&self, listed: &str) -> Option<TenantUser<'_>> {
        let (listed, tenant) = self.by_principal.get_key_value(listed)?;
        Some(TenantUser { tenant, read_only: !tenant.writer.principals.contains(listed) })
    }

    /// The tenant whose root is `path`, or above it.
    #[inline]
    pub fn at(&self, path: &str) -> Option<&Tenant> {
        if self.is_empty() {
            return None;
        }
        let bytes = path.as_bytes();
        let mut ends =
            (1..=bytes.len().min(self.longest_root_bytes)).filter(|&end| matches!(bytes.get(end), None | Some(b'/')));
        ends.find_map(|end| self.by_root.get(&path[..end])).map(Arc::as_ref)
    }

    /// The tenants whose roots are `path`, or below it.
    pub fn below<'a>(&'a self, path: &'a str) -> impl Iterator<Item = &'a Tenant> {
        let onwards = self.by_root.range::<str, _>((std::ops::Bound::Included(path), std::ops::Bound::Unbounded));
        let roots = onwards.take_while(move |(root, _)| root.starts_with(path));
        roots.filter(move |(root, _)| is_within(root, path)).map(|(_, tenant)| &**tenant)
    }

    pub(crate) fn digest(&self) -> u64 {
        self.digest
    }

    /// Replaces any tenant of the same name, or of the same root.
    pub(crate) fn insert(&mut self, tenant: Tenant) {
        self.remove(&tenant.root);
        if let Some(root) = self.named(&tenant.name).map(|former| former.root.clone()) {
            self.remove(&root);
        }
        let tenant = Arc::new(tenant);
        self.digest = self.digest.wrapping_add(hash_of(&*tenant));
        self.longest_root_bytes = self.longest_root_bytes.max(tenant.root.len());
        self.by_subject.extend(tenant.subjects().map(|subject| (subject.clone(), tenant.clone())));
        self.by_principal.extend(tenant.principals().map(|principal| (principal.clone(), tenant.clone())));
        self.by_root.insert(tenant.root.clone(), tenant.clone());
        self.by_name.insert(tenant.name.clone(), tenant);
    }

    pub(crate) fn remove(&mut self, root: &str) {
        let Some(tenant) = self.by_root.remove(root) else { return };
        self.digest = self.digest.wrapping_sub(hash_of(&*tenant));
        self.by_name.remove(&tenant.name);
        tenant.subjects().for_each(|subject| drop(self.by_subject.remove(subject)));
        tenant.principals().for_each(|principal| drop(self.by_principal.remove(principal)));
    }
}

impl Tree {
    pub fn tenants(&self) -> &Tenants {
        self.access.tenants()
    }

    #[inline]
    pub fn has_tenants(&self) -> bool {
        !self.tenants().is_empty()
    }

    pub(crate) fn set_tenant(&mut self, tenant: Tenant) {
        self.stored.entry(tenant.root.clone()).or_insert_with(|| measure(&self.store, &tenant.root));
        Arc::make_mut(&mut self.access).tenants_mut().insert(tenant);
        self.hidden = Hidden::default();
    }

    pub(crate) fn forget_tenant(&mut self, root: &str) {
        self.stored.remove(root);
        Arc::make_mut(&mut self.access).tenants_mut().remove(root);
        self.hidden = Hidden::default();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_login_without_principals_is_stored_as_the_first_release_stored_it() {
        let mut login = Login { subjects: vec!["a=b".into()], ..Login::default() };
        assert_eq!(postcard::to_stdvec(&login).unwrap(), b"\0\x01\x03a=b");
        login.principals.push("c@R".into());
        let stored = postcard::to_stdvec(&login).unwrap();
        assert_eq!(stored, b"\0\x03\x03a=b\0\x03c@R");
        assert_eq!(postcard::from_bytes(&stored), Ok(login));
    }
}
