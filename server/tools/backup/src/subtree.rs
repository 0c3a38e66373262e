//! What it would take to bring one subtree of a live tree back to how a backup has it.

use std::collections::HashSet;

use quorate_tree::{Kind, NodeView, Tree};
use quorate_wire::path::is_within;
use quorate_wire::{Acl, path};

use crate::{Error, Restored, Result};

/// What to do with nodes that were created or changed after the point restored to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Newer {
    Keep,
    /// Overwrite the changed and delete the created. Ephemeral nodes, and so their parents, still stay.
    Revert,
}

/// To be taken in order. The versions are those seen, so a step fails rather than undo a later change.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Step {
    Create { path: String, data: Option<Vec<u8>>, acl: Vec<Acl>, kind: Kind },
    SetData { path: String, data: Option<Vec<u8>>, version: i32 },
    SetAcl { path: String, acl: Vec<Acl>, aversion: i32 },
    Delete { path: String, version: i32 },
}

/// A node that differs from the backup and stays as it is.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Kept {
    Changed(String),
    Created(String),
    /// It is ephemeral, or has an ephemeral node below it.
    InUse(String),
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Difference {
    pub steps: Vec<Step>,
    pub kept: Vec<Kept>,
    pub unchanged: usize,
}

/// The ancestors of `top`, then `top` and all below it, parents first. The server's own nodes are left out.
fn paths(tree: &Tree, top: &str) -> Vec<String> {
    let (mut found, mut path, mut ends) = (Vec::new(), String::new(), vec![0]);
    for node in tree.snapshot().nodes().skip(1) {
        ends.truncate(node.depth as usize);
        path.truncate(ends[node.depth as usize - 1]);
        path.extend(["/", node.name]);
        ends.push(path.len());
        if (is_within(&path, top) || is_within(top, &path)) && !is_within(&path, "/zookeeper") {
            found.push(path.clone());
        }
    }
    found
}

fn is_ephemeral(node: &NodeView<'_>) -> bool {
    matches!(node.kind, Kind::Ephemeral(_))
}

pub fn difference(restored: &Restored, live: &Tree, top: &str, newer: Newer) -> Result<Difference> {
    let backup = &restored.tree;
    backup.node(top).ok_or_else(|| Error::NoNode(top.to_owned()))?;
    let mut difference = Difference::default();
    let mut blocked: Option<String> = None;
    for path in paths(backup, top) {
        let old = backup.node(&path).expect("just listed");
        if is_ephemeral(&old) || blocked.as_ref().is_some_and(|blocked| is_within(&path, blocked)) {
            continue;
        }
        let data = old.data.map(<[u8]>::to_vec);
        let Some(now) = live.node(&path) else {
            difference.steps.push(Step::Create { path, data, acl: old.acl.to_vec(), kind: old.kind });
            continue;
        };
        if is_ephemeral(&now) {
            difference.kept.push(Kept::InUse(path.clone()));
            blocked = Some(path);
        } else if !is_within(&path, top) {
            // An ancestor need only exist.
        } else if (now.data, now.acl) == (old.data, old.acl) {
            difference.unchanged += 1;
        } else if newer == Newer::Keep {
            difference.kept.push(Kept::Changed(path));
        } else {
            if now.data != old.data {
                difference.steps.push(Step::SetData { path: path.clone(), data, version: now.stat.version });
            }
            if now.acl != old.acl {
                difference.steps.push(Step::SetAcl { path, acl: old.acl.to_vec(), aversion: now.stat.aversion });
            }
        }
    }

    // Children first, so that each node knows whether anything below it stays.
    let mut needed: HashSet<String> = HashSet::new();
    for path in paths(live, top).into_iter().rev().filter(|path| is_within(path, top) && backup.node(path).is_none()) {
        let now = live.node(&path).expect("just listed");
        if newer == Newer::Keep {
            difference.kept.push(Kept::Created(path));
        } else if is_ephemeral(&now) || needed.contains(&path) {
            needed.extend(path::parent(&path).map(str::to_owned));
            difference.kept.push(Kept::InUse(path));
        } else {
            difference.steps.push(Step::Delete { path, version: now.stat.version });
        }
    }
    Ok(difference)
}
