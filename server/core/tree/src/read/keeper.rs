//! The listings that ClickHouse Keeper adds to the protocol.

use quorate_wire::keeper::{ChildDetails, ChildFilter, DetailedChildren, KeeperRead};
use quorate_wire::{ErrorCode, Perms, Response, Stat, path};

use super::Reader;
use crate::store::NodeId;
use crate::txn::Kind;

/// The most nodes that the recursive listings of one request may visit, since they hold the tree's lock.
pub(super) const MAX_VISITED_NODES: usize = 100_000;

impl<'t> Reader<'t, '_> {
    pub(super) fn read_keeper(&mut self, read: &KeeperRead<'_>) -> Result<Response<'t>, ErrorCode> {
        match *read {
            KeeperRead::FilteredList { ref path, filter, details, .. } => {
                let list = self.filtered_list(path, filter, details.unwrap_or_default())?;
                Ok(match details {
                    Some(_) => Response::DetailedChildren(list.into()),
                    None => Response::Children { names: list.names, stat: Some(list.stat) },
                })
            }
            KeeperRead::ListRecursive { ref path, limit } => {
                self.list_recursive(path, limit).map(Response::Descendants)
            }
        }
    }

    fn filtered_list(
        &mut self,
        path: &str,
        filter: ChildFilter,
        details: ChildDetails,
    ) -> Result<DetailedChildren<'t>, ErrorCode> {
        let (tree, parent) = (self.tree, self.readable(path)?);
        let mut list = DetailedChildren { stat: tree.stat_for(self.caller, parent), ..DetailedChildren::default() };
        // Even the filter tells something of a child that its parent's ACL does not cover.
        let reads_children = filter != ChildFilter::All || details != ChildDetails::default();
        for id in self.visible_children(parent) {
            let child = tree.store.node(id);
            self.spend(size_of::<&str>() + child.name_bytes().len())?;
            if reads_children {
                self.check_read(id)?;
            }
            let is_ephemeral = matches!(child.kind(), Kind::Ephemeral(_));
            if filter != ChildFilter::All && is_ephemeral != (filter == ChildFilter::Ephemeral) {
                continue;
            }
            list.names.push(child.name());
            if details.stat {
                self.spend(2 * size_of::<Stat>())?;
                list.stats.push(tree.stat_for(self.caller, id));
            }
            if details.data {
                self.spend(size_of::<&[u8]>() + child.data_length())?;
                list.data.push(child.data());
            }
        }
        Ok(list)
    }

    /// As in Keeper, a node that the caller may not read is left out, with all below it.
    fn list_recursive(&mut self, top: &str, limit: u32) -> Result<Vec<String>, ErrorCode> {
        let (mut ids, mut paths, mut next) = (vec![self.readable(top)?], vec![top.to_owned()], 0);
        'listing: while let Some(&parent) = ids.get(next) {
            for id in self.visible_children(parent) {
                if ids.len() > limit as usize {
                    break 'listing;
                }
                self.visits_left = self.visits_left.checked_sub(1).ok_or(ErrorCode::BadArguments)?;
                if self.check_read(id).is_ok() {
                    let path = path::join(&paths[next], self.tree.store.node(id).name());
                    self.spend(size_of::<String>() + 2 * path.len())?;
                    ids.push(id);
                    paths.push(path);
                }
            }
            next += 1;
        }
        paths.remove(0);
        Ok(paths)
    }

    fn visible_children(&self, parent: NodeId) -> impl Iterator<Item = NodeId> + use<'t> {
        let (store, hidden) = (&self.tree.store, self.tree.hidden_children(self.caller, parent));
        store.child_ids(parent).filter(move |&id| hidden.is_none_or(|hidden| !hidden.contains(store.node(id).name())))
    }

    fn check_read(&mut self, id: NodeId) -> Result<(), ErrorCode> {
        self.permission_cache.check(self.tree.checker(), self.caller, Perms::READ, self.tree.store.acl(id))
    }

    /// Paid as a listing goes, so that one that is filtered down to nothing, or refused, still counts in a multiRead.
    fn spend(&mut self, bytes: usize) -> Result<(), ErrorCode> {
        let left = self.max_bytes.checked_sub(bytes);
        self.max_bytes = left.unwrap_or(0);
        left.map(drop).ok_or(ErrorCode::BadArguments)
    }
}
