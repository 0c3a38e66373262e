//! Every metric, once, for both `mntr` and Prometheus.
//!
//! A metric has Apache's name if it has Apache's meaning, and a name that starts with `quorate_` otherwise.

mod formats;
mod host;
mod tenants;
pub mod token;

pub use formats::Metrics;
use formats::{Value, decimal};
use quorate_member::Service;
use quorate_runtime::{ProcessMetrics, Server, millis};
use quorate_tree::{QUOTA_PATH, QuotaReport};
use quorate_zab::{FollowerStatus, Role, Zxid};

use super::environment;
use super::listings::grouped;
use super::report::Report;

/// Clients choose these names, and must not be able to make series without end.
const MAX_QUOTA_NAMESPACES: usize = 200;
const MAX_QUOTA_NAMESPACE_BYTES: usize = 1024;

/// Whether a caller is told of each tenant, or only of the totals.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Detail {
    Public,
    PerTenant,
}

impl Metrics {
    /// Without a report, only what the process knows by itself.
    pub fn gather(server: &Server, report: Option<&Report>, detail: Detail) -> Self {
        let mut metrics = Self::default();
        if let Some(report) = report {
            metrics.add_clients(report);
            metrics.add_tree(report, detail);
            metrics.add_tenants(report, detail);
            metrics.add_ensemble(report);
        }
        let serving = report.is_some_and(|report| report.service == Service::Full);
        metrics.gauge("quorate_serving", "1 while it serves reads and writes", u8::from(serving));
        metrics.add_disk(server);
        metrics.add_process(server);
        metrics.add_host(server);
        metrics
    }

    fn add_clients(&mut self, Report { shared, .. }: &Report) {
        let (traffic, counters) = (shared.traffic(), shared.counters());
        let latency = traffic.latency_ms();
        self.gauge("avg_latency", "Mean time to answer a request, in ms", decimal(latency.mean()));
        self.gauge("max_latency", "Longest time to answer a request, in ms", latency.max);
        self.gauge("min_latency", "Shortest time to answer a request, in ms", latency.min);
        self.gauge("packets_received", "Packets from clients", traffic.packets_received);
        self.gauge("packets_sent", "Packets to clients", traffic.packets_sent());
        self.gauge("num_alive_connections", "Open client connections", shared.connection_count());
        self.gauge("outstanding_requests", "Requests not yet answered", shared.outstanding_requests());
        self.sizes("client_response_size", "Size of a packet to a client, in bytes", traffic.packet_sizes);
        self.summary("readlatency", "Time to answer a read, in ms", traffic.read_latency_ms);
        self.summary(
            "updatelatency",
            "Time to answer a request that needs the leader, in ms",
            traffic.update_latency_ms,
        );
        self.counter("bytes_received_count", "Bytes from clients", traffic.bytes_received);
        self.counter("response_bytes", "Bytes to clients", traffic.packet_sizes.sum);

        self.gauge("auth_failed_count", "Failed authentications", counters.authentication_failures);
        self.counter("connection_request_count", "Connections accepted", counters.connections_accepted);
        self.counter("connection_rejected", "Connections refused by a limit", counters.connections_rejected);
        self.counter(
            "connection_drop_count",
            "Connections lost while they had a session",
            counters.connections_dropped,
        );
        self.counter("quorate_sessions_opened_total", "Sessions opened through this member", counters.sessions_opened);
        self.counter("connection_revalidate_count", "Sessions resumed", counters.sessions_resumed);
        self.counter(
            "stale_sessions_expired",
            "Sessions that this member expired as leader",
            counters.sessions_expired,
        );
        self.counter(
            "quorate_slow_connections_closed_total",
            "Connections closed for not reading what was sent",
            counters.connections_overflowed,
        );
        let read_only = shared.connections().filter(|connection| connection.read_only).count();
        self.gauge("local_sessions", "Sessions of read-only mode, which live on this member alone", read_only);
        self.gauge("watch_count", "Watches", shared.watch_totals().watches());
        for (name, watchers) in [
            ("node_created_watch_count", counters.created_watchers),
            ("node_deleted_watch_count", counters.deleted_watchers),
            ("node_changed_watch_count", counters.changed_watchers),
            ("node_children_watch_count", counters.children_watchers),
        ] {
            self.summary(name, "Watchers told of one such change", watchers);
        }
    }

    fn add_tree(&mut self, Report { shared, .. }: &Report, detail: Detail) {
        let totals = shared.totals();
        self.gauge("znode_count", "Nodes", totals.nodes);
        self.gauge("ephemerals_count", "Ephemeral nodes", totals.ephemerals);
        self.gauge("approximate_data_size", "Bytes of paths and data", totals.data_bytes);
        self.gauge("global_sessions", "Replicated sessions", totals.sessions);
        self.gauge(
            "quorate_guessable_sessions",
            "Sessions with Apache's kind of password",
            shared.guessable_sessions(),
        );
        self.gauge("quorate_bridged", "1 while Apache ZooKeeper leads", u8::from(shared.is_bridged()));
        self.gauge(
            "quorate_sequence_numbers_used_ratio",
            "The share of its sequence numbers that the furthest parent has used; 0 until one is past half",
            decimal(shared.sequence_numbers_used()),
        );

        let mut quotas = shared.quotas();
        if detail == Detail::Public && !shared.access().tenants().is_empty() {
            quotas.retain(|quota| shared.is_visible_to_all(&format!("{QUOTA_PATH}{}/zookeeper_stats", quota.path)));
        }
        let mut sum_by_namespace = |name, help, measure: fn(&QuotaReport) -> Option<i64>| {
            let measures = quotas.iter().filter_map(|quota| Some((quota.path.split('/').nth(1)?, measure(quota)?)));
            let measures = measures.filter(|(key, _)| key.len() <= MAX_QUOTA_NAMESPACE_BYTES);
            let sums =
                grouped(measures).into_iter().map(|(key, all)| (key, all.into_iter().fold(0, i64::saturating_add)));
            self.keyed(name, help, sums.take(MAX_QUOTA_NAMESPACES));
        };
        sum_by_namespace("quota_count_limit_per_namespace", "Nodes that quotas allow", |quota| quota.count_limit);
        sum_by_namespace("quota_count_usage_per_namespace", "Nodes under a quota", |quota| Some(quota.count));
        sum_by_namespace("quota_bytes_limit_per_namespace", "Bytes that quotas allow", |quota| quota.bytes_limit);
        sum_by_namespace("quota_bytes_usage_per_namespace", "Bytes under a quota", |quota| Some(quota.bytes));
    }

    fn add_ensemble(&mut self, report: &Report) {
        let (counters, status) = (report.shared.counters(), &report.status);
        self.counter("commit_count", "Entries applied", counters.commits);
        self.counter("proposal_count", "Entries that this member proposed", counters.proposal_sizes.count);
        self.counter("looking_count", "Elections entered", counters.elections);
        self.summary("election_time", "From entering an election until it had a winner, in ms", counters.election_ms);
        self.summary("follower_sync_time", "From then until caught up as a follower, in ms", counters.follower_sync_ms);
        self.counter("revalidate_count", "Resumptions that it judged for other members", counters.sessions_revalidated);
        // A sync waits on the member that its client asked, so the leader alone would show only a part.
        self.gauge("pending_syncs", "Syncs that wait for the leader or for the log", report.pending_syncs);
        self.counter("diff_count", "Followers synchronised from the log", counters.diffs);
        self.counter("snap_count", "Followers synchronised with a snapshot", counters.snaps);
        self.counter("quorate_truncations_total", "Followers told to drop uncommitted entries", counters.truncs);
        self.counter(
            "quorate_forwards_repeated_total",
            "Writes sent again to a new leader",
            counters.forwards_repeated,
        );
        self.summary(
            "unavailable_time",
            "From losing a leader until caught up with the next, in ms",
            counters.leaderless_ms,
        );
        self.gauge("quorate_member_id", "Its id in the ensemble", status.id.0);
        self.gauge("quorate_leader", "1 while it leads", u8::from(status.leader == Some(status.id)));
        self.gauge("quorate_applied_epoch", "The epoch of the last entry applied", report.applied.epoch().0);
        self.gauge("quorate_applied_counter", "That entry's number within its epoch", report.applied.counter());

        if let Some(servers) = report.servers().filter(|_| !report.standalone) {
            self.gauge("quorum_size", "Voters", servers.values().filter(|entry| entry.role == Role::Voter).count());
        }
        if report.leads() {
            let learners = report.learners();
            self.gauge("learners", "Members that follow this one", learners.all);
            self.gauge("followers", "The name of learners before ZooKeeper 3.6", learners.all);
            self.gauge("leader_uptime", "Time since it began to lead, in ms", report.leading_ms.unwrap_or_default());
            self.gauge("synced_followers", "Voters that are caught up with this leader", learners.synced_voters);
            self.gauge(
                "synced_non_voting_followers",
                "Members that are caught up but not yet admitted",
                learners.synced_joiners,
            );
            self.gauge("synced_observers", "Observers that are caught up", learners.synced_observers);
            self.sizes("proposal_size", "Size of a proposal, in bytes", counters.proposal_sizes);
            self.add_followers(report);
        }
    }

    fn add_followers(&mut self, Report { status, .. }: &Report) {
        let mut each = |name, help, measure: &dyn Fn(&FollowerStatus) -> u64| {
            let sample =
                |one: &FollowerStatus| (vec![("follower", one.id.0.to_string())], Value::Gauge(measure(one).into()));
            self.labelled(name, help, status.followers.iter().map(sample));
        };
        each("quorate_follower_lag_entries", "Committed entries that a follower has not logged", &|follower| {
            entries_between(follower.acked, status.delivered)
        });
        each(
            "quorate_follower_caught_up",
            "1 while a follower has all that was committed a heartbeat ago",
            &|follower| follower.caught_up.into(),
        );
    }

    fn add_disk(&mut self, server: &Server) {
        let ProcessMetrics { sync_us, sync_entries, snapshot_ms, open_ms, disk_failures, divergences, .. } =
            server.metrics();
        self.push("fsynctime", "Time to sync the log, in ms", Value::Summary(sync_us.summary, 1000));
        self.push("quorate_fsync_duration_seconds", "Time to sync the log", Value::Histogram(sync_us));
        self.summary("sync_processor_batch_size", "Entries that one sync made durable", sync_entries);
        self.summary("snapshottime", "Time to write a snapshot, in ms", snapshot_ms);
        self.summary("dbinittime", "Time to load the snapshot and the log, in ms", open_ms);
        self.counter("digest_mismatches_count", "Times that its tree differed from the majority's", divergences);
        self.counter("unrecoverable_error_count", "Times that it stopped because of its disk", disk_failures);
        self.gauge("quorate_disk_failing", "1 while it cannot use its disk", u8::from(server.disk_error().is_some()));
        let ProcessMetrics { forced_purges, unarchived_purges, .. } = server.metrics();
        self.counter("quorate_forced_purges_total", "Purges that a lack of space forced", forced_purges);
        self.counter("quorate_unarchived_purges_total", "Purges of log that was not yet archived", unarchived_purges);
        let purge_seconds = server.settings().storage.purge_interval.unwrap_or_default().as_secs();
        self.gauge("quorate_autopurge_interval_seconds", "Time between purges; 0 if there are none", purge_seconds);
    }

    fn add_process(&mut self, server: &Server) {
        let metrics = server.metrics();
        self.gauge("uptime", "Time since the process started, in ms", millis(server.started().elapsed()));
        self.gauge("outstanding_tls_handshake", "TLS handshakes under way", metrics.tls_handshakes_under_way);
        self.counter("unsuccessful_handshake", "TLS handshakes that failed", metrics.tls_handshakes_failed);
        let seconds = decimal(environment::processor_seconds());
        self.counter("process_cpu_seconds_total", "Processor time, in seconds", seconds);
        if let Some(open) = environment::open_descriptors() {
            self.gauge("open_file_descriptor_count", "Open file descriptors", open);
        }
        if let Some(most) = environment::max_descriptors() {
            self.gauge("max_file_descriptor_count", "The limit on file descriptors", most);
        }
        if let Some(bytes) = environment::resident_bytes() {
            self.gauge("process_resident_memory_bytes", "Resident memory, in bytes", bytes);
        }

        let certificates = server.certificates();
        let uses = [("clients", &certificates.clients), ("peers", &certificates.peers), ("admin", &certificates.admin)];
        let expiries =
            uses.into_iter().filter_map(|(key, tls)| Some((key, tls.as_ref()?.loaded().certificate.not_after)));
        self.keyed("quorate_certificate_expiry_timestamp_seconds", "When the certificate in use expires", expiries);
    }
}

/// Zxids are not dense across epochs, so of an earlier epoch's entries none is counted.
fn entries_between(behind: Zxid, ahead: Zxid) -> u64 {
    let first_of_epoch = Zxid::new(ahead.epoch(), 0).0;
    ahead.0.saturating_sub(behind.0.max(first_of_epoch.saturating_sub(1)))
}
