//! Overload never turns into an election, and never costs another client its session.

use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;
use std::time::Duration;

use quorate_wire::{AddWatchMode, CreateMode, Request};
use rustix::process::Signal;

use crate::support::client::{create, get, list, set};
use crate::support::{Client, Ensemble, Writer, wait_until};

/// The usual timeouts, which only an optimised build on a quiet machine is sure to keep.
const STRICT: &str = "quorate.failureTimeoutMs=1000\ninitLimit=10\nsyncLimit=5\nmaxSessionTimeout=4000";

/// Runs `load` beside a writer on the leader and one on a follower. The other follower is passed on for `load` to use.
fn assert_writers_survive(settings: &str, load: impl FnOnce(&mut Ensemble, u64, u64)) {
    let mut ensemble = Ensemble::settled(3, settings);
    let leader = ensemble.settle();
    let (epoch, followers) = (ensemble.status(leader).epoch, ensemble.others(leader));
    let writers = [leader, followers[0]].map(|id| Writer::start(ensemble.client_address(id), &format!("/writer-{id}")));

    load(&mut ensemble, leader, followers[1]);

    for writer in writers {
        writer.finish();
    }
    assert_eq!((ensemble.settle(), ensemble.status(leader).epoch), (leader, epoch));
}

fn populate(client: &mut Client, count: usize, data: &[u8], mode: CreateMode) {
    client.create("/many", "");
    client.pipeline(count, |client, index| client.send(&create(&format!("/many/node-{index}"), data, mode)));
}

fn assert_memory_stayed_bounded(ensemble: &Ensemble, id: u64, limit_mib: u64) {
    if cfg!(target_os = "linux") {
        let status = std::fs::read_to_string(format!("/proc/{}/status", ensemble.pid(id).as_raw_nonzero())).unwrap();
        let peak = status.lines().find_map(|line| line.strip_prefix("VmHWM:")).unwrap();
        let peak_kib: u64 = peak.trim_end_matches("kB").trim().parse().unwrap();
        assert!(peak_kib < limit_mib << 10, "member {id} grew to {peak_kib} KiB");
    }
}

#[test]
fn a_client_that_never_reads_its_replies() {
    assert_writers_survive("", |ensemble, leader, _| {
        let mut deaf = ensemble.client(leader);
        deaf.create("/large", &"x".repeat(1_000_000));
        deaf.socket().set_write_timeout(Some(Duration::from_secs(1))).unwrap();

        // Far more than the sockets hold, so the member must stop reading before this ends.
        let path = format!("/{}", "x".repeat(10_000));
        let stalled = (0..100_000).any(|_| deaf.send(&get("/large")).and_then(|()| deaf.send(&get(&path))).is_err());

        assert!(stalled);
        assert_memory_stayed_bounded(ensemble, leader, 100);
    });
}

#[test]
#[ignore = "writes 1 GB"]
fn a_client_that_never_reads_its_events() {
    assert_writers_survive(STRICT, |ensemble, leader, _| {
        let path = format!("/{}", "x".repeat(8_000));
        let [mut busy, mut deaf] = [leader; 2].map(|id| ensemble.client(id));
        busy.create(&path, "");
        deaf.call(&Request::AddWatch { path: path.as_str().into(), mode: AddWatchMode::Persistent }).response();

        busy.pipeline(120_000, |client, _| client.send(&set(&path, b"")));

        ensemble.await_log(leader, "does not read its replies");
        // Its outbox may reach 64 MiB, and holds three times that for a moment while it grows.
        assert_memory_stayed_bounded(ensemble, leader, 300);
    });
}

fn scan_in_a_loop(settings: &str, nodes: usize, scanners: usize, duration: Duration) {
    assert_writers_survive(settings, |ensemble, leader, _| {
        populate(&mut ensemble.client(leader), nodes, &[b'x'; 100], CreateMode::Persistent);
        let stop = AtomicBool::new(false);
        thread::scope(|scope| {
            for _ in 0..scanners {
                let (mut client, stop) = (ensemble.client(leader), &stop);
                scope.spawn(move || {
                    while !stop.load(Ordering::Relaxed) {
                        client.pipeline(8, |client, _| client.send(&list("/many")));
                        client.pipeline(nodes, |client, index| client.send(&get(&format!("/many/node-{index}"))));
                    }
                });
            }
            thread::sleep(duration);
            stop.store(true, Ordering::Relaxed);
        });
    });
}

#[test]
fn clients_that_scan_a_small_tree_in_a_loop() {
    scan_in_a_loop("", 2_000, 4, Duration::from_secs(4));
}

#[test]
#[ignore = "takes both cores for a while"]
fn clients_that_scan_a_large_tree_in_a_loop() {
    scan_in_a_loop(STRICT, 100_000, 32, Duration::from_secs(15));
}

fn starve_a_follower(settings: &str, megabytes: usize) {
    assert_writers_survive(settings, |ensemble, leader, slow| {
        let mut client = ensemble.client(leader);
        client.create("/large", "");
        thread::scope(|scope| {
            let writing = scope.spawn(|| {
                client.pipeline(10 * megabytes, |client, _| client.send(&set("/large", &[b'x'; 100_000])));
            });
            // It runs just often enough not to be taken for dead.
            while !writing.is_finished() {
                ensemble.signal(slow, Signal::STOP);
                thread::sleep(Duration::from_millis(500));
                ensemble.signal(slow, Signal::CONT);
                thread::sleep(Duration::from_millis(10));
            }
        });
        assert_memory_stayed_bounded(ensemble, leader, 150);
        assert_eq!(ensemble.client(slow).stat("/large").version as usize, 10 * megabytes);
    });
}

#[test]
fn a_slow_follower() {
    starve_a_follower("", 30);
}

#[test]
#[ignore = "writes 500 MB"]
fn a_slow_follower_that_falls_far_behind() {
    starve_a_follower(STRICT, 500);
}

#[test]
#[ignore = "needs 2 GB of memory and 5 GB of disk"]
fn a_snapshot_transfer_of_500_mb() {
    let settings = format!("{STRICT}\nsnapCount=2000\nautopurge.purgeInterval=1");
    assert_writers_survive(&settings, |ensemble, leader, wiped| {
        ensemble.kill(wiped);
        ensemble.wipe(wiped);
        populate(&mut ensemble.client(leader), 5_000, &[b'x'; 100_000], CreateMode::Persistent);
        let is_large = |path: &std::path::PathBuf| path.metadata().is_ok_and(|file| file.len() >= 500_000_000);
        wait_until("only large snapshots are left", || {
            let snapshots = ensemble.files(leader, "snapshot");
            snapshots.iter().filter(|path| path.extension().is_none()).all(is_large)
        });

        ensemble.start(wiped);

        assert_eq!(ensemble.client(wiped).children("/many").len(), 5_000);
        ensemble.await_log(wiped, "installed the leader's snapshot");
    });
}

fn expire_a_session(settings: &str, ephemerals: usize) {
    assert_writers_survive(settings, |ensemble, leader, follower| {
        let mut owner = Client::connect_for(ensemble.client_address(follower), 8_000);
        populate(&mut owner, ephemerals, b"", CreateMode::Ephemeral);
        assert_eq!(owner.stat("/many").num_children as usize, ephemerals);

        drop(owner);

        let mut witness = ensemble.client(leader);
        wait_until("the session expires", || witness.stat("/many").num_children == 0);
    });
}

#[test]
fn the_expiry_of_a_session_with_2_000_ephemerals() {
    expire_a_session("", 2_000);
}

#[test]
#[ignore = "is slow without optimisation"]
fn the_expiry_of_a_session_with_100_000_ephemerals() {
    expire_a_session(STRICT, 100_000);
}
