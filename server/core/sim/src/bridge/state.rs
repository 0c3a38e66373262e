//! A tree's nodes and sessions at one zxid, in a form that can be kept, compared and read.

use std::collections::BTreeMap;

use quorate_tree::{CONFIG_PATH, History, Kind, Tree, apache};
use quorate_wire::{Acl, ErrorCode, Read, Response, SessionId, Stat, path};

#[derive(Debug, Default, PartialEq, Eq)]
pub struct State {
    /// Without `/zookeeper/config`, which each ensemble keeps for itself.
    pub nodes: BTreeMap<String, Znode>,
    /// With their timeouts.
    pub sessions: BTreeMap<SessionId, i32>,
}

#[derive(Debug, PartialEq, Eq)]
pub struct Znode {
    pub data: Option<Vec<u8>>,
    pub acl: Vec<Acl>,
    pub kind: Kind,
    pub history: History,
    pub stat: Stat,
}

impl State {
    pub fn of(tree: &Tree) -> Self {
        let (snapshot, mut ancestors, mut nodes) = (tree.snapshot(), Vec::<String>::new(), BTreeMap::new());
        for node in snapshot.nodes() {
            ancestors.truncate(node.depth as usize);
            let parent = ancestors.last().map_or("", |parent| parent.trim_end_matches('/'));
            let path = format!("{parent}/{}", node.name);
            ancestors.push(path.clone());
            let stat = tree.node(&path).expect("it is in the snapshot").stat;
            let (data, acl) = (node.data.map(<[u8]>::to_vec), node.acl.to_vec());
            nodes.insert(path, Znode { data, acl, kind: node.kind, history: node.history, stat });
        }
        nodes.remove(CONFIG_PATH);
        Self { nodes, sessions: tree.sessions().map(|(id, session)| (id, session.timeout_ms)).collect() }
    }

    /// As Apache computes it.
    pub fn digest(&self) -> u64 {
        let share = |(path, node): (&String, &Znode)| {
            apache::digest(path.trim_end_matches('/'), node.data.as_deref(), &node.history, apache::owner_of(node.kind))
        };
        self.nodes.iter().map(share).fold(0, u64::wrapping_add)
    }

    /// Their paths, in order.
    pub fn children<'s>(&'s self, parent: &str) -> Vec<&'s str> {
        let paths = self.nodes.keys().map(String::as_str);
        paths.filter(|child| *child != parent && path::parent(child) == Some(parent)).collect()
    }

    /// Answers the two reads that the clients send.
    pub fn read(&self, read: &Read<'_>) -> Result<Response<'_>, ErrorCode> {
        let (Read::GetData { path, .. } | Read::GetChildren2 { path, .. }) = read else { unreachable!("{read:?}") };
        let node = self.nodes.get(&**path).ok_or(ErrorCode::NoNode)?;
        Ok(if let Read::GetData { .. } = read {
            Response::Data { data: node.data.as_deref(), stat: node.stat }
        } else {
            let names = self.children(path).into_iter().map(|child| &child[path.len() + 1..]).collect();
            Response::Children { names, stat: Some(node.stat) }
        })
    }

    /// The first thing that differs, for a person.
    pub fn difference(&self, other: &Self) -> String {
        match self.nodes.keys().chain(other.nodes.keys()).find(|it| self.nodes.get(*it) != other.nodes.get(*it)) {
            Some(path) => format!("{path} is {:?}, not {:?}", self.nodes.get(path), other.nodes.get(path)),
            None => format!("the sessions are {:?}, not {:?}", self.sessions, other.sessions),
        }
    }
}
