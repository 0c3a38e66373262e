/// What ends a connection.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    #[error("the client sent TLS alert {0}")]
    Alert(u8),
    #[error("a TLS record does not decrypt")]
    BadRecord,
    #[error("a TLS record is longer than the protocol allows")]
    RecordOverflow,
    #[error("a TLS message is of a kind that may not come now")]
    UnexpectedMessage,
    #[error("a TLS message has the wrong form")]
    Malformed,
    #[error("a TLS key update makes an unknown request")]
    IllegalParameter,
    #[error("too many TLS records in a row carry no data")]
    Flood,
    #[error("the client asked again to renegotiate TLS")]
    Renegotiation,
    #[error("the TLS key has protected as many records as is safe; TLS 1.3 would have replaced it")]
    KeyExhausted,
    #[error("the TLS connection is closed for writing")]
    Closed,
}

impl Error {
    /// What to tell the client (RFC 8446, section 6).
    pub(crate) fn alert(self) -> Option<u8> {
        match self {
            Self::Alert(_) | Self::Closed => None,
            Self::KeyExhausted => Some(crate::CLOSE_NOTIFY),
            Self::UnexpectedMessage | Self::Flood | Self::Renegotiation => Some(10),
            Self::BadRecord => Some(20),
            Self::RecordOverflow => Some(22),
            Self::IllegalParameter => Some(47),
            Self::Malformed => Some(50),
        }
    }
}

/// Why keys or a suspended state cannot be used.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum StateError {
    #[error("the TLS state has version {0}, and this release reads only version {known}", known = crate::state::VERSION)]
    Version(u16),
    #[error("the TLS connection uses cipher suite {0:#06x}, which this release lacks")]
    Suite(u16),
    #[error("the TLS state is damaged in its {0}")]
    Damaged(&'static str),
}
