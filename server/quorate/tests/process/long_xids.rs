//! ClickHouse's 64-bit xids, at values that its real client would take days to reach.

use std::io::Write as _;
use std::net::TcpStream;

use quorate_wire::{ConnectRequest, ConnectResponse, CreateMode, Notification, OpCode, Read, Request, Response};

use crate::support::Ensemble;
use crate::support::client::{await_close, create, get, read_frame, set};

fn connect(ensemble: &Ensemble, id: u64) -> TcpStream {
    let mut socket = TcpStream::connect(ensemble.client_address(id)).unwrap();
    let mut standard = Vec::new();
    ConnectRequest { timeout_ms: 30_000, password: &[0; 16], read_only: Some(true), ..Default::default() }
        .encode(&mut standard);
    socket.write_all(&[&standard[..4], &[0, 0, 0, 11, 0], &standard[8..]].concat()).unwrap();
    let response = read_frame(&mut socket).unwrap();
    assert_eq!(response[..4], [0, 0, 0, 11]);
    assert!(!ConnectResponse::decode(&response).unwrap().is_expired());
    socket
}

fn send(socket: &mut TcpStream, xid: i64, request: &Request) {
    let mut standard = Vec::new();
    request.encode(0, &mut standard);
    let length = standard.len() as i32;
    socket.write_all(&[&length.to_be_bytes()[..], &xid.to_be_bytes(), &standard[8..]].concat()).unwrap();
}

/// The body of a successful reply.
#[track_caller]
fn receive(socket: &mut TcpStream, xid: i64) -> Vec<u8> {
    let frame = read_frame(socket).unwrap();
    assert_eq!((&frame[..8], &frame[16..20]), (&xid.to_be_bytes()[..], &[0; 4][..]));
    frame[20..].to_vec()
}

#[test]
fn every_reply_and_event_has_a_long_xid() {
    let ensemble = Ensemble::settled(3, "");
    let follower = ensemble.others(ensemble.settle())[0];
    let mut socket = connect(&ensemble, follower);
    let large = vec![7; 500_000];
    send(&mut socket, -4, &Request::Auth { scheme: "digest".into(), credential: b"ann:secret" });
    receive(&mut socket, -4);

    // The lower halves of these are the xids of a ping and of an event.
    let first = (5 << 32) - 2;
    let watch = Request::Read(Read::GetData { path: "/a".into(), watch: true });
    send(&mut socket, first, &create("/a", &large, CreateMode::Ephemeral));
    send(&mut socket, first + 1, &watch);
    receive(&mut socket, first);
    let behind_a_write = receive(&mut socket, first + 1);
    send(&mut socket, first + 2, &get("/a"));
    for body in [behind_a_write, receive(&mut socket, first + 2)] {
        let Ok(Response::Data { data, .. }) = Response::decode(OpCode::GetData, &body) else { panic!("no data") };
        assert!(data == Some(&large[..]));
    }

    send(&mut socket, first + 3, &set("/a", b""));
    assert_eq!(Notification::decode(&receive(&mut socket, -1)).unwrap().path, "/a");
    receive(&mut socket, first + 3);
    send(&mut socket, -2, &Request::Ping);
    receive(&mut socket, -2);
    send(&mut socket, i64::MAX, &Request::CloseSession);
    receive(&mut socket, i64::MAX);
    assert_eq!(await_close(&socket), b"");
    assert_eq!(ensemble.client(follower).read("/a"), None);
}

#[test]
fn a_frame_too_short_for_a_long_header_costs_only_its_connection() {
    let ensemble = Ensemble::settled(1, "");
    for length in [0, 3, 8, 11] {
        let mut socket = connect(&ensemble, 1);
        socket.write_all(&[vec![0, 0, 0, length], vec![0; length.into()]].concat()).unwrap();
        assert_eq!(await_close(&socket), b"");
    }
    ensemble.client(1).create("/served", "");
}
