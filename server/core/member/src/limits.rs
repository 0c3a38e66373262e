//! The bounds on every queue between a client and the tree.

use std::ops::{AddAssign, SubAssign};

const KIB: usize = 1 << 10;
const MIB: usize = 1 << 20;

/// How long a connection may take to complete its handshake.
pub const HANDSHAKE_TIMEOUT_MS: u64 = 10_000;

/// The same, while connections have used up their share of memory.
pub const LOW_MEMORY_HANDSHAKE_TIMEOUT_MS: u64 = 1_000;

/// The longest handshake. Those of known clients are under 64 bytes.
pub const HANDSHAKE_BYTES: usize = 500;

/// The longest frame that is buffered for a client that has yet to authenticate, if it must.
pub const UNAUTHENTICATED_FRAME_BYTES: usize = 32 * KIB;

/// The default of [`crate::Settings::output_bytes`].
pub const OUTPUT_BYTES: usize = 256 * KIB;

/// The most that a driver reads from a socket at once.
pub const READ_BYTES: usize = 64 * KIB;

/// The most that is taken to lie between a member and a client. Linux grows a receive buffer to 6 MiB by default.
pub const BACKLOG_BYTES: u64 = 8 << 20;

/// The most that all outboxes' share of memory may be. Events cannot wait for a slow client, so a client whose outbox
/// reaches half of the share is closed.
pub const ALL_OUTBOXES_BYTES: usize = 128 * MIB;

/// Once all outboxes together have used up their share, the bound on each drops to this.
pub const LOW_MEMORY_OUTBOX_BYTES: usize = 256 * KIB;

/// A request or a reply of up to this size waits for memory only once its share is overrun twofold.
pub const SMALL_BYTES: usize = 8 * KIB;

/// One of up to this size never waits. [`CONNECTION_BYTES`] covers it.
pub const TINY_BYTES: usize = 512;

/// What an idle connection takes, with its task in the driver.
pub const CONNECTION_BYTES: usize = 6 * KIB;

/// What TLS adds to that, and what it may hold back while the socket is full.
pub const TLS_BYTES: usize = 20 * KIB;
pub const TLS_RECORDS_BYTES: usize = 64 * KIB;

/// What an outstanding request takes beside its frame.
pub const REQUEST_BYTES: usize = 64;

/// A value that more connections than this are sending is widely shared: closing one of them would not free it.
pub const FEW_READERS: usize = 4;

/// A reply shares a value of this size or more with the tree, instead of copying it.
pub const SHARED_VALUE_BYTES: usize = 32 * KIB;

/// The size of a list of this many children is not added up, but guessed from what a name usually takes.
pub const MANY_CHILDREN: usize = 256;
pub const NAME_BYTES: usize = 48;
/// The same for a name with its node's Stat and data.
pub const DETAILED_CHILD_BYTES: usize = 512;

/// The most that a multiRead, a recursive listing or a listing with data may answer, however much memory there is.
pub const MULTI_READ_BYTES: usize = 64 * MIB;

/// Towards a rate of requests, a recursive remove counts as a request of this size.
pub const REMOVAL_BYTES: usize = 16 * KIB;

/// While others wait for memory, a connection may take this long over one large request or reply.
pub const HOLD_MS: u64 = 5_000;

/// What a watch takes beside its path, if no other connection watches that.
pub const WATCH_BYTES: usize = 320;

/// An emptied buffer larger than this is freed, so that one large message is not paid for ever after.
pub const IDLE_BUFFER_BYTES: usize = 32 * KIB;

/// Requests that a connection answers in one hold of the tree's lock.
pub const READS_PER_LOCK: usize = 128;

/// Watches that are listed in one hold of their lock.
pub const WATCHES_PER_LOCK: usize = 2_048;

/// The work of one phase of the event loop, in bytes handled, before it lets heartbeats through.
pub const WORK_PER_ITERATION: usize = MIB;

/// The fixed cost of each item of that work, added to its bytes.
pub const WORK_PER_ITEM: usize = 512;
pub const WORK_PER_EVENT: usize = 32;

/// What one connection may have outstanding. Reads are few since their replies are of unknown size.
pub const CONNECTION_LOAD: Load = Load { requests: 1_000, reads: 32, bytes: 2 * MIB };

/// What a connection may have outstanding however busy the member is, so that a greedy one starves nobody.
pub const GUARANTEED_LOAD: Load = Load { requests: 16, reads: 16, bytes: 16 * KIB };

/// The most that all connections may have outstanding, beyond what each is guaranteed.
pub const MEMBER_LOAD_BYTES: usize = 16 * MIB;

/// The leader plans nothing more while its proposals in flight concern paths of this length in all.
pub const PENDING_PATH_BYTES: usize = 16 * MIB;

/// New sessions are refused while this many requests await the leader.
pub const FORWARDS: usize = 100_000;

/// Barriers that may be in flight at once.
pub const REPORTS: usize = 256;

/// With this many in flight, only a heartbeat starts another, so that `sync` cannot crowd out session activity.
pub const URGENT_REPORTS: usize = 16;

/// Requests that the member has taken and not yet answered.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Load {
    pub requests: usize,
    pub reads: usize,
    pub bytes: usize,
}

impl Load {
    pub fn is_empty(&self) -> bool {
        self.requests == 0
    }

    pub fn is_below(&self, limit: Self) -> bool {
        self.requests < limit.requests && self.reads < limit.reads && self.bytes < limit.bytes
    }
}

impl AddAssign for Load {
    fn add_assign(&mut self, other: Self) {
        self.requests += other.requests;
        self.reads += other.reads;
        self.bytes += other.bytes;
    }
}

impl SubAssign for Load {
    fn sub_assign(&mut self, other: Self) {
        self.requests -= other.requests;
        self.reads -= other.reads;
        self.bytes -= other.bytes;
    }
}
