//! The fields that stock monitoring templates read, and their values.

use quorate_wire::Request;
use rustix::process::Signal;

use crate::support::monitored::MonitoredMember;
use crate::support::{Client, wait_until};

/// Zabbix's "Zookeeper by HTTP", from `/commands/monitor`.
const ZABBIX: &str = "server_state uptime version approximate_data_size max_file_descriptor_count \
    open_file_descriptor_count outstanding_requests commit_count diff_count snap_count looking_count \
    num_alive_connections global_sessions local_sessions connection_drop_count connection_rejected \
    connection_revalidate_count revalidate_count max_latency min_latency avg_latency znode_count ephemerals_count \
    watch_count packets_sent packets_received bytes_received_count avg_election_time cnt_election_time avg_fsynctime \
    cnt_fsynctime avg_snapshottime cnt_snapshottime pending_syncs quorum_size synced_followers \
    synced_non_voting_followers synced_observers learners";

/// Datadog's dashboard and Telegraf's documented fields, from `mntr`.
const DATADOG_AND_TELEGRAF: &str = "version server_state approximate_data_size avg_latency min_latency max_latency \
    ephemerals_count max_file_descriptor_count open_file_descriptor_count num_alive_connections outstanding_requests \
    packets_received packets_sent watch_count znode_count followers synced_followers pending_syncs";

/// The alerts in Apache's monitoring guide, and the series on elections that its provider exports.
const PROMETHEUS: &str = "znode_count num_alive_connections approximate_data_size watch_count election_time_count \
    open_file_descriptor_count fsynctime_sum snapshottime_sum avg_latency election_time_sum follower_sync_time_sum \
    leader_uptime pending_syncs connection_drop_count revalidate_count";

#[test]
fn a_leader_has_every_field_that_the_templates_read() {
    let leader = MonitoredMember::leader_of(3, "4lw.commands.whitelist=*");
    let mut client = Client::connect(leader.client_address());
    for path in ["/a b:c", "/zookeeper/quota/a b:c", "/zookeeper/quota/a b:c/zookeeper_limits"] {
        client.create(path, "count=5");
    }
    client.create("/zookeeper/quota/a b:c/zookeeper_stats", "");

    let (monitor, mntr) = (leader.command("monitor"), leader.four_letter_word("mntr"));
    for field in ZABBIX.split_whitespace() {
        assert!(!monitor[field].is_null(), "{field}");
    }
    for field in DATADOG_AND_TELEGRAF.split_whitespace().chain(["a_b_c_quota_count_limit_per_namespace"]) {
        assert!(mntr.contains(&format!("zk_{field}\t")), "{field}");
    }
    for series in PROMETHEUS.split_whitespace() {
        assert!(leader.metric(series) >= 0.0, "{series}");
    }
    // Telegraf gives up at the first line of another form.
    let is_plain = |c: char| c.is_ascii_alphanumeric() || "_.-".contains(c);
    for (key, value) in mntr.lines().map(|line| line.split_once('\t').unwrap()) {
        assert!(key.chars().all(is_plain) && value.starts_with(is_plain), "{key}");
    }
}

#[test]
fn drops_and_resumptions_are_counted_where_they_happen() {
    let leader = MonitoredMember::leader_of(3, "");
    let mut closing = Client::connect(leader.client_address());
    closing.call(&Request::CloseSession).response();
    drop(closing);

    let session = Client::connect(leader.client_address()).session;
    wait_until("the connections are gone", || leader.metric("num_alive_connections") == 0.0);
    assert_eq!(leader.metric("connection_drop_count"), 1.0);

    Client::resume(leader.client_address(), &session);
    Client::resume(leader.ensemble.client_address(leader.id % 3 + 1), &session);
    assert_eq!((leader.metric("connection_revalidate_count"), leader.metric("revalidate_count")), (1.0, 1.0));
}

#[test]
fn an_election_is_counted_and_timed() {
    let mut member = MonitoredMember::leader_of(3, "");
    let old = member.id;
    member.id = old % 3 + 1;
    let before = member.metric("election_time_count");

    member.ensemble.kill(old);
    member.ensemble.settle_among(&member.ensemble.others(old));

    let monitor = member.command("monitor");
    let number = |field: &str| monitor[field].as_f64().unwrap();
    assert!(before >= 1.0 && number("cnt_election_time") > before);
    assert!(number("sum_election_time") <= number("sum_unavailable_time"));
}

#[test]
fn a_sync_is_pending_until_a_quorum_confirms_the_leader() {
    let leader = MonitoredMember::leader_of(3, "quorate.failureTimeoutMs=30000");
    let mut client = Client::connect(leader.client_address());
    let signal_followers = |signal| {
        leader.ensemble.others(leader.id).into_iter().for_each(|id| leader.ensemble.signal(id, signal));
    };

    signal_followers(Signal::STOP);
    // A follower may still answer while the signal is on its way.
    wait_until("a sync waits", || {
        client.send(&Request::Sync { path: Some("/".into()) }).unwrap();
        leader.metric("pending_syncs") > 0.0
    });
    signal_followers(Signal::CONT);

    wait_until("none waits", || leader.metric("pending_syncs") == 0.0);
}
