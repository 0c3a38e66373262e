//! Carries out an administrator's commands.

use std::net::IpAddr;

use quorate_record::{self as record};
use quorate_tree::{Actor, Change, Identity, Planner, Scheme, TenantConflict, TenantRequest};
use quorate_wire::ErrorCode;
use quorate_zab::{Level, MemberId, Membership, QuorumServers, Refusal, Role, Time, Zxid};

use super::{Effect, Member, Waiter};
use crate::forward::ForwardedRequest;
use crate::{Command, CommandError, CommandId};

/// A member of the first release would not confine a principal to its tenant.
const PRINCIPALS_LEVEL: Level = Level(2);

pub struct Pending {
    deadline: Time,
    awaits: Awaits,
    pub administrator: Actor<'static>,
}

enum Awaits {
    /// A barrier, after which this member can tell whether there is anything to write.
    Report(ForwardedRequest<'static>),
    Entry,
    /// An entry too, but its errors are a node's and not the membership's.
    PutBack,
    /// An entry too, which a dry run has found possible.
    Tenant,
    AbortBridge,
    Level(Level),
    Leader {
        wanted: Option<MemberId>,
    },
}

impl Member {
    pub(super) fn handle_command(
        &mut self,
        id: CommandId,
        command: Command,
        address: Option<IpAddr>,
        subject: Option<&str>,
    ) {
        let identity = Some(Identity::new(Scheme::Admin, subject.unwrap_or_default()));
        let administrator = Actor { identity, address }.into_owned();
        let zab = &self.shared.settings.zab;
        let timeout_ms = match command {
            Command::HandOver { .. } => self.shared.settings.grace_ms(),
            _ => zab.sync_limit_ms + zab.failure_timeout_ms,
        };
        let deadline = self.now.monotonic + timeout_ms;
        self.commands.insert(id, Pending { deadline, awaits: Awaits::Entry, administrator });
        match self.begin_command(id, command) {
            Ok(Some(awaits)) => self.commands.get_mut(&id).expect("just inserted").awaits = awaits,
            done => self.finish_command(id, done.map(drop)),
        }
    }

    /// Returns `None` if the command is already done.
    fn begin_command(&mut self, id: CommandId, command: Command) -> Result<Option<Awaits>, CommandError> {
        let request = match command {
            Command::CutOver(request) => return self.cut_over(request).map(|()| None),
            Command::AbortBridge(aborted) => {
                self.check_abortable()?;
                self.forward(ForwardedRequest::AbortBridge(aborted), Waiter::Command(id));
                return Ok(Some(Awaits::AbortBridge));
            }
            Command::PutBack(_) | Command::Access { .. } | Command::Acls(_) | Command::Tenant(_)
                if self.is_bridged() =>
            {
                return Err(CommandError::Bridged);
            }
            Command::Found(membership) => return self.found(membership).map(|()| None),
            Command::Members { from_version, membership } => return self.change_members(id, from_version, membership),
            Command::HandOver { to } => {
                let transferee = self.zab.hand_over(to)?;
                return Ok((transferee != self.shared.settings.zab.id).then_some(Awaits::Leader { wanted: to }));
            }
            Command::RaiseLevel(level) => {
                self.zab.raise_level(level)?;
                let is_raised = self.zab.checkpoint().configuration.is_some_and(|applied| applied.level >= level);
                return Ok((!is_raised).then_some(Awaits::Level(level)));
            }
            Command::PutBack(frames) => {
                self.forward(ForwardedRequest::PutBack(&frames), Waiter::Command(id));
                return Ok(Some(Awaits::PutBack));
            }
            Command::Access { users, require_authentication } => {
                ForwardedRequest::Access { users, require_authentication }
            }
            Command::Acls(declared) => ForwardedRequest::Acls(declared),
            Command::Tenant(TenantRequest::Declare(declaration))
                if declaration.tenant.principals().next().is_some()
                    && self.zab.checkpoint().configuration.is_none_or(|applied| applied.level < PRINCIPALS_LEVEL) =>
            {
                return Err(CommandError::PrincipalsNeedLevel);
            }
            Command::Tenant(request) => ForwardedRequest::Tenant(request),
        };
        if record::encode(&request).len() > self.shared.settings.max_request_bytes {
            return Err(CommandError::TooLarge);
        }
        if self.has_given_up() {
            return Err(CommandError::Unavailable);
        }
        self.lease.await_report(Waiter::Command(id));
        Ok(Some(Awaits::Report(request)))
    }

    fn found(&mut self, membership: Membership) -> Result<(), CommandError> {
        let founded = self.zab.configuration().filter(|configuration| configuration.founded);
        if founded.is_some_and(|configuration| same_servers(&configuration.members, &membership.members)) {
            return Ok(());
        }
        Ok(self.zab.found(membership)?)
    }

    fn change_members(
        &mut self,
        id: CommandId,
        from_version: Zxid,
        wanted: Membership,
    ) -> Result<Option<Awaits>, CommandError> {
        let status = self.zab.status();
        let current = status.configuration.filter(|_| self.is_leading()).ok_or(Refusal::NotLeader)?;
        let Membership { members, preferred } = wanted;
        if !members.values().any(|server| server.role == Role::Voter) {
            return Err(Refusal::NoVoter.into());
        }
        let is_unchanged = same_servers(&current.members, &members) && current.preferred == preferred;
        if is_unchanged && current.version == from_version && !status.changing {
            return Ok(None);
        }
        self.zab.check_addresses(&members)?;
        // As a forward, it takes effect exactly once even if the leader changes.
        self.forward(ForwardedRequest::Members { from_version, members, preferred }, Waiter::Command(id));
        Ok(Some(Awaits::Entry))
    }

    /// The barrier that the command waited for has passed.
    pub(super) fn resume_command(&mut self, id: CommandId) {
        let Some(pending) = self.commands.get_mut(&id) else { return };
        let Awaits::Report(request) = std::mem::replace(&mut pending.awaits, Awaits::Entry) else { return };
        let applied = self.shared.applied.read();
        let (tree, zxid) = (&applied.tree, applied.zxid.next());
        let mut dry_run = Planner::new(tree);
        let change = match &request {
            ForwardedRequest::Access { users, require_authentication } => {
                dry_run.set_access(tree, zxid, users.clone(), *require_authentication).change
            }
            ForwardedRequest::Acls(declared) => dry_run.declare_acls(tree, zxid, declared).change,
            ForwardedRequest::Tenant(request) => match dry_run.tenant(tree, zxid, request) {
                Ok(txn) => {
                    pending.awaits = Awaits::Tenant;
                    txn.change
                }
                Err(conflict) => {
                    drop(applied);
                    return self.finish_command(id, Err(conflict.into()));
                }
            },
            _ => unreachable!("no other command waits for a barrier"),
        };
        drop(applied);
        match change {
            Change::Nothing => self.finish_command(id, Ok(())),
            Change::Refused(error) => self.finish_command(id, Err(CommandError::Invalid(error))),
            _ => self.forward(request, Waiter::Command(id)),
        }
    }

    pub(super) fn finish_handovers(&mut self, leader: Option<MemberId>) {
        let moved = !self.is_leading();
        let outcome = |(id, pending): (&CommandId, &Pending)| match pending.awaits {
            Awaits::Leader { wanted } if moved && wanted.is_none_or(|wanted| Some(wanted) == leader) => {
                Some((*id, Ok(())))
            }
            Awaits::Leader { .. } => Some((*id, Err(CommandError::Unavailable))),
            _ => None,
        };
        for (id, result) in self.commands.iter().filter_map(outcome).collect::<Vec<_>>() {
            self.finish_command(id, result);
        }
    }

    pub(super) fn finish_level_raises(&mut self, level: Level) {
        let is_done = |pending: &Pending| matches!(pending.awaits, Awaits::Level(wanted) if wanted <= level);
        for (id, _) in self.commands.extract_if(.., |_, pending| is_done(pending)) {
            self.effects.push_back(Effect::Outcome { id, result: Ok(()) });
        }
    }

    pub(super) fn fail_overdue_commands(&mut self) {
        let now = self.now.monotonic;
        for (id, _) in self.commands.extract_if(.., |_, pending| now >= pending.deadline) {
            self.effects.push_back(Effect::Outcome { id, result: Err(CommandError::Unavailable) });
        }
    }

    /// The command's entry has been applied.
    pub(super) fn handle_command_applied(&mut self, id: CommandId, result: Result<(), ErrorCode>) {
        let result = result.map_err(|error| match self.commands.get(&id).map(|pending| &pending.awaits) {
            Some(Awaits::PutBack) => CommandError::NotPutBack(error),
            Some(Awaits::AbortBridge) => CommandError::AlreadyLeading,
            Some(Awaits::Tenant) => TenantConflict::ConcurrentChange.into(),
            _ => error.into(),
        });
        self.finish_command(id, result);
    }

    pub(super) fn finish_command(&mut self, id: CommandId, result: Result<(), CommandError>) {
        if self.commands.remove(&id).is_some() {
            self.effects.push_back(Effect::Outcome { id, result });
        }
    }
}

/// Ignores the disk ids, which the leader fills in.
fn same_servers(left: &QuorumServers, right: &QuorumServers) -> bool {
    left.keys().eq(right.keys())
        && left
            .values()
            .zip(right.values())
            .all(|(left, right)| (&left.address, left.role) == (&right.address, right.role))
}
