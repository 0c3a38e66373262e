//! Follows a live Apache ZooKeeper ensemble as an observer, and takes over from it. It does no I/O.
//!
//! The leader of a quorate ensemble owns one [`Bridge`]. That turns Apache's committed transactions into entries of our
//! own log, sends our clients' writes to Apache's leader, and carries out the cut-over. Nothing in it outlives the
//! leadership: what must is in the tree's [`BridgeState`](quorate_tree::BridgeState).
//!
//! A [`Link`] is one connection to Apache's leader, and can be used alone to read a snapshot.

mod bridge;
mod cut_over;
mod forwarding;
mod interface;
mod link;
pub mod packet;
mod sasl;
mod servers;
mod snapshot;
mod transaction;
mod upstream;
mod voters;

pub use bridge::Bridge;
pub use cut_over::{CutOver, CutOverError, Fence, Progress, Step};
pub use forwarding::Forward;
pub use interface::{Effect, Entry, Input, LinkId, Log, Login, Server, Settings, Status};
pub use link::{Event, Link, LinkError, OBSERVER_ID, Role, voters_in};
pub use servers::{Mode, Probe};
pub use transaction::Transaction;
