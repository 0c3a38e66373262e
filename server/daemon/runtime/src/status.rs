//! Translates the member's state and errors for the admin API, and checks the preconditions of its requests.

use quorate_admin::{
    Code, Configuration, FeatureLevels, Follower, Memory, QuorumServer, Recover, Refusal, Role, Stall, State, Status,
};
use quorate_member::{CommandError, Member, Service};
use quorate_net as net;
use quorate_settings::Settings;
use quorate_tls::Tls;

use crate::server::Server;
use crate::{bridge_status, core_settings};

pub fn report(server: &Server, member: &Member) -> Status {
    let quorate_member::Status { zab, service, ready, stall, bridge, .. } = member.status();
    let own_entry = zab.configuration.as_ref().and_then(|configuration| configuration.server(zab.id));
    let state = match zab.leader {
        None => State::Looking,
        Some(_) if !ready => State::Synchronising,
        Some(leader) if leader == zab.id => State::Leading,
        Some(_) if own_entry.is_some_and(|entry| entry.role == quorate_zab::Role::Voter) => State::Following,
        Some(_) => State::Observing,
    };
    let follower = |follower: &quorate_zab::FollowerStatus| Follower {
        id: follower.id.0,
        disk: follower.disk.to_string(),
        acked_zxid: follower.acked,
        caught_up: follower.caught_up,
    };
    let used = member.shared().memory_use();
    let memory = Memory {
        limit_bytes: member.shared().settings().memory_bytes as u64,
        tree_bytes: used.tree as u64,
        tree_ceiling_bytes: used.tree_ceiling as u64,
    };
    let status = Status {
        id: zab.id.0,
        version: env!("CARGO_PKG_VERSION").into(),
        disk: zab.disk.to_string(),
        ensemble: zab.ensemble.map(|ensemble| ensemble.to_string()),
        state,
        serving: ready && service == Service::Full,
        stall: stall.map(|stall| Stall { reason: stall.reason().into(), message: stall.to_string() }),
        feature_levels: Some(FeatureLevels {
            current: zab.levels.current.0.into(),
            highest: zab.levels.allowed.0.into(),
        }),
        leader: zab.leader.map(|leader| leader.0),
        epoch: zab.epoch.unwrap_or(zab.epochs.current).0,
        last_zxid: zab.durable,
        applied_zxid: zab.delivered,
        configuration: zab.configuration.as_deref().map(|logged| configuration(logged, zab.changing)),
        followers: zab.followers.iter().map(follower).collect(),
        memory: Some(memory),
        bridge: bridge.map(|bridge| bridge_status::report(server.settings(), bridge)),
        guessable_sessions: member.shared().guessable_sessions() as u64,
        doubtful: zab.epochs.maybe_stale,
        foreign_peers: zab.foreign.iter().map(|(member, _)| member.0).collect(),
        ..Status::default()
    };
    with_process(server, status)
}

/// What remains true of a member's last status while it is closed.
pub fn closed(server: &Server, last: Status) -> Status {
    let (followers, foreign_peers, memory) = Default::default();
    let stall = Some(match server.disk_error() {
        Some(disk_error) => Stall {
            reason: "DiskTrouble".into(),
            message: format!("{disk_error}. Repair the disk or make room on it; this member keeps trying"),
        },
        None => Stall { reason: "Loading".into(), message: "this member is loading its data".into() },
    });
    with_process(
        server,
        Status { state: State::Looking, serving: false, stall, leader: None, followers, foreign_peers, memory, ..last },
    )
}

fn with_process(server: &Server, status: Status) -> Status {
    let loaded = |tls: &Tls| {
        let loaded = tls.loaded();
        let authorities = loaded.authorities.into_iter().map(|authority| authority.fingerprint).collect();
        quorate_admin::Tls { certificate: loaded.certificate.fingerprint, authorities }
    };
    let certificates = server.certificates();
    Status {
        disk_trouble: server.disk_error(),
        peer_tls: certificates.peers.as_ref().map(loaded),
        client_tls: certificates.clients.as_ref().map(loaded),
        process: Some(server.process()),
        ..status
    }
}

fn configuration(logged: &quorate_zab::Configuration, changing: bool) -> Configuration {
    let votes = |entry: &quorate_zab::QuorumServer| entry.role == quorate_zab::Role::Voter;
    let members = logged.members.iter().map(|(id, entry)| QuorumServer {
        id: id.0,
        address: format!(
            "{}:{}",
            net::join(&entry.address.host, entry.address.quorum_port),
            entry.address.election_port
        ),
        role: if votes(entry) { Role::Voter } else { Role::Observer },
        disk: entry.disk.map(|disk| disk.to_string()),
    });
    Configuration {
        version: logged.version,
        members: members.collect(),
        outgoing: logged.outgoing.iter().flatten().filter(|(_, entry)| votes(entry)).map(|(id, _)| id.0).collect(),
        preferred: logged.preferred.iter().map(|id| id.0).collect(),
        changing,
    }
}

pub fn refusal(error: CommandError) -> Refusal {
    use quorate_tree::TenantConflict;
    use quorate_zab::Refusal::{
        Founded, InProgress, LevelCapped, NoQuorum, NoTransferee, NoVoter, NotLeader, NotListening, NotVoter,
        Unreachable,
    };
    let code = match error {
        CommandError::Refused(NotLeader) => Code::NotLeader,
        CommandError::Refused(
            InProgress | NoQuorum | NoTransferee | Founded | LevelCapped { .. } | Unreachable(_) | NotListening(_),
        )
        | CommandError::BadVersion => Code::Conflict,
        CommandError::Refused(NoVoter | NotVoter)
        | CommandError::Standalone
        | CommandError::Invalid(_)
        | CommandError::PrincipalsNeedLevel
        | CommandError::TooLarge => Code::Invalid,
        CommandError::Tenant(TenantConflict::BadRoot(_)) => Code::Invalid,
        CommandError::Tenant(TenantConflict::ConcurrentChange) => Code::Unavailable,
        CommandError::CutOver(_) | CommandError::Bridged | CommandError::AlreadyLeading => Code::Conflict,
        CommandError::NotPutBack(_) | CommandError::Tenant(_) => Code::Conflict,
        CommandError::Unavailable => Code::Unavailable,
    };
    Refusal::new(code, error.to_string())
}

pub fn check_disk(expected: &str, status: &Status) -> Result<(), Refusal> {
    if expected == status.disk {
        return Ok(());
    }
    Err(Refusal::new(Code::Conflict, format!("this member's disk is {}", status.disk)))
}

pub fn check_recover(settings: &Settings, request: &Recover, status: &Status) -> Result<(), Refusal> {
    let host = core_settings::own_address(settings).host;
    let fault = if let Some(leader) = status.leader {
        format!("this member has a leader, member {leader}")
    } else if status.ensemble.as_ref() != Some(&request.ensemble) || status.configuration.is_none() {
        "this member holds no data of that ensemble".into()
    } else if status.last_zxid != request.last_zxid {
        format!("this member's last zxid is {}", status.last_zxid)
    } else if let Some(domain) = settings.peer_domain.as_ref().filter(|domain| !domain.holds(&host)) {
        format!("zoo.cfg gives this member the host \"{host}\", which is outside {domain}; correct it and restart")
    } else {
        return Ok(());
    };
    Err(Refusal::new(Code::Conflict, fault))
}
