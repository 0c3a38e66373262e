//! Who a connection has shown itself to be.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::net::IpAddr;

use quorate_wire::{ClientInfo, ErrorCode, password};
use serde::{Deserialize, Serialize};
use subtle::ConstantTimeEq;

use crate::access::{Access, Credential, User};
use crate::actor::{Actor, Identity, Scheme};
use crate::tenants::TenantUser;

/// The most that one connection's digest and SASL names may add up to. They travel with each of its writes.
pub const MAX_IDENTITY_BYTES: usize = 16 << 10;

/// Mostly the node of a set that has one hash in it.
const IDENTITY_OVERHEAD_BYTES: usize = 400;

/// Each is compared, in constant time, with every ACL entry for that name.
const MAX_PASSWORDS_PER_NAME: usize = 16;

/// Marks a Kerberos principal among the SASL names, since the format has no room for another field. No managed user or
/// tenant has a colon in its name, so every release passes such an entry over as that of a user who is gone.
const PRINCIPAL_PREFIX: char = ':';

/// The credentials that a connection presented. Each check evaluates them against the current [`Access`], so
/// a retired password stops working on open connections too.
#[derive(Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Identities {
    pub(crate) address: Option<IpAddr>,
    pub(crate) subject: Option<String>,
    superuser: bool,
    /// Hashes, by user name.
    digests: BTreeMap<String, BTreeSet<String>>,
    /// A managed user's name comes with the hash that was proved.
    sasl: BTreeMap<String, Option<[u8; 16]>>,
    /// A digest credential had no colon, so what passes for its name may be a password.
    has_bare_digest: bool,
}

impl Identities {
    pub fn from_address(address: IpAddr) -> Self {
        Self { address: Some(address.to_canonical()), ..Self::default() }
    }

    /// Takes the subject of the client's certificate, in RFC 2253 form.
    pub fn add_x509(&mut self, subject: &str) {
        self.subject = Some(subject.to_owned());
    }

    /// Takes the `user:password` of an auth packet. Any password succeeds, and one that hashes to `super_digest`
    /// makes a superuser.
    pub fn add_digest(&mut self, credential: &[u8], super_digest: Option<&str>) -> Result<(), ErrorCode> {
        let credential = String::from_utf8_lossy(credential);
        let name = credential.split_once(':').map_or(&*credential, |(name, _)| name);
        let hash = password::digest_hash(credential.as_bytes());
        let held = self.digests.get(name);
        if !held.is_some_and(|hashes| hashes.contains(&hash)) {
            if held.is_some_and(|hashes| hashes.len() == MAX_PASSWORDS_PER_NAME) {
                return Err(ErrorCode::AuthFailed);
            }
            self.check_room(name.len() + hash.len())?;
        }
        self.has_bare_digest |= name.len() == credential.len();
        self.superuser |= super_digest.is_some_and(|expected| same_secret(expected, &format!("{name}:{hash}")));
        self.digests.entry(name.to_owned()).or_default().insert(hash);
        Ok(())
    }

    /// Takes the result of a SASL exchange. `proved` is the [`Credential::sasl`](crate::Credential) that a managed
    /// user proved, and `None` for a user from a JAAS file.
    pub fn add_sasl(&mut self, name: &str, proved: Option<[u8; 16]>) -> Result<(), ErrorCode> {
        self.check_room(name.len())?;
        self.sasl.insert(name.to_owned(), proved);
        Ok(())
    }

    /// Takes the whole name that a Kerberos ticket proved. It matters only to a tenant that is bound to it.
    pub fn add_principal(&mut self, principal: &str) -> Result<(), ErrorCode> {
        self.add_sasl(&format!("{PRINCIPAL_PREFIX}{principal}"), Some([0; 16]))
    }

    fn principals(&self) -> impl Iterator<Item = &str> {
        self.sasl.iter().filter_map(|(name, proved)| proved.and(name.strip_prefix(PRINCIPAL_PREFIX)))
    }

    pub fn grant_super(&mut self) {
        self.superuser = true;
    }

    /// About how many bytes of memory its digest and SASL names take.
    pub fn footprint(&self) -> usize {
        self.text_lengths().map(|length| IDENTITY_OVERHEAD_BYTES + length).sum()
    }

    fn text_lengths(&self) -> impl Iterator<Item = usize> {
        let digests = self.all_digests().map(|(name, hash)| name.len() + hash.len());
        digests.chain(self.sasl.keys().map(String::len))
    }

    fn check_room(&self, bytes: usize) -> Result<(), ErrorCode> {
        let held: usize = self.text_lengths().sum();
        if held + bytes > MAX_IDENTITY_BYTES { Err(ErrorCode::AuthFailed) } else { Ok(()) }
    }

    pub fn is_super(&self, access: &Access) -> bool {
        self.superuser || self.managed_users(access).any(|user| user.superuser)
    }

    /// Whether the connection has presented a current password of any managed user, or is a tenant.
    pub fn is_managed_user(&self, access: &Access) -> bool {
        self.managed_users(access).next().is_some() || self.tenant(access).is_some()
    }

    /// Whether it has proved a password of the JAAS file, for a name that no managed user has taken over.
    pub fn is_jaas_user(&self, access: &Access) -> bool {
        self.sasl.iter().any(|(name, proved)| proved.is_none() && self.counts_unmanaged(name, access))
    }

    /// The one tenant to which the connection is confined. A superuser is confined to none.
    #[inline]
    pub fn tenant<'a>(&self, access: &'a Access) -> Option<TenantUser<'a>> {
        if access.tenants().is_empty() { None } else { self.find_tenant(access) }
    }

    fn find_tenant<'a>(&self, access: &'a Access) -> Option<TenantUser<'a>> {
        let tenants = access.tenants();
        let by_digest = self.digests.iter().filter_map(|(name, hashes)| {
            tenants.user(name).filter(|user| hashes.iter().any(|hash| accepts_digest(&user.login().credentials, hash)))
        });
        let by_sasl = self.sasl.iter().filter_map(|(name, proved)| {
            tenants.user(name).filter(|user| accepts_sasl(&user.login().credentials, proved))
        });
        let by_principal = self.principals().filter_map(|principal| tenants.principal(principal));
        let by_certificate = self.subject.iter().filter_map(|subject| tenants.subject(subject));
        by_digest
            .chain(by_sasl)
            .chain(by_principal)
            .chain(by_certificate)
            .find(|user| self.is_on_network_of(user))
            .filter(|_| !self.is_super(access))
    }

    fn is_on_network_of(&self, TenantUser { tenant, .. }: &TenantUser<'_>) -> bool {
        tenant.networks.is_empty()
            || self.address.is_some_and(|address| tenant.networks.iter().any(|network| network.holds(address)))
    }

    /// Whether a name from the JAAS file or from Kerberos counts. A tenant's principal gets nothing from outside the
    /// tenant's networks, or it would escape its root and its limits there.
    fn counts_unmanaged(&self, name: &str, access: &Access) -> bool {
        let mut bound = self.principals().filter_map(|principal| access.tenants().principal(principal));
        access.user(name).is_none() && bound.all(|user| self.is_on_network_of(&user))
    }

    /// The identity that says most about the connection, and its address. It holds no secret.
    pub fn actor<'a>(&'a self, access: &'a Access) -> Actor<'a> {
        let tenant = self.tenant(access).map(|TenantUser { tenant, read_only }| {
            (if read_only { Scheme::Reader } else { Scheme::Tenant }, tenant.name.as_str())
        });
        let unmanaged = || {
            let sasl = self.sasl_names(access).map(|name| (Scheme::Sasl, name));
            let x509 = self.subject.iter().map(|subject| (Scheme::X509, subject.as_str()));
            let digests = self.digests.keys().filter(|_| !self.has_bare_digest);
            let found = sasl.chain(x509).chain(digests.map(|name| (Scheme::Digest, name.as_str()))).next();
            if self.superuser { Some((Scheme::Super, found.map_or("", |(_, name)| name))) } else { found }
        };
        let user = || self.managed_users(access).next().map(|user| (Scheme::User, user.name.as_str()));
        let identity = tenant.or_else(user).or_else(unmanaged).map(|(scheme, name)| Identity::new(scheme, name));
        Actor { identity, address: self.address }
    }

    /// Whether the connection has an identity of this scheme, as `enforce.auth.schemes` asks.
    pub fn has_scheme(&self, scheme: &str, access: &Access) -> bool {
        match scheme {
            "ip" => self.address.is_some(),
            "x509" => self.subject.is_some(),
            "digest" => self.digests(access).next().is_some(),
            "sasl" => self.sasl_names(access).next().is_some() || self.is_managed_user(access),
            "super" => self.is_super(access),
            _ => false,
        }
    }

    /// The answer to whoAmI.
    pub fn describe(&self, access: &Access) -> Vec<ClientInfo> {
        let info = |scheme: &str, user: &str| ClientInfo { scheme: scheme.to_owned(), user: user.to_owned() };
        let managed = self.managed_users(access).map(|user| user.name.as_str());
        let sasl: BTreeSet<&str> = self.sasl_names(access).chain(managed).collect();
        let mut all = Vec::from_iter(self.address.map(|address| info("ip", &java_address(address))));
        all.extend(self.subject.iter().map(|subject| info("x509", subject)));
        all.extend(self.digests(access).map(|(name, _)| info("digest", name)));
        all.extend(sasl.into_iter().map(|name| info("sasl", name)));
        all.extend(self.tenant(access).map(|TenantUser { tenant, read_only }| {
            info("sasl", &format!("{}{}", tenant.name, if read_only { crate::READER_SUFFIX } else { "" }))
        }));
        all.extend(self.is_super(access).then(|| info("super", "")));
        all
    }

    /// Each scheme and id, as Apache's leader takes them with a forwarded write.
    pub fn for_apache(&self, access: &Access) -> Vec<(&'static str, String)> {
        let mut all = Vec::from_iter(self.address.map(|address| ("ip", java_address(address))));
        all.extend(self.subject.iter().map(|subject| ("x509", subject.clone())));
        all.extend(self.digests(access).map(|(name, hash)| ("digest", format!("{name}:{hash}"))));
        all.extend(self.sasl_names(access).map(|name| ("sasl", name.to_owned())));
        all.extend(self.is_super(access).then(|| ("super", String::new())));
        all
    }

    fn all_digests(&self) -> impl Iterator<Item = (&str, &str)> {
        self.digests.iter().flat_map(|(name, hashes)| hashes.iter().map(move |hash| (name.as_str(), hash.as_str())))
    }

    /// The names and hashes that are accepted now.
    pub(crate) fn digests<'a>(&'a self, access: &'a Access) -> impl Iterator<Item = (&'a str, &'a str)> {
        self.all_digests()
            .filter(|(name, hash)| access.user(name).is_none_or(|user| accepts_digest(&user.credentials, hash)))
    }

    /// The names, proved by SASL, that are accepted now.
    pub(crate) fn sasl_names<'a>(&'a self, access: &'a Access) -> impl Iterator<Item = &'a str> {
        let counts = |(name, proved): (&'a String, &Option<[u8; 16]>)| {
            access
                .user(name)
                .map_or_else(
                    || proved.is_none() && self.counts_unmanaged(name, access),
                    |user| accepts_sasl(&user.credentials, proved),
                )
                .then_some(name.as_str())
        };
        self.sasl.iter().filter_map(counts)
    }

    fn managed_users<'a>(&'a self, access: &'a Access) -> impl Iterator<Item = &'a User> {
        let names = self.digests.keys().chain(self.sasl.keys());
        names.filter_map(|name| access.user(name)).filter(|user| self.is(user))
    }

    fn is(&self, user: &User) -> bool {
        self.digests
            .get(&user.name)
            .is_some_and(|hashes| hashes.iter().any(|hash| accepts_digest(&user.credentials, hash)))
            || self.sasl.get(&user.name).is_some_and(|proved| accepts_sasl(&user.credentials, proved))
    }

    pub(crate) fn matches_digest(&self, id: &str, access: &Access) -> bool {
        let Some((name, hash)) = id.split_once(':') else { return false };
        match access.user(name) {
            Some(user) => self.is(user) && access.ever_had_digest(name, hash),
            None => self.digests.get(name).is_some_and(|held| held.iter().any(|held| same_secret(held, hash))),
        }
    }

    pub(crate) fn matches_sasl(&self, name: &str, access: &Access) -> bool {
        let from_jaas = |name| self.sasl.get(name) == Some(&None) && self.counts_unmanaged(name, access);
        // ZooKeeper lets a SASL user of this name match every SASL entry.
        from_jaas("super") || from_jaas(name) || access.user(name).is_some_and(|user| self.is(user))
    }
}

fn same_secret(left: &str, right: &str) -> bool {
    left.as_bytes().ct_eq(right.as_bytes()).into()
}

fn accepts_digest(credentials: &[Credential], hash: &str) -> bool {
    credentials.iter().any(|credential| same_secret(&credential.digest, hash))
}

fn accepts_sasl(credentials: &[Credential], proved: &Option<[u8; 16]>) -> bool {
    proved.is_some_and(|proved| credentials.iter().any(|credential| credential.sasl.ct_eq(&proved).into()))
}

/// Java writes all eight groups of an IPv6 address.
fn java_address(address: IpAddr) -> String {
    match address {
        IpAddr::V4(address) => address.to_string(),
        IpAddr::V6(address) => address.segments().map(|group| format!("{group:x}")).join(":"),
    }
}

impl fmt::Debug for Identities {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut fields = formatter.debug_struct("Identities");
        fields.field("address", &self.address).field("subject", &self.subject).field("superuser", &self.superuser);
        fields.field("digest", &self.digests.keys()).field("sasl", &self.sasl.keys()).finish_non_exhaustive()
    }
}
