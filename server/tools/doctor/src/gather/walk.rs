//! A paced and bounded walk of the tree. It reads no value and sets no watch.

use std::collections::VecDeque;
use std::time::Duration;

use tokio::time::{Instant, sleep_until};

use crate::facts::is_sequential;
use crate::report::counted;
use crate::{Facts, Node, Unexamined};

/// A longer listing may be more than a client's buffer takes, and keeps a member busy.
pub(crate) const MAX_LISTED_CHILDREN: u64 = 20_000;
/// So many children of each node are visited before the rest of any, so that one crowd cannot use up the budget.
const FIRST_CHILDREN: usize = 100;
/// A listing counts as one more request for every so many names.
const NAMES_PER_REQUEST: usize = 100;
/// Keeps the walk's memory in proportion to its budget, whatever the names.
const PATH_BYTES_PER_NODE: usize = 1024;
/// Requests may bunch by this much, since timers are coarser than the gap between two.
const SLACK: Duration = Duration::from_millis(10);

#[derive(Clone, Copy)]
pub struct Budget {
    pub nodes: usize,
    pub requests_per_second: u32,
}

/// Why a node could not be read.
pub enum Miss {
    Gone,
    Forbidden,
    /// The client library takes its path for invalid.
    Unaskable,
    /// Nothing more can be read.
    Failed(String),
}

/// A tree.
pub trait Nodes {
    fn node(&self, path: &str) -> impl Future<Output = Result<Node, Miss>> + Send;
    fn children(&self, path: &str) -> impl Future<Output = Result<Vec<String>, Miss>> + Send;
}

/// Fills in `facts.nodes`, from `facts.chroot` down.
pub async fn walk(tree: &impl Nodes, budget: Budget, facts: &mut Facts) {
    let root = if facts.chroot.is_empty() { "/".to_owned() } else { facts.chroot.clone() };
    let mut walk = Walk {
        budget,
        next_request: Instant::now(),
        soon: VecDeque::from([root.clone()]),
        later: VecDeque::new(),
        path_bytes: 0,
        visited: 0,
        left_out: 0,
        unlisted: Vec::new(),
    };
    let (mut forbidden, mut unaskable) = (Vec::new(), Vec::new());
    while let Some(path) = walk.soon.pop_front().or_else(|| walk.later.pop_front()) {
        match walk.visit(tree, &path, facts).await {
            Err(Miss::Gone) if path == root => facts.unexamined.push(Unexamined::new(path, "there is no such node")),
            Ok(()) | Err(Miss::Gone) => {}
            Err(Miss::Forbidden) => forbidden.push(path),
            Err(Miss::Unaskable) => unaskable.push(path),
            Err(Miss::Failed(why)) => {
                facts.unexamined.push(Unexamined::new(format!("the tree from {path} on"), why));
                break;
            }
        }
    }
    for (paths, why) in [
        (forbidden, "this identity may not read there; log in as a superuser".to_owned()),
        (unaskable, "the client library cannot name such a path".to_owned()),
        (walk.unlisted, format!("listing more than {MAX_LISTED_CHILDREN} children would burden the member")),
    ] {
        if let Some(first) = paths.first() {
            let what = format!("what is below {}, such as {first}", counted(paths.len(), "node"));
            facts.unexamined.push(Unexamined::new(what, why));
        }
    }
    if walk.left_out > 0 {
        let what = format!("at least {}", counted(walk.left_out, "node"));
        facts.unexamined.push(Unexamined::new(what, format!("the walk is limited to {} (--max-nodes)", budget.nodes)));
    }
}

struct Walk {
    budget: Budget,
    next_request: Instant,
    soon: VecDeque<String>,
    later: VecDeque<String>,
    path_bytes: usize,
    visited: usize,
    left_out: usize,
    unlisted: Vec<String>,
}

impl Walk {
    async fn visit(&mut self, tree: &impl Nodes, path: &str, facts: &mut Facts) -> Result<(), Miss> {
        self.visited += 1;
        self.pace(1).await;
        let node = tree.node(path).await?;
        let node = facts.nodes.entry(path.to_owned()).or_insert(node);
        if node.children > MAX_LISTED_CHILDREN {
            self.unlisted.push(path.to_owned());
        } else if node.children > 0 {
            self.pace(1 + node.children as usize / NAMES_PER_REQUEST).await;
            let mut names = tree.children(path).await?;
            node.sequential_children = names.iter().filter(|name| is_sequential(name)).count() as u64;
            // The server's own nodes are nobody's misuse.
            names.retain(|name| path != "/" || name != "zookeeper");
            names.sort_unstable();
            for (index, name) in names.iter().enumerate() {
                self.queue(format!("{}/{name}", path.trim_end_matches('/')), index < FIRST_CHILDREN);
            }
        }
        Ok(())
    }

    fn queue(&mut self, path: String, is_among_first: bool) {
        if self.path_bytes + path.len() > self.budget.nodes.saturating_mul(PATH_BYTES_PER_NODE) {
            self.left_out += 1;
            return;
        }
        self.path_bytes += path.len();
        if is_among_first { &mut self.soon } else { &mut self.later }.push_back(path);
        if self.visited + self.soon.len() + self.later.len() > self.budget.nodes {
            self.path_bytes -= self.later.pop_back().or_else(|| self.soon.pop_back()).map_or(0, |path| path.len());
            self.left_out += 1;
        }
    }

    async fn pace(&mut self, requests: usize) {
        let now = Instant::now();
        if self.next_request > now + SLACK {
            sleep_until(self.next_request).await;
        }
        let cost = Duration::from_secs(requests as u64) / self.budget.requests_per_second;
        self.next_request = self.next_request.max(now) + cost;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// `/crowd` has so many children, and `/deep/a/b` is a chain. `/secret` is forbidden.
    struct Sample(u64);

    impl Nodes for Sample {
        async fn node(&self, path: &str) -> Result<Node, Miss> {
            let children = if path == "/crowd" { self.0 } else { self.children(path).await?.len() as u64 };
            Ok(Node { children, ..Node::default() })
        }

        async fn children(&self, path: &str) -> Result<Vec<String>, Miss> {
            Ok(match path {
                "/" => ["crowd", "deep", "secret", "zookeeper"].map(String::from).into(),
                "/crowd" if self.0 > MAX_LISTED_CHILDREN => panic!("a crowd that large must not be listed"),
                "/crowd" => (0..self.0).map(|index| format!("n-{index:010}")).collect(),
                "/deep" => vec!["a".into()],
                "/deep/a" => vec!["b".into()],
                "/secret" => return Err(Miss::Forbidden),
                _ => Vec::new(),
            })
        }
    }

    async fn walked(crowd: u64, nodes: usize, requests_per_second: u32) -> Facts {
        let mut facts = Facts::default();
        walk(&Sample(crowd), Budget { nodes, requests_per_second }, &mut facts).await;
        facts
    }

    #[tokio::test]
    async fn a_crowd_does_not_use_up_the_budget() {
        let facts = walked(5000, 200, u32::MAX).await;
        assert_eq!(facts.nodes.len(), 199);
        assert!(facts.nodes.contains_key("/deep/a/b") && !facts.nodes.contains_key("/zookeeper"));
        assert_eq!(facts.nodes["/crowd"].sequential_children, 5000);
        let left_out: Vec<_> = facts.unexamined.iter().map(|gap| &gap.what).collect();
        assert_eq!(left_out, ["what is below 1 node, such as /secret", "at least 4806 nodes"]);
    }

    #[tokio::test]
    async fn a_huge_crowd_is_not_listed() {
        let facts = walked(MAX_LISTED_CHILDREN + 1, 200, u32::MAX).await;
        assert!(facts.unexamined.iter().any(|gap| gap.what.ends_with("/crowd")));
    }

    #[tokio::test]
    async fn requests_are_never_faster_than_the_rate() {
        let start = Instant::now();
        assert_eq!(walked(50, 200, 500).await.nodes.len(), 55);
        assert!(start.elapsed() + SLACK >= Duration::from_secs(55) / 500);
    }
}
