//! A client that pings only after two thirds of its timeout, as the Rust crate `zookeeper` does.

use std::time::{Duration, Instant};

use quorate_wire::{AddWatchMode, CreateMode, EventType, Request};

use crate::support::client::create;
use crate::support::{Client, Ensemble, wait_until};

const TIMEOUT: Duration = Duration::from_secs(12);
/// Half a tick.
const SLACK: Duration = Duration::from_secs(1);

/// A lock holder on a follower, which watches `/watched`, and a client of the leader.
fn holder_and_rival(ensemble: &Ensemble) -> (Client, Client) {
    let leader = ensemble.settle();
    let mut rival = ensemble.client(leader);
    rival.create("/watched", "");
    let mut holder = Client::connect_for(ensemble.client_address(leader % 3 + 1), TIMEOUT.as_millis() as i32);
    holder.create_ephemeral("/lock");
    holder.call(&Request::AddWatch { path: "/watched".into(), mode: AddWatchMode::Persistent }).response();
    (holder, rival)
}

#[test]
fn it_gets_each_event_within_a_second_for_as_long_as_it_is_silent() {
    let ensemble = Ensemble::settled(3, "");
    let (mut holder, mut rival) = holder_and_rival(&ensemble);

    let silent_since = Instant::now();
    wait_until("its ping is due", || {
        rival.set("/watched", "");
        let changed_at = Instant::now();
        assert_eq!(holder.next_event(), (EventType::DataChanged, "/watched".into()));
        assert!(changed_at.elapsed() < Duration::from_secs(1), "the event took {:?}", changed_at.elapsed());
        silent_since.elapsed() >= TIMEOUT * 2 / 3
    });

    holder.call(&Request::Ping).response();
}

#[test]
fn under_a_stream_of_events_a_dead_one_loses_its_lock_soon_after_it_would_have_given_up() {
    let ensemble = Ensemble::settled(3, "");
    let (holder, mut rival) = holder_and_rival(&ensemble);

    let died_at = Instant::now();
    // When the last attempt that failed was sent. The reply to the next one also waits for a disk.
    let mut held_at = died_at;
    let (last_heard, freed_at) = std::thread::scope(|scope| {
        let reader = scope.spawn(|| {
            let mut last_heard = Instant::now();
            while std::io::Read::read(&mut holder.socket(), &mut [0; 4096]).is_ok_and(|bytes| bytes > 0) {
                last_heard = Instant::now();
            }
            last_heard
        });
        wait_until("the rival has the lock", || {
            rival.set("/watched", "");
            let sent_at = Instant::now();
            let is_held = rival.call(&create("/lock", b"", CreateMode::Ephemeral)).error.is_some();
            if is_held {
                held_at = sent_at;
            }
            !is_held
        });
        let freed_at = Instant::now();
        (reader.join().unwrap(), freed_at)
    });

    assert!(freed_at > last_heard + TIMEOUT * 2 / 3, "the lock had two holders");
    assert!(held_at < died_at + TIMEOUT * 5 / 3 + 2 * SLACK, "it kept its lock for {:?}", held_at - died_at);
}
