//! The messages of RFC 4120 that an acceptor reads and writes, in the framing of RFC 4121. Field numbers are the RFC's.

use der::asn1::{AnyRef, GeneralizedTime};
use der::{Decode, ErrorKind, Tag};

use crate::PrincipalName;
use crate::asn1::{self, Fields, encode};
use crate::crypto::{BLOCK_BYTES, Key, usage};

/// 1.2.840.113554.1.2.2, with its tag and length.
const KERBEROS_OID: [u8; 11] = [0x06, 0x09, 0x2a, 0x86, 0x48, 0x86, 0xf7, 0x12, 0x01, 0x02, 0x02];
pub const AP_REQ_ID: [u8; 2] = [1, 0];
pub const AP_REP_ID: [u8; 2] = [2, 0];
pub const VERSION: i32 = 5;
pub const GSS_CHECKSUM: i32 = 0x8003;
pub const GSS_MUTUAL_FLAG: u8 = 2;
/// After the length of the channel binding, and the binding.
const GSS_FLAGS_OFFSET: usize = 20;
/// Flag 7, in the first byte.
pub const INVALID_FLAG: u8 = 1;
/// Flag 12, in the second byte.
const TRANSITED_POLICY_CHECKED_FLAG: u8 = 8;

/// The `APPLICATION` tags.
pub mod tag {
    pub const CONTEXT_TOKEN: u32 = 0;
    pub const TICKET: u32 = 1;
    pub const AUTHENTICATOR: u32 = 2;
    pub const ENC_TICKET_PART: u32 = 3;
    pub const AP_REQ: u32 = 14;
    pub const AP_REP: u32 = 15;
    pub const ENC_AP_REP_PART: u32 = 27;
}

/// A name, or the text of one that cannot be used.
type Name = Result<PrincipalName, String>;

pub struct ApReq<'a> {
    pub service: Name,
    pub ticket: EncryptedData<'a>,
    pub authenticator: EncryptedData<'a>,
}

pub struct EncryptedData<'a> {
    pub enctype: i32,
    pub key_version: Option<u32>,
    pub cipher: &'a [u8],
}

pub struct EncryptionKey<'a> {
    pub enctype: i32,
    pub bytes: &'a [u8],
}

pub struct EncTicketPart<'a> {
    pub is_invalid: bool,
    /// It came through other realms, and the KDC has not judged whether those may vouch for its client.
    pub has_unchecked_path: bool,
    pub session_key: EncryptionKey<'a>,
    pub client: Name,
    pub start: GeneralizedTime,
    pub end: GeneralizedTime,
}

pub struct Authenticator<'a> {
    pub client: Name,
    /// From the checksum. The AP-REQ's own option is not protected, and so is ignored.
    pub is_mutual: bool,
    pub time: GeneralizedTime,
    pub microseconds: u32,
    pub subkey: Option<EncryptionKey<'a>>,
    pub sequence: u32,
}

fn require(holds: bool) -> der::Result<()> {
    if holds { Ok(()) } else { Err(ErrorKind::Failed.into()) }
}

fn name(fields: &Fields<'_>, realm: usize, name: usize) -> der::Result<Name> {
    Ok(PrincipalName::from_parts(&fields.sequence(name)?.strings(1)?, fields.string(realm)?))
}

pub fn context_token(id: [u8; 2], message: &[u8]) -> Vec<u8> {
    asn1::tagged(asn1::application(tag::CONTEXT_TOKEN), &[&KERBEROS_OID, &id[..], message].concat())
}

pub fn open_context_token(id: [u8; 2], token: &[u8]) -> der::Result<AnyRef<'_>> {
    let framed = asn1::contents(AnyRef::from_der(token)?, asn1::application(tag::CONTEXT_TOKEN))?;
    let message = framed.strip_prefix(&KERBEROS_OID).and_then(|rest| rest.strip_prefix(&id));
    AnyRef::from_der(message.ok_or(ErrorKind::Failed)?)
}

impl<'a> ApReq<'a> {
    pub fn decode(token: &'a [u8]) -> der::Result<Self> {
        let request = Fields::of_message(open_context_token(AP_REQ_ID, token)?, tag::AP_REQ)?;
        let ticket = Fields::of_message(request.any(3)?, tag::TICKET)?;
        require(request.int32(0)? == VERSION && request.uint32(1)? == tag::AP_REQ && ticket.int32(0)? == VERSION)?;
        Ok(Self {
            service: name(&ticket, 1, 2)?,
            ticket: EncryptedData::decode(ticket.sequence(3)?)?,
            authenticator: EncryptedData::decode(request.sequence(4)?)?,
        })
    }
}

impl<'a> EncryptedData<'a> {
    pub fn decode(fields: Fields<'a>) -> der::Result<Self> {
        let key_version = fields.optional(1, Fields::uint32)?;
        Ok(Self { enctype: fields.int32(0)?, key_version, cipher: fields.octets(2)? })
    }

    pub fn encode(&self) -> Vec<u8> {
        let mut fields = vec![(0, encode(&self.enctype))];
        fields.extend(self.key_version.map(|version| (1, encode(&version))));
        fields.push((2, asn1::tagged(Tag::OctetString, self.cipher)));
        asn1::sequence(&fields)
    }
}

impl<'a> EncryptionKey<'a> {
    pub fn decode(fields: Fields<'a>) -> der::Result<Self> {
        Ok(Self { enctype: fields.int32(0)?, bytes: fields.octets(1)? })
    }

    pub fn encode(&self) -> Vec<u8> {
        asn1::sequence(&[(0, encode(&self.enctype)), (1, asn1::tagged(Tag::OctetString, self.bytes))])
    }
}

impl<'a> EncTicketPart<'a> {
    /// As on Apache, its addresses and authorisation data are not read.
    pub fn decode(plain: &'a [u8]) -> der::Result<Self> {
        let fields = Fields::of_message(AnyRef::from_der(plain)?, tag::ENC_TICKET_PART)?;
        let flags = fields.flags(0)?;
        let has_flag = |byte: usize, flag: u8| flags.get(byte).is_some_and(|flags| flags & flag != 0);
        let transited = fields.optional(4, |fields, number| fields.sequence(number)?.octets(1))?.unwrap_or_default();
        Ok(Self {
            is_invalid: has_flag(0, INVALID_FLAG),
            has_unchecked_path: !transited.is_empty() && !has_flag(1, TRANSITED_POLICY_CHECKED_FLAG),
            session_key: EncryptionKey::decode(fields.sequence(1)?)?,
            client: name(&fields, 2, 3)?,
            start: fields.optional(6, Fields::time)?.unwrap_or(fields.time(5)?),
            end: fields.time(7)?,
        })
    }
}

impl<'a> Authenticator<'a> {
    pub fn decode(plain: &'a [u8]) -> der::Result<Self> {
        let fields = Fields::of_message(AnyRef::from_der(plain)?, tag::AUTHENTICATOR)?;
        let (checksum, microseconds) = (fields.sequence(3)?, fields.uint32(4)?);
        require(fields.int32(0)? == VERSION && checksum.int32(0)? == GSS_CHECKSUM && microseconds < 1_000_000)?;
        let flags = checksum.octets(1)?.get(GSS_FLAGS_OFFSET).ok_or(ErrorKind::Failed)?;
        Ok(Self {
            client: name(&fields, 1, 2)?,
            is_mutual: flags & GSS_MUTUAL_FLAG != 0,
            time: fields.time(5)?,
            microseconds,
            subkey: fields.optional(6, Fields::sequence)?.map(EncryptionKey::decode).transpose()?,
            sequence: fields.optional(7, Fields::uint32)?.unwrap_or(0),
        })
    }

    /// The AP-REP token, which proves to the client that its authenticator was read.
    pub fn reply(&self, session_key: &Key, subkey: &Key, sequence: u32, confounder: [u8; BLOCK_BYTES]) -> Vec<u8> {
        let subkey = EncryptionKey { enctype: subkey.enctype() as i32, bytes: subkey.expose() }.encode();
        let part = [(0, encode(&self.time)), (1, encode(&self.microseconds)), (2, subkey), (3, encode(&sequence))];
        let cipher = &session_key.encrypt(usage::AP_REP, confounder, &asn1::message(tag::ENC_AP_REP_PART, &part));
        let sealed = EncryptedData { enctype: session_key.enctype() as i32, key_version: None, cipher }.encode();
        let reply = [(0, encode(&VERSION)), (1, encode(&tag::AP_REP)), (2, sealed)];
        context_token(AP_REP_ID, &asn1::message(tag::AP_REP, &reply))
    }
}
