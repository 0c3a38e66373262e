//! The liveness phase: once faults stop, the ensemble must converge by itself.

use quorate_tree::{Change, Kind, Op, Tree, Txn};
use quorate_wire::{Acl, SessionId};
use quorate_zab::{self as zab, Configuration, QuorumServer, QuorumServers, Role};
use tracing::info;

use crate::checks::{CheckResult, Violation, fail};
use crate::faults::voters;
use crate::plan::{member_id, node_of, pick};
use crate::time::MS;
use crate::world::World;
use crate::{Probe, client};

const POLL_INTERVAL: u64 = 50 * MS;
const CONVERGENCE_TIMEOUT: u64 = 15_000 * MS;
/// Longer than any fault lasts.
const MAX_FAULT_DURATION: u64 = 2_500 * MS;

impl World {
    /// Returns `false` if so much data is lost that the ensemble is right to wait for `quorate recover`.
    pub fn converge(&mut self) -> Result<bool, Violation> {
        self.clients
            .iter_mut()
            .for_each(|client| client.required_request = Some(client::create(client::LIVENESS_PATH)));
        let began = self.now;
        loop {
            self.run_for(POLL_INTERVAL)?;
            let Err(reason) = self.check_converged() else { break };
            if self.now >= began + MAX_FAULT_DURATION && self.leader().is_none() && self.has_lost_its_quorum() {
                self.coverage.hit(Probe::NeedsManualRecovery);
                self.check_stalls()?;
                return Ok(false);
            }
            if self.now >= began + CONVERGENCE_TIMEOUT {
                self.nodes.iter().for_each(|node| info!("{:?}", node.status()));
                fail!("convergence", "{reason}");
            }
        }
        for process in self.nodes.iter().filter_map(|node| node.process.as_ref()) {
            let shared = process.member.shared();
            self.checks.model.compare(&shared.locked_tree(), shared.last_zxid())?;
        }
        Ok(true)
    }

    /// The error says what has not converged yet.
    fn check_converged(&self) -> Result<(), String> {
        if let Some(client) = self.clients.iter().position(|client| client.required_request.is_some()) {
            return Err(format!("client {client} cannot write"));
        }
        let configuration = self.checks.history.configuration().filter(|configuration| configuration.is_final());
        if !self.edit_is_in_force() {
            return Err("the membership is not what every zoo.cfg says".into());
        }
        for (&member, server) in &configuration.ok_or("the membership is not final")?.members {
            let node = &self.nodes[node_of(member)];
            if node.file.as_ref().is_none_or(|file| file.members[&member].address != server.address) {
                return Err(format!("m{member} does not listen at its logged address"));
            }
            let status = node.status().filter(|status| status.ready).ok_or(format!("m{member} has no leader"))?;
            let last = self.checks.history.last();
            if (status.zab.last, status.zab.delivered) != (last, last) || status.zab.epochs.maybe_stale {
                return Err(format!("m{member} has not caught up with entry {last}"));
            }
            if server.role == Role::Voter && server.disk != Some(status.zab.disk) {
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

    /// Whether only `quorate recover` can help. A voter has lost its directory, so no election can have every voter;
    /// and the voters that have kept their disks and are not possibly stale are no quorum.
    fn has_lost_its_quorum(&self) -> bool {
        let statuses: Vec<_> = self.nodes.iter().filter_map(|node| Some(node.status()?.zab)).collect();
        let is_lost = |configuration: &Configuration| {
            let sides = || std::iter::once(&configuration.members).chain(&configuration.outgoing);
            let status = |member| statuses.iter().find(|status| status.id == member);
            let is_listed = |disk| sides().flat_map(QuorumServers::values).any(|server| server.disk == Some(disk));
            let is_gone = |(member, server): (_, &QuorumServer)| {
                server.disk.is_some() && !status(member).is_some_and(|it| is_listed(it.disk))
            };
            let is_trusted = |(member, server): &(_, &QuorumServer)| {
                status(*member).is_some_and(|it| server.disk == Some(it.disk) && !it.epochs.maybe_stale)
            };
            let lacks_quorum =
                |servers| 2 * zab::voters(servers).filter(is_trusted).count() <= zab::voters(servers).count();
            sides().flat_map(zab::voters).any(is_gone) && sides().any(lacks_quorum)
        };
        let caught_up = statuses.iter().filter(|status| status.last >= self.checks.history.last());
        let logged = caught_up.filter_map(|status| status.configuration.as_ref());
        statuses.len() == self.nodes.iter().filter(|node| node.file.is_some()).count()
            && logged.chain(self.checks.history.configuration()).any(|configuration| is_lost(configuration))
    }

    pub fn serve_a_slow_reader(&mut self) -> CheckResult {
        // An epoch that runs out of zxids ends in an election, even without faults.
        if self.plan.last_counter < u32::MAX || self.has_corruption() {
            return Ok(());
        }
        self.run_for(MAX_FAULT_DURATION)?;
        if self.check_converged().is_ok() { self.read_a_backlog_slowly() } else { Ok(()) }
    }

    /// Keeps some nodes down for longer than any fault, and then brings them back.
    pub fn outage(&mut self) -> CheckResult {
        self.run_for(POLL_INTERVAL)?;
        let absent: Vec<_> = (0..self.nodes.len()).filter(|_| self.random.bool()).collect();
        absent.iter().for_each(|&node| self.crash(node, false, CONVERGENCE_TIMEOUT));
        self.run_for(MAX_FAULT_DURATION)?;
        self.check_stalls()?;
        absent.iter().for_each(|&node| self.keep_down(node, 0));
        Ok(())
    }

    /// Gives one voter a snapshot with a stray node in it, as a bug in an earlier release might have.
    pub fn diverge(&mut self) -> CheckResult {
        self.run_for(MAX_FAULT_DURATION)?;
        let voters = voters(self.checks.history.configuration().expect("it has converged"));
        if voters.len() < 3 || self.has_corruption() || self.check_converged().is_err() {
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
            .expect("the disk has no fault");

        info!("{} FAULT m{} diverges", self.now, member_id(node));
        self.end_process(node, self.plan.seed.is_multiple_of(2));
        self.nodes[node].diverged = true;
        self.start(node)?;
        self.converge().map(drop)
    }
}
