//! Finds the ephemeral nodes that a viewer may know of, without holding the tree's lock for the search.

use quorate_member::{Shared, Visibility};
use quorate_tree::{Kind, NodeRecord, Snapshot};
use quorate_wire::SessionId;

use crate::copy_limit::CopyLimit;
use crate::failure::Failure;
use crate::text::{MAX_PATH_BYTES, clip};
use crate::viewer::Viewer;

pub struct Ephemeral<'a> {
    pub node: NodeRecord<'a>,
    pub session: SessionId,
    /// Otherwise only its name may be shown.
    pub readable: bool,
}

/// Visits, with its path, each that is `wanted` and that the viewer could find. Siblings come in order of creation.
pub fn visit<'a>(
    snapshot: &'a Snapshot,
    mut limit: CopyLimit<'_>,
    shared: &Shared,
    viewer: &Viewer,
    wanted: impl Fn(&str) -> bool,
    mut visit: impl FnMut(&str, Ephemeral<'a>),
) -> Result<(), Failure> {
    let is_super = viewer.is_super(shared);
    // The path of the latest node, and where that of each of its ancestors ends.
    let (mut path, mut ends) = (String::new(), vec![0]);
    for node in snapshot.nodes().skip(1).take_while(|_| limit.allows_step()) {
        ends.truncate(node.depth as usize);
        path.truncate(ends[ends.len() - 1]);
        path.extend(["/", node.name]);
        ends.push(path.len());

        let Kind::Ephemeral(session) = node.kind else { continue };
        if path.len() > MAX_PATH_BYTES || !wanted(&path) {
            continue;
        }
        let readable = is_super
            || match shared.visibility(&viewer.principal, &path, Some(node.acl)) {
                Visibility::Hidden => continue,
                visibility => visibility == Visibility::Readable,
            };
        visit(&path, Ephemeral { node, session, readable });
    }
    limit.finish()
}

/// The paths of those of one session that the viewer could find and read, oldest first.
pub fn readable(shared: &Shared, viewer: &Viewer, session: SessionId) -> impl Iterator<Item = String> {
    let is_super = viewer.is_super(shared);
    let may_read = move |path: &str| shared.visibility(&viewer.principal, path, None) == Visibility::Readable;
    shared.ephemerals(session).filter(move |path| is_super || may_read(path)).map(|path| clip(&path, MAX_PATH_BYTES))
}
