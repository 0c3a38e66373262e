//! A rate-limited and bounded walk of the tree. It reads no value and sets no watch.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use quorate_wire::path;

use crate::facts::is_sequential;
use crate::report::counted;
use crate::{Clock, Facts, Node, Unexamined};

/// A longer listing may overflow a client's buffer, and keeps a member busy.
const MAX_LISTED_CHILDREN: u64 = 20_000;
/// This many children of every node are visited before any further ones, so that one large parent cannot use up the
/// budget.
const FIRST_CHILDREN: usize = 100;
/// A listing counts as one more request for each this many names.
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
pub enum ReadError {
    NoNode,
    NoAuth,
    /// The client library refuses to send this path.
    InvalidPath,
    /// Nothing more can be read.
    Failed(String),
}

pub trait TreeReader {
    fn node(&self, path: &str) -> impl Future<Output = Result<Node, ReadError>> + Send;
    fn children(&self, path: &str) -> impl Future<Output = Result<Vec<String>, ReadError>> + Send;
}

/// Fills in `facts.nodes`, from `facts.chroot` down.
pub async fn walk(tree: &impl TreeReader, clock: &impl Clock, budget: Budget, facts: &mut Facts) {
    let root = if facts.chroot.is_empty() { "/".to_owned() } else { facts.chroot.clone() };
    let mut walk = Walk {
        clock,
        budget,
        next_request: clock.now(),
        first: VecDeque::from([root.clone()]),
        later: VecDeque::new(),
        path_bytes: 0,
        visited: 0,
        left_out: 0,
        unlisted: Vec::new(),
    };
    let (mut forbidden, mut invalid) = (Vec::new(), Vec::new());
    while let Some(path) = walk.first.pop_front().or_else(|| walk.later.pop_front()) {
        match walk.visit(tree, &path, facts).await {
            Err(ReadError::NoNode) if path == root => {
                facts.unexamined.push(Unexamined::new(path, "there is no such node"))
            }
            Ok(()) | Err(ReadError::NoNode) => {}
            Err(ReadError::NoAuth) => forbidden.push(path),
            Err(ReadError::InvalidPath) => invalid.push(path),
            Err(ReadError::Failed(why)) => {
                facts.unexamined.push(Unexamined::new(format!("the tree from {path} on"), why));
                break;
            }
        }
    }
    for (paths, why) in [
        (forbidden, "this identity may not read there; log in as a superuser".to_owned()),
        (invalid, "the client library cannot name such a path".to_owned()),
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

struct Walk<'a, C> {
    clock: &'a C,
    budget: Budget,
    next_request: Instant,
    first: VecDeque<String>,
    later: VecDeque<String>,
    path_bytes: usize,
    visited: usize,
    left_out: usize,
    unlisted: Vec<String>,
}

impl<C: Clock> Walk<'_, C> {
    async fn visit(&mut self, tree: &impl TreeReader, path: &str, facts: &mut Facts) -> Result<(), ReadError> {
        self.visited += 1;
        self.throttle(1).await;
        let node = tree.node(path).await?;
        let node = facts.nodes.entry(path.to_owned()).or_insert(node);
        if node.children > MAX_LISTED_CHILDREN {
            self.unlisted.push(path.to_owned());
        } else if node.children > 0 {
            self.throttle(1 + node.children as usize / NAMES_PER_REQUEST).await;
            let mut names = tree.children(path).await?;
            node.sequential_children = names.iter().filter(|name| is_sequential(name)).count() as u64;
            // The server's own nodes cannot be a client's misuse.
            names.retain(|name| path != "/" || name != "zookeeper");
            names.sort_unstable();
            for (index, name) in names.iter().enumerate() {
                self.queue(path::join(path, name), index < FIRST_CHILDREN);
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
        if is_among_first { &mut self.first } else { &mut self.later }.push_back(path);
        if self.visited + self.first.len() + self.later.len() > self.budget.nodes {
            self.path_bytes -= self.later.pop_back().or_else(|| self.first.pop_back()).map_or(0, |path| path.len());
            self.left_out += 1;
        }
    }

    async fn throttle(&mut self, requests: usize) {
        let now = self.clock.now();
        if self.next_request > now + SLACK {
            self.clock.sleep_until(self.next_request).await;
        }
        let cost = Duration::from_secs(requests as u64) / self.budget.requests_per_second;
        self.next_request = self.next_request.max(now) + cost;
    }
}

#[cfg(test)]
mod tests {
    use std::pin::pin;
    use std::sync::Mutex;
    use std::task::{Context, Waker};

    use super::*;

    /// Sleeping takes no time, and only moves the clock on.
    struct VirtualClock(Mutex<Instant>);

    impl Clock for VirtualClock {
        fn now(&self) -> Instant {
            *self.0.lock().unwrap()
        }

        async fn sleep_until(&self, deadline: Instant) {
            *self.0.lock().unwrap() = deadline;
        }
    }

    /// `/big` has this many children, and `/deep/a/b` is a chain. `/secret` is forbidden.
    struct FakeTree(u64);

    impl TreeReader for FakeTree {
        async fn node(&self, path: &str) -> Result<Node, ReadError> {
            let children = if path == "/big" { self.0 } else { self.children(path).await?.len() as u64 };
            Ok(Node { children, ..Node::default() })
        }

        async fn children(&self, path: &str) -> Result<Vec<String>, ReadError> {
            Ok(match path {
                "/" => ["big", "deep", "secret", "zookeeper"].map(String::from).into(),
                "/big" if self.0 > MAX_LISTED_CHILDREN => panic!("a parent that large must not be listed"),
                "/big" => (0..self.0).map(|index| format!("n-{index:010}")).collect(),
                "/deep" => vec!["a".into()],
                "/deep/a" => vec!["b".into()],
                "/secret" => return Err(ReadError::NoAuth),
                _ => Vec::new(),
            })
        }
    }

    /// The facts, and how long the walk took.
    fn walked(children: u64, nodes: usize, requests_per_second: u32) -> (Facts, Duration) {
        let (mut facts, start) = (Facts::default(), Instant::now());
        let (tree, clock, budget) =
            (FakeTree(children), VirtualClock(start.into()), Budget { nodes, requests_per_second });
        let outcome = pin!(walk(&tree, &clock, budget, &mut facts)).poll(&mut Context::from_waker(Waker::noop()));
        assert!(outcome.is_ready());
        (facts, clock.now() - start)
    }

    #[test]
    fn a_large_parent_does_not_use_up_the_budget() {
        let (facts, _) = walked(5000, 200, u32::MAX);
        assert_eq!(facts.nodes.len(), 199);
        assert!(facts.nodes.contains_key("/deep/a/b") && !facts.nodes.contains_key("/zookeeper"));
        assert_eq!(facts.nodes["/big"].sequential_children, 5000);
        let left_out: Vec<_> = facts.unexamined.iter().map(|gap| &gap.what).collect();
        assert_eq!(left_out, ["what is below 1 node, such as /secret", "at least 4806 nodes"]);
    }

    #[test]
    fn a_huge_parent_is_not_listed() {
        let (facts, _) = walked(MAX_LISTED_CHILDREN + 1, 200, u32::MAX);
        assert!(facts.unexamined.iter().any(|gap| gap.what.ends_with("/big")));
    }

    #[test]
    fn requests_are_never_faster_than_the_rate() {
        let (facts, elapsed) = walked(50, 200, 500);
        assert_eq!(facts.nodes.len(), 55);
        assert!(elapsed + SLACK >= Duration::from_secs(55) / 500);
    }
}
