//! Who asks the AdminServer, and what they may see.

use axum::http::header::AUTHORIZATION;
use axum::http::{HeaderMap, StatusCode};
use quorate_settings::{Secret, Security};
use quorate_tree::{Identities, Tree};
use quorate_wire::Perms;

use super::admin_server::Failure;
use crate::http;

/// Checking a path costs the square of its depth, so deeper ones are shown to superusers alone.
const MAX_CHECKED_DEPTH: usize = 128;

pub struct Caller {
    identities: Identities,
    has_credential: bool,
}

impl Caller {
    /// As on a client's connection, the address and the certificate count without being asked for.
    pub fn new(peer: &http::Caller, headers: &HeaderMap, security: &Security) -> Result<Self, Failure> {
        let mut identities = Identities::from_address(peer.address.ip());
        if let Some(subject) = &peer.subject {
            identities.add_x509(subject);
            if security.x509_superuser.as_ref() == Some(subject) {
                identities.grant_super();
            }
        }
        let header = headers.get(AUTHORIZATION).map(|value| value.as_bytes());
        // Any other scheme is a proxy's business, or adds nothing to the above.
        if let Some(credential) = header.and_then(|header| header.strip_prefix(b"digest ")) {
            identities
                .add_digest(credential.trim_ascii(), security.super_digest.as_ref().map(Secret::expose))
                .map_err(|_| Failure::new(StatusCode::UNAUTHORIZED, "The credential is too long"))?;
        }
        Ok(Self { identities, has_credential: header.is_some() || peer.subject.is_some() })
    }

    /// Apache asks for all permissions on `/`, which a fresh tree gives to anyone with any password.
    pub fn require_superuser(&self, tree: &Tree) -> Result<(), Failure> {
        self.require(self.identities.is_super(tree.access()), "a superuser")
    }

    /// Whoever would be turned away from the client port sees no paths here.
    pub fn require_client(&self, tree: &Tree, security: &Security) -> Result<(), Failure> {
        let (access, schemes) = (tree.access(), &security.required_schemes);
        let has_scheme = schemes.is_empty() || schemes.iter().any(|scheme| self.identities.has_scheme(scheme, access));
        let is_user = !access.requires_authentication() || self.identities.is_managed_user(access);
        self.require(self.identities.is_super(access) || (has_scheme && is_user), "a client")
    }

    fn require(&self, is_allowed: bool, whom: &str) -> Result<(), Failure> {
        if is_allowed {
            return Ok(());
        }
        let status = if self.has_credential { StatusCode::FORBIDDEN } else { StatusCode::UNAUTHORIZED };
        Err(Failure::new(
            status,
            format!("This command needs the credential of {whom}: Authorization: digest USER:PASSWORD"),
        ))
    }

    /// Whether a client with these identities could find `path` by listing its way down from the root.
    pub fn may_see(&self, tree: &Tree, path: &str) -> bool {
        if path.matches('/').count() > MAX_CHECKED_DEPTH {
            return self.identities.is_super(tree.access());
        }
        let ancestors = path.match_indices('/').map(|(end, _)| &path[..end.max(1)]);
        // A tenant lists its way down from its own root.
        let way = ancestors.filter(|path| tree.reaches(&self.identities, path));
        tree.reaches(&self.identities, path)
            && way.map_while(|path| tree.node(path)).all(|node| tree.permits(&self.identities, Perms::READ, node.acl))
    }
}
