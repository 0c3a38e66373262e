//! As much state as the generator's checks need. Every member applies each request as the client sent it.

use std::collections::{BTreeSet, HashMap};

use foldhash::fast::RandomState;
use quorate_wire::{CreateMode, Decoder, ErrorCode, EventType, Malformed, Notification, OpCode, Response, Stat};

use crate::clients::ClientId;

#[derive(Default)]
struct Node {
    data: Vec<u8>,
    version: i32,
    next_sequence: u32,
    children: BTreeSet<Box<str>>,
    watchers: Vec<ClientId>,
}

impl Node {
    fn stat(&self) -> Stat {
        Stat { version: self.version, ..Stat::default() }
    }
}

pub struct Tree {
    nodes: HashMap<Box<str>, Node, RandomState>,
    /// The path of the last node created.
    created: String,
}

pub type Outcome<'a> = Result<Response<'a>, ErrorCode>;

fn malformed(_: Malformed) -> ErrorCode {
    ErrorCode::MarshallingError
}

impl Tree {
    pub fn new() -> Self {
        Self { nodes: [("".into(), Node::default())].into_iter().collect(), created: String::new() }
    }

    pub fn read(&mut self, op: OpCode, mut body: Decoder<'_>, client: ClientId) -> Outcome<'_> {
        let node = self.nodes.get_mut(body.str().map_err(malformed)?).ok_or(ErrorCode::NoNode)?;
        if body.bool().map_err(malformed)? {
            node.watchers.push(client);
        }
        match op {
            OpCode::Exists => Ok(Response::Stat(node.stat())),
            OpCode::GetData => Ok(Response::Data { data: Some(&node.data), stat: node.stat() }),
            OpCode::GetChildren => {
                Ok(Response::Children { names: node.children.iter().map(|name| &**name).collect(), stat: None })
            }
            _ => Err(ErrorCode::Unimplemented),
        }
    }

    pub fn write(
        &mut self,
        op: OpCode,
        mut body: Decoder<'_>,
        mut notify: impl FnMut(Notification<'_>, &[ClientId]),
    ) -> Outcome<'_> {
        if op == OpCode::CloseSession {
            return Ok(Response::Empty);
        }
        let path = body.str().map_err(malformed)?;
        let mut fire = |event, node: &mut Node| {
            if !node.watchers.is_empty() {
                notify(Notification { event, path }, &node.watchers);
                node.watchers.clear();
            }
        };
        match op {
            OpCode::SetData => {
                let node = self.nodes.get_mut(path).ok_or(ErrorCode::NoNode)?;
                body.buffer().map_err(malformed)?.unwrap_or_default().clone_into(&mut node.data);
                node.version += 1;
                fire(EventType::DataChanged, node);
                Ok(Response::Stat(node.stat()))
            }
            OpCode::Delete => {
                let (parent, name) = path.rsplit_once('/').ok_or(ErrorCode::BadArguments)?;
                fire(EventType::Deleted, &mut self.nodes.remove(path).ok_or(ErrorCode::NoNode)?);
                self.nodes.get_mut(parent).ok_or(ErrorCode::NoNode)?.children.remove(name);
                Ok(Response::Deleted)
            }
            OpCode::Create => self.create(path, body),
            _ => Err(ErrorCode::Unimplemented),
        }
    }

    fn create(&mut self, path: &str, mut body: Decoder<'_>) -> Outcome<'_> {
        let data = body.buffer().map_err(malformed)?.unwrap_or_default().to_vec();
        // The flags come last, after the ACL.
        let is_sequential = body.0.ends_with(&CreateMode::EphemeralSequential.code().to_be_bytes());
        if !is_sequential && self.nodes.contains_key(path) {
            return Err(ErrorCode::NodeExists);
        }
        let slash = path.rfind('/').ok_or(ErrorCode::BadArguments)?;
        let parent = self.nodes.get_mut(&path[..slash]).ok_or(ErrorCode::NoNode)?;
        self.created = if is_sequential { format!("{path}{:010}", parent.next_sequence) } else { path.to_owned() };
        parent.next_sequence += 1;
        parent.children.insert(self.created[slash + 1..].into());
        self.nodes.insert(self.created.as_str().into(), Node { data, ..Node::default() });
        Ok(Response::Created { path: &self.created, stat: None })
    }
}
