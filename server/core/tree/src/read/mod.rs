//! Answers to reads, with ZooKeeper's errors in ZooKeeper's order.

mod keeper;

use quorate_wire::{ErrorCode, Perms, Read, Response, SessionId, Stat, path};

use crate::acl::{PermissionCache, cost_bytes, without_digests};
use crate::identities::Identities;
use crate::store::{NodeId, PrefixFilter};
use crate::tree::Tree;

impl Tree {
    /// Watches are the caller's business: a read that asks for one sets it on success, and `Exists` on `NoNode` too.
    pub fn read(&self, read: &Read<'_>, session: SessionId, caller: &Identities) -> Result<Response<'_>, ErrorCode> {
        self.read_within(read, session, caller, usize::MAX)
    }

    /// A list that would take more than `max_bytes` of memory is refused. So are the entries of a multiRead past that,
    /// since a few bytes of it can name the same large node many times.
    pub fn read_within(
        &self,
        read: &Read<'_>,
        session: SessionId,
        caller: &Identities,
        max_bytes: usize,
    ) -> Result<Response<'_>, ErrorCode> {
        let (permission_cache, visits_left) = (PermissionCache::default(), keeper::MAX_VISITED_NODES);
        Reader { tree: self, session, caller, permission_cache, max_bytes, visits_left }.read(read)
    }
}

/// About the memory that the data and lists in a response take on their way to a client.
pub fn response_bytes(response: &Response<'_>) -> usize {
    match response {
        Response::Data { data, .. } => data.map_or(0, <[u8]>::len),
        Response::Children { names, .. } => names.iter().map(|name| size_of::<&str>() + name.len()).sum(),
        Response::Acl { acl, .. } => acl.iter().map(cost_bytes).sum(),
        Response::DetailedChildren(list) => {
            let names = list.names.iter().map(|name| size_of::<&str>() + name.len());
            let data = list.data.iter().map(|data| size_of::<&[u8]>() + data.map_or(0, <[u8]>::len));
            names.chain(data).sum::<usize>() + size_of_val(list.stats.as_slice())
        }
        Response::KeeperMulti(entries) => entries.iter().map(|(_, response)| response_bytes(response)).sum(),
        Response::Ephemerals(paths) | Response::Descendants(paths) => {
            paths.iter().map(|path| size_of::<String>() + path.len()).sum()
        }
        Response::Multi(responses) => responses.iter().map(response_bytes).sum(),
        _ => 0,
    }
}

/// Collects paths, unless they and their copies in the reply would take more than `max_bytes`.
fn within(paths: impl Iterator<Item = String>, max_bytes: usize) -> Result<Vec<String>, ErrorCode> {
    let mut bytes = 0;
    let fitting = paths.take_while(|path| {
        bytes += size_of::<String>() + 2 * path.len();
        bytes <= max_bytes
    });
    let paths = fitting.collect();
    if bytes <= max_bytes { Ok(paths) } else { Err(ErrorCode::BadArguments) }
}

struct Reader<'t, 'c> {
    tree: &'t Tree,
    session: SessionId,
    caller: &'c Identities,
    permission_cache: PermissionCache,
    max_bytes: usize,
    visits_left: usize,
}

impl<'t> Reader<'t, '_> {
    fn read(&mut self, read: &Read<'_>) -> Result<Response<'t>, ErrorCode> {
        let (tree, store) = (self.tree, &self.tree.store);
        let (caller, max_bytes) = (self.caller, self.max_bytes);
        let stat = |id| tree.stat_for(caller, id);
        // The names are only borrowed so far, and counting them as they are found would slow that by half.
        let children = |id, stat| {
            let mut names = store.child_names(id);
            if let Some(hidden) = tree.hidden_children(caller, id) {
                names.retain(|name| !hidden.contains(*name));
            }
            let response = Response::Children { names, stat };
            if response_bytes(&response) <= max_bytes { Ok(response) } else { Err(ErrorCode::BadArguments) }
        };
        Ok(match read {
            Read::Exists { path, .. } if path.contains('\0') => return Err(ErrorCode::BadArguments),
            Read::Exists { path, .. } => match self.readable(path) {
                // A tenant learns that its root's ancestors exist, and nothing else about them.
                Err(ErrorCode::NoAuth)
                    if !tree.boundary_allows(self.caller, path)
                        && tree.checker().leads_to_own_root(self.caller, path) =>
                {
                    Response::Stat(Stat::default())
                }
                found => Response::Stat(stat(found?)),
            },
            Read::GetData { path, .. } => {
                let id = self.readable(path)?;
                Response::Data { data: store.node(id).data(), stat: stat(id) }
            }
            Read::GetChildren { path, .. } => children(self.readable(path)?, None)?,
            Read::GetChildren2 { path, .. } => {
                let id = self.readable(path)?;
                children(id, Some(stat(id)))?
            }
            Read::GetAllChildrenNumber { path } => {
                let all = u64::from(store.node(self.readable(path)?).descendants());
                Response::Count((all - tree.hidden_below(self.caller, path)) as i32)
            }
            Read::GetAcl { path } => {
                let id = self.permitted(path, Perms::READ | Perms::ADMIN)?;
                let acl = store.acl(id);
                let acl =
                    if tree.permits(self.caller, Perms::ADMIN, acl) { acl.to_vec() } else { without_digests(acl) };
                Response::Acl { acl, stat: stat(id) }
            }
            Read::GetEphemerals { prefix } => {
                let all = matches!(prefix.trim_matches(|c| c <= ' '), "" | path::ROOT);
                let mut filter = PrefixFilter::new(store, prefix);
                let nodes = store.owned_by(self.session).filter(|id| all || filter.matches(*id));
                let mut paths = within(nodes.map(|id| store.path(id)), max_bytes)?;
                paths.retain(|path| tree.boundary_allows(self.caller, path));
                Response::Ephemerals(paths)
            }
            Read::Multi(reads) => self.read_many(reads),
            Read::Keeper(read) => self.read_keeper(read)?,
        })
    }

    fn read_many(&mut self, reads: &[Read<'_>]) -> Response<'t> {
        let answer = |read| {
            let result = if self.max_bytes == 0 { Err(ErrorCode::BadArguments) } else { self.read(read) };
            let bytes = match (read, &result) {
                // It has paid as it went.
                (Read::Keeper(_), _) => 0,
                (Read::GetChildren { .. } | Read::GetChildren2 { .. }, Err(ErrorCode::BadArguments)) => self.max_bytes,
                _ => result.as_ref().map_or(0, response_bytes),
            };
            self.max_bytes = self.max_bytes.saturating_sub(bytes);
            result.unwrap_or_else(|error| Response::Failed(Some(error)))
        };
        Response::Multi(reads.iter().map(answer).collect())
    }

    fn readable(&mut self, path: &str) -> Result<NodeId, ErrorCode> {
        self.permitted(path, Perms::READ)
    }

    fn permitted(&mut self, path: &str, perms: Perms) -> Result<NodeId, ErrorCode> {
        // Before the search, or the choice of error would tell what exists.
        if !self.tree.boundary_allows(self.caller, path) {
            return Err(ErrorCode::NoAuth);
        }
        let id = self.tree.store.find(path).ok_or(ErrorCode::NoNode)?;
        self.permission_cache.check(self.tree.checker(), self.caller, perms, self.tree.store.acl(id))?;
        Ok(id)
    }
}
