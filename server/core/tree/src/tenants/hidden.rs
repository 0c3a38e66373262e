//! What is left out of the tree that a client sees if it is no tenant and no superuser: the roots, the ancestors that
//! exist only for them, and their quotas.
//!
//! It follows from the nodes and the tenants, so it is never stored. It is worked out when first needed and then kept,
//! or each entry of a multi could cost as much as there are tenants.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, OnceLock};

use quorate_wire::{Acl, Perms, Response, Stat, path};

use crate::identities::Identities;
use crate::quota::{LIMITS, QUOTA_PATH, STATS};
use crate::store::{NodeId, ROOT};
use crate::tree::{NodeView, Tree};
use crate::txn::{Change, Kind, Op};
use crate::work;

pub(crate) type Names = Arc<BTreeSet<String>>;

#[derive(Default)]
pub(crate) struct Hidden {
    /// The placeholders that have nothing below them but roots and other placeholders.
    ancestors: OnceLock<BTreeSet<NodeId>>,
    /// The hidden children of each visible node that has any.
    children: OnceLock<BTreeMap<NodeId, Names>>,
}

/// Whether a node is as declaring a tenant makes the missing ancestors of its root.
pub(crate) fn is_placeholder(kind: Kind, acl: &[Acl], data_length: usize) -> bool {
    kind == Kind::Persistent && data_length == 0 && is_read_only(acl)
}

fn is_read_only(acl: &[Acl]) -> bool {
    matches!(acl, [entry] if entry.perms == Perms::READ && entry.scheme == "world")
}

/// The Stat as if that many of the node's children had never been created.
fn without_children(stat: Stat, hidden: usize) -> Stat {
    let hidden = hidden as i32;
    Stat { num_children: stat.num_children - hidden, cversion: stat.cversion.wrapping_sub(hidden), ..stat }
}

impl Tree {
    /// Looks at a node as the caller would see it, with no check of permission.
    pub fn node_for(&self, caller: &Identities, path: &str) -> Option<NodeView<'_>> {
        Some(NodeView { stat: self.stat_for(caller, self.store.find(path)?), ..self.node(path)? })
    }

    /// Takes hidden children out of the reply to a change that has just been applied.
    pub fn hide_in_reply(&self, caller: &Identities, change: &Change<'_>, reply: &mut Response<'_>) {
        let hide = |op: &Op<'_>, reply: &mut Response<'_>| {
            if let (Op::SetData { path, .. } | Op::SetAcl { path, .. }, Response::Stat(stat)) = (op, reply)
                && stat.num_children > 0
            {
                *stat = self.without_hidden(caller, path, *stat);
            }
        };
        match (change, reply) {
            (Change::Op(op), reply) => hide(op, reply),
            (Change::Multi(ops), Response::Multi(replies)) => ops.iter().zip(replies).for_each(|(op, it)| hide(op, it)),
            _ => {}
        }
    }

    /// Takes hidden children out of a Stat of the node at `path`.
    pub(crate) fn without_hidden(&self, caller: &Identities, path: &str, stat: Stat) -> Stat {
        let hidden = self.store.find(path).and_then(|id| self.hidden_children(caller, id));
        hidden.map_or(stat, |hidden| without_children(stat, hidden.len()))
    }

    #[inline]
    pub(crate) fn stat_for(&self, caller: &Identities, id: NodeId) -> Stat {
        let stat = self.store.node(id).stat();
        self.hidden_children(caller, id).map_or(stat, |hidden| without_children(stat, hidden.len()))
    }

    /// For a node that the caller may read. No such node of a tenant's has any.
    #[inline]
    pub(crate) fn hidden_children(&self, caller: &Identities, id: NodeId) -> Option<&Names> {
        if !self.has_tenants() {
            return None;
        }
        self.all_hidden_children().get(&id).filter(|_| !caller.is_super(&self.access))
    }

    /// How many of the nodes below `path`, which the caller may read, it must not count.
    pub(crate) fn hidden_below(&self, caller: &Identities, path: &str) -> u64 {
        if !self.has_tenants() || caller.is_super(&self.access) {
            return 0;
        }
        let store = &self.store;
        let parents = self.all_hidden_children().iter().filter(|(id, _)| path::is_within(&store.path(**id), path));
        let tops = parents.flat_map(|(parent, names)| names.iter().filter_map(|name| store.child(*parent, name)));
        tops.map(|id| 1 + u64::from(store.node(id).descendants())).sum()
    }

    /// Whether `path` is an ancestor that exists only for roots, or lies below one. Absent paths there count too, or
    /// the choice of error would confirm a guess at a root.
    pub(super) fn is_within_hidden_ancestor(&self, path: &str) -> bool {
        let hidden = self.hidden.ancestors.get_or_init(|| self.find_hidden_ancestors());
        // This is asked for each watcher of an event, and the rest of a long path can name no ancestor of a root.
        let path = &path[..path.ceil_char_boundary(self.tenants().longest_root_bytes + 1)];
        let mut nodes = path.split('/').skip(1).scan(ROOT, |id, name| {
            *id = self.store.child(*id, name)?;
            Some(*id)
        });
        !hidden.is_empty() && nodes.any(|id| hidden.contains(&id))
    }

    /// The node at `path` has been created or deleted. Only a superuser may be able to clear what is kept here at will.
    #[inline]
    pub(crate) fn invalidate_hidden_for_child(&mut self, path: &str) {
        if !self.has_tenants() {
            return;
        }
        if self.tenants().below(path).next().is_some() || path::parent(path).is_some_and(|it| self.may_be_hidden(it)) {
            self.hidden = Hidden::default();
        } else if path::is_within(path, QUOTA_PATH) && !self.is_visible_to_all(path) {
            self.hidden.children.take();
        }
    }

    /// The node at `path` has new data or a new ACL.
    #[inline]
    pub(crate) fn invalidate_hidden_for_content(&mut self, path: &str) {
        if self.has_tenants() && self.may_be_hidden(path) {
            self.hidden = Hidden::default();
        }
    }

    /// Whether its data and its children decide if it is a hidden ancestor.
    fn may_be_hidden(&self, path: &str) -> bool {
        path != path::ROOT
            && self.tenants().below(path).next().is_some_and(|tenant| *tenant.root != *path)
            && self.store.find(path).is_some_and(|id| is_read_only(self.store.acl(id)))
    }

    /// The roots and all their ancestors, each after its parent.
    fn paths_to_roots(&self) -> BTreeSet<&str> {
        work::counted(self.tenants().iter().flat_map(|tenant| path::ancestors(&tenant.root))).collect()
    }

    fn find_hidden_ancestors(&self) -> BTreeSet<NodeId> {
        let (mut ancestors, mut hidden_children) = (BTreeSet::new(), BTreeMap::<NodeId, u32>::new());
        for path in self.paths_to_roots().into_iter().rev() {
            let Some(id) = self.store.find(path).filter(|id| *id != ROOT) else { continue };
            let node = self.store.node(id);
            if self.tenants().at(path).is_none() {
                let has_public_child = node.children() > hidden_children.get(&id).copied().unwrap_or(0);
                if has_public_child || !is_placeholder(node.kind(), self.store.acl(id), node.data_length()) {
                    continue;
                }
                ancestors.insert(id);
            }
            *hidden_children.entry(node.slot.parent).or_default() += 1;
        }
        ancestors
    }

    fn all_hidden_children(&self) -> &BTreeMap<NodeId, Names> {
        self.hidden.children.get_or_init(|| {
            let with_quota = |path: &str| {
                let mirror = format!("{QUOTA_PATH}{}", path.trim_end_matches('/'));
                [path.to_owned(), path::join(&mirror, LIMITS), path::join(&mirror, STATS), mirror]
            };
            let mut by_parent = BTreeMap::<NodeId, Names>::new();
            for path in self.paths_to_roots().into_iter().flat_map(with_quota) {
                if let Some((id, (parent, name))) = self.store.find(&path).zip(path::split(&path))
                    && !self.is_visible_to_all(&path)
                    && self.is_visible_to_all(parent)
                {
                    Arc::make_mut(by_parent.entry(self.store[id].parent).or_default()).insert(name.to_owned());
                }
            }
            by_parent
        })
    }
}
