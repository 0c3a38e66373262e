//! What a client asks. Values are not validated here: a bad path or flag decodes, and gets its error later.

use std::borrow::Cow;

use crate::codec::{Decoder, Encoder, Malformed, frame};
use crate::keeper::{KeeperRead, KeeperWrite};
use crate::opcode::OpCode;
use crate::records::{Acl, CreateMode};
use crate::watch::{AddWatchMode, SetWatches, WatcherType};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct RequestHeader {
    /// It has 32 bits unless the connection's [`Dialect`](crate::Dialect) says otherwise.
    pub xid: i64,
    pub opcode: i32,
}

impl RequestHeader {
    /// Returns the header and the body that follows it.
    #[inline]
    pub fn decode(frame: &[u8]) -> Result<(Self, &[u8]), Malformed> {
        let mut input = Decoder(frame);
        Ok((Self { xid: input.int()?.into(), opcode: input.int()? }, input.0))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum RequestError {
    /// Answered with `Unimplemented` and zxid -1; then the connection is closed.
    #[error("opcode {0} is not part of the client protocol")]
    UnknownOpcode(i32),
    /// Answered with `MarshallingError`; the connection stays open.
    #[error(transparent)]
    Malformed(#[from] Malformed),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Request<'a> {
    Read(Read<'a>),
    Write(Write<'a>),
    Reconfig(Reconfig<'a>),
    Sync {
        path: Option<Cow<'a, str>>,
    },
    Ping,
    CloseSession,
    Auth {
        scheme: Cow<'a, str>,
        credential: &'a [u8],
    },
    Sasl {
        token: &'a [u8],
    },
    WhoAmI,
    /// Both setWatches and setWatches2.
    SetWatches(SetWatches<'a>),
    AddWatch {
        path: Cow<'a, str>,
        mode: AddWatchMode,
    },
    CheckWatches {
        path: Cow<'a, str>,
        watcher: WatcherType,
    },
    RemoveWatches {
        path: Cow<'a, str>,
        watcher: WatcherType,
    },
}

/// A request that any member answers from its own tree.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Read<'a> {
    Exists {
        path: Cow<'a, str>,
        watch: bool,
    },
    GetData {
        path: Cow<'a, str>,
        watch: bool,
    },
    GetChildren {
        path: Cow<'a, str>,
        watch: bool,
    },
    GetChildren2 {
        path: Cow<'a, str>,
        watch: bool,
    },
    GetAcl {
        path: Cow<'a, str>,
    },
    GetAllChildrenNumber {
        path: Cow<'a, str>,
    },
    GetEphemerals {
        prefix: Cow<'a, str>,
    },
    /// Decoding admits what Keeper does. Apache admits only `GetData` and `GetChildren`, and ignores their watch flags.
    Multi(Vec<Read<'a>>),
    Keeper(KeeperRead<'a>),
}

/// A request to change nodes, which the leader validates.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Write<'a> {
    Create(Create<'a>),
    Delete {
        path: Cow<'a, str>,
        version: i32,
    },
    SetData {
        path: Cow<'a, str>,
        data: Option<&'a [u8]>,
        version: i32,
    },
    SetAcl {
        path: Cow<'a, str>,
        acl: Vec<Acl>,
        version: i32,
    },
    /// Outside a multi this is answered with `Unimplemented`, and the connection is closed.
    Check {
        path: Cow<'a, str>,
        version: i32,
    },
    /// Decoding admits neither `SetAcl` nor another `Multi` inside.
    Multi(Vec<Write<'a>>),
    Keeper(KeeperWrite<'a>),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Create<'a> {
    pub op: CreateOp,
    pub path: Cow<'a, str>,
    pub data: Option<&'a [u8]>,
    pub acl: Vec<Acl>,
    /// The code of a [`CreateMode`], if the client is well behaved.
    pub flags: i32,
}

/// Which of the four create opcodes was used. All but the first are answered with a Stat.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CreateOp {
    Create,
    Create2,
    Container,
    Ttl { ttl_ms: i64 },
}

/// Each list is comma-separated. `members`, if present, overrides the other two.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Reconfig<'a> {
    pub joining: Option<Cow<'a, str>>,
    pub leaving: Option<Cow<'a, str>>,
    pub members: Option<Cow<'a, str>>,
    pub from_config: i64,
}

impl<'a> Request<'a> {
    /// Surplus bytes after the body are ignored, as ZooKeeper ignores them.
    pub fn decode(opcode: i32, body: &'a [u8]) -> Result<Self, RequestError> {
        let op = OpCode::from_code(opcode).ok_or(RequestError::UnknownOpcode(opcode))?;
        Ok(Self::decode_body(op, &mut Decoder(body))?)
    }

    fn decode_body(op: OpCode, input: &mut Decoder<'a>) -> Result<Self, Malformed> {
        let watcher = |input: &mut Decoder<'_>| WatcherType::from_code(input.int()?).ok_or(Malformed);
        Ok(match op {
            OpCode::Exists
            | OpCode::GetData
            | OpCode::GetChildren
            | OpCode::GetChildren2
            | OpCode::GetAcl
            | OpCode::GetAllChildrenNumber
            | OpCode::GetEphemerals
            | OpCode::FilteredList
            | OpCode::FilteredListWithStatsAndData
            | OpCode::ListRecursive
            | OpCode::MultiRead => Self::Read(Read::decode(op, input)?),
            OpCode::Create
            | OpCode::Create2
            | OpCode::CreateContainer
            | OpCode::CreateTtl
            | OpCode::Delete
            | OpCode::SetData
            | OpCode::SetAcl
            | OpCode::Check
            | OpCode::CheckNotExists
            | OpCode::CreateIfNotExists
            | OpCode::RemoveRecursive
            | OpCode::CheckStat
            | OpCode::TryRemove
            | OpCode::Multi => Self::Write(Write::decode(op, input)?),
            OpCode::Reconfig => Self::Reconfig(Reconfig {
                joining: input.nullable_text()?,
                leaving: input.nullable_text()?,
                members: input.nullable_text()?,
                from_config: input.long()?,
            }),
            OpCode::Sync => Self::Sync { path: input.nullable_text()? },
            OpCode::Ping => Self::Ping,
            OpCode::CloseSession => Self::CloseSession,
            OpCode::Auth => {
                let _unused_type = input.int()?;
                Self::Auth { scheme: input.text_or_empty()?, credential: input.buffer()?.unwrap_or_default() }
            }
            OpCode::Sasl => Self::Sasl { token: input.buffer()?.unwrap_or_default() },
            OpCode::WhoAmI => Self::WhoAmI,
            OpCode::SetWatches | OpCode::SetWatches2 => {
                let mut watches = SetWatches {
                    relative_zxid: input.long()?,
                    data: input.vector(Decoder::text)?,
                    exist: input.vector(Decoder::text)?,
                    child: input.vector(Decoder::text)?,
                    ..SetWatches::default()
                };
                if op == OpCode::SetWatches2 {
                    watches.persistent = input.vector(Decoder::text)?;
                    watches.recursive = input.vector(Decoder::text)?;
                }
                Self::SetWatches(watches)
            }
            OpCode::AddWatch => Self::AddWatch {
                path: input.text_or_empty()?,
                mode: AddWatchMode::from_code(input.int()?).ok_or(Malformed)?,
            },
            OpCode::CheckWatches => Self::CheckWatches { path: input.text_or_empty()?, watcher: watcher(input)? },
            OpCode::RemoveWatches => Self::RemoveWatches { path: input.text_or_empty()?, watcher: watcher(input)? },
        })
    }

    pub fn opcode(&self) -> OpCode {
        match self {
            Self::Read(read) => read.opcode(),
            Self::Write(write) => write.opcode(),
            Self::Reconfig(_) => OpCode::Reconfig,
            Self::Sync { .. } => OpCode::Sync,
            Self::Ping => OpCode::Ping,
            Self::CloseSession => OpCode::CloseSession,
            Self::Auth { .. } => OpCode::Auth,
            Self::Sasl { .. } => OpCode::Sasl,
            Self::WhoAmI => OpCode::WhoAmI,
            Self::SetWatches(set) if set.persistent.is_empty() && set.recursive.is_empty() => OpCode::SetWatches,
            Self::SetWatches(_) => OpCode::SetWatches2,
            Self::AddWatch { .. } => OpCode::AddWatch,
            Self::CheckWatches { .. } => OpCode::CheckWatches,
            Self::RemoveWatches { .. } => OpCode::RemoveWatches,
        }
    }

    pub fn encode(&self, xid: i32, out: &mut Vec<u8>) {
        frame(out, |out| {
            self.encode_body(out.int(xid).int(self.opcode().code()));
        });
    }

    fn encode_body<'e, 'o>(&self, out: &'e mut Encoder<'o>) -> &'e mut Encoder<'o> {
        match self {
            Self::Read(read) => read.encode(out),
            Self::Write(write) => write.encode(out),
            Self::Reconfig(Reconfig { joining, leaving, members, from_config }) => {
                out.nullable_text(joining.as_deref()).nullable_text(leaving.as_deref());
                out.nullable_text(members.as_deref()).long(*from_config)
            }
            Self::Sync { path } => out.nullable_text(path.as_deref()),
            Self::Ping | Self::CloseSession | Self::WhoAmI => out,
            Self::Auth { scheme, credential } => out.int(0).text(scheme).buffer(Some(credential)),
            Self::Sasl { token } => out.buffer(Some(token)),
            Self::SetWatches(set) => {
                out.long(set.relative_zxid).texts(&set.data).texts(&set.exist).texts(&set.child);
                match self.opcode() {
                    OpCode::SetWatches2 => out.texts(&set.persistent).texts(&set.recursive),
                    _ => out,
                }
            }
            Self::AddWatch { path, mode } => out.text(path).int(mode.code()),
            Self::CheckWatches { path, watcher } | Self::RemoveWatches { path, watcher } => {
                out.text(path).int(watcher.code())
            }
        }
    }
}

/// Reads the entries of a multi. No entry may itself be a multi, so decoding never nests more than once.
fn decode_multi<'a, T>(
    input: &mut Decoder<'a>,
    allowed: &[OpCode],
    entry: fn(OpCode, &mut Decoder<'a>) -> Result<T, Malformed>,
) -> Result<Vec<T>, Malformed> {
    let mut entries = Vec::new();
    while let Some(code) = input.multi_header()? {
        let op = OpCode::from_code(code).filter(|op| allowed.contains(op)).ok_or(Malformed)?;
        entries.push(entry(op, input)?);
    }
    Ok(entries)
}

impl<'a> Read<'a> {
    const IN_MULTI: &'static [OpCode] = &[
        OpCode::GetData,
        OpCode::GetChildren,
        OpCode::Exists,
        OpCode::GetChildren2,
        OpCode::FilteredList,
        OpCode::FilteredListWithStatsAndData,
        OpCode::ListRecursive,
    ];

    fn decode(op: OpCode, input: &mut Decoder<'a>) -> Result<Self, Malformed> {
        Ok(match op {
            OpCode::Exists => Self::Exists { path: input.text()?, watch: input.bool()? },
            OpCode::GetData => Self::GetData { path: input.text()?, watch: input.bool()? },
            OpCode::GetChildren => Self::GetChildren { path: input.text()?, watch: input.bool()? },
            OpCode::GetChildren2 => Self::GetChildren2 { path: input.text()?, watch: input.bool()? },
            OpCode::GetAcl => Self::GetAcl { path: input.text()? },
            OpCode::GetAllChildrenNumber => Self::GetAllChildrenNumber { path: input.text()? },
            OpCode::GetEphemerals => Self::GetEphemerals { prefix: input.text_or_empty()? },
            OpCode::MultiRead => Self::Multi(decode_multi(input, Self::IN_MULTI, Self::decode)?),
            OpCode::FilteredList | OpCode::FilteredListWithStatsAndData | OpCode::ListRecursive => {
                Self::Keeper(KeeperRead::decode(op, input)?)
            }
            _ => return Err(Malformed),
        })
    }

    pub fn opcode(&self) -> OpCode {
        match self {
            Self::Exists { .. } => OpCode::Exists,
            Self::GetData { .. } => OpCode::GetData,
            Self::GetChildren { .. } => OpCode::GetChildren,
            Self::GetChildren2 { .. } => OpCode::GetChildren2,
            Self::GetAcl { .. } => OpCode::GetAcl,
            Self::GetAllChildrenNumber { .. } => OpCode::GetAllChildrenNumber,
            Self::GetEphemerals { .. } => OpCode::GetEphemerals,
            Self::Multi(_) => OpCode::MultiRead,
            Self::Keeper(read) => read.opcode(),
        }
    }

    fn encode<'e, 'o>(&self, out: &'e mut Encoder<'o>) -> &'e mut Encoder<'o> {
        match self {
            Self::Exists { path, watch }
            | Self::GetData { path, watch }
            | Self::GetChildren { path, watch }
            | Self::GetChildren2 { path, watch } => out.text(path).bool(*watch),
            Self::GetAcl { path } | Self::GetAllChildrenNumber { path } => out.text(path),
            Self::GetEphemerals { prefix } => out.text(prefix),
            Self::Keeper(read) => read.encode(out),
            Self::Multi(reads) => {
                for read in reads {
                    read.encode(out.multi_header(read.opcode().code(), -1));
                }
                out.multi_end()
            }
        }
    }
}

impl<'a> Write<'a> {
    const IN_MULTI: &'static [OpCode] = &[
        OpCode::Create,
        OpCode::Create2,
        OpCode::CreateContainer,
        OpCode::CreateTtl,
        OpCode::Delete,
        OpCode::SetData,
        OpCode::Check,
        OpCode::CheckNotExists,
        OpCode::CreateIfNotExists,
        OpCode::RemoveRecursive,
        OpCode::CheckStat,
        OpCode::TryRemove,
    ];

    // ZooKeeper takes a null path for a bad argument where it checks syntax first, and for a bad record elsewhere.
    fn decode(op: OpCode, input: &mut Decoder<'a>) -> Result<Self, Malformed> {
        Ok(match op {
            OpCode::Create | OpCode::Create2 | OpCode::CreateContainer | OpCode::CreateTtl => Self::Create(Create {
                path: input.text()?,
                data: input.buffer()?,
                acl: input.acl()?,
                flags: input.int()?,
                op: match op {
                    OpCode::Create => CreateOp::Create,
                    OpCode::Create2 => CreateOp::Create2,
                    OpCode::CreateContainer => CreateOp::Container,
                    _ => CreateOp::Ttl { ttl_ms: input.long()? },
                },
            }),
            OpCode::Delete => Self::Delete { path: input.text()?, version: input.int()? },
            OpCode::SetData => {
                Self::SetData { path: input.text_or_empty()?, data: input.buffer()?, version: input.int()? }
            }
            OpCode::SetAcl => Self::SetAcl { path: input.text_or_empty()?, acl: input.acl()?, version: input.int()? },
            OpCode::Check => Self::Check { path: input.text_or_empty()?, version: input.int()? },
            OpCode::Multi => Self::Multi(decode_multi(input, Self::IN_MULTI, Self::decode)?),
            _ => Self::Keeper(KeeperWrite::decode(op, input)?),
        })
    }

    pub fn opcode(&self) -> OpCode {
        match self {
            Self::Create(create) => match create.op {
                CreateOp::Create => OpCode::Create,
                CreateOp::Create2 => OpCode::Create2,
                CreateOp::Container => OpCode::CreateContainer,
                CreateOp::Ttl { .. } => OpCode::CreateTtl,
            },
            Self::Delete { .. } => OpCode::Delete,
            Self::SetData { .. } => OpCode::SetData,
            Self::SetAcl { .. } => OpCode::SetAcl,
            Self::Check { .. } => OpCode::Check,
            Self::Multi(_) => OpCode::Multi,
            Self::Keeper(write) => write.opcode(),
        }
    }

    fn encode<'e, 'o>(&self, out: &'e mut Encoder<'o>) -> &'e mut Encoder<'o> {
        match self {
            Self::Create(Create { op, path, data, acl, flags }) => {
                out.text(path).buffer(*data).acl(acl).int(*flags);
                match op {
                    CreateOp::Ttl { ttl_ms } => out.long(*ttl_ms),
                    _ => out,
                }
            }
            Self::Delete { path, version } | Self::Check { path, version } => out.text(path).int(*version),
            Self::SetData { path, data, version } => out.text(path).buffer(*data).int(*version),
            Self::SetAcl { path, acl, version } => out.text(path).acl(acl).int(*version),
            Self::Keeper(write) => write.encode(out),
            Self::Multi(writes) => {
                for write in writes {
                    write.encode(out.multi_header(write.opcode().code(), -1));
                }
                out.multi_end()
            }
        }
    }
}

impl<'a> Create<'a> {
    /// A create that is open to everyone and answered with a Stat. A TTL mode needs `op` set afterwards.
    pub fn new(path: impl Into<Cow<'a, str>>, data: &'a [u8], mode: CreateMode) -> Self {
        let op = if mode == CreateMode::Container { CreateOp::Container } else { CreateOp::Create2 };
        Self { op, path: path.into(), data: Some(data), acl: Acl::open(), flags: mode.code() }
    }
}
