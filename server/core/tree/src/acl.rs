//! Which access control lists may be stored, and whom they admit.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::net::IpAddr;
use std::sync::Arc;

use quorate_wire::{Acl, ErrorCode, Perms};
use serde::{Deserialize, Serialize};

use crate::access::Access;
use crate::identities::Identities;
use crate::tenants::TenantUser;
use crate::tree::{Policy, Tree};

/// What an entry costs beyond its text.
const ENTRY_BYTES: usize = 12;

/// A tenant's ACL is read through at each of its requests, so it is kept short.
const MAX_TENANT_ACL_BYTES: usize = 4 << 10;

/// Everything, other than the caller and the list, that decides a question of access.
#[derive(Clone, Copy, Debug)]
pub(crate) struct AccessChecker<'a> {
    pub policy: &'a Policy,
    /// The tree's own, or on the leader what the proposals in flight make of that.
    pub access: &'a Access,
    pub tree: &'a Tree,
}

impl<'a> AccessChecker<'a> {
    /// Whether `acl` grants the caller any of `perms`.
    pub fn permits(self, caller: &Identities, perms: Perms, acl: &[Acl]) -> bool {
        let tenant_user = caller.tenant(self.access);
        let perms = match tenant_user {
            Some(TenantUser { read_only: true, .. }) if perms.intersects(Perms::READ) => Perms::READ,
            Some(TenantUser { read_only: true, .. }) => return false,
            _ => perms,
        };
        let names = |entry| self.matches(caller, entry) || tenant_user.is_some_and(|tenant| tenant.is_named_by(entry));
        self.policy.skip_acl
            || acl.iter().any(|entry| entry.perms.intersects(perms) && names(entry))
            || caller.is_super(self.access)
    }

    pub fn check(self, caller: &Identities, perms: Perms, acl: &[Acl]) -> Result<(), ErrorCode> {
        if self.permits(caller, perms, acl) { Ok(()) } else { Err(ErrorCode::NoAuth) }
    }

    fn matches(self, caller: &Identities, entry: &Acl) -> bool {
        match entry.scheme.as_str() {
            "world" => entry.id == "anyone",
            "digest" => caller.matches_digest(&entry.id, self.access),
            "sasl" => caller.matches_sasl(&entry.id, self.access),
            "x509" => caller.subject.as_ref() == Some(&entry.id),
            "ip" => caller.address.zip(Network::parse(&entry.id)).is_some_and(|(peer, network)| network.holds(peer)),
            _ => false,
        }
    }

    /// Turns a requested list into the one to store. `auth` entries multiply, so the result is paid for out of
    /// `budget_bytes` as it grows.
    pub fn resolve(self, caller: &Identities, acl: &[Acl], budget_bytes: &mut usize) -> Result<Vec<Acl>, ErrorCode> {
        let mut resolved = Vec::with_capacity(1);
        let mut keep = |entry: Acl| {
            *budget_bytes = budget_bytes.checked_sub(cost_bytes(&entry)).ok_or(ErrorCode::InvalidAcl)?;
            resolved.push(entry);
            Ok(())
        };
        let tenant_user = caller.tenant(self.access);
        let mut seen = BTreeSet::new();
        for entry in acl.iter().filter(|entry| acl.len() == 1 || seen.insert(*entry)) {
            if let Some(TenantUser { tenant, .. }) = tenant_user.filter(|_| entry.scheme == "auth") {
                keep(Acl::new(entry.perms, "sasl", &tenant.name))?;
            } else if entry.scheme == "auth" {
                let mut own = self.own_entries(caller, entry.perms).peekable();
                own.peek().ok_or(ErrorCode::InvalidAcl)?;
                own.try_for_each(&mut keep)?;
            } else if self.is_valid(entry) {
                keep(entry.clone())?;
            } else {
                return Err(ErrorCode::InvalidAcl);
            }
        }
        let is_too_long =
            tenant_user.is_some() && resolved.iter().map(cost_bytes).sum::<usize>() > MAX_TENANT_ACL_BYTES;
        if resolved.is_empty() || is_too_long { Err(ErrorCode::InvalidAcl) } else { Ok(resolved) }
    }

    fn own_entries(self, caller: &'a Identities, perms: Perms) -> impl Iterator<Item = Acl> {
        let digests = caller.digests(self.access).map(|(name, hash)| ("digest", format!("{name}:{hash}")));
        let sasl = caller.sasl_names(self.access).map(|name| ("sasl", name.to_owned()));
        let x509 = caller.subject.iter().map(|subject| ("x509", subject.clone()));
        digests.chain(sasl).chain(x509).map(move |(scheme, id)| Acl::new(perms, scheme, id))
    }

    fn is_valid(self, entry: &Acl) -> bool {
        let id = entry.id.as_str();
        match entry.scheme.as_str() {
            "world" => id == "anyone",
            // Java's split drops empty parts at the end.
            "digest" => id.trim_end_matches(':').split(':').count() == 2,
            "ip" => Network::parse(id).is_some(),
            "sasl" => (self.policy.sasl_enabled || self.access.has_passwords()) && is_principal(id),
            "x509" => self.policy.x509_enabled && is_distinguished_name(id),
            _ => false,
        }
    }
}

/// One caller's results from checks of long ACLs, kept for the length of one request. Without this, a multi that names
/// one node many times would cost the product of its own length and that node's list's.
#[derive(Default)]
pub struct PermissionCache {
    /// By the list's address, which holding the list keeps from being reused.
    known: BTreeMap<(usize, Perms), Cached>,
}

type Cached = (Arc<[Acl]>, Decision);

type Decision = Result<(), ErrorCode>;

impl PermissionCache {
    const SHORT_LIST: usize = 8;

    pub(crate) fn check(
        &mut self,
        checker: AccessChecker<'_>,
        caller: &Identities,
        perms: Perms,
        acl: &Arc<[Acl]>,
    ) -> Decision {
        let check = || checker.check(caller, perms, acl);
        if acl.len() <= Self::SHORT_LIST {
            return check();
        }
        self.known.entry((acl.as_ptr().addr(), perms)).or_insert_with(|| (acl.clone(), check())).1
    }
}

pub(crate) fn cost_bytes(entry: &Acl) -> usize {
    ENTRY_BYTES + entry.scheme.len() + entry.id.len()
}

/// What a caller without ADMIN may see: a digest would let them guess passwords offline.
pub fn without_digests(acl: &[Acl]) -> Vec<Acl> {
    let hide = |entry: &Acl| match (entry.scheme.as_str(), entry.id.split_once(':')) {
        ("digest", Some((name, _))) => Acl::new(entry.perms, "digest", format!("{name}:x")),
        _ => entry.clone(),
    };
    acl.iter().map(hide).collect()
}

/// A plain name, or Kerberos's `name[/host]@realm`.
fn is_principal(id: &str) -> bool {
    id.split_once('@').is_none_or(|(name, realm)| name.matches('/').count() <= 1 && !realm.contains(['/', '@']))
}

/// Subjects are compared as text, so this only catches what plainly is not one.
fn is_distinguished_name(id: &str) -> bool {
    let is_attribute = |key: &str| !key.is_empty() && key.chars().all(|c| c.is_ascii_alphanumeric() || c == '.');
    id.is_empty() || id.split_once('=').is_some_and(|(key, _)| is_attribute(key.trim()))
}

/// An address, or a CIDR block.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Network {
    address: IpAddr,
    host_bits: u32,
}

/// ZooKeeper reads the numbers as decimal, even with leading zeros.
fn padded_ipv4(text: &str) -> Option<IpAddr> {
    let numbers: Vec<u8> = text.splitn(5, '.').map(|number| number.parse().ok()).collect::<Option<_>>()?;
    <[u8; 4]>::try_from(numbers).ok().map(IpAddr::from)
}

fn address_bits(address: IpAddr) -> u32 {
    if address.is_ipv4() { 32 } else { 128 }
}

impl fmt::Display for Network {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let bits = address_bits(self.address);
        write!(formatter, "{}/{}", self.address, bits.saturating_sub(self.host_bits))
    }
}

impl Network {
    pub fn parse(id: &str) -> Option<Self> {
        let (address, prefix) = id.split_once('/').map_or((id, None), |(address, prefix)| (address, Some(prefix)));
        let address: IpAddr = address.parse().ok().or_else(|| padded_ipv4(address))?;
        let bits = address_bits(address);
        let prefix = prefix.map_or(Some(bits), |prefix| prefix.parse().ok())?;
        Some(Self { address, host_bits: bits.checked_sub(prefix)? })
    }

    pub(crate) fn holds(&self, peer: IpAddr) -> bool {
        let difference = match (self.address, peer) {
            (IpAddr::V4(network), IpAddr::V4(peer)) => u128::from(network.to_bits() ^ peer.to_bits()),
            (IpAddr::V6(network), IpAddr::V6(peer)) => network.to_bits() ^ peer.to_bits(),
            _ => return false,
        };
        difference.unbounded_shr(self.host_bits) == 0
    }
}
