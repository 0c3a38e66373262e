//! Monitoring clients, however many and however slow, cost a member no election and little memory.

use std::collections::BTreeSet;
use std::io::{Read as _, Write as _};
use std::net::{SocketAddr, TcpStream};
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::thread;
use std::time::{Duration, Instant};

use quorate_admin::{ArchivedThrough, Zxid};
use quorate_tree::{Policy, Tree};
use quorate_wire::{AddWatchMode, CreateMode, Request};
use serde_json::{Value, json};

use crate::support::client::{await_close, create, get, set};
use crate::support::monitored::{MonitoredMember, SUPERUSER, http, send};
use crate::support::{Client, assert_contains, block_on, printed, quorate, wait_until};

/// The usual timeouts, which only an optimised build on a quiet machine is sure to keep.
const STRICT: &str = "quorate.failureTimeoutMs=1000\ninitLimit=10\nsyncLimit=5\nquorate.memoryLimitMb=2048";
const SMALL: &str = "quorate.memoryLimitMb=512";
const LONGEST_WAIT: Duration = Duration::from_millis(150);
/// What all monitoring clients together may add to its memory.
const ALLOWANCE_MIB: u64 = 20;

#[derive(Clone, Copy, Default)]
struct Load {
    watches: usize,
    ephemerals: usize,
    children: usize,
    /// Without a connection.
    sessions: usize,
}

impl Load {
    /// Returns the clients that hold it. The first has most of the watches, and all the ephemerals.
    fn put_on(self, address: SocketAddr) -> Vec<Client> {
        let mut clients = vec![Client::connect(address)];
        for (parent, count, mode) in
            [("/held", self.ephemerals, CreateMode::Ephemeral), ("/many", self.children, CreateMode::Persistent)]
        {
            clients[0].create(parent, "");
            clients[0].pipeline(count, |client, index| {
                client.send(&create(&format!("{parent}/lock-{index:010}"), b"", mode))
            });
        }
        // Only now, since they send no pings.
        clients.extend((0..8).map(|_| Client::connect(address)));
        for (index, client) in clients.iter_mut().enumerate() {
            client.pipeline(if index == 0 { self.watches / 10 * 9 } else { self.watches / 80 }, |client, index| {
                let path = format!("/watched/{index}").into();
                client.send(&Request::AddWatch { path, mode: AddWatchMode::Persistent })
            });
        }
        thread::scope(|scope| {
            for _ in 0..20 {
                scope.spawn(|| {
                    for _ in 0..self.sessions / 20 {
                        // A reset frees the port at once.
                        let client = Client::connect(address);
                        socket2::SockRef::from(client.socket()).set_linger(Some(Duration::ZERO)).unwrap();
                    }
                });
            }
        });
        clients
    }
}

/// Returns the longest that a client waited for a read and a write while `work` ran.
fn longest_wait_during(address: SocketAddr, work: impl FnOnce() + Send) -> Duration {
    let (mut client, is_done) = (Client::connect(address), AtomicBool::new(false));
    client.create("/bystander", "");
    thread::scope(|scope| {
        let waiting = scope.spawn(|| {
            let mut longest = Duration::ZERO;
            while !is_done.load(Relaxed) {
                for request in [get("/bystander"), set("/bystander", b"")] {
                    let started = Instant::now();
                    client.call(&request).response();
                    longest = longest.max(started.elapsed());
                }
                thread::sleep(Duration::from_millis(5));
            }
            longest
        });
        let outcome = scope.spawn(work).join();
        is_done.store(true, Relaxed);
        outcome.unwrap();
        waiting.join().unwrap()
    })
}

/// Headings, which must not repeat, and indented items.
fn count_lines(listing: &str) -> (usize, usize) {
    let (items, headings): (Vec<_>, Vec<_>) =
        listing.lines().filter(|line| !line.is_empty()).partition(|line| line.starts_with('\t'));
    assert_eq!(BTreeSet::from_iter(&headings).len(), headings.len());
    (headings.len(), items.len())
}

fn count_items(groups: &Value) -> usize {
    groups.as_object().unwrap().values().map(|items| items.as_array().unwrap().len()).sum()
}

fn check_four_letter_words(member: &MonitoredMember, load: Load) {
    let (watchers, paths) = (if load.watches > 0 { 9 } else { 0 }, load.watches / 10 * 9);
    let summary = format!("{watchers} connections watching {paths} paths\nTotal watches:{}\n", load.watches);
    assert_eq!(member.four_letter_word("wchs"), summary);
    assert_eq!(count_lines(&member.four_letter_word("wchc")), (watchers, load.watches));
    assert_eq!(count_lines(&member.four_letter_word("wchp")), (paths, load.watches));
    let dump = member.four_letter_word("dump");
    assert_eq!(dump.lines().filter(|line| line.starts_with("\t/held/")).count(), load.ephemerals);
    assert_eq!(dump.lines().filter(|line| line.ends_with("\t300000ms")).count(), load.sessions + 10);
    assert_eq!(member.four_letter_word("cons").matches(",sid=").count(), 10);
    assert_contains(&member.four_letter_word("stat"), "Mode: leader");
    assert_contains(&member.four_letter_word("mntr"), &format!("zk_watch_count\t{}\n", load.watches));
    let exam = member
        .four_letter_word(&format!("exam{}\n", json!({"version": 1, "credential": SUPERUSER, "withWatches": true})));
    assert_eq!(serde_json::from_str::<Value>(&exam).unwrap()["look"]["sessions"].as_array().unwrap().len(), 10);
}

fn check_http(member: &MonitoredMember, load: Load) {
    assert_eq!(member.metric("ephemerals_count"), load.ephemerals as f64);
    assert_eq!(member.command("watch_summary")["num_total_watches"], load.watches);
    assert_eq!(count_items(&member.command("watches")["session_id_to_watched_paths"]), load.watches);
    assert_eq!(count_items(&member.command("watches_by_path")["path_to_session_ids"]), load.watches);
    let dump = member.command("dump");
    assert_eq!(count_items(&dump["session_id_to_ephemeral_paths"]), load.ephemerals);
    assert_eq!(count_items(&dump["expiry_time_to_session_ids"]), load.sessions + 10);
    assert!(member.command("stats")["connections"].as_array().unwrap().len() >= 10);

    assert_eq!(member.console("node?path=/many")["matching"], load.children);
    let sessions = member.console("sessions");
    assert_eq!(sessions["total"], load.sessions + 10);
    let owner = sessions["sessions"][0]["id"].as_str().unwrap();
    assert_eq!(member.console(&format!("session?id={owner}"))["ephemerals"], load.ephemerals);
    assert_eq!(member.console("locks")["locks"][0]["waiters"].as_u64(), (load.ephemerals as u64).checked_sub(1));
    assert_eq!(member.console("doctor")["report"]["examined"]["members"].as_array().unwrap().len(), 1);
}

fn list_everything(settings: &str, load: Load) -> Duration {
    let leader = MonitoredMember::leader_of(3, settings);
    let _holders = load.put_on(leader.client_address());
    let (epoch, before_mib) = (leader.ensemble.status(leader.id).epoch, leader.peak_mib());

    let wait = longest_wait_during(leader.client_address(), || {
        check_four_letter_words(&leader, load);
        check_http(&leader, load);
    });

    assert_eq!((leader.ensemble.settle(), leader.ensemble.status(leader.id).epoch), (leader.id, epoch));
    leader.assert_peak_below(before_mib + ALLOWANCE_MIB);
    wait
}

#[test]
fn every_listing_is_whole_across_its_pages() {
    list_everything(SMALL, Load { watches: 40_000, ephemerals: 1_000, children: 1_000, sessions: 300 });
}

#[track_caller]
fn assert_brief(wait: Duration) {
    eprintln!("the longest wait was {wait:?}");
    assert!(wait < LONGEST_WAIT);
}

#[test]
#[ignore = "asserts a speed"]
fn listings_of_a_million_watches() {
    assert_brief(list_everything(STRICT, Load { watches: 1_000_000, ..Load::default() }));
}

#[test]
#[ignore = "asserts a speed"]
fn listings_of_a_million_ephemerals() {
    assert_brief(list_everything(STRICT, Load { ephemerals: 1_000_000, ..Load::default() }));
}

#[test]
#[ignore = "asserts a speed"]
fn listings_of_a_million_children() {
    assert_brief(list_everything(STRICT, Load { children: 1_000_000, ..Load::default() }));
}

#[test]
#[ignore = "asserts a speed"]
fn listings_of_100_000_sessions() {
    assert_brief(list_everything(STRICT, Load { sessions: 100_000, ..Load::default() }));
}

#[test]
fn many_callers_that_never_read_take_little_memory_and_lose_their_permits() {
    let member = MonitoredMember::leader_of(1, SMALL);
    let mut owner = Client::connect(member.client_address());
    owner.pipeline(3_000, |client, index| client.send(&create(&format!("/{index:04000}"), b"", CreateMode::Ephemeral)));
    let (admin, before_mib) = (member.ensemble.admin_address(1), member.peak_mib());

    // Each answer has 12 MB.
    let mut sockets: Vec<_> = (0..50).map(|_| send(member.client_address(), b"dump")).collect();
    sockets.extend((0..50).map(|_| send(member.admin_server_address(), b"GET /commands/dump HTTP/1.0\r\n\r\n")));
    sockets.extend((0..50).map(|_| send(admin, b"GET /v1/snapshot HTTP/1.0\r\nHost: localhost\r\n\r\n")));

    assert_eq!(member.metric("ephemerals_count"), 3_000.0);
    assert_contains(&member.four_letter_word("srvr"), "Node count");
    sockets.iter().for_each(|socket| socket.set_nonblocking(true).unwrap());
    let begun = || sockets[..100].iter().filter(|socket| socket.peek(&mut [0]).is_ok()).count();
    wait_until("a third listing has a permit", || begun() > 2);
    member.assert_peak_below(before_mib + ALLOWANCE_MIB);

    drop(sockets);
    assert_eq!(member.four_letter_word("dump").lines().filter(|line| line.starts_with("\t/")).count(), 3_000);
}

#[test]
fn heads_and_bodies_that_never_end_take_little_memory() {
    let member = MonitoredMember::leader_of(1, SMALL);
    let (admin, before_mib) = (member.ensemble.admin_address(1), member.peak_mib());
    let head = format!("GET /metrics HTTP/1.1\r\nPadding: {}", "x".repeat(300_000));
    let upload = "PUT /v1/acls HTTP/1.1\r\nHost: localhost\r\nContent-Type: application/json\r\n\
                  Content-Length: 1000000\r\n\r\n"
        .to_owned()
        + &" ".repeat(999_999);

    let heads: Vec<_> = (0..100).map(|_| send(member.http_address(), head.as_bytes())).collect();
    let _uploads: Vec<_> = (0..100).map(|_| send(admin, upload.as_bytes())).collect();

    assert!(member.ensemble.status(1).serving);
    assert_eq!(http(member.http_address(), "GET /livez", "", ""), "alive\n");
    member.assert_peak_below(before_mib + ALLOWANCE_MIB);
    assert!(await_close(&heads[0]).starts_with(b"HTTP/1.1 431"));
}

fn stall_a_backup(limit_mib: u64, tree_mb: usize) {
    let member = MonitoredMember::leader_of(1, &format!("quorate.memoryLimitMb={limit_mib}"));
    let (mut client, nodes) = (Client::connect(member.client_address()), 10 * tree_mb);
    client.pipeline(nodes, |client, index| {
        client.send(&create(&format!("/{index}"), &[1; 100_000], CreateMode::Persistent))
    });
    let admin = member.ensemble.admin_address(1);
    let mut reader = send(admin, b"GET /v1/snapshot HTTP/1.0\r\nHost: localhost\r\n\r\n");
    reader.peek(&mut [0]).unwrap();
    let before_mib = member.peak_mib();

    client.pipeline(nodes, |client, index| client.send(&set(&format!("/{index}"), &[2; 100_000])));
    let _idle: Vec<_> = (0..200).map(|_| TcpStream::connect(admin).unwrap()).collect();

    member.ensemble.await_log(1, "goes through a file");
    // Without the file, it would hold the whole tree twice.
    member.assert_peak_below(limit_mib.min(before_mib + tree_mb as u64 / 2));
    let mut answer = Vec::new();
    reader.read_to_end(&mut answer).unwrap();
    let body = &answer[answer.windows(4).position(|bytes| bytes == b"\r\n\r\n").unwrap() + 4..];
    let tree = Tree::decode(body, Policy::default(), [0; 16]).unwrap();
    assert!((0..nodes).all(|index| tree.node(&format!("/{index}")).unwrap().data == Some(&[1; 100_000])));
}

#[test]
fn a_backups_reader_stalls_while_clients_rewrite_the_tree() {
    stall_a_backup(192, 80);
}

#[test]
#[ignore = "writes 1 GB"]
fn a_backups_reader_stalls_while_clients_rewrite_270_mb() {
    stall_a_backup(512, 270);
}

#[test]
fn the_status_the_metrics_and_the_doctor_warn_before_growth_is_refused() {
    let member = MonitoredMember::leader_of(1, "quorate.memoryLimitMb=64");
    let mut client = Client::connect(member.client_address());
    let status = || printed(member.ensemble.command(&["ensemble", "status"], &[1]));
    assert!(!status().contains("ceiling"));

    client.pipeline(150, |client, index| {
        client.send(&create(&format!("/{index}"), &[1; 100_000], CreateMode::Persistent))
    });

    assert_contains(&status(), "the tree takes 82% of its ceiling of 17 MiB");
    assert!(member.metric("quorate_memory_available_bytes") < 0.2 * member.metric("quorate_memory_limit_bytes"));
    assert_contains(&member.console("doctor").to_string(), "low-memory");
    client.create("/more", "");
    assert_eq!(member.metric("quorate_growth_refused_total"), 0.0);
}

#[test]
fn a_purge_that_overtakes_the_archiver_is_counted_by_a_member_that_it_never_read_from() {
    let leader = MonitoredMember::leader_of(3, "snapCount=100\nautopurge.purgeInterval=1");
    let ensemble = &leader.ensemble;
    let foreign = ArchivedThrough { ensemble: "another".into(), zxid: Zxid(1) };
    assert_contains(
        &block_on(ensemble.admin(leader.id).note_archived(&foreign)).unwrap_err().to_string(),
        "belongs to",
    );

    // It reads from a follower. Its store then fails, so it stays where it is.
    let (store, members) = (ensemble.path("store"), [1, 2, 3].map(|id| ensemble.admin_address(id).to_string()));
    let mut follow = quorate();
    follow.args(["backup", "follow", "--admin", &members.join(","), "--to"]).arg(&store);
    let log = std::fs::File::create(ensemble.path("archiver.log")).unwrap();
    let _archiver = Running(follow.stderr(log).spawn().unwrap());
    let has_said = |text| std::fs::read_to_string(ensemble.path("archiver.log")).unwrap().contains(text);
    wait_until("the archiver begins", || has_said("took a backup"));
    assert_eq!(leader.metric("quorate_unarchived_purges_total"), 0.0);
    std::fs::rename(&store, ensemble.path("moved")).unwrap();
    std::fs::File::create(&store).unwrap().write_all(b"not a directory").unwrap();

    let mut client = Client::connect(leader.client_address());
    client.create("/busy", "");
    wait_until("a purge is counted", || {
        client.pipeline(100, |client, _| client.send(&set("/busy", b"")));
        leader.metric("quorate_unarchived_purges_total") > 0.0
    });
    ensemble.await_log(leader.id, "purged log that the archiver has not taken");
}

struct Running(std::process::Child);

impl Drop for Running {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}
