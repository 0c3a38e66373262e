//! The boundary between tenants: who may access which paths. It is checked before every ACL, and `skipACL` does not
//! lift it.

use quorate_wire::path::is_within;
use quorate_wire::{Acl, Perms};

use super::{Login, Tenant};
use crate::acl::AccessChecker;
use crate::identities::Identities;
use crate::quota;
use crate::tree::{CONFIG_PATH, Tree};

/// The tenant that a connection has authenticated as, and whether as its reader.
#[derive(Clone, Copy, Debug)]
pub struct TenantUser<'a> {
    pub tenant: &'a Tenant,
    pub read_only: bool,
}

impl<'a> TenantUser<'a> {
    pub fn login(self) -> &'a Login {
        if self.read_only { &self.tenant.reader } else { &self.tenant.writer }
    }

    /// A tenant is one identity, however it logged in and whichever password an ACL was written under. Its reader may
    /// read what it may.
    pub fn is_named_by(self, entry: &Acl) -> bool {
        let is_user = |user: &str| match user.strip_prefix(&self.tenant.name) {
            Some(rest) => rest.is_empty() || self.read_only && rest == super::READER_SUFFIX,
            None => false,
        };
        match entry.scheme.as_str() {
            "sasl" => is_user(&entry.id),
            "digest" => entry.id.split_once(':').is_some_and(|(user, _)| is_user(user)),
            "x509" => self.tenant.writer.subjects.contains(&entry.id) || self.login().subjects.contains(&entry.id),
            _ => false,
        }
    }
}

impl AccessChecker<'_> {
    /// Whether the boundary lets the caller go on to have `perms` checked against the node's ACL.
    #[inline]
    pub fn boundary_allows(self, caller: &Identities, perms: Perms, path: &str) -> bool {
        self.access.tenants().is_empty() || self.boundary_allows_among_tenants(caller, perms, path)
    }

    fn boundary_allows_among_tenants(self, caller: &Identities, perms: Perms, path: &str) -> bool {
        match caller.tenant(self.access) {
            // Curator follows the membership through the configuration's node, whatever its chroot.
            Some(tenant_user) => {
                is_within(path, &tenant_user.tenant.root) || perms == Perms::READ && path == CONFIG_PATH
            }
            None => self.is_visible_to_all(path) || caller.is_super(self.access),
        }
    }

    fn is_visible_to_all(self, path: &str) -> bool {
        let subject = quota::subject_of(path).map_or(path, |(subject, _)| subject);
        self.is_public(path) && !self.tree.is_within_hidden_ancestor(subject)
    }

    fn is_public(self, path: &str) -> bool {
        let tenants = self.access.tenants();
        // A quota at or above a root would count the tenant's nodes, and could stop its writes.
        let is_quota_on_tenant = |(subject, is_quota_itself)| {
            tenants.at(subject).is_some() || is_quota_itself && tenants.below(subject).next().is_some()
        };
        tenants.at(path).is_none() && !quota::subject_of(path).is_some_and(is_quota_on_tenant)
    }

    /// Whether `path` is the caller's root or above it. Clients make sure that their chroot exists by asking for, or
    /// creating, each of these.
    pub fn leads_to_own_root(self, caller: &Identities, path: &str) -> bool {
        caller
            .tenant(self.access)
            .is_some_and(|tenant_user| !path.is_empty() && is_within(&tenant_user.tenant.root, path))
    }
}

impl Tree {
    /// Whether the boundary between tenants lets the caller read or watch `path`. Its ACL is another matter.
    #[inline]
    pub fn boundary_allows(&self, caller: &Identities, path: &str) -> bool {
        self.checker().boundary_allows(caller, Perms::READ, path)
    }

    /// Whether a client that is no tenant and no superuser may access `path`: it is public, and no hidden ancestor
    /// covers it.
    pub fn is_visible_to_all(&self, path: &str) -> bool {
        self.checker().is_visible_to_all(path)
    }

    /// Whether `path` lies outside every root, and outside every quota that counts a tenant's nodes.
    pub fn is_public(&self, path: &str) -> bool {
        self.checker().is_public(path)
    }
}
