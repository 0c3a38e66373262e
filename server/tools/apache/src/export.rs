//! Writes one exact snapshot, which is all that ZooKeeper needs to start.

use std::collections::{BTreeMap, HashMap};
use std::fs::{self, File};
use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};

use quorate_tree::apache;
use quorate_tree::{CONFIG_PATH, NodeRecord, Snapshot, Tree};
use quorate_wire::password::apache_session_password;
use quorate_wire::{Acl, Perms, path};

use crate::error::{Error, at};
use crate::exposure::Exposure;
use crate::files::VERSION_DIRECTORY;
use crate::jute::{Sealed, WriteJute};
use crate::log::DIGEST_VERSION;
use crate::narrowing::{Networks, Rules, Scope, is_anyone};
use crate::snapshot::{MAGIC, OPEN_ACL};

/// What becomes of the rules of access that only quorate enforces.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Acls {
    /// Export the ACLs as they are, or nothing if that could leave a node more open.
    KeepIfSafe,
    /// Export them as they are.
    Keep,
    /// Write the rules into them.
    Narrow(Networks),
}

#[derive(Debug)]
pub struct Exported {
    pub path: PathBuf,
    /// Sessions whose secret passwords ZooKeeper cannot check. It lets them expire, with their ephemeral nodes.
    pub unresumable_sessions: usize,
    /// What the ACLs, as they were, leave unguarded.
    pub exposure: Exposure,
    /// The nodes whose ACLs were narrowed for the sake of another node.
    pub guards: Vec<(String, Perms)>,
    /// Some node is not for everyone to read, yet the root's ACL lets anyone ask the AdminServer for a snapshot.
    pub has_open_snapshots: bool,
}

/// `into` becomes ZooKeeper's `dataDir`. The snapshot gets its name only once it is whole.
pub fn export(tree: &Tree, zxid: u64, into: &Path, acls: Acls) -> Result<Exported, Error> {
    let snapshot = tree.snapshot();
    let networks = if let Acls::Narrow(networks) = acls { networks } else { Networks::Enforce };
    let mut rules = Rules::new(tree, networks);
    if matches!(acls, Acls::Narrow(_)) {
        rules.guard_snapshots();
    }
    let (mut table, mut exposure) = (Table::default(), Exposure::of(tree));
    let (mut cache, mut guards, mut paths) = (HashMap::new(), Vec::new(), Paths::default());
    for NodeRecord { depth, name, acl, .. } in snapshot.nodes() {
        let path = Some(paths.next(depth, name)).filter(|path| !path.is_empty()).unwrap_or(path::ROOT);
        let scope = rules.scope(path);
        let (key, is_exposed) = *cache.entry((scope, acl)).or_insert_with(|| {
            let narrowed = rules.narrow(scope, acl);
            let list = if matches!(acls, Acls::Narrow(_)) { narrowed.acl } else { acl.to_vec() };
            (table.key(list), narrowed.was_exposed)
        });
        table.keys_of_nodes.push(key);
        if is_exposed {
            exposure.add(path);
        }
        if let Scope::Outside { withheld } = scope
            && matches!(acls, Acls::Narrow(_))
            && acl.iter().any(|entry| entry.perms.intersects(withheld))
        {
            guards.push((path.to_owned(), withheld));
        }
    }
    if acls == Acls::KeepIfSafe && !exposure.is_empty() {
        return Err(Error::WouldOpen(exposure));
    }

    let directory = into.join(VERSION_DIRECTORY);
    fs::create_dir_all(&directory).map_err(at(&directory))?;
    if directory.read_dir().map_err(at(&directory))?.next().is_some() {
        return Err(Error::Occupied(directory));
    }
    let path = directory.join(format!("snapshot.{zxid:x}"));
    save(&snapshot, &table, zxid, into, &path).map_err(at(&path))?;
    File::open(&directory).and_then(|directory| directory.sync_all()).map_err(at(&directory))?;
    let unresumable = tree.sessions().filter(|(id, session)| !session.has_password(&apache_session_password(*id)));
    let has_open_snapshots = table.has_open_snapshots();
    Ok(Exported { path, unresumable_sessions: unresumable.count(), exposure, guards, has_open_snapshots })
}

/// The snapshot's ACLs, which its nodes cite by key.
#[derive(Default)]
struct Table {
    lists: BTreeMap<Vec<Acl>, i64>,
    /// In the order of [`Snapshot::nodes`].
    keys_of_nodes: Vec<i64>,
}

impl Table {
    fn key(&mut self, list: Vec<Acl>) -> i64 {
        let next = self.lists.len() as i64 + 1;
        if list == Acl::open() { OPEN_ACL } else { *self.lists.entry(list).or_insert(next) }
    }

    fn has_open_snapshots(&self) -> bool {
        let for_anyone = |list: &[Acl]| list.iter().filter(|it| is_anyone(it)).fold(0, |all, it| all | it.perms.0);
        let root = self.lists.iter().find(|(_, key)| self.keys_of_nodes.first() == Some(key));
        root.is_none_or(|(list, _)| for_anyone(list) & Perms::ALL.0 == Perms::ALL.0)
            && self.lists.keys().any(|list| !Perms(for_anyone(list)).intersects(Perms::READ))
    }
}

/// Spells out the paths of nodes that come parents first. The root's is empty.
#[derive(Default)]
struct Paths {
    path: String,
    ends: Vec<usize>,
}

impl Paths {
    fn next(&mut self, depth: u32, name: &str) -> &str {
        self.ends.truncate(depth as usize);
        if let Some(&parent_end) = self.ends.last() {
            self.path.truncate(parent_end);
            self.path.extend(["/", name]);
        }
        self.ends.push(self.path.len());
        &self.path
    }
}

fn save(tree: &Snapshot, table: &Table, zxid: u64, scratch: &Path, path: &Path) -> io::Result<()> {
    // Created as any file is, since ZooKeeper often runs as another user.
    let file = tempfile::Builder::new().make_in(scratch, |path| File::create_new(path))?;
    let mut out = Sealed::new(BufWriter::new(file.as_file()));
    write(tree, table, zxid, &mut out)?;
    out.flush()?;
    drop(out);
    file.as_file().sync_all()?;
    file.persist_noclobber(path)?;
    Ok(())
}

fn write(tree: &Snapshot, table: &Table, zxid: u64, out: &mut Sealed<impl Write>) -> io::Result<()> {
    out.file_header(MAGIC)?;
    out.length(tree.sessions().count())?;
    for (id, session) in tree.sessions() {
        out.long(id.0)?;
        out.int(session.timeout_ms)?;
    }

    out.length(table.lists.len())?;
    for (list, &key) in &table.lists {
        out.long(key)?;
        out.acl(list)?;
    }

    let (mut paths, mut digest) = (Paths::default(), 0_u64);
    for (NodeRecord { depth, name, data, kind, history, .. }, &key) in tree.nodes().zip(&table.keys_of_nodes) {
        let path = paths.next(depth, name);
        // ZooKeeper fills in its own membership.
        let data = if path == CONFIG_PATH { Some([].as_slice()) } else { data };
        let owner = apache::owner_of(kind);
        digest = digest.wrapping_add(apache::digest(path, data, &history, owner));
        out.text(path)?;
        out.buffer(data)?;
        let (czxid, mzxid) = (history.czxid.0.cast_signed(), history.mzxid.0.cast_signed());
        [key, czxid, mzxid, history.ctime, history.mtime].into_iter().try_for_each(|field| out.long(field))?;
        [history.version, history.created, history.aversion].into_iter().try_for_each(|field| out.int(field))?;
        [owner, history.pzxid.0.cast_signed()].into_iter().try_for_each(|field| out.long(field))?;
    }
    out.text("/")?;
    out.seal()?;

    out.long(zxid.cast_signed())?;
    out.int(DIGEST_VERSION)?;
    out.long(digest.cast_signed())?;
    out.seal()?;
    out.long(zxid.cast_signed())?;
    out.seal()
}
