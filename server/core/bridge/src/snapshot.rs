//! Reads the snapshot that Apache's leader sends. It has no header, length or checksum, and comes a piece at a time.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use quorate_tree::{History, Kind, LoadedNode, Zxid, apache};
use quorate_wire::{Acl, Decoder, Malformed, SessionId, path};

/// Never in the table of ACLs.
const OPEN_ACL: i64 = -1;
const SIGNATURE: &[u8] = b"BenWasHere";

pub(crate) struct SnapshotReader {
    part: Part,
    sessions: BTreeSet<i64>,
    acls: BTreeMap<i64, Arc<[Acl]>>,
}

#[derive(Clone, Copy)]
enum Part {
    SessionCount,
    Sessions(i32),
    Acls(i32),
    Nodes,
    Signature,
}

pub(crate) enum Item {
    Session(SessionId, i32),
    Node(LoadedNode),
    /// Something that only this reader needs.
    Other,
    End {
        is_signed: bool,
    },
}

impl SnapshotReader {
    pub fn new() -> Self {
        Self { part: Part::SessionCount, sessions: BTreeSet::new(), acls: [(OPEN_ACL, Acl::open().into())].into() }
    }

    /// Changes nothing if it fails, so it can be called again once more has come.
    pub fn next(&mut self, input: &mut Decoder<'_>) -> Result<Item, Malformed> {
        match self.part {
            Part::SessionCount => self.part = Part::Sessions(input.int()?),
            Part::Sessions(..=0) => self.part = Part::Acls(input.int()?),
            Part::Sessions(left) => {
                let (id, timeout_ms) = (input.long()?, input.int()?);
                self.sessions.insert(id);
                self.part = Part::Sessions(left - 1);
                return Ok(Item::Session(SessionId(id), timeout_ms));
            }
            Part::Acls(..=0) => self.part = Part::Nodes,
            Part::Acls(left) => {
                let (key, acl) = (input.long()?, input.acl()?);
                self.acls.insert(key, acl.into());
                self.part = Part::Acls(left - 1);
            }
            Part::Nodes => match input.text_or_empty()?.as_ref() {
                path::ROOT => self.part = Part::Signature,
                path => return self.node(if path.is_empty() { path::ROOT } else { path }, input).map(Item::Node),
            },
            Part::Signature => return Ok(Item::End { is_signed: input.buffer()? == Some(SIGNATURE) }),
        }
        Ok(Item::Other)
    }

    fn node(&self, path: &str, input: &mut Decoder<'_>) -> Result<LoadedNode, Malformed> {
        let zxid = |input: &mut Decoder<'_>| input.long().map(|zxid| Zxid(zxid.cast_unsigned()));
        let (data, acl) = (input.buffer()?, input.long()?);
        let (czxid, mzxid, ctime, mtime) = (zxid(input)?, zxid(input)?, input.long()?, input.long()?);
        let (version, created, aversion) = (input.int()?, input.int()?, input.int()?);
        let (owner, pzxid) = (input.long()?, zxid(input)?);
        let is_session = owner != 0 && self.sessions.contains(&owner);
        Ok(LoadedNode {
            path: path.to_owned(),
            data: data.map(<[u8]>::to_vec),
            acl: self.acls.get(&acl).cloned().unwrap_or_else(|| [].into()),
            kind: if is_session { Kind::Ephemeral(SessionId(owner)) } else { apache::kind_of(owner) },
            history: History { czxid, mzxid, pzxid, ctime, mtime, version, aversion, created },
        })
    }
}
