//! What ZooKeeper would leave unguarded, given a tree's ACLs as they are.

use std::fmt;

use quorate_tree::Tree;

const EXAMPLES: usize = 3;

#[derive(Debug, Default)]
pub struct Exposure {
    /// Removed ones included, since their data is still guarded.
    tenants: usize,
    requires_authentication: bool,
    /// How many nodes have an ACL that could admit a client which is kept out here.
    pub nodes: usize,
    examples: Vec<String>,
}

impl Exposure {
    pub(crate) fn of(tree: &Tree) -> Self {
        let (tenants, requires_authentication) =
            (tree.tenants().iter().count(), tree.access().requires_authentication());
        Self { tenants, requires_authentication, ..Self::default() }
    }

    pub(crate) fn add(&mut self, path: &str) {
        self.nodes += 1;
        if self.examples.len() < EXAMPLES {
            self.examples.push(format!("{path:?}"));
        }
    }

    /// A tenant counts even if its ACLs are strict, since its boundary also holds under `skipACL`.
    pub fn is_empty(&self) -> bool {
        self.tenants == 0 && !self.requires_authentication && self.nodes == 0
    }
}

impl fmt::Display for Exposure {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (tenants, nodes, examples) = (self.tenants, self.nodes, self.examples.join(", "));
        let causes = [
            (tenants > 0).then(|| format!("it has no boundaries for the {tenants} tenants")),
            self.requires_authentication.then(|| "it does not require a managed user's login".to_owned()),
            (nodes > 0).then(|| format!("the ACLs of {nodes} nodes admit more there than here, such as {examples}")),
        ];
        formatter.write_str(&causes.into_iter().flatten().collect::<Vec<_>>().join("; "))
    }
}
