//! What a server answers.

use crate::codec::{Decoder, Encoder, Malformed, frame};
use crate::error::ErrorCode;
use crate::keeper::DetailedChildren;
use crate::opcode::OpCode;
use crate::records::{Acl, Stat};

/// Stands in place of an opcode in a multi's entry that holds an error.
const FAILED_ENTRY: i32 = -1;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ReplyHeader {
    pub xid: i32,
    pub zxid: i64,
    pub error: Option<ErrorCode>,
}

impl ReplyHeader {
    /// Returns the header and the body that follows it.
    pub fn decode(frame: &[u8]) -> Result<(Self, &[u8]), Malformed> {
        let mut input = Decoder(frame);
        Ok((Self { xid: input.int()?, zxid: input.long()?, error: ErrorCode::from_field(input.int()?)? }, input.0))
    }
}

/// One identity in the answer to whoAmI.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct ClientInfo {
    pub scheme: String,
    pub user: String,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Response<'a> {
    /// Answers ping, auth, closeSession, setWatches, checkWatches and removeWatches.
    Empty,
    /// Only the oldest create opcode goes without a Stat.
    Created {
        path: &'a str,
        stat: Option<Stat>,
    },
    Deleted,
    Checked,
    /// Answers exists, setData and setACL.
    Stat(Stat),
    /// Answers getData and reconfig.
    Data {
        data: Option<&'a [u8]>,
        stat: Stat,
    },
    /// The Stat is for getChildren2.
    Children {
        names: Vec<&'a str>,
        stat: Option<Stat>,
    },
    Acl {
        acl: Vec<Acl>,
        stat: Stat,
    },
    Count(i32),
    Ephemerals(Vec<String>),
    Synced {
        path: Option<&'a str>,
    },
    WatchAdded,
    WhoAmI(Vec<ClientInfo>),
    Sasl {
        token: Option<&'a [u8]>,
    },
    /// Answers multi and multiRead. A failed multi is still a successful reply, whose entries are all `Failed`.
    Multi(Vec<Response<'a>>),
    /// An entry of `Multi`. `None` marks an operation that would have worked, had a later one not failed.
    Failed(Option<ErrorCode>),
    DetailedChildren(Box<DetailedChildren<'a>>),
    /// Answers a recursive listing.
    Descendants(Vec<String>),
    /// Keeper's answer to multiRead, in which a failed entry keeps its opcode and has no body. It decodes as `Multi`.
    KeeperMulti(Vec<(OpCode, Response<'a>)>),
}

pub fn encode_reply(xid: i32, zxid: i64, result: &Result<Response<'_>, ErrorCode>, out: &mut Vec<u8>) {
    frame(out, |out| {
        out.int(xid).long(zxid);
        match result {
            Ok(response) => response.encode(out.int(0)),
            Err(error) => out.int(error.code()),
        };
    });
}

/// The one error that has a body: clients read a token from every SASL reply.
pub fn encode_sasl_refusal(xid: i32, error: ErrorCode, out: &mut Vec<u8>) {
    frame(out, |out| {
        out.int(xid).long(0).int(error.code()).buffer(None);
    });
}

impl<'a> Response<'a> {
    /// The answer to a multi of `count` operations in which the one at `index` failed.
    pub fn failed_multi(count: usize, index: usize, error: ErrorCode) -> Self {
        let entry = |at: usize| match at.cmp(&index) {
            std::cmp::Ordering::Less => Self::Failed(None),
            std::cmp::Ordering::Equal => Self::Failed(Some(error)),
            std::cmp::Ordering::Greater => Self::Failed(Some(ErrorCode::RuntimeInconsistency)),
        };
        Self::Multi((0..count).map(entry).collect())
    }

    /// Reads the body of a reply that has no error, to a request of kind `op`. Surplus bytes are refused.
    pub fn decode(op: OpCode, body: &'a [u8]) -> Result<Self, Malformed> {
        let mut input = Decoder(body);
        let response = Self::decode_body(op, &mut input)?;
        if input.0.is_empty() { Ok(response) } else { Err(Malformed) }
    }

    fn decode_body(op: OpCode, input: &mut Decoder<'a>) -> Result<Self, Malformed> {
        Ok(match op {
            OpCode::Ping
            | OpCode::Auth
            | OpCode::CloseSession
            | OpCode::SetWatches
            | OpCode::SetWatches2
            | OpCode::CheckWatches
            | OpCode::RemoveWatches => Self::Empty,
            OpCode::Create | OpCode::CreateIfNotExists => Self::Created { path: input.str()?, stat: None },
            OpCode::Create2 | OpCode::CreateContainer | OpCode::CreateTtl => {
                Self::Created { path: input.str()?, stat: Some(input.stat()?) }
            }
            OpCode::Delete | OpCode::RemoveRecursive | OpCode::TryRemove => Self::Deleted,
            OpCode::Check | OpCode::CheckNotExists | OpCode::CheckStat => Self::Checked,
            OpCode::Exists | OpCode::SetData | OpCode::SetAcl => Self::Stat(input.stat()?),
            OpCode::GetData | OpCode::Reconfig => Self::Data { data: input.buffer()?, stat: input.stat()? },
            OpCode::GetChildren => Self::Children { names: input.vector(Decoder::str)?, stat: None },
            OpCode::GetChildren2 | OpCode::FilteredList => {
                Self::Children { names: input.vector(Decoder::str)?, stat: Some(input.stat()?) }
            }
            OpCode::FilteredListWithStatsAndData => Self::DetailedChildren(DetailedChildren::decode(input)?.into()),
            OpCode::ListRecursive => Self::Descendants(input.vector(|input| input.str().map(str::to_owned))?),
            OpCode::GetAcl => Self::Acl { acl: input.acl()?, stat: input.stat()? },
            OpCode::GetAllChildrenNumber => Self::Count(input.int()?),
            OpCode::GetEphemerals => Self::Ephemerals(input.vector(|input| input.str().map(str::to_owned))?),
            OpCode::Sync => Self::Synced { path: input.buffer()?.map(str::from_utf8).transpose().or(Err(Malformed))? },
            OpCode::AddWatch => input.int().map(|_| Self::WatchAdded)?,
            OpCode::WhoAmI => Self::WhoAmI(input.vector(|input| {
                Ok(ClientInfo { scheme: input.str()?.to_owned(), user: input.text_or_empty()?.into_owned() })
            })?),
            OpCode::Sasl => Self::Sasl { token: input.buffer()? },
            OpCode::Multi | OpCode::MultiRead => {
                let mut entries = Vec::new();
                while let Some((code, error)) = input.multi_header_with_error()? {
                    entries.push(match OpCode::from_code(code) {
                        None if code == FAILED_ENTRY => Self::Failed(ErrorCode::from_field(input.int()?)?),
                        None | Some(OpCode::Multi | OpCode::MultiRead) => return Err(Malformed),
                        Some(_) if error != 0 => Self::Failed(ErrorCode::from_field(error)?),
                        Some(op) => Self::decode_body(op, input)?,
                    });
                }
                Self::Multi(entries)
            }
        })
    }

    fn encode<'e, 'o>(&self, out: &'e mut Encoder<'o>) -> &'e mut Encoder<'o> {
        fn maybe_stat<'e, 'o>(out: &'e mut Encoder<'o>, stat: &Option<Stat>) -> &'e mut Encoder<'o> {
            match stat {
                Some(stat) => out.stat(stat),
                None => out,
            }
        }
        match self {
            Self::Empty | Self::Deleted | Self::Checked => out,
            Self::Created { path, stat } => maybe_stat(out.text(path), stat),
            Self::Stat(stat) => out.stat(stat),
            Self::Data { data, stat } => out.buffer(*data).stat(stat),
            Self::Children { names, stat } => maybe_stat(out.texts(names), stat),
            Self::Acl { acl, stat } => out.acl(acl).stat(stat),
            Self::Count(count) => out.int(*count),
            Self::Ephemerals(paths) | Self::Descendants(paths) => out.texts(paths),
            Self::DetailedChildren(children) => children.encode(out),
            Self::Synced { path } => out.nullable_text(*path),
            Self::WatchAdded => out.int(0),
            Self::WhoAmI(identities) => out.vector(identities, |out, info| out.text(&info.scheme).text(&info.user)),
            Self::Sasl { token } => out.buffer(*token),
            Self::Multi(entries) => {
                for entry in entries {
                    let (op, error) = entry.multi_header();
                    entry.encode(out.multi_header(op, error));
                }
                out.multi_end()
            }
            Self::KeeperMulti(entries) => {
                for (op, entry) in entries {
                    match entry {
                        Self::Failed(error) => out.multi_header(op.code(), ErrorCode::to_field(*error)),
                        _ => entry.encode(out.multi_header(op.code(), 0)),
                    };
                }
                out.multi_end()
            }
            Self::Failed(error) => out.int(ErrorCode::to_field(*error)),
        }
    }

    fn multi_header(&self) -> (i32, i32) {
        let op = match self {
            Self::Created { stat: None, .. } => OpCode::Create,
            Self::Created { .. } => OpCode::Create2,
            Self::Deleted => OpCode::Delete,
            Self::Checked => OpCode::Check,
            Self::Stat(_) => OpCode::SetData,
            Self::Data { .. } => OpCode::GetData,
            Self::Children { stat: None, .. } => OpCode::GetChildren,
            Self::Children { .. } => OpCode::GetChildren2,
            Self::Acl { .. } => OpCode::GetAcl,
            Self::Count(_) => OpCode::GetAllChildrenNumber,
            Self::Ephemerals(_) => OpCode::GetEphemerals,
            Self::Synced { .. } => OpCode::Sync,
            Self::WatchAdded => OpCode::AddWatch,
            Self::WhoAmI(_) => OpCode::WhoAmI,
            Self::Sasl { .. } => OpCode::Sasl,
            Self::Empty => OpCode::Ping,
            Self::Multi(_) => OpCode::Multi,
            Self::DetailedChildren(_) => OpCode::FilteredListWithStatsAndData,
            Self::Descendants(_) => OpCode::ListRecursive,
            Self::KeeperMulti(_) => OpCode::MultiRead,
            Self::Failed(error) => return (FAILED_ENTRY, ErrorCode::to_field(*error)),
        };
        (op.code(), 0)
    }
}
