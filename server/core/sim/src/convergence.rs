//! Once faults stop, the ensemble must heal by itself.

use quorate_tree::{Change, Kind, Op, Tree, Txn};
use quorate_wire::{Acl, SessionId};
use quorate_zab::{self as zab, Configuration, QuorumServer, QuorumServers, Role};
use tracing::info;

use crate::agenda::MS;
use crate::checks::{Verdict, Violation, fail};
use crate::faults::voters;
use crate::plan::{member_id, node_of, pick};
use crate::world::World;
use crate::{Seen, client};

const POLL_INTERVAL: u64 = 50 * MS;
const PATIENCE: u64 = 15_000 * MS;
/// Longer than any fault lasts.
const FAULTS_OVER: u64 = 2_500 * MS;

impl World {
    /// Returns `false` if so much data is lost that the ensemble is right to wait for `quorate recover`.
    pub fn converge(&mut self) -> Result<bool, Violation> {
        self.clients.iter_mut().for_each(|client| client.script = Some(client::create("/calm")));
        let began = self.now;
        loop {
            self.run_for(POLL_INTERVAL)?;
            let Err(obstacle) = self.obstacle() else { break };
            if self.now >= began + FAULTS_OVER && self.leader().is_none() && self.has_lost_its_quorum() {
                self.tally.note(Seen::WaitsForAPerson);
                self.check_stalls()?;
                return Ok(false);
            }
            if self.now >= began + PATIENCE {
                self.nodes.iter().for_each(|node| info!("{:?}", node.status()));
                fail!("convergence", "{obstacle}");
            }
        }
        for process in self.nodes.iter().filter_map(|node| node.process.as_ref()) {
            let shared = process.member.shared();
            self.checks.model.compare(&shared.locked_tree(), shared.last_zxid())?;
        }
        Ok(true)
    }

    fn obstacle(&self) -> Result<(), String> {
        if let Some(client) = self.clients.iter().position(|client| client.script.is_some()) {
            return Err(format!("client {client} cannot write"));
        }
        let configuration = self.checks.history.configuration().filter(|configuration| configuration.is_final());
        if !self.edit_is_in_force() {
            return Err("the membership is not what every zoo.cfg says".into());
        }
        for (&member, seat) in &configuration.ok_or("the membership is not final")?.members {
            let node = &self.nodes[node_of(member)];
            if node.file.as_ref().is_none_or(|file| file.members[&member].address != seat.address) {
                return Err(format!("m{member} does not listen at its logged address"));
            }
            let status = node.status().filter(|status| status.ready).ok_or(format!("m{member} has no leader"))?;
            let last = self.checks.history.last();
            if (status.zab.last, status.zab.delivered) != (last, last) || status.zab.epochs.maybe_stale {
                return Err(format!("m{member} is not level with entry {last}"));
            }
            if seat.role == Role::Voter && seat.disk != Some(status.zab.disk) {
                return Err(format!("m{member} has not been admitted"));
            }
            if node.awaits_restart || self.now < node.unmounted_until {
                return Err(format!("m{member} is about to restart"));
            }
            if node.diverged {
                return Err(format!("m{member} keeps a tree that differs"));
            }
        }
        if let Some(session) = self.checks.model.closing.first() {
            return Err(format!("session {session} keeps its nodes"));
        }
        let is_abandoned = |session: &SessionId| self.clients.iter().all(|client| client.session() != *session);
        match self.checks.model.sessions().find(is_abandoned) {
            Some(session) if self.plan.awaits_expiry => Err(format!("session {session} does not expire")),
            _ => Ok(()),
        }
    }

    /// A voter has no directory of this ensemble, so an election cannot be attended by all; and those that have kept
    /// their disks, and have no doubt about them, are no quorum.
    fn has_lost_its_quorum(&self) -> bool {
        let statuses: Vec<_> = self.nodes.iter().filter_map(|node| Some(node.status()?.zab)).collect();
        let is_lost = |configuration: &Configuration| {
            let sides = || std::iter::once(&configuration.members).chain(&configuration.outgoing);
            let status = |member| statuses.iter().find(|status| status.id == member);
            let is_named = |disk| sides().flat_map(QuorumServers::values).any(|seat| seat.disk == Some(disk));
            let is_gone = |(member, seat): (_, &QuorumServer)| {
                seat.disk.is_some() && !status(member).is_some_and(|it| is_named(it.disk))
            };
            let is_sure = |(member, seat): &(_, &QuorumServer)| {
                status(*member).is_some_and(|it| seat.disk == Some(it.disk) && !it.epochs.maybe_stale)
            };
            let is_short = |seats| 2 * zab::voters(seats).filter(is_sure).count() <= zab::voters(seats).count();
            sides().flat_map(zab::voters).any(is_gone) && sides().any(is_short)
        };
        let level = statuses.iter().filter(|status| status.last >= self.checks.history.last());
        let logged = level.filter_map(|status| status.configuration.as_ref());
        statuses.len() == self.nodes.iter().filter(|node| node.file.is_some()).count()
            && logged.chain(self.checks.history.configuration()).any(|configuration| is_lost(configuration))
    }

    pub fn serve_a_slow_reader(&mut self) -> Verdict {
        // An epoch that runs out of zxids ends in an election, however calm it is.
        if self.plan.last_counter < u32::MAX || self.has_rot() {
            return Ok(());
        }
        self.run_for(FAULTS_OVER)?;
        if self.obstacle().is_ok() { self.outlast_slow_reading() } else { Ok(()) }
    }

    /// Keeps some nodes down for longer than any fault, and then brings them back.
    pub fn outage(&mut self) -> Verdict {
        self.run_for(POLL_INTERVAL)?;
        let absent: Vec<_> = (0..self.nodes.len()).filter(|_| self.random.bool()).collect();
        absent.iter().for_each(|&node| self.crash(node, false, PATIENCE));
        self.run_for(FAULTS_OVER)?;
        self.check_stalls()?;
        absent.iter().for_each(|&node| self.keep_down(node, 0));
        Ok(())
    }

    /// Gives one voter a snapshot with a stray node in it, as a bug in an earlier release might have.
    pub fn diverge(&mut self) -> Verdict {
        self.run_for(FAULTS_OVER)?;
        let voters = voters(self.checks.history.configuration().expect("it has converged"));
        if voters.len() < 3 || self.has_rot() || self.obstacle().is_err() {
            return Ok(());
        }
        let node = pick(&mut self.random, &voters);
        let process = self.nodes[node].process.as_mut().expect("it has converged");
        let snapshot = process.member.snapshot().expect("it has converged");
        let mut bytes = Vec::new();
        snapshot.encode(&mut bytes).expect("a vector has room");
        let mut tree = Tree::decode(&bytes[..], Default::default(), Default::default()).expect("it was just encoded");
        let stray = Op::Create {
            path: "/zookeeper/stray".into(),
            data: None,
            acl: Acl::open(),
            kind: Kind::Persistent,
            parent_created: 1,
            reply_with_stat: false,
        };
        let txn = Txn { session: SessionId::NONE, change: Change::Op(stray) };
        tree.apply(snapshot.checkpoint.zxid, 0, &txn, |_| {}).expect("its parent is built in");
        let store_handle = process.store.handle();
        store_handle
            .write_snapshot(&snapshot.checkpoint, |out| tree.snapshot().encode(out))
            .expect("the disk is mended");

        info!("{} FAULT m{} diverges", self.now, member_id(node));
        self.end_process(node, self.plan.seed.is_multiple_of(2));
        self.nodes[node].diverged = true;
        self.start(node)?;
        self.converge().map(drop)
    }
}
