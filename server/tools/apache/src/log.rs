//! Reads ZooKeeper's transaction logs.

use std::fs::File;
use std::io::{self, BufReader, Read};
use std::path::Path;

use byteorder::ReadBytesExt;
use quorate_tree::Kind;
use quorate_tree::apache::owner_of;
use quorate_wire::Acl;

use crate::error::damaged;
use crate::jute::ReadJute;

const END_OF_RECORD: u8 = 0x42;
const ERROR: i32 = -1;
const MULTI: i32 = 14;
/// The only version of the digest that a release of ZooKeeper has written.
pub(crate) const DIGEST_VERSION: i32 = 2;

pub(crate) struct Record {
    pub session: i64,
    pub zxid: u64,
    pub time_ms: i64,
    /// None for a request that failed.
    pub changes: Vec<Change>,
    /// Of the tree after this record.
    pub digest: Option<u64>,
}

pub(crate) enum Change {
    Create { path: String, data: Option<Vec<u8>>, acl: Vec<Acl>, owner: i64, parent_created: Option<i32> },
    Delete { path: String },
    SetData { path: String, data: Option<Vec<u8>>, version: i32 },
    SetAcl { path: String, acl: Vec<Acl>, aversion: i32 },
    OpenSession { timeout_ms: i32 },
    CloseSession,
}

pub(crate) struct Log(BufReader<File>);

/// A member that stopped in the middle of a write leaves a file that ends early, and had not acknowledged it.
fn until_end<T>(outcome: io::Result<T>) -> io::Result<Option<T>> {
    match outcome {
        Err(error) if error.kind() == io::ErrorKind::UnexpectedEof => Ok(None),
        outcome => outcome.map(Some),
    }
}

impl Log {
    pub fn open(path: &Path) -> io::Result<Self> {
        let mut file = BufReader::new(File::open(path)?);
        until_end(file.file_header(*b"ZKLG"))?;
        Ok(Self(file))
    }

    pub fn next(&mut self) -> io::Result<Option<Record>> {
        self.next_payload()?.map(|payload| record(&payload)).transpose()
    }

    /// A record without its checksum and length.
    pub fn next_payload(&mut self) -> io::Result<Option<Vec<u8>>> {
        let file = &mut self.0;
        let framed = until_end((|| Ok((file.long()?, ReadJute::buffer(file)?, file.read_u8()?)))())?;
        let Some((checksum, Some(payload), END_OF_RECORD)) = framed else { return Ok(None) };
        if i64::from(adler2::adler32_slice(&payload)) != checksum {
            return Err(damaged("a record fails its checksum"));
        }
        Ok(Some(payload))
    }
}

pub(crate) fn record(mut input: &[u8]) -> io::Result<Record> {
    let (session, _cxid, zxid, time_ms, kind) =
        (input.long()?, input.int()?, input.zxid()?, input.long()?, input.int()?);
    let mut changes = Vec::new();
    if kind == MULTI {
        let parts = input.vector(|input| Ok((input.int()?, input.buffer()?.unwrap_or_default())))?;
        // The parts before the one that failed look like real changes.
        if parts.iter().any(|(kind, _)| *kind == ERROR) {
            return Ok(Record { session, zxid, time_ms, changes, digest: None });
        }
        for (kind, body) in parts {
            read_change(kind, session, &mut body.as_slice(), &mut changes)?;
        }
    } else {
        read_change(kind, session, &mut input, &mut changes)?;
    }
    let digest = until_end((|| Ok((input.int()?, input.zxid()?)))())?;
    let digest = digest.and_then(|(version, digest)| (version == DIGEST_VERSION).then_some(digest));
    Ok(Record { session, zxid, time_ms, changes, digest })
}

fn read_change(kind: i32, session: i64, input: &mut impl Read, changes: &mut Vec<Change>) -> io::Result<()> {
    let change = match kind {
        1 | 15 | 19 | 21 => {
            let (path, data, acl) = (input.text()?, input.buffer()?, input.acl()?);
            let ephemeral = matches!(kind, 1 | 15) && input.read_u8()? != 0;
            let parent_created = until_end(input.int())?.filter(|created| *created != -1);
            let owner = match kind {
                19 => owner_of(Kind::Container),
                21 => owner_of(Kind::Ttl { ttl_ms: input.long()? }),
                _ if ephemeral => session,
                _ => 0,
            };
            Change::Create { path, data, acl, owner, parent_created }
        }
        2 | 20 => Change::Delete { path: input.text()? },
        5 | 16 => Change::SetData { path: input.text()?, data: input.buffer()?, version: input.int()? },
        7 => Change::SetAcl { path: input.text()?, acl: input.acl()?, aversion: input.int()? },
        -10 => Change::OpenSession { timeout_ms: input.int()? },
        -11 => {
            // Since 3.6 it lists the nodes, so that their parents' pzxid is right even if the snapshot lacks them.
            let paths = until_end(input.vector(|input| input.text()))?.unwrap_or_default();
            changes.extend(paths.into_iter().map(|path| Change::Delete { path }));
            Change::CloseSession
        }
        13 | ERROR => return io::copy(input, &mut io::sink()).map(drop),
        _ => return Err(damaged(format!("it holds a transaction of unknown type {kind}"))),
    };
    changes.push(change);
    Ok(())
}
