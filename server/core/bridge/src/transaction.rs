//! Reads one of Apache's transactions as one of ours.

use std::borrow::Cow;

use quorate_tree::{BridgeChange, Change, Kind, Op, Session, Txn, Zxid};
use quorate_wire::{Decoder, ErrorCode, Malformed, OpCode, SessionId};

use crate::forwarding::OWN_SESSION;
use crate::link::voters_in;

/// The types that no client sends. The others are the requests' opcodes.
pub(crate) const CREATE_SESSION: i32 = -10;
const DELETE_CONTAINER: i32 = 20;
const ERROR: i32 = -1;

/// The only version of the digest that a release of ZooKeeper has written.
const DIGEST_VERSION: i32 = 2;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Transaction<'a> {
    pub cxid: i32,
    pub zxid: Zxid,
    pub time_ms: i64,
    pub is_reconfig: bool,
    pub txn: Txn<'a>,
    /// The nodes that went with a closed session. Apache lists them since 3.6.
    pub ephemerals: Vec<&'a str>,
    /// Of the tree afterwards.
    pub digest: Option<u64>,
}

impl<'a> Transaction<'a> {
    /// Takes a record of Apache's log, without its checksum and length.
    pub fn decode(bytes: &'a [u8]) -> Result<Self, Malformed> {
        let input = &mut Decoder(bytes);
        let (session, cxid) = (SessionId(input.long()?), input.int()?);
        let (zxid, time_ms, kind) = (Zxid(input.long()?.cast_unsigned()), input.long()?, input.int()?);
        let mut ephemerals = Vec::new();
        let change = match (kind, OpCode::from_code(kind)) {
            (ERROR, _) => Change::Refused(error(input)?),
            (CREATE_SESSION, _) => Change::OpenSession(Session::of_apache(session, input.int()?)),
            (_, Some(OpCode::CloseSession)) => {
                // Without the list, a digest may still follow. Only its length tells the two apart.
                if ![0, DIGEST_BYTES].contains(&input.0.len()) || !is_digest(input.0) {
                    ephemerals = input.nullable_vector(Decoder::str)?.unwrap_or_default();
                }
                Change::CloseSession
            }
            (_, Some(OpCode::Multi)) => multi(session, input)?,
            (_, Some(OpCode::Reconfig)) => {
                let (_path, text, _version) = (input.buffer()?, input.str()?, input.int()?);
                // After our own, the voters that can be stopped and read are still the old ones.
                let voters = (session != OWN_SESSION).then(|| BridgeChange::Voters(Some(voters_in(text))));
                voters.map_or(Change::Nothing, Change::Bridge)
            }
            _ => Change::Op(op(kind, session, input)?),
        };
        let has_digest = input.0.len() == DIGEST_BYTES && is_digest(input.0);
        let digest = if has_digest { Some(input.int().and_then(|_| input.long())?.cast_unsigned()) } else { None };
        // Apache gives a failure the digest that the tree would have had.
        let digest = digest.filter(|_| !matches!(change, Change::Refused(_) | Change::MultiRefused { .. }));
        let is_reconfig = kind == OpCode::Reconfig.code();
        Ok(Self { cxid, zxid, time_ms, is_reconfig, txn: Txn { session, change }, ephemerals, digest })
    }
}

const DIGEST_BYTES: usize = 12;

fn is_digest(rest: &[u8]) -> bool {
    rest.is_empty() || rest.starts_with(&DIGEST_VERSION.to_be_bytes())
}

fn error(input: &mut Decoder<'_>) -> Result<ErrorCode, Malformed> {
    Ok(ErrorCode::from_code(input.int()?).unwrap_or(ErrorCode::SystemError))
}

fn multi<'a>(session: SessionId, input: &mut Decoder<'a>) -> Result<Change<'a>, Malformed> {
    let parts = input.nullable_vector(|input| Ok((input.int()?, input.buffer()?.unwrap_or_default())))?;
    let parts = parts.unwrap_or_default();
    // The parts before the one that failed look like real changes.
    if let Some(index) = parts.iter().position(|(kind, _)| *kind == ERROR) {
        let error = error(&mut Decoder(parts[index].1))?;
        return Ok(Change::MultiRefused { count: parts.len() as u32, index: index as u32, error });
    }
    parts
        .into_iter()
        .map(|(kind, body)| op(kind, session, &mut Decoder(body)))
        .collect::<Result<_, _>>()
        .map(Change::Multi)
}

fn op<'a>(kind: i32, session: SessionId, input: &mut Decoder<'a>) -> Result<Op<'a>, Malformed> {
    use OpCode::{Check, Create, Create2, CreateContainer, CreateTtl, Delete, SetAcl, SetData};
    let path = Cow::Borrowed(input.str()?);
    Ok(match if kind == DELETE_CONTAINER { Delete } else { OpCode::from_code(kind).ok_or(Malformed)? } {
        opcode @ (Create | Create2 | CreateContainer | CreateTtl) => {
            let (data, acl) = (input.buffer()?, input.acl()?);
            let is_ephemeral = matches!(opcode, Create | Create2) && input.bool()?;
            let parent_created = input.int()?;
            let kind = match opcode {
                CreateContainer => Kind::Container,
                CreateTtl => Kind::Ttl { ttl_ms: input.long()? },
                _ if is_ephemeral => Kind::Ephemeral(session),
                _ => Kind::Persistent,
            };
            Op::Create { path, data, acl, kind, parent_created, reply_with_stat: opcode != Create }
        }
        Delete => Op::Delete { path },
        SetData => Op::SetData { path, data: input.buffer()?, version: input.int()? },
        SetAcl => Op::SetAcl { path, acl: input.acl()?, aversion: input.int()? },
        Check => input.int().map(|_| Op::Check)?,
        _ => return Err(Malformed),
    })
}
