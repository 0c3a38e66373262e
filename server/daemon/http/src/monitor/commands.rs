//! The AdminServer's commands, with Apache's fields.

use std::collections::BTreeMap;
use std::io::{self, Write};
use std::sync::atomic::Ordering;
use std::time::UNIX_EPOCH;

use quorate_member::Summary;
use quorate_net as net;
use quorate_runtime::millis;
use quorate_wire::SessionId;
use quorate_zab::{QuorumServer, Role, Time};
use serde::Serialize;
use serde_json::{Value, json};

use super::admin_server::{Envelope, Failure, Parameters, Reply};
use super::audience::Audience;
use super::authorization::AuthenticatedCaller;
use super::environment::{VERSION, environment};
use super::json::{self, groups, list};
use super::metrics::Metrics;
use super::report::{Report, rounded, session_deadlines, sizes};
use super::{Monitor, connections, listings};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Command {
    Configuration,
    ConnectionStatReset,
    Connections,
    Dirs,
    Dump,
    Environment,
    GetTraceMask,
    Hash,
    InitialConfiguration,
    IsReadOnly,
    LastSnapshot,
    Leader,
    Monitor,
    ObserverConnectionStatReset,
    Observers,
    Ruok,
    ServerStats,
    SetTraceMask,
    Snapshot,
    StatReset,
    Stats,
    SystemProperties,
    VotingView,
    WatchSummary,
    Watches,
    WatchesByPath,
    ZabState,
}

/// Each with its name and its aliases.
pub const COMMANDS: [(Command, &str, &[&str]); 27] = [
    (Command::Configuration, "configuration", &["conf", "config"]),
    (Command::ConnectionStatReset, "connection_stat_reset", &["crst"]),
    (Command::Connections, "connections", &["cons"]),
    (Command::Dirs, "dirs", &[]),
    (Command::Dump, "dump", &[]),
    (Command::Environment, "environment", &["env", "envi"]),
    (Command::GetTraceMask, "get_trace_mask", &["gtmk"]),
    (Command::Hash, "hash", &[]),
    (Command::InitialConfiguration, "initial_configuration", &["icfg"]),
    (Command::IsReadOnly, "is_read_only", &["isro"]),
    (Command::LastSnapshot, "last_snapshot", &["lsnp"]),
    (Command::Leader, "leader", &["lead"]),
    (Command::Monitor, "monitor", &["mntr"]),
    (Command::ObserverConnectionStatReset, "observer_connection_stat_reset", &["orst"]),
    (Command::Observers, "observers", &["obsr"]),
    (Command::Ruok, "ruok", &[]),
    (Command::ServerStats, "server_stats", &["srvr"]),
    (Command::SetTraceMask, "set_trace_mask", &["stmk"]),
    (Command::Snapshot, "snapshot", &["snap"]),
    (Command::StatReset, "stat_reset", &["srst"]),
    (Command::Stats, "stats", &["stat"]),
    (Command::SystemProperties, "system_properties", &["sysp"]),
    (Command::VotingView, "voting_view", &[]),
    (Command::WatchSummary, "watch_summary", &["wchs"]),
    (Command::Watches, "watches", &["wchc"]),
    (Command::WatchesByPath, "watches_by_path", &["wchp"]),
    (Command::ZabState, "zabstate", &[]),
];

impl Command {
    pub async fn run(
        self,
        name: &'static str,
        monitor: &Monitor,
        caller: AuthenticatedCaller,
        parameters: &Parameters,
    ) -> Result<Reply, Failure> {
        self.authorise(monitor, &caller)?;
        let server = &monitor.server;
        let serving = async || Report::if_serving(server).await.ok_or_else(Failure::not_serving);
        Ok(Reply::Fields(match self {
            Self::Environment => environment().into_iter().collect(),
            Self::SystemProperties => {
                let properties = server.settings().given.iter().filter(|given| given.property_place.is_some());
                properties.map(|given| (&given.key, &*given.value)).collect()
            }
            Self::GetTraceMask => json!({ "tracemask": monitor.trace_mask.load(Ordering::Relaxed) }),
            Self::SetTraceMask => {
                let mask = parameters.get("traceMask").and_then(|mask| mask.parse().ok());
                let mask = mask.ok_or_else(|| Failure::plain("setTraceMask requires long traceMask argument"))?;
                monitor.trace_mask.store(mask, Ordering::Relaxed);
                json!({ "tracemask": mask })
            }
            Self::ZabState => zab_state(&Report::take(server).await.ok_or_else(Failure::not_serving)?),
            // Health checks use these, so they are exempt from the concurrency limits.
            Self::Ruok => serving().await.map(|_| json!({}))?,
            Self::IsReadOnly => json!({ "read_only": serving().await?.is_read_only() }),
            Self::Leader => leader(&serving().await?)?,
            _ => {
                let permit = if self.is_listing() { &monitor.listings } else { &monitor.summaries }.acquire().await;
                let deadlines = if self == Self::Dump { session_deadlines(server).await } else { Vec::new() };
                let (monitor, report) = (monitor.clone(), serving().await?);
                let answer = permit.stream(move |out| {
                    let audience = caller.into_audience(report.shared.clone());
                    Page { name, monitor, report, audience, deadlines }.write(self, out)
                });
                return answer.await.map(Reply::Written).map_err(|_| Failure::not_serving());
            }
        }))
    }

    fn is_listing(self) -> bool {
        use Command::{ConnectionStatReset, Connections, Dump, Stats, WatchSummary, Watches, WatchesByPath};
        matches!(self, ConnectionStatReset | Connections | Dump | Stats | WatchSummary | Watches | WatchesByPath)
    }

    fn authorise(self, monitor: &Monitor, caller: &AuthenticatedCaller) -> Result<(), Failure> {
        let shared = || monitor.server.shared().ok_or_else(Failure::not_serving);
        match self {
            Self::ConnectionStatReset | Self::ObserverConnectionStatReset | Self::SetTraceMask | Self::StatReset => {
                caller.require_superuser(&*shared()?)
            }
            Self::Dump | Self::Watches | Self::WatchesByPath => caller.require_client(&*shared()?),
            _ => Ok(()),
        }
    }

    /// The command's fields, without the lists that are streamed. `None` if the member closed meanwhile.
    fn describe(self, monitor: &Monitor, report: &Report, audience: &Audience) -> Option<Value> {
        let (server, shared) = (&monitor.server, &report.shared);
        Some(match self {
            Self::Configuration => configuration(monitor),
            Self::Connections | Self::Dump | Self::Watches | Self::WatchesByPath => json!({}),
            Self::Dirs => {
                let [data, log] = listings::directory_sizes(server)?;
                json!({ "datadir_size": data, "logdir_size": log })
            }
            Self::Hash => {
                let digests = report.digests.iter();
                let digests = digests.map(|(zxid, digest)| json!({ "zxid": zxid.0, "digest": digest.cast_signed() }));
                json!({ "digests": digests.collect::<Value>() })
            }
            Self::InitialConfiguration => {
                let in_file = server.settings().given.iter().filter(|given| given.property_place.is_none());
                json!({ "initial_configuration": in_file.map(|given| format!("{}={}\n", given.key, given.value)).collect::<String>() })
            }
            Self::LastSnapshot => match server.metrics().last_snapshot {
                Some((zxid, at)) => {
                    let seconds = at.duration_since(UNIX_EPOCH).unwrap_or_default().as_secs();
                    json!({ "zxid": format!("{:x}", zxid.0), "timestamp": seconds })
                }
                None => json!({ "zxid": "ffffffffffffffff", "timestamp": -1 }),
            },
            Self::Monitor => {
                Metrics::gather(server, Some(report), audience.detail()).flat(report).into_iter().collect()
            }
            Self::Observers => observers(report),
            Self::ServerStats | Self::Stats => server_stats(monitor, report)?,
            Self::VotingView => voting_view(report),
            Self::WatchSummary => {
                let [connections, paths, watches] = listings::watch_summary(audience);
                json!({ "num_connections": connections, "num_paths": paths, "num_total_watches": watches })
            }
            Self::ConnectionStatReset => {
                shared.reset_connection_stats();
                json!({})
            }
            Self::StatReset => {
                shared.reset_stats();
                json!({})
            }
            // No count is kept for an observer's connection, so there is none to reset.
            Self::ObserverConnectionStatReset => json!({}),
            Self::Environment
            | Self::GetTraceMask
            | Self::IsReadOnly
            | Self::Leader
            | Self::Ruok
            | Self::SetTraceMask
            | Self::Snapshot
            | Self::SystemProperties
            | Self::ZabState => unreachable!("these are answered at once"),
        })
    }
}

struct Page {
    name: &'static str,
    monitor: Monitor,
    report: Report,
    audience: Audience,
    deadlines: Vec<(Time, SessionId)>,
}

#[derive(Serialize)]
struct Both<A, B> {
    #[serde(flatten)]
    first: A,
    #[serde(flatten)]
    second: B,
}

fn field<T>(name: &'static str, value: T) -> BTreeMap<&'static str, T> {
    BTreeMap::from([(name, value)])
}

impl Page {
    fn write(&self, command: Command, out: &mut impl Write) -> io::Result<()> {
        let (shared, audience) = (&self.report.shared, &self.audience);
        let fields = command.describe(&self.monitor, &self.report, audience).ok_or(io::ErrorKind::NotConnected)?;
        let may_see = |path: &str| audience.may_find(path);
        match command {
            Command::Connections | Command::Stats => {
                let lists = [("connections", false), ("secure_connections", true)].map(|(name, secure)| {
                    let found = audience.connections().filter(move |one| one.peer.secure == secure);
                    (name, list(found.map(move |one| connections::fields(&one, command == Command::Connections))))
                });
                self.write_envelope(out, Both { first: fields, second: BTreeMap::from(lists) })
            }
            Command::Dump => {
                let deadlines = self.deadlines.iter().filter(|(_, session)| audience.sees_session(*session));
                let deadlines = deadlines.map(|(deadline, session)| (deadline.0, session.0));
                let paths = listings::ephemerals(shared).filter(|(_, path)| may_see(path));
                let first = field("expiry_time_to_session_ids", groups(deadlines));
                let second = field("session_id_to_ephemeral_paths", groups(paths.map(|(id, path)| (id.0, path))));
                self.write_envelope(out, Both { first, second })
            }
            Command::Watches => {
                let watches = listings::watches_by_session(audience).filter(|(_, path)| may_see(path));
                let watches = watches.map(|(session, path)| (session.0, path.to_string()));
                self.write_envelope(out, field("session_id_to_watched_paths", groups(watches)))
            }
            Command::WatchesByPath => {
                let watches = listings::watches_by_path(audience).filter(|(path, _)| may_see(path));
                let watches = watches.map(|(path, session)| (path.to_string(), session.0));
                self.write_envelope(out, field("path_to_session_ids", groups(watches)))
            }
            _ => self.write_envelope(out, fields),
        }
    }

    fn write_envelope(&self, out: &mut impl Write, fields: impl Serialize) -> io::Result<()> {
        json::write(out, &Envelope { fields, command: self.name, error: None })
    }
}

fn configuration(monitor: &Monitor) -> Value {
    let settings = monitor.server.settings();
    let clients = &settings.clients;
    json!({
        "client_port": clients.plain.as_ref().map_or(-1, |endpoint| i32::from(endpoint.port)),
        "data_dir": settings.storage.data_dir.to_string_lossy(),
        "data_log_dir": settings.storage.log_dir.to_string_lossy(),
        "tick_time": millis(settings.tick),
        "max_client_cnxns": clients.max_connections_per_address.unwrap_or(0),
        "min_session_timeout": millis(clients.min_session_timeout),
        "max_session_timeout": millis(clients.max_session_timeout),
        "server_id": settings.id,
        "client_port_listen_backlog": clients.listen_backlog.map_or(-1, i64::from),
    })
}

fn server_stats(monitor: &Monitor, report: &Report) -> Option<Value> {
    let buffer_sizes = |summary: Summary| {
        let [last, min, max] = sizes(summary);
        json!({ "last_buffer_size": last, "min_buffer_size": min, "max_buffer_size": max })
    };
    let shared = &report.shared;
    let (traffic, counters) = (shared.traffic(), shared.counters());
    let (latency, nodes) = (traffic.latency_ms(), shared.totals().nodes);
    let [data_size, log_size] = listings::directory_sizes(&monitor.server)?;
    let mut fields = json!({
        "version": *VERSION,
        "read_only": report.is_read_only(),
        "server_stats": {
            "packets_sent": traffic.packets_sent(),
            "packets_received": traffic.packets_received,
            "fsync_threshold_exceed_count": monitor.server.metrics().slow_syncs,
            "client_response_stats": buffer_sizes(traffic.packet_sizes),
            "data_dir_size": data_size,
            "log_dir_size": log_size,
            "last_processed_zxid": report.shared.client_zxid().0,
            "server_state": report.mode(),
            "outstanding_requests": shared.outstanding_requests(),
            "min_latency": latency.min,
            "avg_latency": rounded(latency.mean()),
            "max_latency": latency.max,
            "num_alive_client_connections": shared.connection_count(),
            "uptime": millis(monitor.server.started().elapsed()),
            "auth_failed_count": counters.authentication_failures,
        },
        "client_response": buffer_sizes(traffic.packet_sizes),
        "node_count": nodes,
    });
    if report.leads() {
        fields["proposal_stats"] = buffer_sizes(counters.proposal_sizes);
    }
    Some(fields)
}

fn leader(report: &Report) -> Result<Value, Failure> {
    let leader = report.status.leader.filter(|_| !report.standalone);
    let leader = leader.ok_or_else(|| Failure::plain("server is not initialized"))?;
    let host = report.servers().and_then(|servers| servers.get(&leader)).map_or("", |entry| &entry.address.host);
    Ok(json!({ "is_leader": report.leads(), "leader_id": leader.0, "leader_ip": host }))
}

fn observers(report: &Report) -> Value {
    let observes =
        |id| report.servers().and_then(|servers| servers.get(id)).is_some_and(|entry| entry.role == Role::Observer);
    let observers = report.status.followers.iter().filter(|follower| observes(&follower.id));
    let observers = observers.map(|observer| json!({ "sid": observer.id.0, "last_zxid": observer.acked.0 }));
    json!({ "synced_observers": report.learners().synced_observers, "observers": observers.collect::<Value>() })
}

fn voting_view(report: &Report) -> Value {
    let servers = report.servers().filter(|_| !report.standalone).into_iter().flatten();
    let voters = servers.filter(|(_, entry)| entry.role == Role::Voter).map(|(id, QuorumServer { address, .. })| {
        let view = json!({
            "server_addresses": [net::join(&address.host, address.quorum_port)],
            "election_addresses": [net::join(&address.host, address.election_port)],
            "client_address": address.client,
            "learner_type": "participant",
        });
        (id.0, view)
    });
    json!({ "current_config": voters.collect::<BTreeMap<_, _>>() })
}

fn zab_state(report: &Report) -> Value {
    if report.standalone {
        return json!({ "voting": false, "zabstate": "" });
    }
    let status = &report.status;
    let votes =
        status.configuration.as_ref().is_some_and(|configuration| configuration.has_voter(status.id, status.disk));
    let mut fields = json!({
        "myid": status.id.0,
        "is_leader": report.leads(),
        "voting": votes,
        "last_zxid": format!("{:#x}", report.applied.0),
        "zab_epoch": report.applied.epoch().0,
        "zab_counter": report.applied.counter(),
        "zabstate": report.phase(),
    });
    if let Some(QuorumServer { address, .. }) = report.own_entry() {
        let addresses = |port| {
            let one = net::join(&address.host, port);
            json!({ "one": one, "all_addresses": [one], "all_host_strings": [address.host], "all_ports": [port] })
        };
        fields["quorum_address"] = addresses(address.quorum_port);
        fields["election_address"] = addresses(address.election_port);
        fields["client_address"] = json!(address.client);
    }
    fields
}
