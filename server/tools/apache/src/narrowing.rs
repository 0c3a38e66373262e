//! Writes tenants' boundaries, managed users and required authentication into ACLs, which are all that ZooKeeper has.
//!
//! An entry admits whoever shows one identity. So a narrowed ACL gives an identity only what a client that shows just
//! that identity may do here, and access that takes two things at once, such as a password and an address, is lost.

use std::collections::BTreeMap;

use quorate_tree::{CONFIG_PATH, Credential, Network, QUOTA_PATH, READER_SUFFIX, Tenant, TenantUser, Tree, User};
use quorate_wire::path::is_within;
use quorate_wire::{Acl, Perms, path};

const NOTHING: Perms = Perms(0);

/// What becomes of a tenant whose credentials count only from certain networks, which no ACL can say.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Networks {
    /// It gets no access.
    Enforce,
    /// Its credentials count from anywhere.
    Ignore,
}

/// Which rules apply to a node, as decided by its path.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Scope<'a> {
    /// At or below the root of the tenant of this name.
    Tenant(&'a str),
    /// A quota that applies to a tenant, which is for superusers alone.
    Reserved,
    /// The membership, which tenants may read too.
    Configuration,
    /// Anywhere else. `withheld` are the permissions that would give control of a tenant's node below it.
    Outside { withheld: Perms },
}

pub(crate) struct Narrowed {
    pub acl: Vec<Acl>,
    /// Whether the original could have admitted more on ZooKeeper than it does here.
    pub was_exposed: bool,
}

/// What one identity may do.
struct Grant<'a> {
    entry: Acl,
    /// The managed user or the tenant whose identity it is.
    holder: Option<&'a str>,
}

pub(crate) struct Rules<'a> {
    tree: &'a Tree,
    networks: Networks,
    /// By path, for the nodes above those that are guarded.
    withheld: BTreeMap<&'a str, Perms>,
}

impl<'a> Rules<'a> {
    pub fn new(tree: &'a Tree, networks: Networks) -> Self {
        let mut withheld = BTreeMap::new();
        for Tenant { root, .. } in tree.tenants().iter() {
            // ZooKeeper asks only the parent's ACL whether a root may be deleted, or a missing one created.
            let ancestors = path::ancestors(root).skip(1);
            let (levels, perms) = match tree.node(root) {
                Some(_) => (1, Perms::DELETE | Perms::ADMIN),
                None => (usize::MAX, Perms::CREATE | Perms::DELETE | Perms::ADMIN),
            };
            for ancestor in ancestors.take(levels) {
                let so_far = withheld.entry(ancestor).or_insert(NOTHING);
                *so_far = *so_far | perms;
            }
        }
        Self { tree, networks, withheld }
    }

    /// ZooKeeper's AdminServer sends the whole tree to, and takes one from, whoever has every permission on the root.
    pub fn guard_snapshots(&mut self) {
        let so_far = self.withheld.entry(path::ROOT).or_insert(NOTHING);
        *so_far = *so_far | Perms::ADMIN;
    }

    pub fn scope(&self, path: &str) -> Scope<'a> {
        let tenants = self.tree.tenants();
        if let Some(tenant) = tenants.at(path) {
            return Scope::Tenant(&tenant.name);
        }
        if !self.tree.is_public(path) {
            return Scope::Reserved;
        }
        if path == CONFIG_PATH {
            return Scope::Configuration;
        }
        // Whoever could create nodes here could put a quota on a tenant.
        if is_within(path, QUOTA_PATH) {
            let subject = Some(&path[QUOTA_PATH.len()..]).filter(|rest| !rest.is_empty()).unwrap_or(path::ROOT);
            if tenants.below(subject).next().is_some() {
                return Scope::Outside { withheld: Perms::CREATE | Perms::DELETE | Perms::ADMIN };
            }
        }
        Scope::Outside { withheld: self.withheld.get(path).copied().unwrap_or(NOTHING) }
    }

    pub fn narrow(&self, scope: Scope<'_>, acl: &[Acl]) -> Narrowed {
        let tenants = self.tree.tenants();
        let mut grants = match scope {
            Scope::Tenant(name) => self.for_tenant(tenants.named(name).expect("it has a scope"), acl, Perms::ALL),
            Scope::Reserved => Vec::new(),
            Scope::Configuration => {
                let mut grants = self.for_others(acl, NOTHING);
                if self.tree.access().requires_authentication() {
                    grants.extend(tenants.iter().flat_map(|tenant| self.for_tenant(tenant, acl, Perms::READ)));
                }
                grants
            }
            Scope::Outside { withheld } => self.for_others(acl, withheld),
        };
        grants.retain(|grant| grant.entry.perms != NOTHING);
        let was_exposed = acl.is_empty() || acl.iter().any(|entry| self.is_exposed(entry, &grants));
        hide_new_digests(&mut grants, acl);

        let mut narrowed: Vec<Acl> = Vec::new();
        for Grant { entry, .. } in grants.into_iter().filter(|grant| grant.entry.perms != NOTHING) {
            match narrowed.iter_mut().find(|kept| is_same_identity(kept, &entry)) {
                Some(kept) => kept.perms = kept.perms | entry.perms,
                None => narrowed.push(entry),
            }
        }
        // On ZooKeeper an empty list allows everything.
        if narrowed.is_empty() {
            narrowed.push(Acl::anyone(NOTHING));
        }
        Narrowed { acl: narrowed, was_exposed }
    }

    fn is_exposed(&self, entry: &Acl, grants: &[Grant<'_>]) -> bool {
        let same = grants.iter().filter(|grant| is_same_identity(&grant.entry, entry));
        // A managed user hides any user of that name in the JAAS file, whose password ZooKeeper would accept.
        let is_shadowed = entry.scheme == "sasl" && self.tree.access().user(&entry.id).is_some();
        is_shadowed || same.fold(entry.perms, |left, grant| without(left, grant.entry.perms)) != NOTHING
    }

    fn for_tenant(&self, tenant: &'a Tenant, acl: &[Acl], at_most: Perms) -> Vec<Grant<'a>> {
        let mut grants = Vec::new();
        if !tenant.networks.is_empty() && self.networks == Networks::Enforce {
            return grants;
        }
        for (read_only, suffix, limit) in [(false, "", at_most), (true, READER_SUFFIX, Perms::READ)] {
            let tenant_user = TenantUser { tenant, read_only };
            let named = acl.iter().filter(|entry| is_anyone(entry) || tenant_user.is_named_by(entry));
            let perms = Perms(named.fold(0, |perms, entry| perms | entry.perms.0) & limit.0);
            let (name, login) = (format!("{}{suffix}", tenant.name), tenant_user.login());
            // A JAAS file has one password for a name, which might be the managed user's.
            let is_ambiguous = |entry: &Acl| entry.scheme == "sasl" && self.tree.access().user(&name).is_some();
            let passwords = password_entries(perms, &name, &login.credentials).filter(|entry| !is_ambiguous(entry));
            let certificates = login.subjects.iter().map(|subject| Acl::new(perms, "x509", subject));
            // ZooKeeper's ACLs have no patterns.
            let principals =
                login.principals.iter().filter(|it| !it.contains('*')).map(|it| Acl::new(perms, "sasl", it));
            grants.extend(
                passwords
                    .chain(certificates)
                    .chain(principals)
                    .map(|entry| Grant { entry, holder: Some(&tenant.name) }),
            );
        }
        grants
    }

    /// For clients that are not tenants.
    fn for_others(&self, acl: &[Acl], withheld: Perms) -> Vec<Grant<'a>> {
        let access = self.tree.access();
        let mut grants = Vec::new();
        for entry in acl {
            let perms = without(entry.perms, withheld);
            let for_user = |user: &'a User| {
                password_entries(perms, &user.name, &user.credentials)
                    .map(|entry| Grant { entry, holder: Some(&user.name) })
            };
            let digest = entry.id.split_once(':').filter(|_| entry.scheme == "digest");
            let name = digest.map(|(name, _)| name).or((entry.scheme == "sasl").then_some(&entry.id));
            if let Some(user) = name.and_then(|name| access.user(name)) {
                if digest.is_none_or(|(name, hash)| access.ever_had_digest(name, hash)) {
                    grants.extend(for_user(user));
                }
            } else if access.requires_authentication() {
                // Superusers are a setting of ZooKeeper's, and their digests are best kept out of the tree.
                grants.extend(access.users().filter(|user| is_anyone(entry) && !user.superuser).flat_map(for_user));
            } else if entry.scheme != "ip" || Network::parse(&entry.id).is_some() {
                grants.push(Grant { entry: Acl { perms, ..entry.clone() }, holder: None });
            }
        }
        grants.retain(|grant| !self.is_confined(&grant.entry));
        grants
    }

    /// Whether showing this identity makes a client a tenant, and so confines it to a root.
    fn is_confined(&self, entry: &Acl) -> bool {
        let tenants = self.tree.tenants();
        let credentials = |name| tenants.user(name).map_or(&[][..], |user| &user.login().credentials);
        match (entry.scheme.as_str(), entry.id.split_once(':')) {
            ("digest", Some((name, hash))) => credentials(name).iter().any(|credential| credential.digest == hash),
            ("sasl", _) => !credentials(&entry.id).is_empty(),
            ("x509", _) => tenants.subject(&entry.id).is_some(),
            _ => false,
        }
    }
}

/// ADMIN shows a node's digests, from which passwords can be guessed offline. So it is withheld from anyone who would
/// see someone else's digest that narrowing added.
fn hide_new_digests(grants: &mut [Grant<'_>], original: &[Acl]) {
    let is_new = |entry: &Acl| entry.scheme == "digest" && !original.iter().any(|old| is_same_identity(old, entry));
    let revealed: Vec<_> = grants.iter().filter(|grant| is_new(&grant.entry)).map(|grant| grant.holder).collect();
    for grant in grants.iter_mut().filter(|grant| revealed.iter().any(|holder| *holder != grant.holder)) {
        grant.entry.perms = without(grant.entry.perms, Perms::ADMIN);
    }
}

/// The ways to log in with one of these passwords.
fn password_entries(perms: Perms, name: &str, credentials: &[Credential]) -> impl Iterator<Item = Acl> {
    let digests = credentials.iter().map(move |it| Acl::new(perms, "digest", format!("{name}:{}", it.digest)));
    digests.chain((!credentials.is_empty()).then(|| Acl::new(perms, "sasl", name)))
}

pub(crate) fn is_anyone(entry: &Acl) -> bool {
    entry.scheme == "world" && entry.id == "anyone"
}

fn is_same_identity(one: &Acl, other: &Acl) -> bool {
    one.scheme == other.scheme && one.id == other.id
}

fn without(perms: Perms, removed: Perms) -> Perms {
    Perms(perms.0 & !removed.0)
}
