//! What a member's ports do with traffic that they should not get.

use std::io::Write;
use std::net::{Ipv6Addr, TcpListener, TcpStream};

use crate::support::client::await_close;
use crate::support::{Client, Ensemble, Writer, assert_contains, eventually};

#[test]
fn a_malformed_frame_costs_only_its_own_connection() {
    let ensemble = Ensemble::settled(1, "");
    let writer = Writer::start(ensemble.client_address(1), "/bystander");
    let frames: [&[u8]; 4] =
        [b"\xff\xff\xff\xff", b"\x7f\xff\xff\xff", b"\x00\x00\x00\x03abc", b"GET / HTTP/1.1\r\n\r\n"];

    for frame in frames {
        let mut before_handshake = TcpStream::connect(ensemble.client_address(1)).unwrap();
        before_handshake.write_all(frame).unwrap();
        assert_eq!(await_close(&before_handshake), b"");

        let client = ensemble.client(1);
        client.socket().write_all(frame).unwrap();
        assert_eq!(await_close(client.socket()), b"");
    }

    writer.finish();
}

#[test]
fn garbage_on_the_peer_ports_disturbs_nothing() {
    let ensemble = Ensemble::settled(3, "");
    let leader = ensemble.settle();
    let epoch = ensemble.status(leader).epoch;
    let writer = Writer::start(ensemble.client_address(leader), "/bystander");

    for address in [ensemble.election_address(leader), ensemble.quorum_address(leader)] {
        for (garbage, answer) in [
            (&b"ruok"[..], "not a quorate member"),
            (b"QUOR\x00\x01\x00\x02\xff\xff", "undecodable"),
            (b"QUOR\x00\x63\x00\x00", "peer protocol 99"),
        ] {
            let mut socket = TcpStream::connect(address).unwrap();
            socket.write_all(garbage).unwrap();
            assert_contains(&String::from_utf8_lossy(&await_close(&socket)), answer);
        }
    }

    writer.finish();
    assert_eq!(ensemble.status(leader).epoch, epoch);
}

#[test]
fn connections_over_a_limit_are_closed_and_silent_ones_count() {
    for limit in ["maxClientCnxns=2", "maxCnxns=2"] {
        let ensemble = Ensemble::settled(1, limit);
        let address = ensemble.client_address(1);
        let mut first = ensemble.client(1);
        let silent = TcpStream::connect(address).unwrap();

        assert!(Client::try_connect(address).is_err());

        first.create("/served", "");
        drop(silent);
        eventually("there is room again", || Client::try_connect(address).ok());
    }
}

#[test]
fn a_connection_that_never_finishes_its_handshake_is_closed() {
    let ensemble = Ensemble::settled(1, "");
    let sockets = [&b""[..], b"\x00\x00\x00\x2d\x00"].map(|start| {
        let mut socket = TcpStream::connect(ensemble.client_address(1)).unwrap();
        socket.write_all(start).unwrap();
        socket
    });
    assert_eq!(sockets.each_ref().map(await_close), [b""; 2]);
}

#[test]
fn four_letter_words_are_answered_without_a_quorum() {
    let mut ensemble = Ensemble::new(3, "");
    ensemble.start(1);
    assert!(!ensemble.status(1).serving);

    let mut socket = TcpStream::connect(ensemble.client_address(1)).unwrap();
    socket.write_all(b"ruok\n").unwrap();
    assert_eq!(await_close(&socket), b"imok");
    assert!(Client::try_connect(ensemble.client_address(1)).is_err());
}

#[test]
fn members_form_an_ensemble_over_ipv6() {
    TcpListener::bind((Ipv6Addr::LOCALHOST, 0)).expect("this test needs ::1 on the loopback interface");
    let mut ensemble = Ensemble::new(3, "");
    ensemble.host = Ipv6Addr::LOCALHOST.into();
    ensemble.start_all();
    let leader = ensemble.settle();
    ensemble.client(leader).create("/six", "6");

    ensemble.kill(leader);

    let mut client = ensemble.client(ensemble.settle());
    assert_eq!(client.read("/six").as_deref(), Some("6"));
    assert_contains(&client.read("/zookeeper/config").unwrap(), "server.1=[::1]:");
}

#[cfg(target_os = "linux")]
mod open_files {
    use rustix::process::{Resource, Rlimit, getrlimit, prlimit};

    use crate::support::{Client, Ensemble};

    fn set_limit(ensemble: &Ensemble, files: u64) {
        let limit = Rlimit { current: Some(files), ..getrlimit(Resource::Nofile) };
        prlimit(Some(ensemble.pid(1)), Resource::Nofile, limit).unwrap();
    }

    #[test]
    fn many_clients_leave_the_member_descriptors_for_its_own_files() {
        let ensemble = Ensemble::settled(1, "maxClientCnxns=0\nsnapCount=10");
        set_limit(&ensemble, 160);

        let mut clients: Vec<_> =
            (0..200).map_while(|_| Client::try_connect(ensemble.client_address(1)).ok()).collect();

        assert_eq!(clients.len(), 120);
        let snapshots = ensemble.files(1, "snapshot").len();
        crate::support::wait_until("more snapshots are written", || {
            clients[0].set("/", "");
            ensemble.files(1, "snapshot").len() > snapshots + 2
        });
    }

    #[test]
    fn a_port_outlives_a_failure_to_accept() {
        let ensemble = Ensemble::settled(1, "");
        set_limit(&ensemble, 3);
        let _waiting = std::net::TcpStream::connect(ensemble.client_address(1)).unwrap();
        ensemble.await_log(1, "cannot accept a connection");

        set_limit(&ensemble, 160);

        ensemble.client(1).create("/served", "");
    }
}
