//! Someone who has logged in, and what they may see.
//!
//! A viewer holds what a client's connection would, and is judged by the same code at each request. A password that
//! is retired therefore ends the login too.

use std::net::IpAddr;

use quorate_member::{ConnectionInfo, Shared};
use quorate_tree::{Actor, Identities, Tree};
use quorate_wire::{ErrorCode, Read, Response, SessionId, path};
use subtle::ConstantTimeEq;

/// Checking a path costs the square of its depth, so deeper ones are found for superusers alone.
const MAX_CHECKED_DEPTH: usize = 128;

#[derive(Clone)]
pub struct Viewer {
    pub name: String,
    identities: Identities,
    /// The JAAS file vouches for the password, and does not change while the process runs.
    from_jaas: bool,
}

impl Viewer {
    /// `None` unless the ensemble knows this password. The client port takes any as a digest, which proves nothing.
    pub fn log_in(shared: &Shared, address: IpAddr, name: &str, password: &str) -> Option<Self> {
        // The digest of `a:b` and `c` is that of `a` and `b:c`.
        if name.contains(':') {
            return None;
        }
        let settings = &shared.settings().authentication;
        let mut identities = Identities::from_address(address);
        identities.add_digest(format!("{name}:{password}").as_bytes(), settings.super_digest.as_deref()).ok()?;

        let tree = shared.tree();
        // As on the client port, a managed user hides one of the same name in the file.
        let filed = settings.sasl_users.as_ref().and_then(|users| users.get(name));
        let from_jaas = filed.is_some_and(|filed| filed.as_bytes().ct_eq(password.as_bytes()).into())
            && tree.access().user(name).is_none();
        if from_jaas {
            identities.add_sasl(name, None).ok()?;
            if settings.sasl_superusers.iter().any(|superuser| superuser == name) {
                identities.grant_super();
            }
        }
        let viewer = Self { name: name.to_owned(), identities, from_jaas };
        viewer.is_admitted(shared, &tree).then_some(viewer)
    }

    /// Whether the password is still known, and the client port would serve whoever holds it.
    pub fn is_admitted(&self, shared: &Shared, tree: &Tree) -> bool {
        let (access, required) = (tree.access(), &shared.settings().authentication.required_schemes);
        let is_known = self.identities.is_managed_user(access)
            || (self.from_jaas && access.user(&self.name).is_none() && !access.requires_authentication());
        let has_scheme =
            required.is_empty() || required.iter().any(|scheme| self.identities.has_scheme(scheme, access));
        self.is_super(tree) || (is_known && has_scheme)
    }

    pub fn actor<'a>(&'a self, tree: &'a Tree) -> Actor<'a> {
        self.identities.actor(tree.access())
    }

    /// As the audit trail and connections name it, such as `tenant:shop`.
    pub fn identity(&self, tree: &Tree) -> String {
        self.actor(tree).identity.map(|identity| identity.to_string()).unwrap_or_default()
    }

    pub fn is_super(&self, tree: &Tree) -> bool {
        self.identities.is_super(tree.access())
    }

    pub fn tenant<'t>(&self, tree: &'t Tree) -> Option<&'t str> {
        self.identities.tenant(tree.access()).map(|membership| membership.tenant.name.as_str())
    }

    /// Where browsing starts.
    pub fn home<'t>(&self, tree: &'t Tree) -> &'t str {
        self.identities.tenant(tree.access()).map_or(path::ROOT, |membership| &membership.tenant.root)
    }

    pub fn read<'t>(&self, tree: &'t Tree, read: &Read<'_>) -> Result<Response<'t>, ErrorCode> {
        tree.read(read, SessionId::NONE, &self.identities)
    }

    /// Whether a client could read this node's data, Stat and children.
    pub fn check(&self, tree: &Tree, path: &str) -> Result<(), ErrorCode> {
        self.read(tree, &Read::GetData { path: path.into(), watch: false }).map(drop)
    }

    /// Whether a client could learn of `path` by listing its way down from home.
    pub fn may_find(&self, tree: &Tree, path: &str) -> bool {
        let home = self.home(tree);
        let mut above = path::ancestors(path).skip(1).take_while(|ancestor| ancestor.len() >= home.len());
        self.is_super(tree)
            || (path.matches('/').count() <= MAX_CHECKED_DEPTH
                && tree.reaches(&self.identities, path)
                && above.all(|ancestor| matches!(self.check(tree, ancestor), Ok(()) | Err(ErrorCode::NoNode))))
    }

    /// Whether the viewer may know where this connection comes from, and what it does.
    pub fn may_inspect(&self, tree: &Tree, connection: &ConnectionInfo) -> bool {
        let is_own = |identity: &str| match (self.tenant(tree), identity.split_once(':')) {
            (Some(tenant), Some(("tenant" | "reader", name))) => name == tenant,
            _ => identity == self.identity(tree),
        };
        self.is_super(tree) || connection.identity.as_deref().is_some_and(is_own)
    }

    #[cfg(test)]
    pub fn named(name: &str) -> Self {
        Self { name: name.into(), identities: Identities::default(), from_jaas: false }
    }
}
