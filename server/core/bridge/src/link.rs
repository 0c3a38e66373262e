//! One connection to the quorum port of Apache's leader: the handshake, and the packets that follow it.

use std::collections::VecDeque;

use bytes::{Buf, Bytes, BytesMut};
use quorate_tree::{LoadedNode, Zxid};
use quorate_wire::{Decoder, Malformed, SessionId};
use quorate_zab::Epoch;

use crate::packet::{Packet, Request, encoded, kind};
use crate::snapshot::{Item, SnapshotReader};
use crate::{Login, sasl};

/// Apache admits any server id that it does not list, and must never take ours for a voter's.
pub const OBSERVER_ID: i64 = 1_000_001;

const PROTOCOL_VERSION: i32 = 0x10000;
/// Far above `jute.maxbuffer`, since closing a session lists all its ephemeral nodes.
const MAX_ITEM_BYTES: usize = 32 << 20;
const LOAD_BYTES: usize = 256 << 10;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    /// It never acknowledges a transaction: ZooKeeper 3.4 would count that as a vote.
    Observer,
    /// It has no vote until a `reconfig` lists this id.
    Follower(i64),
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum LinkError {
    #[error("it does not speak ZooKeeper's quorum protocol as expected: {0}")]
    Protocol(&'static str),
    #[error("it refused the SASL login; check the user and password against its JAAS section QuorumServer")]
    LoginRefused,
    #[error(
        "its epoch is {0}, and the bridge has followed a later one, so this is a deposed leader or another ensemble"
    )]
    OldEpoch(Epoch),
}

impl From<Malformed> for LinkError {
    fn from(_: Malformed) -> Self {
        Self::Protocol("a packet is malformed")
    }
}

/// Nothing is final before [`Event::UpToDate`].
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Event {
    Diff,
    Truncate(Zxid),
    Snapshot(Zxid),
    Loaded {
        sessions: Vec<(SessionId, i32)>,
        nodes: Vec<LoadedNode>,
    },
    /// With the configuration's text, from ZooKeeper 3.5.
    NewLeader(Option<String>),
    UpToDate,
    /// For a follower, which must acknowledge it.
    Proposed(Bytes),
    /// For an observer.
    Committed(Bytes),
    Revalidated {
        session: SessionId,
        is_valid: bool,
    },
    Synced,
}

pub struct Link {
    role: Role,
    stage: Stage,
    /// The last zxid that we hold.
    last: Zxid,
    epoch: Epoch,
    items_per_event: usize,
    input: BytesMut,
    output: Vec<u8>,
    /// An observer gets these only while it catches up.
    proposed: VecDeque<(i64, Bytes)>,
}

enum Stage {
    Login(sasl::Client),
    AwaitingEpoch,
    AwaitingHistory,
    Snapshot(SnapshotReader),
    /// The first packet that we send must acknowledge NEWLEADER.
    AwaitingNewLeader,
    Broadcast,
}

/// How many participants a configuration's text lists. Zero if its groups and weights make a quorum something other
/// than a majority of them.
pub fn voters_in(configuration: &str) -> u32 {
    let lines = configuration.lines().filter(|line| line.starts_with("server.") && !line.contains(":observer"));
    let id = |line: &str| line.strip_prefix("server.")?.split_once('=')?.0.parse().ok();
    let voters = lines.clone().filter_map(id).collect();
    if quorate_wire::groups::leave_a_majority(configuration.lines(), &voters) { lines.count() as u32 } else { 0 }
}

impl Link {
    /// A `last` of zero asks for a snapshot. A leader of an epoch before `epoch` is refused. `nonce` must be random.
    pub fn new(role: Role, last: Zxid, epoch: Epoch, login: Option<(Login, u64)>, items_per_event: usize) -> Self {
        let (input, output, proposed) = Default::default();
        let mut link =
            Self { role, stage: Stage::AwaitingEpoch, last, epoch, items_per_event, input, output, proposed };
        match login {
            Some((login, nonce)) => link.stage = Stage::Login(sasl::Client::start(login, nonce, &mut link.output)),
            None => link.introduce(),
        }
        link
    }

    /// The leader's, once it has answered.
    pub fn epoch(&self) -> Epoch {
        self.epoch
    }

    pub fn handle_input(&mut self, bytes: &[u8]) {
        self.input.extend_from_slice(bytes);
    }

    pub fn take_output(&mut self) -> Bytes {
        std::mem::take(&mut self.output).into()
    }

    /// `None` until more has come.
    pub fn poll(&mut self) -> Result<Option<Event>, LinkError> {
        // Taken out so that a packet can borrow from it while the link changes.
        let mut input = std::mem::take(&mut self.input);
        let mut rest = &input[..];
        let event = self.read(&mut rest);
        input.advance(input.len() - rest.len());
        self.input = input;
        match event {
            Ok(None) if self.input.len() > MAX_ITEM_BYTES => Err(LinkError::Protocol("a packet is malformed or huge")),
            event => event,
        }
    }

    pub fn request(&mut self, request: Request<'_>) {
        request.encode(&mut self.output);
    }

    /// Moves a session to this link, and touches it.
    pub fn revalidate(&mut self, session: SessionId, timeout_ms: i32) {
        self.send(kind::REVALIDATE, -1, Some(&encoded(|out| out.long(session.0).int(timeout_ms))));
    }

    /// Apache takes these at any time, and not only in answer to its own ping.
    pub fn touch(&mut self, sessions: &[(SessionId, i32)]) {
        let data = encoded(|out| sessions.iter().fold(out, |out, (id, timeout_ms)| out.long(id.0).int(*timeout_ms)));
        self.send(kind::PING, 0, Some(&data));
    }

    pub fn acknowledge(&mut self, zxid: Zxid) {
        assert!(matches!((self.role, &self.stage), (Role::Follower(_), Stage::Broadcast)));
        self.send(kind::ACK, zxid.0.cast_signed(), None);
    }

    fn send(&mut self, kind: i32, zxid: i64, data: Option<&[u8]>) {
        Packet { kind, zxid, data }.encode(&mut self.output);
    }

    /// An accepted epoch of zero, since a forming leader would raise its own above ours.
    fn introduce(&mut self) {
        let (kind, id) = match self.role {
            Role::Observer => (kind::OBSERVER_INFO, OBSERVER_ID),
            Role::Follower(id) => (kind::FOLLOWER_INFO, id),
        };
        self.send(kind, 0, Some(&encoded(|out| out.long(id).int(PROTOCOL_VERSION).long(0))));
        self.stage = Stage::AwaitingEpoch;
    }

    /// Jute cannot tell a record that is cut short from a malformed one, so either waits for more.
    fn read(&mut self, rest: &mut &[u8]) -> Result<Option<Event>, LinkError> {
        loop {
            let mut input = Decoder(rest);
            let event = match &mut self.stage {
                Stage::Snapshot(_) => match self.read_snapshot(rest)? {
                    None if !matches!(self.stage, Stage::Snapshot(_)) => continue,
                    event => return Ok(event),
                },
                Stage::Login(client) => {
                    let Ok(message) = sasl::Message::decode(&mut input) else { return Ok(None) };
                    if client.handle(&message, &mut self.output)? {
                        self.introduce();
                    }
                    None
                }
                _ => {
                    let Ok(packet) = Packet::decode(&mut input) else { return Ok(None) };
                    self.handle_packet(packet)?
                }
            };
            *rest = input.0;
            if event.is_some() {
                return Ok(event);
            }
        }
    }

    fn read_snapshot(&mut self, rest: &mut &[u8]) -> Result<Option<Event>, LinkError> {
        let (mut sessions, mut nodes, mut bytes) = (Vec::new(), Vec::new(), 0);
        while sessions.len() + nodes.len() < self.items_per_event
            && bytes < LOAD_BYTES
            && let Stage::Snapshot(reader) = &mut self.stage
        {
            let mut input = Decoder(rest);
            match reader.next(&mut input) {
                Err(Malformed) => break,
                Ok(Item::Session(id, timeout_ms)) => sessions.push((id, timeout_ms)),
                Ok(Item::Node(node)) => {
                    bytes += rest.len() - input.0.len() + node.acl.iter().map(|it| 16 + it.id.len()).sum::<usize>();
                    nodes.push(node);
                }
                Ok(Item::Other) => {}
                Ok(Item::End { is_signed: true }) => self.stage = Stage::AwaitingNewLeader,
                Ok(Item::End { is_signed: false }) => return Err(LinkError::Protocol("the snapshot ends wrongly")),
            }
            *rest = input.0;
        }
        Ok((!sessions.is_empty() || !nodes.is_empty()).then_some(Event::Loaded { sessions, nodes }))
    }

    fn handle_packet(&mut self, Packet { kind, zxid, data }: Packet<'_>) -> Result<Option<Event>, LinkError> {
        let (position, body) = (Zxid(zxid.cast_unsigned()), data.unwrap_or_default());
        let copy = Bytes::copy_from_slice;
        Ok(match (&self.stage, kind) {
            (Stage::AwaitingEpoch, kind::LEADER_INFO) => {
                if position.epoch() < self.epoch {
                    return Err(LinkError::OldEpoch(position.epoch()));
                }
                // With -1, it never counts as a vote for the epoch.
                self.send(kind::ACK_EPOCH, self.last.0.cast_signed(), Some(&(-1_i32).to_be_bytes()));
                (self.epoch, self.stage) = (position.epoch(), Stage::AwaitingHistory);
                None
            }
            (Stage::AwaitingHistory, kind::SNAP) => {
                self.stage = Stage::Snapshot(SnapshotReader::new());
                Some(Event::Snapshot(position))
            }
            (Stage::AwaitingHistory, kind::DIFF | kind::TRUNC) => {
                self.stage = Stage::AwaitingNewLeader;
                Some(if kind == kind::DIFF { Event::Diff } else { Event::Truncate(position) })
            }
            (Stage::AwaitingEpoch | Stage::AwaitingHistory, _) => {
                return Err(LinkError::Protocol("the handshake is out of order"));
            }
            (Stage::AwaitingNewLeader, kind::NEW_LEADER) => {
                self.send(kind::ACK, zxid, None);
                self.stage = Stage::Broadcast;
                Some(Event::NewLeader(data.map(|text| String::from_utf8_lossy(text).into())))
            }
            (Stage::Broadcast, kind::UP_TO_DATE) => Some(Event::UpToDate),
            (Stage::Broadcast, kind::PING) => {
                self.touch(&[]);
                None
            }
            (Stage::Broadcast, kind::SYNC) => Some(Event::Synced),
            (Stage::Broadcast, kind::REVALIDATE) => {
                let mut input = Decoder(body);
                Some(Event::Revalidated { session: SessionId(input.long()?), is_valid: input.bool()? })
            }
            (_, kind::PING) => None,
            (_, kind::PROPOSAL) if self.role != Role::Observer => Some(Event::Proposed(copy(body))),
            (_, kind::COMMIT | kind::COMMIT_AND_ACTIVATE) if self.role != Role::Observer => None,
            (Stage::AwaitingNewLeader, kind::PROPOSAL) => {
                self.proposed.push_back((zxid, copy(body)));
                None
            }
            (_, kind::COMMIT | kind::COMMIT_AND_ACTIVATE) => {
                let proposal = self.proposed.pop_front().filter(|(proposed, _)| *proposed == zxid);
                Some(Event::Committed(proposal.ok_or(LinkError::Protocol("a commit has no proposal"))?.1))
            }
            (_, kind::INFORM) => Some(Event::Committed(copy(body))),
            // The id of the next leader comes first.
            (_, kind::INFORM_AND_ACTIVATE) => Some(Event::Committed(copy(body.get(8..).ok_or(Malformed)?))),
            _ => return Err(LinkError::Protocol("a packet is out of order, or of an unknown type")),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn voters_are_counted_unless_groups_change_the_quorum() {
        let servers = "server.1=a:1:2:participant\nserver.2=b:1:2\nserver.3=c:1:2\nserver.4=d:1:2:observer";
        assert_eq!(voters_in(&format!("{servers}\ngroup.1=1:2:3\nweight.1=1\nversion=0")), 3);
        assert_eq!(voters_in(&format!("{servers}\ngroup.1=1:2:3\nweight.1=3\nversion=0")), 0);
    }
}
