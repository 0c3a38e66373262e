//! Tests whether nodes' paths start with some text, without building them: many nodes may share one very long path.

use std::collections::HashMap;

use super::{NodeId, ROOT, Store};

pub(crate) struct PrefixFilter<'a> {
    store: &'a Store,
    /// The node that the prefix names up to its last slash, and the rest of the prefix.
    top: Option<(NodeId, &'a str)>,
    /// The ancestors that have been tested, so that each is climbed through once.
    known: HashMap<NodeId, bool>,
}

impl<'a> PrefixFilter<'a> {
    pub fn new(store: &'a Store, prefix: &'a str) -> Self {
        let halves = prefix.rsplit_once('/').filter(|(parent, _)| *parent != "/");
        let top = halves.and_then(|(parent, rest)| Some((store.find(parent)?, rest)));
        Self { store, top, known: HashMap::new() }
    }

    pub fn matches(&mut self, mut id: NodeId) -> bool {
        let Some((top, rest)) = self.top else { return false };
        let mut climbed = Vec::new();
        let matches = loop {
            let node = self.store.node(id);
            if id == ROOT || node.slot.parent == top {
                break id != ROOT && node.name_bytes().starts_with(rest.as_bytes());
            }
            id = node.slot.parent;
            if let Some(&known) = self.known.get(&id) {
                break known;
            }
            climbed.push(id);
        };
        self.known.extend(climbed.into_iter().map(|id| (id, matches)));
        matches
    }
}
