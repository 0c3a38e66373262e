//! A node as ZooKeeper stores it.

use std::rc::Rc;

use quorate_tree::History;
use quorate_wire::Acl;

pub(crate) struct Node {
    pub data: Option<Vec<u8>>,
    /// A snapshot taken during writes may cite an ACL that is not in its table. The log then supplies it.
    pub acl: Option<Rc<[Acl]>>,
    pub history: History,
    /// The stored ephemeralOwner: zero, a session, or the mark of a container or a TTL.
    pub owner: i64,
}
