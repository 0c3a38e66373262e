//! Where the parts of each node are kept: its slot, its contents, and its branch if it has one.

use std::ops::{Index, IndexMut};
use std::sync::Arc;

use super::NewNode;
use super::contents::{Contents, Moved, Place};
use super::node::{Branch, History, NO_BRANCH, Node, NodeId, Slot};
use super::slab::Slab;

pub(crate) struct Nodes {
    pub(super) slots: Slab<Slot>,
    pub(super) branches: Slab<Branch>,
    pub(super) contents: Contents,
}

impl Index<NodeId> for Nodes {
    type Output = Slot;

    #[inline(always)]
    fn index(&self, id: NodeId) -> &Slot {
        &self.slots[id]
    }
}

impl IndexMut<NodeId> for Nodes {
    #[inline]
    fn index_mut(&mut self, id: NodeId) -> &mut Slot {
        &mut self.slots[id]
    }
}

impl Nodes {
    pub(super) fn new() -> Self {
        Self { slots: Slab::new(), branches: Slab::new(), contents: Contents::new() }
    }

    /// The nodes as they are now. It copies one pointer for every 512 KiB.
    pub fn share(&self) -> Arc<Self> {
        Arc::new(Self { slots: self.slots.share(), branches: self.branches.share(), contents: self.contents.share() })
    }

    #[inline(always)]
    pub fn node(&self, id: NodeId) -> Node<'_> {
        Node::new(self, &self.slots[id])
    }

    /// In order of creation.
    #[inline]
    pub fn children(&self, id: NodeId) -> impl ExactSizeIterator<Item = (NodeId, Node<'_>)> {
        let (mut next, count) = self.node(id).ring();
        let mut slot_of = self.slots.cursor();
        (0..count).map(move |_| {
            let (id, slot) = (next, slot_of(next));
            next = slot.next;
            (id, Node::new(self, slot))
        })
    }

    /// In order of creation.
    #[inline]
    pub fn child_names(&self, id: NodeId) -> impl ExactSizeIterator<Item = &str> {
        self.children(id).map(|(_, child)| child.name())
    }

    pub(super) fn vacant_bytes(&self) -> usize {
        self.slots.vacant_bytes() + self.branches.vacant_bytes() + self.contents.vacant_bytes()
    }

    pub(super) fn copied_bytes(&self) -> u64 {
        self.slots.copied_bytes() + self.branches.copied_bytes() + self.contents.copied_bytes()
    }

    /// The node goes between two siblings, or else is its own. The parent must have a branch.
    pub(super) fn insert(&mut self, parent: NodeId, between: Option<(NodeId, NodeId)>, new: NewNode<'_>) -> NodeId {
        let NewNode { name, data, acl, kind, history } = new;
        let History { czxid, mzxid, pzxid, ctime, mtime, version, aversion, created } = history;
        let id = self.slots.next_id();
        let (previous, next) = between.unwrap_or((id, id));
        let place = self.contents.insert(id, kind, name.as_bytes(), data);
        let branch = NO_BRANCH;
        self.slots.insert(Slot { czxid, mzxid, ctime, mtime, version, acl, parent, next, previous, branch, place });
        if between.is_some() {
            self[previous].next = id;
            self[next].previous = id;
        }
        if (pzxid, aversion, created) != (czxid, 0, 0) {
            self.change_branch(id, |it| (it.pzxid, it.aversion, it.created) = (pzxid, aversion, created));
        }
        id
    }

    /// Takes it out of its siblings' ring too.
    pub(super) fn remove(&mut self, id: NodeId) {
        let Slot { previous, next, branch, place, .. } = self.slots.remove(id);
        if next != id {
            self[previous].next = next;
            self[next].previous = previous;
        }
        if branch != NO_BRANCH {
            self.branches.remove(branch);
        }
        let moved = self.contents.remove(place);
        self.follow(moved);
    }

    /// Returns the slot, for the caller to stamp.
    pub(super) fn set_data(&mut self, id: NodeId, data: Option<&[u8]>) -> &mut Slot {
        let (place, moved) = self.contents.set_data(id, self.slots[id].place, data);
        self.follow(moved);
        let slot = &mut self[id];
        slot.place = place;
        slot
    }

    /// A branch exists only while it says more than a leaf's would, so that equal trees have equal footprints.
    #[inline]
    pub(super) fn change_branch(&mut self, id: NodeId, change: impl FnOnce(&mut Branch)) {
        let Slot { branch: number, czxid, .. } = self[id];
        if number == NO_BRANCH {
            let mut branch = Branch::of_leaf(czxid, self.node(id).path_hash());
            change(&mut branch);
            if !branch.is_of_leaf(czxid) {
                self[id].branch = self.branches.insert(branch);
            }
        } else {
            let branch = &mut self.branches[number];
            change(branch);
            if branch.is_of_leaf(czxid) {
                self.branches.remove(number);
                self[id].branch = NO_BRANCH;
            }
        }
    }

    fn follow(&mut self, moved: Option<Moved>) {
        if let Some(Moved { node, to }) = moved {
            let Place::Cell { address, .. } = &mut self[node].place else { unreachable!("only cells move") };
            *address = to;
        }
    }
}
