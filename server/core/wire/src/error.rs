use std::fmt;

use serde::{Deserialize, Serialize};

use crate::codec::{Malformed, numbered};

numbered! {
    /// Every code that a ZooKeeper client can map. It is stored by number, so the order of variants is free.
    #[derive(Serialize, Deserialize)]
    #[serde(into = "i32", try_from = "i32")]
    ErrorCode {
        SystemError = -1,
        RuntimeInconsistency = -2,
        DataInconsistency = -3,
        ConnectionLoss = -4,
        MarshallingError = -5,
        Unimplemented = -6,
        OperationTimeout = -7,
        BadArguments = -8,
        UnknownSession = -12,
        NewConfigNoQuorum = -13,
        ReconfigInProgress = -14,
        ApiError = -100,
        NoNode = -101,
        NoAuth = -102,
        BadVersion = -103,
        NoChildrenForEphemerals = -108,
        NodeExists = -110,
        NotEmpty = -111,
        SessionExpired = -112,
        InvalidCallback = -113,
        InvalidAcl = -114,
        AuthFailed = -115,
        SessionMoved = -118,
        NotReadOnly = -119,
        EphemeralOnLocalSession = -120,
        NoWatcher = -121,
        RequestTimeout = -122,
        ReconfigDisabled = -123,
        SessionClosedRequireAuth = -124,
        QuotaExceeded = -125,
        ThrottledOp = -127,
    }
}

impl ErrorCode {
    /// Reads an error field, in which zero means success.
    pub(crate) fn from_field(field: i32) -> Result<Option<Self>, Malformed> {
        (field != 0).then(|| Self::try_from(field)).transpose()
    }

    pub(crate) fn to_field(error: Option<Self>) -> i32 {
        error.map_or(0, Self::code)
    }
}

impl From<ErrorCode> for i32 {
    fn from(error: ErrorCode) -> Self {
        error.code()
    }
}

impl TryFrom<i32> for ErrorCode {
    type Error = Malformed;

    fn try_from(code: i32) -> Result<Self, Malformed> {
        Self::from_code(code).ok_or(Malformed)
    }
}

impl fmt::Display for ErrorCode {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{self:?} ({})", self.code())
    }
}

impl std::error::Error for ErrorCode {}
