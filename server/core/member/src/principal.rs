//! Who a caller is, whether it may be served, and which paths it may see. The client port, the AdminServer, the console
//! and the doctor all ask here.

use std::net::IpAddr;
use std::sync::Arc;

use quorate_tree::{Access, Actor, Identities, Scheme, Tenant, Tree};
use quorate_wire::{ErrorCode, Read, SessionId, path};
use serde::{Deserialize, Serialize};
use subtle::ConstantTimeEq;

use crate::{Authentication, ConnectionInfo, Shared};

/// Checking a path costs the square of its depth, so deeper ones are found for superusers alone.
const MAX_CHECKED_DEPTH: usize = 128;
/// The same goes for a path whose ancestors' paths are longer than this in all.
const MAX_CHECKED_BYTES: usize = 1 << 20;

/// What a caller has presented. It is checked against the [`Access`] of the moment, so a retired password stops working
/// on open connections and console logins too.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Principal {
    pub(crate) identities: Arc<Identities>,
}

impl Principal {
    /// The caller's address and its certificate's subject are identities without any auth packet.
    pub fn new(address: IpAddr, subject: Option<&str>, settings: &Authentication) -> Self {
        let mut identities = Identities::from_address(address);
        if let Some(subject) = subject {
            identities.add_x509(subject);
            if settings.x509_superuser.as_deref() == Some(subject) {
                identities.grant_super();
            }
        }
        Self { identities: identities.into() }
    }

    /// For a user name and password in clear. `None` unless [`Self::may_log_in`] holds for them.
    pub fn log_in(
        address: IpAddr,
        name: &str,
        password: &str,
        settings: &Authentication,
        access: &Access,
    ) -> Option<Self> {
        // The digest of `a:b` and `c` is that of `a` and `b:c`.
        if name.contains(':') {
            return None;
        }
        let mut principal = Self::new(address, None, settings);
        principal.add_digest(format!("{name}:{password}").as_bytes(), settings).ok()?;
        // A managed user hides one of the same name in the JAAS file.
        let in_jaas = settings.sasl_users.as_ref().and_then(|users| users.get(name));
        if in_jaas.is_some_and(|known| known.as_bytes().ct_eq(password.as_bytes()).into())
            && access.user(name).is_none()
        {
            principal.add_jaas_user(name, settings).ok()?;
        }
        principal.may_log_in(settings, access).then_some(principal)
    }

    /// Takes `user:password`. As on Apache, any password is accepted, and matters only where an ACL names its digest.
    pub fn add_digest(&mut self, credential: &[u8], settings: &Authentication) -> Result<(), ErrorCode> {
        Arc::make_mut(&mut self.identities).add_digest(credential, settings.super_digest.as_deref())
    }

    /// Its id counts as a name from the JAAS file does. Tenants are bound to the whole principal.
    pub(crate) fn add_kerberos(
        &mut self,
        client: &quorate_kerberos::Client,
        settings: &Authentication,
        access: &Access,
    ) -> Result<(), ErrorCode> {
        let mut added = self.clone();
        Arc::make_mut(&mut added.identities).add_principal(&client.principal)?;
        if access.user(&client.id).is_none() {
            added.add_jaas_user(&client.id, settings)?;
        }
        *self = added;
        Ok(())
    }

    /// The caller has proved this user's password in the JAAS file.
    pub(crate) fn add_jaas_user(&mut self, name: &str, settings: &Authentication) -> Result<(), ErrorCode> {
        let identities = Arc::make_mut(&mut self.identities);
        identities.add_sasl(name, None)?;
        if settings.sasl_superusers.iter().any(|superuser| superuser == name) {
            identities.grant_super();
        }
        Ok(())
    }

    /// Whether the client port serves it anything but authentication.
    pub(crate) fn may_be_served(&self, settings: &Authentication, access: &Access) -> bool {
        let (identities, required) = (&self.identities, &settings.required_schemes);
        (required.is_empty() || required.iter().any(|scheme| identities.has_scheme(scheme, access)))
            && (!access.requires_authentication() || identities.is_managed_user(access) || self.is_super(access))
    }

    /// Whether the HTTP ports show it any path. A superuser is exempt from the required schemes, since HTTP has no
    /// SASL.
    pub fn may_monitor(&self, settings: &Authentication, access: &Access) -> bool {
        self.is_super(access) || self.may_be_served(settings, access)
    }

    /// The console's rule, which also demands a password that the ensemble knows: an unknown digest proves nothing.
    pub fn may_log_in(&self, settings: &Authentication, access: &Access) -> bool {
        let is_known =
            self.is_super(access) || self.identities.is_managed_user(access) || self.identities.is_jaas_user(access);
        is_known && self.may_monitor(settings, access)
    }

    pub fn is_super(&self, access: &Access) -> bool {
        self.identities.is_super(access)
    }

    /// Whether `user:password` is that of `superDigest` or of a managed superuser.
    pub fn is_super_credential(credential: &[u8], shared: &Shared) -> bool {
        let mut principal = Self::default();
        principal.add_digest(credential, &shared.settings.authentication).is_ok()
            && principal.is_super(&shared.access())
    }

    /// The tenant to which it is confined.
    pub fn tenant<'a>(&self, access: &'a Access) -> Option<&'a Tenant> {
        self.identities.tenant(access).map(|user| user.tenant)
    }

    /// Its tenant's root, or that of the tree.
    pub fn home<'a>(&self, access: &'a Access) -> &'a str {
        self.tenant(access).map_or(path::ROOT, |tenant| &tenant.root)
    }

    /// How the audit trail names it.
    pub fn actor<'a>(&'a self, access: &'a Access) -> Actor<'a> {
        self.identities.actor(access)
    }

    /// Whether the connection is its own, or it is a superuser. Anyone can claim a digest name, so that proves nothing.
    pub fn may_inspect(&self, access: &Access, connection: &ConnectionInfo) -> bool {
        self.may_inspect_identity(access, connection.identity.as_deref())
    }

    /// The same, for a connection that had this [`ConnectionInfo::identity`].
    pub fn may_inspect_identity(&self, access: &Access, identity: Option<&str>) -> bool {
        let is_own = |identity: &str| match (self.tenant(access), identity.split_once(':')) {
            (Some(tenant), Some(("tenant" | "reader", name))) => name == tenant.name,
            _ => self
                .actor(access)
                .identity
                .is_some_and(|own| own.scheme != Scheme::Digest && own.to_string() == identity),
        };
        self.is_super(access) || identity.is_some_and(is_own)
    }

    /// Whether it could read this node's data, Stat and children.
    pub(crate) fn check_read(&self, tree: &Tree, path: &str) -> Result<(), ErrorCode> {
        tree.read(&Read::GetData { path: path.into(), watch: false }, SessionId::NONE, &self.identities).map(drop)
    }

    /// Whether it could learn of `path` by listing its way down from its home.
    pub(crate) fn may_find(&self, tree: &Tree, path: &str) -> bool {
        let home = self.home(tree.access());
        let mut above = path::ancestors(path).skip(1).take_while(|ancestor| path::is_within(ancestor, home));
        self.is_super(tree.access())
            || (path.matches('/').count() <= MAX_CHECKED_DEPTH
                && path::ancestors(path).skip(1).map(str::len).sum::<usize>() <= MAX_CHECKED_BYTES
                && tree.boundary_allows(&self.identities, path)
                && above.all(|ancestor| matches!(self.check_read(tree, ancestor), Ok(()) | Err(ErrorCode::NoNode))))
    }
}
