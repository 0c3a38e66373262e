//! MIT's keytab format, version 2, which `ktpass` and Heimdal write too.

use std::collections::BTreeSet;

use bytes::{Buf, TryGetError};

use crate::crypto::{Enctype, Key, enctype_name, usage};
use crate::messages::EncryptedData;
use crate::{PrincipalName, Refusal};

/// A stranger can make a member try them, so their number is bounded.
const MAX_KEYS_TRIED: usize = 4;

/// The AES keys of the services that a member answers for. It has at least one.
pub struct Keytab {
    /// Newest version first.
    entries: Vec<Entry>,
}

struct Entry {
    service: PrincipalName,
    version: u32,
    key: Key,
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum KeytabError {
    #[error("it is not a keytab of format 0x0502; it must be binary as ktadd or ktpass wrote it, and not base64")]
    NotKeytab,
    #[error("it is cut short or damaged, in the entry at byte {0}")]
    Damaged(usize),
    #[error("it has no key for {wanted:?}, only for {held:?}")]
    NoSuchPrincipal { wanted: String, held: BTreeSet<String> },
    #[error("it has no AES key, only {0:?}; give the principal one, and export it again")]
    NoAesKey(BTreeSet<String>),
    #[error("it has no keys")]
    Empty,
}

struct Record<'a> {
    /// `None` for a name that no ticket could be accepted for.
    service: Option<PrincipalName>,
    version: u32,
    enctype: i32,
    key: &'a [u8],
}

impl Keytab {
    /// Keeps the keys of `principal`, or without one those of every name.
    pub fn parse(bytes: &[u8], principal: Option<&PrincipalName>) -> Result<Self, KeytabError> {
        let mut rest = bytes.strip_prefix(&[5, 2]).ok_or(KeytabError::NotKeytab)?;
        let (mut entries, mut others, mut weak) = (Vec::new(), BTreeSet::new(), BTreeSet::new());
        while !rest.is_empty() {
            let damaged = KeytabError::Damaged(bytes.len() - rest.len());
            let size = rest.try_get_i32().map_err(|_| damaged.clone())?;
            let body = take(&mut rest, size.unsigned_abs() as usize).map_err(|_| damaged.clone())?;
            let Record { service, version, enctype, key } = match size {
                0 => break,
                // The hole that a removed entry leaves.
                ..0 => continue,
                1.. => Record::parse(body).map_err(|_| damaged.clone())?,
            };
            let Some(service) = service else { continue };
            if principal.is_some_and(|principal| !principal.is_same_service(&service)) {
                others.insert(service.to_string());
            } else if let Some(enctype) = Enctype::from_number(enctype) {
                entries.push(Entry { service, version, key: Key::new(enctype, key).ok_or(damaged)? });
            } else {
                weak.insert(enctype_name(enctype));
            }
        }
        entries.sort_by_key(|entry| std::cmp::Reverse(entry.version));
        match principal {
            _ if !entries.is_empty() => Ok(Self { entries }),
            _ if !weak.is_empty() => Err(KeytabError::NoAesKey(weak)),
            Some(wanted) if !others.is_empty() => {
                Err(KeytabError::NoSuchPrincipal { wanted: wanted.to_string(), held: others })
            }
            _ => Err(KeytabError::Empty),
        }
    }

    /// Each service with each of its key versions, for the log.
    pub fn versions(&self) -> BTreeSet<(String, u32)> {
        self.entries.iter().map(|entry| (entry.service.to_string(), entry.version)).collect()
    }

    pub(crate) fn decrypt_ticket(
        &self,
        service: &PrincipalName,
        ticket: &EncryptedData<'_>,
    ) -> Result<Vec<u8>, Refusal> {
        let mut entries: Vec<_> = self.entries.iter().filter(|entry| entry.service.is_same_service(service)).collect();
        let (service, enctype) = (service.to_string(), ticket.enctype);
        if entries.is_empty() {
            return Err(Refusal::UnknownService(service));
        }
        let known = Enctype::from_number(enctype).ok_or(Refusal::WeakCipher { part: "ticket", enctype })?;
        entries.retain(|entry| entry.key.enctype() == known);
        if entries.is_empty() {
            return Err(Refusal::NoKey { service, enctype });
        }
        // The version is only a hint, as it is to Java: keytabs for Active Directory often have the right key under the
        // wrong one.
        entries.sort_by_key(|entry| Some(entry.version) != ticket.key_version);
        let mut tried = entries.iter().take(MAX_KEYS_TRIED);
        tried.find_map(|entry| entry.key.decrypt(usage::TICKET, ticket.cipher)).ok_or_else(|| {
            match ticket.key_version {
                Some(wanted) if wanted != entries[0].version => Refusal::WrongKeyVersion {
                    service,
                    wanted,
                    held: entries.iter().map(|entry| entry.version).collect(),
                },
                _ => Refusal::WrongKey(service),
            }
        })
    }
}

impl<'a> Record<'a> {
    fn parse(mut body: &'a [u8]) -> Result<Self, TryGetError> {
        let count = body.try_get_u16()?;
        let realm = counted(&mut body)?;
        let components: Vec<_> = (0..count).map(|_| counted(&mut body)).collect::<Result<_, _>>()?;
        let _name_type_and_time = body.try_get_u64()?;
        let short_version = body.try_get_u8()?;
        let (enctype, key) = (body.try_get_i16()?.into(), counted(&mut body)?);
        let version = body.try_get_u32().ok().filter(|version| *version != 0).unwrap_or(short_version.into());
        Ok(Self { service: PrincipalName::from_parts(&components, realm).ok(), version, enctype, key })
    }
}

fn take<'a>(bytes: &mut &'a [u8], requested: usize) -> Result<&'a [u8], TryGetError> {
    let available = bytes.len();
    bytes.split_off(..requested).ok_or(TryGetError { requested, available })
}

fn counted<'a>(bytes: &mut &'a [u8]) -> Result<&'a [u8], TryGetError> {
    let length = bytes.try_get_u16()?;
    take(bytes, length.into())
}
