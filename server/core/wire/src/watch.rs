//! Records that set, remove and fire watches.

use std::borrow::Cow;

use crate::codec::{Decoder, Malformed, frame, numbered};
use crate::opcode::xid;

const STATE_CONNECTED: i32 = 3;

numbered! {
    EventType {
        Created = 1,
        Deleted = 2,
        DataChanged = 3,
        ChildrenChanged = 4,
    }
}

numbered! {
    AddWatchMode {
        Persistent = 0,
        PersistentRecursive = 1,
    }
}

numbered! {
    /// Which watches a checkWatches or removeWatches means.
    WatcherType {
        Children = 1,
        Data = 2,
        Any = 3,
        Persistent = 4,
        PersistentRecursive = 5,
    }
}

/// The watches that a client restores after it reconnects.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct SetWatches<'a> {
    /// The last zxid that the client saw: one-shot watches fire at once for anything later.
    pub relative_zxid: i64,
    pub data: Vec<Cow<'a, str>>,
    pub exist: Vec<Cow<'a, str>>,
    pub child: Vec<Cow<'a, str>>,
    pub persistent: Vec<Cow<'a, str>>,
    pub recursive: Vec<Cow<'a, str>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Notification<'a> {
    pub event: EventType,
    pub path: &'a str,
}

impl<'a> Notification<'a> {
    /// The zxid of an event that fires when a watch is restored, since the zxid of the change itself is no longer
    /// known.
    pub const CATCH_UP_ZXID: i64 = -1;

    /// Reads what follows a reply header whose xid is [`xid::NOTIFICATION`].
    pub fn decode(body: &'a [u8]) -> Result<Self, Malformed> {
        let mut input = Decoder(body);
        let event = EventType::from_code(input.int()?).ok_or(Malformed)?;
        match input.int()? {
            STATE_CONNECTED => Ok(Self { event, path: input.str()? }),
            _ => Err(Malformed),
        }
    }

    pub fn encode(&self, zxid: i64, out: &mut Vec<u8>) {
        frame(out, |out| {
            out.int(xid::NOTIFICATION).long(zxid).int(0);
            out.int(self.event.code()).int(STATE_CONNECTED).text(self.path);
        });
    }
}
