//! The whole tree as bytes. Checksums and the zxid belong to the file around it.
//!
//! After the magic and a big-endian version come blocks, each a big-endian length and a run of postcard [`Record`]s.
//! Equal trees encode to equal bytes.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::fmt;
use std::io::{self, Read, Write};
use std::sync::Arc;

use quorate_wire::{Acl, SessionId};
use serde::{Deserialize, Serialize};

use crate::access::Access;
use crate::bridge::BridgeState;
use crate::builder::{Builder, NodeRecord};
use crate::session::{Session, Sessions};
use crate::store::{History, NewNode, Nodes, ROOT, SharedAcl, Slab, walk};
use crate::tenants::Tenant;
use crate::tree::{HashKey, Policy, Tree};
use crate::txn::Kind;

const MAGIC: [u8; 4] = *b"QTRE";
const VERSION: u32 = 1;
const BLOCK_BYTES: usize = 64 << 10;

#[derive(Serialize, Deserialize)]
pub(crate) enum Record<'a> {
    End,
    Access(Cow<'a, Access>),
    Session(SessionId, Session),
    /// Comes before the first node that uses it. Lists are numbered in order of appearance.
    Acl(Cow<'a, [Acl]>),
    /// Parents come first, and siblings in order of creation.
    Node {
        depth: u32,
        name: &'a str,
        #[serde(with = "serde_bytes")]
        data: Option<&'a [u8]>,
        acl: u32,
        kind: Kind,
        history: History,
    },
    Tenant(Box<Cow<'a, Tenant>>),
    /// From feature level 2.
    Bridge(BridgeState),
}

#[derive(Debug, thiserror::Error)]
pub enum DecodeError {
    #[error("the snapshot cannot be read: {0}")]
    Io(#[from] io::Error),
    #[error("the snapshot's tree has format {0}, and this release reads only {VERSION}; run a newer release")]
    NewerFormat(u32),
    #[error("the snapshot is damaged: {0}")]
    Damaged(&'static str),
}

/// The tree at one moment. It shares memory with the live tree, and can be encoded on another thread.
#[derive(Clone)]
pub struct Snapshot {
    nodes: Arc<Nodes>,
    acls: Arc<Slab<SharedAcl>>,
    sessions: Sessions,
    access: Arc<Access>,
    bridge: Option<BridgeState>,
}

impl Snapshot {
    /// Parents come first, and siblings in order of creation.
    pub fn nodes(&self) -> impl Iterator<Item = NodeRecord<'_>> {
        walk(&self.nodes, ROOT).map(|(id, depth)| {
            let node = self.nodes.node(id);
            let acl = &self.acls[node.slot.acl].list;
            NodeRecord { depth, name: node.name(), data: node.data(), acl, kind: node.kind(), history: node.history() }
        })
    }

    /// In order of id.
    pub fn sessions(&self) -> impl Iterator<Item = (SessionId, &Session)> {
        self.sessions.iter()
    }

    pub fn encode(&self, out: &mut (impl Write + ?Sized)) -> io::Result<()> {
        write_header(out)?;
        let mut block = Vec::new();
        let mut put = |record: Record<'_>| {
            block = postcard::to_extend(&record, std::mem::take(&mut block)).map_err(io::Error::other)?;
            if block.len() >= BLOCK_BYTES || matches!(record, Record::End) {
                write_block(out, &block)?;
                block.clear();
            }
            io::Result::Ok(())
        };
        put(Record::Access(Cow::Borrowed(&self.access)))?;
        for (id, &session) in self.sessions() {
            put(Record::Session(id, session))?;
        }
        let mut numbers = BTreeMap::new();
        for (id, depth) in walk(&self.nodes, ROOT) {
            let node = self.nodes.node(id);
            let next_number = numbers.len() as u32;
            let acl = match numbers.entry(node.slot.acl) {
                Entry::Occupied(number) => *number.get(),
                Entry::Vacant(number) => {
                    put(Record::Acl(Cow::Borrowed(&self.acls[node.slot.acl].list)))?;
                    *number.insert(next_number)
                }
            };
            put(Record::Node {
                depth,
                name: node.name(),
                data: node.data(),
                acl,
                kind: node.kind(),
                history: node.history(),
            })?;
        }
        for tenant in self.access.tenants().iter() {
            put(Record::Tenant(Cow::Borrowed(tenant).into()))?;
        }
        self.bridge.into_iter().try_for_each(|bridge| put(Record::Bridge(bridge)))?;
        put(Record::End)
    }
}

impl fmt::Debug for Snapshot {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter
            .debug_struct("Snapshot")
            .field("nodes", &(self.nodes.node(ROOT).descendants() + 1))
            .finish_non_exhaustive()
    }
}

impl Tree {
    /// Copies one pointer for every few thousand nodes.
    pub fn snapshot(&self) -> Snapshot {
        Snapshot {
            nodes: self.store.nodes().share(),
            acls: Arc::new(self.store.acls().share()),
            sessions: self.sessions.clone(),
            access: self.access.clone(),
            bridge: self.bridge,
        }
    }

    /// Reads exactly what [`Snapshot::encode`] wrote, and nothing after it.
    pub fn decode(input: impl Read, policy: Policy, hash_key: HashKey) -> Result<Self, DecodeError> {
        let mut builder = Builder::new(policy, hash_key);
        let mut acls = Vec::new();
        let mut tenants = Vec::new();
        read_records(input, |record| {
            match record {
                Record::End => {}
                Record::Tenant(tenant) => tenants.push(tenant.into_owned()),
                Record::Bridge(bridge) => builder.tree.bridge = Some(bridge),
                Record::Access(access) => builder.tree.set_access(access.into_owned()),
                Record::Session(id, session) => builder.session(id, session),
                Record::Acl(list) => acls.push(builder.tree.store.intern(&list)),
                Record::Node { depth, name, data, acl, kind, history } => {
                    let acl = *acls.get(acl as usize).ok_or(DecodeError::Damaged("a node's ACL is missing"))?;
                    builder.add(depth as usize, NewNode { name, data, acl, kind, history })?;
                }
            }
            Ok(())
        })?;
        let mut tree = builder.finish()?;
        tenants.into_iter().for_each(|tenant| tree.set_tenant(tenant));
        Ok(tree)
    }
}

/// Gives `visit` each record of an encoded tree that comes before [`Record::End`].
pub(crate) fn read_records(
    mut input: impl Read,
    mut visit: impl FnMut(Record<'_>) -> Result<(), DecodeError>,
) -> Result<(), DecodeError> {
    read_header(&mut input)?;
    let mut block = Vec::new();
    loop {
        read_block(&mut input, &mut block)?;
        let mut rest = block.as_slice();
        while !rest.is_empty() {
            let record;
            (record, rest) = take_record(rest)?;
            if matches!(record, Record::End) {
                return Ok(());
            }
            visit(record)?;
        }
    }
}

pub(crate) fn write_header(out: &mut (impl Write + ?Sized)) -> io::Result<()> {
    out.write_all([MAGIC, VERSION.to_be_bytes()].as_flattened())
}

pub(crate) fn write_block(out: &mut (impl Write + ?Sized), block: &[u8]) -> io::Result<()> {
    out.write_all(&u32::try_from(block.len()).map_err(io::Error::other)?.to_be_bytes())?;
    out.write_all(block)
}

pub(crate) fn read_header(input: &mut impl Read) -> Result<(), DecodeError> {
    if read_word(input)? != MAGIC {
        return Err(DecodeError::Damaged("it does not hold a tree"));
    }
    match u32::from_be_bytes(read_word(input)?) {
        VERSION => Ok(()),
        0 => Err(DecodeError::Damaged("it has no format number")),
        newer => Err(DecodeError::NewerFormat(newer)),
    }
}

pub(crate) fn read_block(input: &mut impl Read, block: &mut Vec<u8>) -> Result<(), DecodeError> {
    let length = u32::from_be_bytes(read_word(input)?);
    block.clear();
    // The length is not trusted for an allocation: the buffer grows only as bytes arrive.
    if input.by_ref().take(length.into()).read_to_end(block)? < length as usize {
        return Err(CUT_SHORT);
    }
    Ok(())
}

pub(crate) fn take_record(block: &[u8]) -> Result<(Record<'_>, &[u8]), DecodeError> {
    postcard::take_from_bytes(block).or(Err(DecodeError::Damaged("a record is malformed")))
}

const CUT_SHORT: DecodeError = DecodeError::Damaged("it ends too soon");

fn read_word(input: &mut impl Read) -> Result<[u8; 4], DecodeError> {
    let mut word = [0; 4];
    match input.read_exact(&mut word) {
        Ok(()) => Ok(word),
        Err(error) if error.kind() == io::ErrorKind::UnexpectedEof => Err(CUT_SHORT),
        Err(error) => Err(error.into()),
    }
}
