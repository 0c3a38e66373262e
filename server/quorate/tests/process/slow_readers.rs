//! A lock holder that reads slowly keeps its session, or notices the disconnection before a rival can take its lock.

use std::convert::identity;
use std::net::Shutdown;
use std::time::{Duration, Instant};

use quorate_wire::{CreateMode, Request};
use rustix::process::Signal;

use crate::support::client::{create, get, set};
use crate::support::slow::{LOCK, ReadBehaviour, SlowHolder, TIMEOUT};
use crate::support::{Client, Ensemble, wait_until};
use crate::tls::Identity;

const KB: usize = 1_000;
const MB: usize = 1_000 * KB;
/// From a session's last activity that reaches the leader until it expires: its timeout, and half a tick.
const LIFETIME: Duration = TIMEOUT.saturating_add(Duration::from_secs(1));

const PINGING: ReadBehaviour = ReadBehaviour { bytes_per_second: MB, receive_buffer_bytes: 64 * KB, pings: true };
/// One reply lasts it longer than its session would.
const SILENT: ReadBehaviour = ReadBehaviour { bytes_per_second: 120 * KB, pings: false, ..PINGING };
/// What its own machine holds lasts it longer than its session would.
const FAR_BEHIND: ReadBehaviour =
    ReadBehaviour { bytes_per_second: 10 * KB, receive_buffer_bytes: 200 * KB, pings: true };

/// Three voters and an observer, with a node of 1 MB.
struct Fixture {
    ensemble: Ensemble,
    leader: u64,
    follower: u64,
    rival: Client,
}

const OBSERVER: u64 = 4;

impl Fixture {
    fn new() -> Self {
        let mut ensemble = Ensemble::new(3, "");
        ensemble.observers = vec![OBSERVER];
        Self::on(ensemble)
    }

    fn on(mut ensemble: Ensemble) -> Self {
        ensemble.start_all();
        let leader = ensemble.settle();
        let mut rival = ensemble.client(leader);
        rival.create("/large", &"x".repeat(MB));
        Self { leader, follower: leader % 3 + 1, rival, ensemble }
    }

    /// A holder that has asked for 20 MB, and then for `more`.
    fn reader_of_replies(&self, member: u64, behaviour: ReadBehaviour, more: &[Request]) -> SlowHolder {
        let requests = [&vec![get("/large"); 20], more].concat();
        SlowHolder::start(self.ensemble.client_address(member), identity, behaviour, &requests)
    }

    fn fire_events(&mut self, bytes: usize) {
        let path = format!("/{}", "x".repeat(8 * KB));
        self.rival.create(&path, "");
        self.rival.pipeline(bytes / path.len(), |rival, _| rival.send(&set(&path, b"")));
    }

    fn rival_wins(&mut self) -> bool {
        self.rival.call(&create(LOCK, b"", CreateMode::Ephemeral)).error.is_none()
    }

    #[track_caller]
    fn assert_keeps_its_lock(&mut self, holder: SlowHolder, behaviour: ReadBehaviour) {
        holder.await_reading(behaviour.bytes_per_second * 2 * TIMEOUT.as_secs() as usize);
        assert!(!self.rival_wins(), "the lock has two holders");
        holder.finish();
    }

    #[track_caller]
    fn assert_notices_in_time(&mut self, holder: SlowHolder) {
        wait_until("the rival has the lock", || self.rival_wins());
        let won_at = Instant::now();
        let overlap = holder.await_disconnection().saturating_duration_since(won_at);
        assert_eq!(overlap, Duration::ZERO, "the lock had two holders");
    }
}

#[test]
fn a_holder_that_is_behind_a_burst_of_events_keeps_its_lock() {
    let mut fixture = Fixture::new();
    let holder = SlowHolder::start(fixture.ensemble.client_address(fixture.follower), identity, PINGING, &[]);

    fixture.fire_events(20 * MB);
    holder.await_reading(20 * MB);

    fixture.assert_keeps_its_lock(holder, PINGING);
}

#[test]
fn a_holder_that_sends_nothing_while_it_reads_large_replies_keeps_its_lock() {
    let mut fixture = Fixture::new();
    let holder = fixture.reader_of_replies(OBSERVER, SILENT, &[]);

    fixture.assert_keeps_its_lock(holder, SILENT);
}

#[test]
fn a_holder_that_sends_nothing_while_it_reads_over_tls_keeps_its_lock() {
    let mut ensemble = Ensemble::new(1, "");
    let ours = Identity::new(&ensemble.path(""), "ours");
    let [certificate, key, ca] = ours.paths();
    ensemble.settings = format!(
        "client.portUnification=true\n\
         ssl.keyStore.location={certificate}\nssl.keyStore.keyLocation={key}\nssl.trustStore.location={ca}"
    );
    let mut fixture = Fixture::on(ensemble);
    let address = fixture.ensemble.client_address(1);
    let holder = SlowHolder::start(address, |socket| ours.secure(socket), SILENT, &vec![get("/large"); 20]);

    fixture.assert_keeps_its_lock(holder, SILENT);
}

#[test]
fn a_holder_whose_pings_wait_behind_its_requests_keeps_its_lock() {
    let mut fixture = Fixture::new();
    let path = format!("/{}", "x".repeat(KB));
    let behaviour = ReadBehaviour { pings: true, ..SILENT };
    let holder = fixture.reader_of_replies(fixture.leader, behaviour, &vec![get(&path); 90]);

    fixture.assert_keeps_its_lock(holder, behaviour);
}

#[test]
fn a_holder_that_pings_keeps_its_lock_even_if_its_socket_hardly_moves() {
    let mut fixture = Fixture::new();
    let behaviour = ReadBehaviour { bytes_per_second: KB, ..FAR_BEHIND };
    let holder = fixture.reader_of_replies(fixture.follower, behaviour, &[]);

    fixture.assert_keeps_its_lock(holder, behaviour);
}

fn signal_the_member_of_a_silent_holder(signal: Signal) {
    let mut fixture = Fixture::new();
    let holder =
        fixture.reader_of_replies(fixture.follower, ReadBehaviour { bytes_per_second: 300 * KB, ..SILENT }, &[]);
    holder.await_reading(300 * KB);

    fixture.ensemble.signal(fixture.follower, signal);

    fixture.assert_notices_in_time(holder);
}

#[test]
fn a_frozen_member_leaves_too_little_in_its_socket_to_deceive_a_holder() {
    signal_the_member_of_a_silent_holder(Signal::STOP);
}

#[test]
fn a_killed_member_leaves_too_little_in_its_socket_to_deceive_a_holder() {
    signal_the_member_of_a_silent_holder(Signal::KILL);
}

#[test]
fn a_member_that_is_stopped_leaves_too_little_in_its_socket_to_deceive_a_holder() {
    // It waits for its clients for three failure timeouts, which is longer than this session lasts.
    signal_the_member_of_a_silent_holder(Signal::TERM);
}

#[test]
fn a_killed_member_resets_a_client_that_may_be_behind() {
    let mut fixture = Fixture::on(Ensemble::new(1, ""));
    // The member cannot tell that these have been read. A request left unread would cause a reset by itself.
    fixture.rival.pipeline(8, |rival, _| rival.send(&get("/large")));

    fixture.ensemble.kill(1);

    wait_until("the socket is reset", || fixture.rival.socket().take_error().unwrap().is_some());
}

fn cut_off_the_member_of_a_holder(member: impl FnOnce(&Fixture) -> u64, behaviour: ReadBehaviour) {
    let fixture = Fixture::new();
    let member = member(&fixture);
    let holder = fixture.reader_of_replies(member, behaviour, &[]);
    holder.await_reading(behaviour.bytes_per_second);

    // For all that the member can tell, the others carry on without it and expire the session.
    let cut_at = Instant::now();
    fixture.ensemble.others(member).into_iter().for_each(|other| fixture.ensemble.signal(other, Signal::STOP));

    let deceived_for = holder.await_disconnection().saturating_duration_since(cut_at);
    assert!(deceived_for < LIFETIME, "it believed itself connected for {deceived_for:?}");
}

#[test]
fn a_leader_that_is_cut_off_stops_feeding_a_silent_holder() {
    cut_off_the_member_of_a_holder(|fixture| fixture.leader, ReadBehaviour { bytes_per_second: 300 * KB, ..SILENT });
}

#[test]
fn an_observer_that_is_cut_off_resets_a_holder_whose_own_buffer_is_full() {
    cut_off_the_member_of_a_holder(|_| OBSERVER, FAR_BEHIND);
}

#[test]
fn a_holder_that_neither_reads_nor_pings_loses_its_lock() {
    let mut fixture = Fixture::new();
    let mut stuck = Client::connect_for(fixture.ensemble.client_address(fixture.follower), TIMEOUT.as_millis() as i32);
    stuck.create_ephemeral(LOCK);

    (0..100).for_each(|_| stuck.send(&get("/large")).unwrap());

    wait_until("the rival has the lock", || fixture.rival_wins());
}

#[test]
fn a_client_that_closes_its_own_side_gets_all_its_large_replies() {
    let mut fixture = Fixture::on(Ensemble::new(1, ""));
    let client = &mut fixture.rival;

    (0..20).for_each(|_| client.send(&get("/large")).unwrap());
    client.socket().shutdown(Shutdown::Write).unwrap();

    for _ in 0..20 {
        client.receive().unwrap().response();
    }
}
