//! The seeded sequence of rounds. It never looks at a reply, so both ensembles get the same one.

use quorate_wire::{Create, CreateMode, DEFAULT_MAX_FRAME_BYTES, OpCode, Read, Reconfig, Request, SetWatches, Write};
use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;

use crate::requests::{Requests, Subtree};

pub const SESSIONS: usize = 5;

/// A tree left alone fills with nodes that nobody may delete, so the script moves on to a fresh subtree.
const ROUNDS_PER_SUBTREE: u64 = 40;

/// Long enough that no session expires by itself. The test raises `maxSessionTimeout` to just under this.
pub const TIMEOUT_MS: i32 = 700_000;

/// A whole frame, with its length.
pub type Frame = Vec<u8>;

/// What one client does while the others wait.
pub struct Round {
    pub client: usize,
    pub actions: Vec<Action>,
}

pub enum Action {
    /// Pipelines the frames, and waits for their replies.
    Send(Vec<Frame>),
    SetWatches {
        rounds_ago: usize,
        watches: SetWatches<'static>,
    },
    AwaitClose,
    /// Waits until the leader has applied what the followers have answered. Until then Apache's judges later writes
    /// by the ACL that a setACL replaced, and counts the children that a session's close deleted.
    AwaitLeader,
    Disconnect,
    /// Picks the next member, and leaves the present connection open.
    SwitchMember,
    SendOnPrevious(Frame),
    /// Makes the next handshake ask for a new session.
    ForgetSession,
    Connect {
        timeout_ms: i32,
        right_password: bool,
        read_only: Option<bool>,
    },
}

pub struct Script {
    random: ChaCha8Rng,
    requests: Requests,
    round: u64,
}

impl Iterator for Script {
    type Item = Round;

    fn next(&mut self) -> Option<Round> {
        let round = self.round;
        self.round += 1;
        if round < SESSIONS as u64 {
            return Some(Round { client: round as usize, actions: vec![self.connect(true)] });
        }
        // The sync makes this client's member catch up, and collects the events of the others' rounds.
        let mut actions = vec![self.send(Request::Sync { path: Some("/".into()) })];
        actions.extend(match self.random.random_range(0..100) {
            _ if (round - SESSIONS as u64).is_multiple_of(ROUNDS_PER_SUBTREE) => self.move_to_subtree(round),
            0..64 => self.pipeline(),
            64..72 => self.quotas(),
            72..82 => vec![self.authenticate()],
            82..84 => vec![self.send(Request::Sasl { token: &[] })],
            84..88 => self.reconnect(),
            88..91 => self.change_member(),
            91..96 => self.close(),
            _ => self.probe_limits(),
        });
        Some(Round { client: self.random.random_range(0..SESSIONS), actions })
    }
}

impl Script {
    pub fn new(seed: u64) -> Self {
        let mut random = ChaCha8Rng::seed_from_u64(seed);
        Self { requests: Requests::new(ChaCha8Rng::from_rng(&mut random)), random, round: 0 }
    }

    fn send(&mut self, request: Request<'_>) -> Action {
        Action::Send(vec![self.requests.frame(&request)])
    }

    fn connect(&mut self, right_password: bool) -> Action {
        let timeout_ms = self.random.random_range(TIMEOUT_MS / 2..TIMEOUT_MS);
        Action::Connect { timeout_ms, right_password, read_only: self.random.random_bool(0.8).then_some(false) }
    }

    fn move_to_subtree(&mut self, round: u64) -> Vec<Action> {
        self.requests.subtree = Subtree::numbered(round);
        let create = |path| Request::Write(Write::Create(Create::new(path, b"", CreateMode::Persistent)));
        self.requests.subtree.paths_to_create().into_iter().map(|path| self.send(create(path))).collect()
    }

    fn pipeline(&mut self) -> Vec<Action> {
        let frames: Vec<Frame> = (0..self.random.random_range(1..200)).map(|_| self.requests.any()).collect();
        let sets_acl = |frame: &Frame| frame[8..12] == OpCode::SetAcl.code().to_be_bytes();
        let mut actions = Vec::new();
        for batch in frames.split_inclusive(sets_acl) {
            actions.push(Action::Send(batch.to_vec()));
            actions.extend(batch.last().is_some_and(sets_acl).then_some(Action::AwaitLeader));
        }
        actions
    }

    /// A hard quota is judged by what the leader has applied, so these go one at a time.
    fn quotas(&mut self) -> Vec<Action> {
        let count = self.random.random_range(1..40);
        (0..count).flat_map(|_| [Action::Send(vec![self.requests.quota_request()]), Action::AwaitLeader]).collect()
    }

    fn authenticate(&mut self) -> Action {
        let credential =
            self.requests.pick(&["ann:a", "ann:a", "bob:b", "bob:b", "ann:wrong", "nocolon", "super:secret"]);
        let scheme = self.requests.pick(&["digest", "digest", "digest", "digest", "ip"]);
        self.send(Request::Auth { scheme: scheme.into(), credential: credential.as_bytes() })
    }

    fn resume(&mut self) -> Vec<Action> {
        let watches =
            Action::SetWatches { rounds_ago: self.random.random_range(0..8), watches: self.requests.watches() };
        // A member may answer the handshake before it has the writes that the session made elsewhere.
        vec![self.connect(true), self.send(Request::Sync { path: None }), watches]
    }

    fn reconnect(&mut self) -> Vec<Action> {
        let mut actions = vec![Action::Disconnect];
        if self.random.random_bool(0.3) {
            actions.extend([self.connect(false), Action::AwaitClose]);
        }
        actions.extend(self.resume());
        actions
    }

    fn change_member(&mut self) -> Vec<Action> {
        let mut actions = vec![Action::SwitchMember];
        actions.extend(self.resume());
        let path = self.requests.path().into();
        let write = Request::Write(Write::SetData { path, data: Some(b"moved"), version: -1 });
        actions.push(Action::SendOnPrevious(self.requests.frame(&write)));
        actions
    }

    fn close(&mut self) -> Vec<Action> {
        let mut actions = vec![self.send(Request::CloseSession), Action::AwaitClose, Action::AwaitLeader];
        if self.random.random_bool(0.3) {
            actions.extend([self.connect(true), Action::AwaitClose]);
        }
        actions.extend([Action::ForgetSession, self.connect(true)]);
        actions
    }

    /// Requests at the edge of what is allowed. Those past it cost the connection, and not the session.
    fn probe_limits(&mut self) -> Vec<Action> {
        let path = self.requests.path();
        let violation = match self.random.random_range(0..7) {
            0 => self.send(Request::Auth { scheme: "unknown".into(), credential: b"x" }),
            1 => self.send(Request::Write(Write::Check { path: path.into(), version: -1 })),
            2 => {
                let mut frame = self.requests.frame(&Request::Ping);
                frame[8..12].copy_from_slice(&self.requests.pick(&[10, 23, 99, 108, -5, i32::MAX]).to_be_bytes());
                Action::Send(vec![frame])
            }
            3 => Action::Send(vec![self.requests.pick(&[-1, i32::MIN]).to_be_bytes().to_vec()]),
            4 => Action::Send(vec![self.padded(&path, DEFAULT_MAX_FRAME_BYTES + 1)]),
            5 => return vec![Action::Send(vec![self.padded(&path, DEFAULT_MAX_FRAME_BYTES)])],
            _ => {
                let reconfig = Reconfig { joining: None, leaving: Some("3".into()), members: None, from_config: -1 };
                return vec![self.send(Request::Reconfig(reconfig))];
            }
        };
        let mut actions = vec![violation, Action::AwaitClose];
        actions.extend(self.resume());
        actions
    }

    /// A read followed by surplus bytes, up to exactly this length.
    fn padded(&mut self, path: &str, length: usize) -> Frame {
        let mut frame = self.requests.frame(&Request::Read(Read::Exists { path: path.into(), watch: false }));
        frame.resize(4 + length, 0);
        frame[..4].copy_from_slice(&(length as u32).to_be_bytes());
        frame
    }
}
