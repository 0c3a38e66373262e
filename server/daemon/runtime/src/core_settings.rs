//! Translates `zoo.cfg` into the settings of the member, ZAB and storage.

use std::sync::Arc;

use quorate_bridge::Login;
use quorate_disk::SystemDisk;
use quorate_kerberos::Acceptor;
use quorate_member::{Authentication, Supervisor};
use quorate_settings::{ApacheServer, Secret, Security, Settings};
use quorate_storage::Options;
use quorate_tree::Policy;
use quorate_zab::{Address, Founding, Level, MemberId, Membership, QuorumServer, QuorumServers, Role};

use crate::process_metrics::millis;

const HEARTBEATS_PER_FAILURE_TIMEOUT: u64 = 10;
/// Sessions are reported at each heartbeat, so a long failure timeout must not slow it down.
const MAX_HEARTBEAT_MS: u64 = 100;
const LOADED_ITEMS_PER_ENTRY: usize = 2_000;
/// Enough to open the log, and to save the state.
const SPARE_BYTES: u64 = 1 << 20;

/// The members that the file lists. A standalone member's address is empty, since nobody can dial it.
pub fn configured_servers(settings: &Settings) -> QuorumServers {
    if settings.ensemble.standalone {
        return [(MemberId(settings.id), QuorumServer { address: Address::default(), role: Role::Voter, disk: None })]
            .into();
    }
    let translate = |server: &quorate_settings::Server| QuorumServer {
        address: Address {
            host: server.host.clone(),
            quorum_port: server.quorum_port,
            election_port: server.election_port,
            client: server.client.as_ref().map(ToString::to_string),
        },
        role: match server.role {
            quorate_settings::Role::Participant => Role::Voter,
            quorate_settings::Role::Observer => Role::Observer,
        },
        disk: None,
    };
    settings.ensemble.servers.iter().map(|(&id, server)| (MemberId(id), translate(server))).collect()
}

pub fn own_address(settings: &Settings) -> Address {
    configured_servers(settings).remove(&MemberId(settings.id)).expect("the settings list their own member").address
}

/// Whether the membership is changed by editing the files, and in no other way.
pub fn has_static_membership(settings: &Settings) -> bool {
    settings.ensemble.founding != quorate_settings::Founding::Explicit && !settings.ensemble.reconfig_enabled
}

/// The supervisor opens and repairs the member that these settings describe.
pub fn supervisor(settings: &Settings, kerberos: Option<Arc<Acceptor>>) -> Supervisor {
    let storage = &settings.storage;
    let options = Options {
        log_directory: storage.log_dir.clone(),
        retain_snapshots: storage.purge_interval.map(|_| storage.retain_snapshots),
        spare_bytes: SPARE_BYTES,
        ..Options::new(&storage.data_dir)
    };
    Supervisor::new(Arc::new(SystemDisk), options, member(settings, kerberos), rand::random())
}

fn member(settings: &Settings, kerberos: Option<Arc<Acceptor>>) -> quorate_member::Settings {
    let Settings { clients, ensemble, storage, tree, security, .. } = settings;
    let timeout_ms = |timeout| i32::try_from(millis(timeout)).unwrap_or(i32::MAX);
    let memory_bytes = crate::memory::budget_bytes(settings);
    quorate_member::Settings {
        policy: Policy {
            skip_acl: security.skip_acl,
            ttl_enabled: tree.extended_types,
            enforce_quota: tree.enforce_quota,
            sasl_enabled: security.sasl_scheme,
            x509_enabled: security.x509_scheme,
        },
        authentication: authentication(security, kerberos),
        tick_ms: millis(settings.tick),
        min_session_timeout_ms: timeout_ms(clients.min_session_timeout),
        max_session_timeout_ms: timeout_ms(clients.max_session_timeout),
        max_request_bytes: clients.max_request_bytes,
        max_outstanding_requests: clients.max_outstanding_requests,
        bulk_requests_per_second: clients.bulk_requests_per_second,
        memory_bytes,
        reserved_memory_bytes: crate::memory::reserved_bytes(memory_bytes),
        max_connections: clients.max_connections.map(|limit| limit as usize),
        max_connections_per_address: clients.max_connections_per_address.map(|limit| limit as usize),
        availability_zone: ensemble.zone.clone(),
        read_only_mode: clients.read_only_mode,
        refuse_ephemerals: clients.local_sessions && !clients.local_sessions_upgrading && !ensemble.standalone,
        reconfig_enabled: ensemble.reconfig_enabled,
        standalone_enabled: ensemble.standalone_enabled,
        snapshot_after_entries: storage.snapshot_after_entries,
        snapshot_after_bytes: storage.snapshot_after_bytes,
        container_check_interval_ms: millis(tree.container_check_interval),
        container_max_per_minute: tree.container_max_per_minute.into(),
        container_max_never_used_ms: tree.container_max_never_used.map(|age| millis(age) as i64),
        bridge: bridge(settings).map(Arc::new),
        audit: settings.audit.as_ref().map(|_| crate::audit::AUDIT_QUEUE.clone()),
        ..quorate_member::Settings::new(zab(settings, memory_bytes))
    }
}

pub fn bridge(settings: &Settings) -> Option<quorate_bridge::Settings> {
    let bridge = settings.bridge.as_ref()?;
    let server = |it: &ApacheServer| quorate_bridge::Server { name: it.client.to_string(), is_voter: it.is_voter };
    let login = |(user, password): &(String, Secret)| Login { user: user.clone(), password: password.expose().into() };
    Some(quorate_bridge::Settings {
        servers: bridge.servers.iter().map(server).collect(),
        login: bridge.login.as_ref().map(login),
        check_digests: bridge.check_digests,
        silence_ms: millis(settings.ensemble.sync_limit),
        items_per_entry: LOADED_ITEMS_PER_ENTRY,
    })
}

fn zab(settings: &Settings, memory_bytes: usize) -> quorate_zab::Settings {
    let ensemble = &settings.ensemble;
    let founding = match ensemble.founding {
        quorate_settings::Founding::Explicit => Founding::Explicit,
        _ if !ensemble.autocreate => Founding::Never,
        quorate_settings::Founding::Declared => Founding::Unanimous,
        quorate_settings::Founding::Majority => Founding::Majority,
    };
    let preferred = ensemble.preferred_leaders.iter().copied().map(MemberId).collect();
    let failure_timeout_ms = millis(ensemble.failure_timeout);
    let defaults = quorate_zab::Settings::new(
        MemberId(settings.id),
        Membership { members: configured_servers(settings), preferred },
    );
    quorate_zab::Settings {
        // A member with less than 512 MiB cannot afford the defaults.
        window_bytes: defaults.window_bytes.min(memory_bytes / 64),
        cache_bytes: defaults.cache_bytes.min(memory_bytes / 128),
        zone: ensemble.zone.as_deref().map(Into::into),
        founding,
        static_membership: has_static_membership(settings),
        allowed_level: ensemble.max_feature_level.map_or(Level::HIGHEST, Level),
        level_delay_ms: millis(ensemble.feature_level_delay),
        heartbeat_ms: MAX_HEARTBEAT_MS.min(failure_timeout_ms / HEARTBEATS_PER_FAILURE_TIMEOUT),
        failure_timeout_ms,
        init_limit_ms: millis(ensemble.init_limit),
        sync_limit_ms: millis(ensemble.sync_limit),
        ..defaults
    }
}

pub fn authentication(security: &Security, kerberos: Option<Arc<Acceptor>>) -> Authentication {
    let expose = |secret: &Secret| secret.expose().to_owned();
    let users = security.sasl_users.as_ref();
    Authentication {
        super_digest: security.super_digest.as_ref().map(expose),
        sasl_superusers: security.sasl_superusers.clone(),
        x509_superuser: security.x509_superuser.clone(),
        sasl_users: users.map(|users| users.iter().map(|(name, password)| (name.clone(), expose(password))).collect()),
        kerberos,
        require_sasl: security.require_sasl,
        allow_sasl_failed_clients: security.allow_sasl_failed_clients,
        required_schemes: security.required_schemes.clone(),
        ensemble_names: security.ensemble_names.clone(),
    }
}
