//! A model of an Apache ZooKeeper ensemble. This file has its voters and their elections.
//!
//! Towards learners it speaks the real bytes of the quorum protocol. Among its own voters it only copies logs.

mod clients;
mod encoding;
mod leader;
mod learners;

use std::collections::VecDeque;
use std::rc::Rc;

use fastrand::Rng;
use quorate_bridge::{self as bridge, Mode};
use quorate_tree::Zxid;
use quorate_zab::Epoch;
use tracing::info;

use self::leader::Leader;
pub use self::leader::{Proposal, blank_tree};
use super::BridgePlan;
use crate::Probe;
use crate::plan::one_in;
use crate::time::{Instant, MS};

/// The longest time between two rounds of pings, expiry and elections.
const TICK: u64 = 60 * MS;

pub enum Timer {
    Tick,
    /// This much of the leader's log reaches a voter.
    Replicate {
        leader: usize,
        epoch: Epoch,
        voter: usize,
        length: usize,
    },
    Acknowledge {
        leader: usize,
        epoch: Epoch,
        voter: usize,
        length: usize,
    },
    /// The leader has walked its tree for a learner.
    SnapshotWritten {
        leader: usize,
        link: usize,
    },
}

/// `None` in place of bytes closes the connection.
pub enum Output {
    Timer(u64, Timer),
    ToLearner {
        link: usize,
        bytes: Option<Vec<u8>>,
    },
    ToClient {
        connection: usize,
        bytes: Option<Vec<u8>>,
    },
    /// Perhaps not for the first time.
    Committed(Rc<Proposal>),
    Established(Epoch),
    Hit(Probe),
}

/// What the parts of the model share.
pub struct Context {
    pub plan: BridgePlan,
    pub now: Instant,
    pub random: Rng,
    pub outputs: VecDeque<Output>,
}

#[derive(Default)]
pub struct Voter {
    pub is_stopped: bool,
    /// Until then it reaches only the voters that are cut off with it.
    pub cut_until: Instant,
    pub log: Vec<Rc<Proposal>>,
    accepted: Epoch,
    current: Epoch,
    /// The leader, which may be itself, whose epoch it has accepted.
    follows: Option<usize>,
    leader: Option<Leader>,
}

pub struct Apache {
    pub context: Context,
    pub voters: Vec<Voter>,
}

impl Voter {
    /// Elections prefer the greatest.
    pub fn progress(&self) -> (Epoch, Zxid) {
        (self.current, self.log.last().map_or(Zxid::ZERO, |last| last.zxid))
    }

    /// It has logged a `reconfig`, so it needs the votes of servers that never vote.
    fn is_fenced(&self) -> bool {
        self.log.iter().any(|proposal| proposal.is_reconfig)
    }
}

impl Apache {
    pub fn new(plan: BridgePlan, random: Rng) -> Self {
        let outputs = [Output::Timer(0, Timer::Tick)].into();
        // An epoch far above ours, or below it.
        let voters = (0..plan.voters).map(|_| Voter { accepted: plan.epoch, ..Voter::default() }).collect();
        Self { context: Context { plan, now: Instant(0), random, outputs }, voters }
    }

    pub fn quorum(&self) -> usize {
        self.voters.len() / 2 + 1
    }

    pub fn running(&self) -> usize {
        self.voters.iter().filter(|voter| !voter.is_stopped).count()
    }

    /// Whether no quorum is left that lacks a `reconfig`.
    pub fn is_fenced(&self) -> bool {
        self.voters.iter().filter(|voter| !voter.is_fenced()).count() < self.quorum()
    }

    /// The established leader with the latest epoch.
    pub fn leader(&self) -> Option<usize> {
        (0..self.voters.len()).filter(|&it| self.established(it).is_some()).max_by_key(|&it| self.voters[it].accepted)
    }

    pub fn is_forming(&self, server: usize) -> bool {
        self.voters[server].leader.is_some() && self.established(server).is_none()
    }

    fn established(&self, server: usize) -> Option<&Leader> {
        self.voters[server].leader.as_ref().filter(|leader| leader.forms_at.is_none())
    }

    fn reaches(&self, from: usize, to: usize) -> bool {
        let is_cut = |server: usize| self.context.now < self.voters[server].cut_until;
        !self.voters[from].is_stopped && !self.voters[to].is_stopped && is_cut(from) == is_cut(to)
    }

    /// With the leader itself.
    fn followers(&self, leader: usize) -> Vec<usize> {
        (0..self.voters.len())
            .filter(|&it| self.voters[it].follows == Some(leader) && self.reaches(leader, it))
            .collect()
    }

    /// The answer to `srvr` and `cons`.
    pub fn probe(&self, server: usize) -> bridge::Probe {
        let voter = &self.voters[server];
        match voter.follows.and_then(|leader| self.established(leader)) {
            _ if voter.is_stopped => bridge::Probe::Refused,
            None => bridge::Probe::NotServing,
            Some(leader) => bridge::Probe::Serving {
                mode: if voter.leader.is_some() { Mode::Leader } else { Mode::Follower },
                zxid: leader.position(),
                clients: leader.clients.values().filter(|client| client.server == server).count() as u64,
                client_addresses: Vec::new(),
            },
        }
    }

    pub fn stop(&mut self, server: usize) {
        info!("{} z{server} stops", self.context.now);
        self.resign(server);
        if let Some(leader) = self.voters[server].follows.take().and_then(|it| self.voters[it].leader.as_mut()) {
            leader.drop_clients(&mut self.context, |client| client.server == server);
        }
        self.voters[server].is_stopped = true;
    }

    pub fn start(&mut self, server: usize) {
        info!("{} z{server} starts", self.context.now);
        self.voters[server].is_stopped = false;
    }

    /// The leader is cut off and does not notice yet, while the others elect a new one, which proposes something.
    pub fn depose(&mut self, until: Instant) {
        let Some(old) = self.leader() else { return };
        self.voters[old].cut_until = until;
        self.voters[old].leader.iter_mut().for_each(|leader| leader.resigns_at = Some(until));
        let others = self.voters.iter_mut().enumerate().filter(|(server, it)| *server != old && it.leader.is_none());
        others.for_each(|(_, voter)| voter.follows = None);
        if let Some(new) = self.elect() {
            self.establish(new);
            self.propose_unasked(new);
        }
    }

    /// The leader logs a proposal that nobody else gets, and an election begins at once.
    pub fn reelect(&mut self, server: usize) {
        if self.established(server).is_some() {
            self.propose_unasked(server);
            self.resign(server);
            self.elect();
        }
    }

    /// As if for a client of its own.
    pub fn propose_unasked(&mut self, server: usize) {
        self.with_leader(server, |leader, context| leader.touch_root(context));
    }

    pub fn handle_timer(&mut self, timer: Timer) {
        match timer {
            Timer::Tick => self.tick(),
            Timer::Replicate { leader, epoch, voter, length } => {
                let is_current = self.voters[voter].current == epoch && self.followers(leader).contains(&voter);
                let Some(source) = self.established(leader).filter(|it| is_current && it.epoch == epoch) else {
                    return;
                };
                let missing = source.log.get(self.voters[voter].log.len()..length).unwrap_or_default().to_vec();
                self.voters[voter].log.extend(missing);
                self.context.after_latency(Timer::Acknowledge { leader, epoch, voter, length });
            }
            Timer::Acknowledge { leader, epoch, voter, length } => self.with_leader(leader, |leader, context| {
                if leader.epoch == epoch {
                    leader.handle_acknowledgement(context, voter, length);
                }
            }),
            Timer::SnapshotWritten { leader, link } => {
                self.with_leader(leader, |leader, context| leader.send_snapshot(context, link));
            }
        }
    }

    /// Replicates whatever the action proposes.
    fn with_leader(&mut self, server: usize, action: impl FnOnce(&mut Leader, &mut Context)) {
        let Voter { leader: Some(leader), log, .. } = &mut self.voters[server] else { return };
        action(leader, &mut self.context);
        if leader.log.len() > log.len() {
            log.extend_from_slice(&leader.log[log.len()..]);
            self.replicate(server);
        }
    }

    fn replicate(&mut self, leader: usize) {
        let (epoch, length) = (self.voters[leader].accepted, self.voters[leader].log.len());
        for voter in self.followers(leader) {
            self.context.after_latency(Timer::Replicate { leader, epoch, voter, length });
        }
    }

    fn tick(&mut self) {
        let next = self.context.random.u64(TICK / 2..TICK);
        self.context.outputs.push_back(Output::Timer(next, Timer::Tick));
        for server in 0..self.voters.len() {
            match self.voters[server].follows {
                Some(leader) if leader == server => self.tick_leader(server),
                Some(leader) if !self.reaches(server, leader) && one_in(&mut self.context.random, 2) => {
                    self.voters[server].follows = None;
                }
                Some(_) => {}
                None => self.join(server),
            }
        }
        self.elect();
    }

    fn tick_leader(&mut self, server: usize) {
        let (has_quorum, now) = (self.followers(server).len() >= self.quorum(), self.context.now);
        let leader = self.voters[server].leader.as_mut().expect("it follows itself");
        match leader.forms_at {
            Some(at) if now >= at => return self.establish(server),
            Some(_) => return,
            None if has_quorum && !leader.is_reconfigured() => leader.resigns_at = None,
            None => {
                if now >= *leader.resigns_at.get_or_insert(now + self.context.plan.patience) {
                    return self.resign(server);
                }
            }
        }
        if leader.committed < leader.log.len() {
            self.replicate(server);
        }
        self.with_leader(server, |leader, context| {
            leader.expire_sessions(context);
            leader.ping(context);
        });
    }

    fn join(&mut self, server: usize) {
        let is_acceptable = |&leader: &usize| {
            self.established(leader).is_some_and(|it| it.epoch >= self.voters[server].accepted && !it.is_reconfigured())
                && self.reaches(server, leader)
                && self.followers(leader).len() + 1 >= self.quorum()
        };
        if let Some(leader) = (0..self.voters.len()).find(is_acceptable) {
            self.synchronise(server, leader);
        }
    }

    /// Whatever the leader lacks is lost.
    fn synchronise(&mut self, server: usize, leader: usize) {
        let (epoch, log) = (self.voters[leader].accepted, self.voters[leader].log.clone());
        let voter = &mut self.voters[server];
        if voter.log.last().is_some_and(|last| log.iter().all(|kept| kept.zxid != last.zxid)) {
            self.context.hit(Probe::ApacheLostTail);
        }
        (voter.follows, voter.accepted, voter.current, voter.log) = (Some(leader), epoch, epoch, log);
    }

    fn elect(&mut self) -> Option<usize> {
        let is_looking = |&server: &usize| self.voters[server].follows.is_none() && !self.voters[server].is_fenced();
        let looking: Vec<_> = (0..self.voters.len()).filter(is_looking).collect();
        let around = |&one: &usize| Vec::from_iter(looking.iter().copied().filter(|&other| self.reaches(one, other)));
        let electors = looking.iter().map(around).find(|group| group.len() >= self.quorum())?;
        let winner = *electors.iter().max_by_key(|&&server| self.voters[server].progress())?;
        let epoch = Epoch(electors.iter().map(|&server| self.voters[server].accepted.0).max()? + 1);
        for &server in &electors {
            (self.voters[server].follows, self.voters[server].accepted) = (Some(winner), epoch);
        }
        info!("{} z{winner} is elected for {epoch:?} by {electors:?}", self.context.now);
        self.voters[winner].leader =
            Some(Leader::new(&mut self.context, winner, epoch, self.voters[winner].log.clone()));
        Some(winner)
    }

    fn establish(&mut self, server: usize) {
        let followers = self.followers(server);
        if followers.len() < self.quorum() {
            return self.resign(server);
        }
        for voter in 0..self.voters.len() {
            if followers.contains(&voter) {
                self.synchronise(voter, server);
            } else {
                self.voters[voter].follows.take_if(|leader| *leader == server);
            }
        }
        info!("{} z{server} leads", self.context.now);
        self.with_leader(server, Leader::establish);
    }

    fn resign(&mut self, server: usize) {
        let Some(mut leader) = self.voters[server].leader.take() else { return };
        info!("{} z{server} resigns", self.context.now);
        leader.drop_clients(&mut self.context, |_| true);
        self.context.outputs.extend(leader.learners.into_keys().map(|link| Output::ToLearner { link, bytes: None }));
        for voter in &mut self.voters {
            voter.follows.take_if(|leader| *leader == server);
        }
    }
}

impl Context {
    fn after_latency(&mut self, timer: Timer) {
        self.outputs.push_back(Output::Timer(self.random.u64(1..=self.plan.latency), timer));
    }

    fn hit(&mut self, probe: Probe) {
        self.outputs.push_back(Output::Hit(probe));
    }
}
