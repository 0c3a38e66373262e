//! Reads ZooKeeper's snapshots.

use std::collections::BTreeMap;
use std::io::{self, Read};
use std::path::Path;
use std::rc::Rc;

use quorate_tree::{History, Zxid};
use quorate_wire::Acl;

use crate::compression;
use crate::data_tree::DataTree;
use crate::jute::{ReadJute, Sealed};
use crate::log::DIGEST_VERSION;
use crate::node::Node;

pub(crate) const MAGIC: [u8; 4] = *b"ZKSN";
/// Never in the table of ACLs.
pub(crate) const OPEN_ACL: i64 = -1;
/// The optional sections have no tags. This is the length of the digest's, which tells it from the last zxid's.
const DIGEST_SECTION_BYTES: usize = 33;

/// ZooKeeper's digest of its tree after some transaction.
#[derive(Clone, Copy)]
pub(crate) struct RecordedDigest {
    pub zxid: u64,
    pub digest: u64,
}

pub(crate) fn read(path: &Path) -> io::Result<(DataTree, Option<RecordedDigest>)> {
    let mut input = Sealed::new(compression::open(path)?);
    let mut data_tree = DataTree::default();
    input.file_header(MAGIC)?;
    data_tree.sessions = input.vector(|input| Ok((input.long()?, input.int()?)))?.into_iter().collect();
    let table = input.vector(|input| Ok((input.long()?, Rc::<[Acl]>::from(input.acl()?))))?;
    let acls: BTreeMap<_, _> = table.into_iter().chain([(OPEN_ACL, Acl::open().into())]).collect();
    loop {
        let path = input.text()?;
        if path == "/" {
            break;
        }
        let (data, acl) = (input.buffer()?, acls.get(&input.long()?).cloned());
        let (czxid, mzxid, ctime, mtime) = (input.zxid()?, input.zxid()?, input.long()?, input.long()?);
        let (version, created, aversion) = (input.int()?, input.int()?, input.int()?);
        let (owner, pzxid) = (input.long()?, input.zxid()?);
        let [czxid, mzxid, pzxid] = [czxid, mzxid, pzxid].map(Zxid);
        let history = History { czxid, mzxid, pzxid, ctime, mtime, version, aversion, created };
        data_tree.insert(&path, Node { data, acl, history, owner });
    }
    input.check_seal()?;

    let mut rest = Vec::new();
    input.stream.take(DIGEST_SECTION_BYTES as u64).read_to_end(&mut rest)?;
    if rest.len() < DIGEST_SECTION_BYTES {
        return Ok((data_tree, None));
    }
    let mut section = rest.as_slice();
    let (zxid, version, digest) = (section.zxid()?, section.int()?, section.zxid()?);
    Ok((data_tree, (zxid != 0 && version == DIGEST_VERSION).then_some(RecordedDigest { zxid, digest })))
}
