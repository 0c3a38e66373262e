//! ClickHouse Keeper's extensions, in the reference model.

use quorate_wire::keeper::{ChildFilter, DetailedChildren, KeeperRead, KeeperWrite};
use quorate_wire::{ErrorCode, EventType, Response, SessionId};
use quorate_zab::Zxid;

use super::{Model, OpResult, require};

impl Model {
    /// Names and paths come sorted.
    pub(super) fn read_keeper(&self, read: &KeeperRead<'_>, at: Zxid) -> Result<Response<'_>, ErrorCode> {
        match read {
            KeeperRead::FilteredList { path, filter, details, .. } => {
                let parent = self.node(path, at).ok_or(ErrorCode::NoNode)?;
                let mut list = DetailedChildren { stat: parent.stat, ..DetailedChildren::default() };
                for name in &parent.children {
                    let child = self.node(&format!("{path}/{name}"), at).expect("it is listed");
                    let is_ephemeral = child.stat.ephemeral_owner != SessionId::NONE;
                    if *filter != if is_ephemeral { ChildFilter::Persistent } else { ChildFilter::Ephemeral } {
                        list.names.push(name);
                        list.stats.extend(details.is_some_and(|details| details.stat).then_some(child.stat));
                        list.data.extend(details.is_some_and(|details| details.data).then_some(child.data));
                    }
                }
                Ok(match details {
                    Some(_) => Response::DetailedChildren(list.into()),
                    None => Response::Children { names: list.names, stat: Some(list.stat) },
                })
            }
            KeeperRead::ListRecursive { path, limit } => {
                assert_eq!(*limit, u32::MAX, "the model does not know which nodes come first");
                let subtree = self.subtree(path, at);
                subtree.split_first().map(|(_, below)| Response::Descendants(below.to_vec())).ok_or(ErrorCode::NoNode)
            }
        }
    }

    pub(super) fn write_keeper(
        &mut self,
        session: SessionId,
        write: &KeeperWrite<'static>,
    ) -> Result<OpResult, ErrorCode> {
        match write {
            KeeperWrite::CheckNotExists { path, version } => {
                require(self.versioned(path, *version).is_err(), ErrorCode::NodeExists).map(|()| OpResult::Checked)
            }
            KeeperWrite::CreateIfNotExists(create) => match self.create(session, create) {
                Err(ErrorCode::NodeExists) => Ok(OpResult::Created(create.path.to_string(), None)),
                result => result,
            },
            KeeperWrite::RemoveRecursive { path, limit } => {
                let subtree = self.subtree(path, self.zxid);
                require(subtree.len() <= *limit as usize, ErrorCode::NotEmpty)?;
                for path in subtree.iter().rev() {
                    self.delete(path, -1).expect("its children have gone");
                }
                Ok(OpResult::Deleted)
            }
            KeeperWrite::CheckStat { path, version, stat } => {
                let actual = self.versioned(path, *version)?.stat;
                // Clients leave every other field at -1.
                let fields = [(stat.cversion, actual.cversion), (stat.num_children, actual.num_children)];
                let is_equal = fields.into_iter().all(|(expected, actual)| expected == -1 || expected == actual);
                require(is_equal, ErrorCode::BadVersion).map(|()| OpResult::Checked)
            }
            KeeperWrite::TryRemove { path, version } => self.delete(path, *version).or(Ok(OpResult::Deleted)),
        }
    }

    /// Whether removing this subtree would take the transaction past what a leader must be able to do at once.
    pub(super) fn is_large_removal(&self, path: &str) -> bool {
        let earlier = self.events.iter().rev().take_while(|change| change.zxid == self.zxid);
        let deleted = earlier.filter(|change| change.event == EventType::Deleted).count();
        self.latest(path).is_ok() && deleted + self.subtree(path, self.zxid).len() > self.removable_nodes
    }

    /// Sorted, so `top` is first if it exists.
    fn subtree(&self, top: &str, at: Zxid) -> Vec<String> {
        let is_within =
            |path: &str| path.strip_prefix(top).is_some_and(|rest| rest.is_empty() || rest.starts_with('/'));
        self.nodes.keys().filter(|path| is_within(path) && self.node(path, at).is_some()).cloned().collect()
    }
}
