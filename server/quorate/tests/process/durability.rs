//! Acknowledged writes stay, and the disk stays bounded.

use std::time::Instant;

use crate::support::client::set;
use crate::support::{Ensemble, WAIT_TIMEOUT, Writer, wait_until};

#[test]
fn killing_every_member_under_load_again_and_again_loses_no_acknowledged_write() {
    // Snapshots are under way at some of the kills.
    let mut ensemble = Ensemble::settled(3, "snapCount=50\nautopurge.purgeInterval=1");
    let mut acknowledged = Vec::new();
    for round in 0..5 {
        let paths = [1, 2, 3].map(|id| (id, format!("/{round}-{id}")));
        let writers = paths.map(|(id, path)| (Writer::start(ensemble.client_address(id), &path), path));

        ensemble.kill_all();
        acknowledged.extend(writers.map(|(writer, path)| (path, writer.await_cut())));
        ensemble.start_all();

        let mut clients = [1, 2, 3].map(|id| ensemble.client(id));
        for (path, version) in &acknowledged {
            let stats = clients.each_mut().map(|client| client.stat(path));
            assert!(stats[0].version >= *version, "{path} fell from {version} to {}", stats[0].version);
            assert_eq!(stats, [stats[0]; 3]);
        }
    }
}

#[test]
fn autopurge_bounds_the_disk_and_a_member_absent_past_it_rejoins() {
    const VALUE: [u8; 16 << 10] = [b'x'; 16 << 10];
    const ROUND: usize = 50;
    const ROUNDS: usize = 40;
    let mut ensemble = Ensemble::settled(3, "snapCount=50\nautopurge.purgeInterval=1");
    let leader = ensemble.settle();
    let absent = ensemble.others(leader)[0];
    let mut client = ensemble.client(leader);
    client.create("/churn", "");
    ensemble.kill(absent);

    for _ in 0..ROUNDS {
        client.pipeline(ROUND, |client, _| client.send(&set("/churn", &VALUE)));
    }

    // How much log a snapshot spans depends on how long the one before took, so a few more make that certain.
    let mut version = 0;
    wait_until("most of what was written is purged", || {
        version = client.set("/churn", "").version;
        ensemble.running().into_iter().all(|id| {
            let bytes: u64 = ensemble.files(id, "").iter().filter_map(|path| Some(path.metadata().ok()?.len())).sum();
            ensemble.files(id, "snapshot").len() <= 4 && bytes < (ROUNDS * ROUND * VALUE.len() / 8) as u64
        })
    });
    ensemble.start(absent);
    assert_eq!(ensemble.client(absent).stat("/churn").version, version);
    ensemble.await_log(absent, "installed the leader's snapshot");
}

/// A limit on the size of files fails every write as a full disk does, and needs no privilege.
#[cfg(target_os = "linux")]
mod full_disk {
    use rustix::process::{Resource, Rlimit, getrlimit, prlimit};

    use crate::support::{Client, Ensemble, Writer, assert_contains};

    fn set_file_size_limit(ensemble: &Ensemble, id: u64, has_room: bool) {
        let usual = getrlimit(Resource::Fsize);
        let limit = if has_room { usual } else { Rlimit { current: Some(0), ..usual } };
        prlimit(Some(ensemble.pid(id)), Resource::Fsize, limit).unwrap();
    }

    #[test]
    fn a_lone_member_acknowledges_nothing_more_and_recovers_once_there_is_room() {
        let mut ensemble = Ensemble::settled(1, "");
        let writer = Writer::start(ensemble.client_address(1), "/writes");

        set_file_size_limit(&ensemble, 1, false);
        let acknowledged = writer.await_cut();
        let status = ensemble.await_status(1, "the disk error is reported", |status| status.disk_trouble.is_some());
        assert_contains(&status.disk_trouble.unwrap(), "File too large");
        assert!(!status.serving && status.ensemble.is_some());
        assert!(Client::try_connect(ensemble.client_address(1)).is_err());

        set_file_size_limit(&ensemble, 1, true);
        ensemble.client(1).create("/afterwards", "");
        assert_eq!(ensemble.status(1).disk_trouble, None);
        ensemble.kill(1);
        ensemble.start(1);
        assert!(ensemble.client(1).stat("/writes").version >= acknowledged);
    }

    #[test]
    fn a_leader_steps_down_and_rejoins_once_there_is_room() {
        let ensemble = Ensemble::settled(3, "");
        let full = ensemble.settle();
        let writer = Writer::start(ensemble.client_address(ensemble.others(full)[0]), "/writes");

        set_file_size_limit(&ensemble, full, false);
        ensemble.settle_among(&ensemble.others(full));
        let version = writer.finish();
        set_file_size_limit(&ensemble, full, true);

        assert_eq!(ensemble.client(full).stat("/writes").version, version);
    }
}

#[test]
fn with_one_voter_down_forty_kills_during_large_writes_all_recover() {
    let mut ensemble = Ensemble::settled(3, "snapCount=8\nautopurge.purgeInterval=1");
    ensemble.client(1).create("/large", "");
    ensemble.kill(3);
    let data = vec![b'x'; 1_000_000];
    for round in 0..40 {
        let (victim, survivor) = if round % 2 == 0 { (1, 2) } else { (2, 1) };
        let mut client = ensemble.client(survivor);
        let acknowledged = client.call(&set("/large", &data)).stat().version;
        // With its name, since the next segment may be just as long by the time that it is seen.
        let newest_log =
            || ensemble.files(victim, "log-").pop().and_then(|path| Some((path.metadata().ok()?.len(), path)));
        let (before, sent) = (newest_log(), Instant::now());
        (0..2).for_each(|_| client.send(&set("/large", &data)).unwrap());
        // The write is over within a millisecond, which a pause between two polls would miss.
        while newest_log() == before {
            assert!(sent.elapsed() < WAIT_TIMEOUT, "member {victim} logs nothing");
        }
        ensemble.kill(victim);
        ensemble.start(victim);

        assert!(!ensemble.status(victim).doubtful, "round {round}");
        assert!(ensemble.client(ensemble.settle()).stat("/large").version >= acknowledged);
    }
}
