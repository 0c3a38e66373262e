//! Members whose disks were wiped, damaged or swapped.

use std::fs;

use crate::support::{Client, Ensemble, assert_contains, error_line, printed, quorate};

const MARK: &str = "precious";

/// Flips a bit of the marked value, in a log that goes on after it.
fn corrupt_log(ensemble: &Ensemble, id: u64) {
    let corrupted = ensemble.files(id, "log").into_iter().any(|path| {
        let mut bytes = fs::read(&path).unwrap();
        let Some(at) = bytes.windows(MARK.len()).position(|window| window == MARK.as_bytes()) else { return false };
        bytes[at] ^= 1;
        fs::write(path, bytes).unwrap();
        true
    });
    assert!(corrupted);
}

fn write_mark(client: &mut Client) {
    client.create("/marked", MARK);
    client.create("/later", "");
    client.create("/last", "");
}

#[test]
fn a_write_survives_when_one_of_its_two_holders_is_wiped_and_meets_the_member_that_missed_it() {
    let (a, b, c) = (1, 2, 3);
    let mut ensemble = Ensemble::settled(3, "");
    ensemble.kill(a);
    ensemble.client(ensemble.settle()).create("/write", "kept");
    ensemble.kill_all();
    ensemble.wipe(b);

    ensemble.start(a);
    ensemble.start(b);
    assert_contains(&ensemble.await_stall(a, "NoQuorum"), "member 3");
    ensemble.await_stall(b, "NoData");
    ensemble.start(c);

    ensemble.settle();
    for id in [a, b, c] {
        assert_eq!(ensemble.client(id).read("/write").as_deref(), Some("kept"));
    }
}

#[test]
fn a_corrupt_member_repairs_itself_and_votes_again() {
    let mut ensemble = Ensemble::settled(3, "");
    write_mark(&mut ensemble.client(1));
    ensemble.await_synced();
    let disk = ensemble.status(1).disk;
    ensemble.terminate(1);
    corrupt_log(&ensemble, 1);

    ensemble.start(1);
    ensemble.settle();

    ensemble.await_log(1, "quarantined this member's data");
    assert_ne!(ensemble.status(1).disk, disk);
    ensemble.kill(2);
    ensemble.settle();
    assert_eq!(ensemble.client(1).read("/marked").as_deref(), Some(MARK));
}

#[test]
fn a_corrupt_lone_member_refuses_to_start_and_touches_nothing() {
    let mut ensemble = Ensemble::settled(1, "");
    write_mark(&mut ensemble.client(1));
    ensemble.terminate(1);
    corrupt_log(&ensemble, 1);
    let contents =
        || ensemble.files(1, "").into_iter().map(|path| (fs::read(&path).unwrap(), path)).collect::<Vec<_>>();
    let before = contents();

    let line = ensemble.refusal(1);

    assert_contains(&line, "is corrupt");
    assert!(contents() == before);
}

#[test]
fn a_member_whose_whole_log_is_elsewhere_refuses_to_start_and_touches_nothing() {
    let mut ensemble = Ensemble::settled(3, "");
    ensemble.client(1).create("/kept", "");
    let disk = ensemble.status(1).disk;
    ensemble.terminate(1);
    let (file, elsewhere) = (ensemble.configure(1), tempfile::tempdir().unwrap());
    let settings = fs::read_to_string(&file).unwrap();
    fs::write(&file, format!("{settings}\ndataLogDir={}\n", elsewhere.path().display())).unwrap();

    assert_contains(&error_line(quorate().arg("serve").arg(&file).output().unwrap()), "check dataLogDir");

    fs::write(&file, settings).unwrap();
    ensemble.start(1);
    assert_eq!(ensemble.status(1).disk, disk);
}

#[test]
fn a_member_with_another_ensembles_data_is_refused_and_keeps_it_until_it_is_reset() {
    let mut theirs = Ensemble::settled(3, "");
    theirs.client(3).create("/theirs", "");
    theirs.await_synced();
    let their_status = theirs.status(3);
    theirs.kill_all();
    let mut ours = Ensemble::settled(3, "");
    ours.client(1).create("/ours", "");
    ours.kill(3);
    ours.wipe(3);
    fs::rename(theirs.data(3), ours.data(3)).unwrap();

    ours.start(3);

    ours.await_status(1, "the foreign member is reported", |status| status.foreign_peers == [3]);
    let foreign = ours.await_status(3, "it knows of us", |status| status.foreign_peers == [1, 2]);
    assert_eq!((&foreign.ensemble, foreign.serving), (&their_status.ensemble, false));
    assert_contains(&ours.await_stall(3, "Foreign"), "quorate ensemble reset");
    assert!(foreign.last_zxid >= their_status.last_zxid);
    assert_eq!(ours.client(ours.settle_among(&[1, 2])).read("/theirs"), None);

    printed(ours.command(&["ensemble", "reset", "--disk", &foreign.disk], &[3]));
    ours.settle();
    assert_eq!(ours.client(3).read("/ours").as_deref(), Some(""));
}
