//! Validates the writes that ClickHouse Keeper adds to the protocol.

use std::borrow::Cow;

use quorate_wire::keeper::KeeperWrite;
use quorate_wire::{ANY_VERSION, Create, CreateMode, ErrorCode, Perms, Stat, Write, path};

use super::Caller;
use super::overlay::NodeSummary;
use super::txn_builder::{TxnBuilder, require};
use crate::tree::BUILT_IN_PATHS;
use crate::txn::Op;

/// The work of removing a node, in bytes handled, beside its path.
const WORK_PER_NODE: usize = 512;

/// The work of passing over a node that a proposal in flight deletes.
const WORK_PER_DELETED_NODE: usize = 64;

impl TxnBuilder<'_> {
    pub fn plan_keeper<'a>(&mut self, caller: Caller<'_>, write: KeeperWrite<'a>) -> Result<Op<'a>, ErrorCode> {
        require(path::is_valid(write.path()), ErrorCode::BadArguments)?;
        match write {
            KeeperWrite::CheckNotExists { path, version } => match self.permitted(caller, &path, Perms::READ) {
                Ok(node) if version == ANY_VERSION || version == node.history.version => Err(ErrorCode::NodeExists),
                Ok(_) | Err(ErrorCode::NoNode) => Ok(Op::Check),
                Err(error) => Err(error),
            },
            KeeperWrite::CreateIfNotExists(create) => self.create_if_not_exists(caller, create),
            KeeperWrite::RemoveRecursive { path, limit } => self.remove_recursive(caller, &path, limit as usize),
            KeeperWrite::CheckStat { path, version, stat } => {
                let actual = self.permitted(caller, &path, Perms::READ)?.stat();
                let actual = self.tree.without_hidden(caller.identities, &path, actual);
                let has_version = version == ANY_VERSION || version == actual.version;
                require(has_version && stat_matches(&stat, &actual), ErrorCode::BadVersion).map(|()| Op::Check)
            }
            KeeperWrite::TryRemove { path, version } => match self.plan(caller, Write::Delete { path, version }) {
                Err(ErrorCode::NoNode | ErrorCode::BadVersion | ErrorCode::NotEmpty) => Ok(NOTHING_DELETED),
                planned => planned,
            },
        }
    }

    /// Keeper demands CREATE on the parent of a node that exists, and we do not. ClickHouse sends this for every prefix
    /// of a path, so it would need that right on `/`. Any `exists` tells as much, by its choice of error.
    fn create_if_not_exists<'a>(&mut self, caller: Caller<'_>, create: Create<'a>) -> Result<Op<'a>, ErrorCode> {
        let mode = CreateMode::from_code(create.flags);
        require(matches!(mode, Some(CreateMode::Persistent | CreateMode::Ephemeral)), ErrorCode::BadArguments)?;
        if !self.overlay.checker(self.tree).leads_to_own_root(caller.identities, &create.path) {
            self.check_boundary(caller, &create.path, Perms::CREATE)?;
            if self.node(&create.path).is_none() {
                return self.plan(caller, Write::Create(create));
            }
        }
        Ok(Op::AlreadyCreated { path: create.path })
    }

    /// Whatever is too large, or is not the caller's to see, is `NotEmpty`. A delete says the same of such a node, and
    /// ClickHouse then falls back on deleting one node at a time.
    fn remove_recursive(&mut self, caller: Caller<'_>, top: &str, limit: usize) -> Result<Op<'static>, ErrorCode> {
        require(!BUILT_IN_PATHS.contains(&top), ErrorCode::BadArguments)?;
        self.check_boundary(caller, top, Perms::DELETE)?;
        let parent = self.permitted(caller, path::parent(top).unwrap_or(path::ROOT), Perms::DELETE);
        let node = match parent.and_then(|_| self.permitted(caller, top, Perms::DELETE)) {
            Err(ErrorCode::NoNode) => return Ok(NOTHING_DELETED),
            found => found?,
        };
        // Before anything is counted, or the limit would measure a tenant's data.
        require(self.overlay.checker(self.tree).access.tenants().below(top).next().is_none(), ErrorCode::NotEmpty)?;

        let mut nodes = self.subtree(top, node, limit).ok_or(ErrorCode::NotEmpty)?;
        // Children come before their parents, in an order that does not depend on which proposals are in flight.
        nodes.sort_unstable_by(|(left, _), (right, _)| right.cmp(left));
        for (path, node) in &nodes {
            self.check_boundary(caller, path, Perms::DELETE).or(Err(ErrorCode::NotEmpty))?;
            self.check_acl(caller, node, Perms::DELETE)?;
        }
        nodes.iter().for_each(|(path, _)| self.remove(path));
        Ok(Op::DeleteSubtree { paths: nodes.into_iter().map(|(path, _)| Cow::Owned(path)).collect() })
    }

    /// `top` and all below it, unless that is more than `limit` nodes, or more work than this transaction may still do.
    fn subtree(&mut self, top: &str, node: NodeSummary, limit: usize) -> Option<Vec<(String, NodeSummary)>> {
        let limit = limit.min(self.removal_budget / WORK_PER_NODE);
        if self.overlay.least_descendants(self.tree, top) >= limit {
            return None;
        }
        self.spend(WORK_PER_NODE + top.len())?;
        let (mut nodes, mut next) = (vec![(top.to_owned(), node)], 0);
        while let Some((parent, NodeSummary { children, .. })) = nodes.get(next) {
            next += 1;
            if *children == 0 {
                continue;
            }
            let (parent, total) = (parent.clone(), nodes.len() + *children as usize);
            if total > limit {
                return None;
            }
            self.overlay.index_by_depth();
            let (mut work, mut children) = (0, self.overlay.children(self.tree, &parent));
            while nodes.len() < total && work <= self.removal_budget {
                let Some((path, child)) = children.next() else { break };
                work += path.len() + if child.is_some() { WORK_PER_NODE } else { WORK_PER_DELETED_NODE };
                nodes.extend(child.map(|child| (path, child)));
            }
            drop(children);
            self.spend(work)?;
        }
        Some(nodes)
    }

    fn spend(&mut self, work: usize) -> Option<()> {
        self.overlay.removal_work += work;
        self.removal_budget = self.removal_budget.checked_sub(work)?;
        Some(())
    }
}

const NOTHING_DELETED: Op<'static> = Op::DeleteSubtree { paths: Vec::new() };

fn stat_matches(expected: &Stat, actual: &Stat) -> bool {
    let fields = |stat: &Stat| {
        let counts = [stat.version, stat.cversion, stat.aversion, stat.data_length, stat.num_children].map(i64::from);
        [stat.czxid, stat.mzxid, stat.pzxid, stat.ctime, stat.mtime, stat.ephemeral_owner.0].into_iter().chain(counts)
    };
    fields(expected).zip(fields(actual)).all(|(expected, actual)| expected == -1 || expected == actual)
}
