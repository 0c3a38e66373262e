//! ClickHouse Keeper's extensions to the protocol: opcodes 500 to 507, and the flags that advertise them.

use std::borrow::Cow;

use crate::codec::{Decoder, Encoder, Malformed, numbered};
use crate::opcode::OpCode;
use crate::records::Stat;
use crate::request::{Create, CreateOp};

pub const FEATURE_FLAGS_PATH: &str = "/keeper/feature_flags";
pub const API_VERSION_PATH: &str = "/keeper/api_version";
pub const AVAILABILITY_ZONE_PATH: &str = "/keeper/availability_zone";

numbered! {
    /// Each number is a position in the bitmap at [`FEATURE_FLAGS_PATH`].
    FeatureFlag {
        FilteredList = 0,
        MultiRead = 1,
        CheckNotExists = 2,
        CreateIfNotExists = 3,
        RemoveRecursive = 4,
        MultiWatches = 5,
        CheckStat = 6,
        PersistentWatches = 7,
        CreateWithStats = 8,
        TryRemove = 9,
        ListWithStatAndData = 10,
    }
}

impl FeatureFlag {
    /// As in Keeper's configuration.
    pub fn name(self) -> &'static str {
        match self {
            Self::FilteredList => "filtered_list",
            Self::MultiRead => "multi_read",
            Self::CheckNotExists => "check_not_exists",
            Self::CreateIfNotExists => "create_if_not_exists",
            Self::RemoveRecursive => "remove_recursive",
            Self::MultiWatches => "multi_watches",
            Self::CheckStat => "check_stat",
            Self::PersistentWatches => "persistent_watches",
            Self::CreateWithStats => "create_with_stats",
            Self::TryRemove => "try_remove",
            Self::ListWithStatAndData => "list_with_stat_and_data",
        }
    }

    /// Longer than the flags need, since ClickHouse may read one byte past the end for a flag that is newer.
    pub fn bitmap(flags: impl IntoIterator<Item = Self>) -> [u8; 4] {
        flags.into_iter().fold(0u32, |bits, flag| bits | 1 << (31 - flag.code())).to_be_bytes()
    }
}

numbered! {
    ChildFilter {
        All = 0,
        /// Containers and TTL nodes too.
        Persistent = 1,
        Ephemeral = 2,
    }
}

/// What a listing gives of each child, beside its name.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct ChildDetails {
    pub stat: bool,
    pub data: bool,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum KeeperRead<'a> {
    /// With `details` it is opcode 506, and is answered with a [`DetailedChildren`].
    FilteredList { path: Cow<'a, str>, watch: bool, filter: ChildFilter, details: Option<ChildDetails> },
    /// The full paths of the first `limit` nodes below `path`, breadth first.
    ListRecursive { path: Cow<'a, str>, limit: u32 },
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum KeeperWrite<'a> {
    /// Fails if the node exists with this version.
    CheckNotExists { path: Cow<'a, str>, version: i32 },
    /// Its `op` is [`CreateOp::Create`].
    CreateIfNotExists(Create<'a>),
    /// `limit` counts the node itself.
    RemoveRecursive { path: Cow<'a, str>, limit: u32 },
    /// Also compares each field of `stat` that is not -1.
    CheckStat { path: Cow<'a, str>, version: i32, stat: Stat },
    /// Succeeds with no change if the node is missing, has another version, or has children.
    TryRemove { path: Cow<'a, str>, version: i32 },
}

/// `stats` and `data` run parallel to `names`, or are empty if they were not asked for.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct DetailedChildren<'a> {
    pub names: Vec<&'a str>,
    /// The parent's.
    pub stat: Stat,
    pub stats: Vec<Stat>,
    pub data: Vec<Option<&'a [u8]>>,
}

impl<'a> KeeperRead<'a> {
    pub(crate) fn decode(op: OpCode, input: &mut Decoder<'a>) -> Result<Self, Malformed> {
        let path = input.text()?;
        if op == OpCode::ListRecursive {
            return Ok(Self::ListRecursive { path, limit: input.int()?.cast_unsigned() });
        }
        let (watch, filter) = (input.bool()?, ChildFilter::from_code(input.byte()?.into()).ok_or(Malformed)?);
        let details = match op {
            OpCode::FilteredListWithStatsAndData => Some(ChildDetails { stat: input.bool()?, data: input.bool()? }),
            _ => None,
        };
        Ok(Self::FilteredList { path, watch, filter, details })
    }

    pub fn opcode(&self) -> OpCode {
        match self {
            Self::FilteredList { details: None, .. } => OpCode::FilteredList,
            Self::FilteredList { .. } => OpCode::FilteredListWithStatsAndData,
            Self::ListRecursive { .. } => OpCode::ListRecursive,
        }
    }

    pub(crate) fn encode<'e, 'o>(&self, out: &'e mut Encoder<'o>) -> &'e mut Encoder<'o> {
        match self {
            Self::FilteredList { path, watch, filter, details } => {
                out.text(path).bool(*watch).byte(*filter as u8);
                match details {
                    Some(details) => out.bool(details.stat).bool(details.data),
                    None => out,
                }
            }
            Self::ListRecursive { path, limit } => out.text(path).int(limit.cast_signed()),
        }
    }
}

impl<'a> KeeperWrite<'a> {
    pub(crate) fn decode(op: OpCode, input: &mut Decoder<'a>) -> Result<Self, Malformed> {
        let path = input.text()?;
        Ok(match op {
            OpCode::CheckNotExists => Self::CheckNotExists { path, version: input.int()? },
            OpCode::CreateIfNotExists => Self::CreateIfNotExists(Create {
                op: CreateOp::Create,
                path,
                data: input.buffer()?,
                acl: input.acl()?,
                flags: input.int()?,
            }),
            OpCode::RemoveRecursive => Self::RemoveRecursive { path, limit: input.int()?.cast_unsigned() },
            OpCode::CheckStat => Self::CheckStat { path, version: input.int()?, stat: input.stat()? },
            OpCode::TryRemove => Self::TryRemove { path, version: input.int()? },
            _ => return Err(Malformed),
        })
    }

    pub fn opcode(&self) -> OpCode {
        match self {
            Self::CheckNotExists { .. } => OpCode::CheckNotExists,
            Self::CreateIfNotExists(_) => OpCode::CreateIfNotExists,
            Self::RemoveRecursive { .. } => OpCode::RemoveRecursive,
            Self::CheckStat { .. } => OpCode::CheckStat,
            Self::TryRemove { .. } => OpCode::TryRemove,
        }
    }

    pub fn path(&self) -> &Cow<'a, str> {
        match self {
            Self::CheckNotExists { path, .. }
            | Self::CreateIfNotExists(Create { path, .. })
            | Self::RemoveRecursive { path, .. }
            | Self::CheckStat { path, .. }
            | Self::TryRemove { path, .. } => path,
        }
    }

    pub(crate) fn encode<'e, 'o>(&self, out: &'e mut Encoder<'o>) -> &'e mut Encoder<'o> {
        out.text(self.path());
        match self {
            Self::CheckNotExists { version, .. } | Self::TryRemove { version, .. } => out.int(*version),
            Self::CreateIfNotExists(Create { data, acl, flags, .. }) => out.buffer(*data).acl(acl).int(*flags),
            Self::RemoveRecursive { limit, .. } => out.int(limit.cast_signed()),
            Self::CheckStat { version, stat, .. } => out.int(*version).stat(stat),
        }
    }
}

impl<'a> DetailedChildren<'a> {
    pub(crate) fn decode(input: &mut Decoder<'a>) -> Result<Self, Malformed> {
        Ok(Self {
            names: input.vector(Decoder::str)?,
            stat: input.stat()?,
            stats: input.vector(Decoder::stat)?,
            data: input.vector(Decoder::buffer)?,
        })
    }

    pub(crate) fn encode<'e, 'o>(&self, out: &'e mut Encoder<'o>) -> &'e mut Encoder<'o> {
        out.texts(&self.names).stat(&self.stat).vector(&self.stats, |out, stat| out.stat(stat));
        out.vector(&self.data, |out, data| out.buffer(*data))
    }
}
