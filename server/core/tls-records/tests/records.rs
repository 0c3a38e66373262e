//! What real clients seldom or never send. quorate-net tests the record layer against rustls.

use quorate_tls_records::testing::{Client, SUITES, connect, held_bytes};
use quorate_tls_records::{Error, MAX_INPUT_BYTES, MAX_OUTPUT_BYTES, RecordLayer, StateError};

const ALERT: u8 = 21;
const HANDSHAKE: u8 = 22;
const DATA: u8 = 23;
const TLS13: u16 = 0x1301;
const TLS12: u16 = 0xc02b;
const UPDATE_REQUESTED: [u8; 5] = [24, 0, 0, 1, 1];
const UPDATE_NOT_REQUESTED: [u8; 5] = [24, 0, 0, 1, 0];

fn feed(server: &mut RecordLayer, mut input: Vec<u8>) -> Result<Vec<u8>, Error> {
    let mut plaintext = vec![0; input.len() + MAX_INPUT_BYTES];
    let count = server.handle_input(&mut input, &mut plaintext)?;
    Ok(plaintext[..count].to_vec())
}

fn pass_on(server: RecordLayer) -> RecordLayer {
    RecordLayer::resume(&server.suspend().unwrap()).unwrap()
}

/// Sends each record to a new successor, and yields the last one.
fn send(client: &mut Client, server: RecordLayer, records: &[(u8, &[u8])]) -> RecordLayer {
    records.iter().fold(server, |mut server, (content_type, content)| {
        assert_eq!(feed(&mut server, client.seal(*content_type, content, 0)), Ok(Vec::new()));
        pass_on(server)
    })
}

#[track_caller]
fn assert_last_is_refused(suite: u16, records: &[(u8, &[u8])], error: Error, alert: Option<u8>) {
    let (mut client, server) = connect(suite, 0);
    let ((content_type, content), accepted) = records.split_last().unwrap();
    let mut server = send(&mut client, server, accepted);
    client.receive(&mut server);

    assert_eq!(feed(&mut server, client.seal(*content_type, content, 0)), Err(error));
    server.close();
    assert_eq!(client.receive(&mut server), Vec::from_iter(alert.map(|alert| (ALERT, vec![2, alert]))));
    assert_eq!(server.read(&mut [0]), Err(error));
    assert_eq!(server.write(b"x"), Err(error));
    assert_eq!(server.suspend(), Err(error));
}

#[test]
fn padding_is_removed_and_zeros_in_the_content_are_not() {
    let (mut client, mut server) = connect(TLS13, 0);
    assert_eq!(feed(&mut server, client.seal(DATA, b"a\0\0", 16_381)).unwrap(), b"a\0\0");
    assert_eq!(feed(&mut server, client.seal(DATA, b"a\0\0", 16_382)), Err(Error::RecordOverflow));
}

#[test]
fn an_oversized_record_is_refused_by_its_header() {
    for suite in SUITES {
        let (mut client, mut server) = connect(suite, 0);
        assert_eq!(feed(&mut server, client.seal(DATA, &[7; 16_384], 0)).unwrap(), [7; 16_384]);
        assert_eq!(feed(&mut server, client.seal(DATA, &[7; 16_385], 0)[..5].to_vec()), Err(Error::RecordOverflow));
        assert_eq!(client.receive(&mut server), [(ALERT, vec![2, 22])]);
    }
}

#[test]
fn a_replayed_record_is_refused_by_a_successor() {
    for suite in SUITES {
        let (mut client, mut server) = connect(suite, 0);
        let record = client.seal(DATA, b"once", 0);
        assert_eq!(feed(&mut server, record.clone()).unwrap(), b"once");
        assert_eq!(feed(&mut pass_on(server), record), Err(Error::BadRecord));
    }
}

#[test]
fn empty_records_are_allowed_but_not_a_flood_of_them() {
    let empty = [(DATA, &b""[..]); 33];
    for suite in SUITES {
        let (mut client, mut server) = connect(suite, 0);
        for _ in 0..2 {
            server = send(&mut client, server, &empty[..32]);
            assert_eq!(feed(&mut server, client.seal(DATA, b"x", 0)).unwrap(), b"x");
        }
        assert_last_is_refused(suite, &empty, Error::Flood, Some(10));
    }
    assert_last_is_refused(TLS13, &[(ALERT, &[1, 90][..]); 33], Error::Flood, Some(10));
}

#[test]
fn key_updates_in_single_bytes_are_followed_and_answered_once() {
    let (mut client, mut server) = connect(TLS13, 0);
    for _ in 0..3 {
        server = send(&mut client, server, &Vec::from_iter(UPDATE_REQUESTED.chunks(1).map(|byte| (HANDSHAKE, byte))));
        client.update_sending_key();
    }
    assert_eq!(feed(&mut server, client.seal(DATA, b"ping", 0)).unwrap(), b"ping");
    server.write(b"pong").unwrap();
    assert_eq!(client.receive(&mut server), [(HANDSHAKE, UPDATE_NOT_REQUESTED.into()), (DATA, b"pong".into())]);
    server.write(b"more").unwrap();
    assert_eq!(client.receive(&mut server), [(DATA, b"more".into())]);
}

#[test]
fn messages_that_break_the_protocol_end_the_connection() {
    let unexpected = |suite, records| assert_last_is_refused(suite, records, Error::UnexpectedMessage, Some(10));
    unexpected(TLS13, &[(HANDSHAKE, &[24, 0, 0, 1, 0, 24])]);
    unexpected(TLS13, &[(HANDSHAKE, &[24, 0]), (DATA, b"within a message")]);
    unexpected(TLS13, &[(HANDSHAKE, &[1, 0, 0, 1, 0])]);
    unexpected(TLS13, &[(HANDSHAKE, &[])]);
    unexpected(TLS13, &[(20, &[1])]);
    unexpected(TLS13, &[(0, &[0, 0])]);
    unexpected(TLS12, &[(20, &[1])]);
    unexpected(TLS12, &[(HANDSHAKE, &UPDATE_REQUESTED)]);
    assert_last_is_refused(TLS13, &[(HANDSHAKE, &[24, 0, 0, 1, 2])], Error::IllegalParameter, Some(47));
    assert_last_is_refused(TLS13, &[(HANDSHAKE, &[24, 0, 0, 2])], Error::Malformed, Some(50));
    assert_last_is_refused(TLS13, &[(ALERT, &[1])], Error::Malformed, Some(50));
    assert_last_is_refused(TLS13, &[(ALERT, &[1, 41])], Error::Alert(41), None);
    assert_last_is_refused(TLS12, &[(ALERT, &[1, 41]), (ALERT, &[2, 40])], Error::Alert(40), None);
}

#[test]
fn an_alert_in_the_clear_closes_nothing_cleanly() {
    for (suite, error) in [(TLS13, Error::UnexpectedMessage), (TLS12, Error::BadRecord)] {
        assert_eq!(feed(&mut connect(suite, 0).1, vec![ALERT, 3, 3, 0, 2, 1, 0]), Err(error));
    }
}

#[test]
fn renegotiation_is_declined_once_and_then_fatal() {
    let hello = [(HANDSHAKE, &[1, 0][..]), (HANDSHAKE, &[0, 3, 9]), (HANDSHAKE, &[9, 9])];
    let (mut client, server) = connect(TLS12, 0);
    let mut server = send(&mut client, server, &hello);
    assert_eq!(client.receive(&mut server), [(ALERT, vec![1, 100])]);
    assert_eq!(feed(&mut server, client.seal(DATA, b"x", 0)).unwrap(), b"x");

    assert_last_is_refused(TLS12, &[hello, hello].concat(), Error::Renegotiation, Some(10));
}

#[test]
fn each_direction_closes_on_its_own() {
    let (mut client, mut server) = connect(TLS13, 0);
    let records = [(DATA, &b"last"[..]), (ALERT, &[1, 90]), (ALERT, &[1, 0]), (DATA, b"ignored")];
    let mut input = records.map(|(content_type, content)| client.seal(content_type, content, 0)).concat();
    server.handle_input(&mut input, &mut []).unwrap();
    let (mut server, mut plaintext) = (pass_on(server), [0; 20]);
    assert_eq!(server.read(&mut plaintext), Ok(Some(4)));
    assert_eq!(server.read(&mut plaintext), Ok(Some(0)));

    server.write(b"reply").unwrap();
    server.close();
    let mut server = pass_on(server);
    server.close();
    assert_eq!(server.write(b"late"), Err(Error::Closed));
    assert_eq!(client.receive(&mut server), [(DATA, b"reply".into()), (ALERT, vec![1, 0])]);
}

/// The content types that the server sends as it writes from 40 records short of `limit`, and its error.
fn write_up_to(limit: u64, suite: u16) -> (Vec<u8>, Option<Error>) {
    let (mut client, mut server) = connect(suite, limit - 40);
    let mut types = Vec::new();
    let error = (0..60).find_map(|_| {
        let written = server.write(b"x");
        types.extend(client.receive(&mut server).iter().map(|(content_type, _)| content_type));
        written.err()
    });
    (types, error)
}

#[test]
fn a_key_is_replaced_before_its_limit_under_tls13() {
    for (suite, limit) in [(0x1301, 1 << 24), (0x1302, 1 << 24), (0x1303, u64::MAX)] {
        assert_eq!(write_up_to(limit, suite), ([&[DATA; 24][..], &[HANDSHAKE], &[DATA; 36]].concat(), None));
    }
}

#[test]
fn the_connection_closes_before_the_limit_under_tls12() {
    for (suite, limit) in [(0xc02b, 1 << 24), (0xc030, 1 << 24), (0xcca9, u64::MAX)] {
        assert_eq!(write_up_to(limit, suite), ([&[DATA; 24][..], &[ALERT]].concat(), Some(Error::KeyExhausted)));
    }
}

#[test]
fn buffers_are_bounded_and_an_idle_connection_has_none() {
    let mut random = fastrand::Rng::with_seed(1);
    for suite in SUITES {
        let (mut client, mut server) = connect(suite, 0);
        let sent: Vec<u8> = (0..200_000).map(|_| random.u8(..)).collect();
        let mut wire = Vec::from_iter(sent.chunks(16_384).map(|chunk| client.seal(DATA, chunk, 0))).concat();
        let (mut wire, mut received) = (&mut wire[..], Vec::new());
        while received.len() < sent.len() {
            let mut room = vec![0; random.choice([1, 4, 512, 20_000]).unwrap()];
            let count = server.read(&mut room).unwrap().unwrap_or_else(|| {
                let limit = server.input_limit(room.len()).min(wire.len()).min(random.usize(1..80_000));
                server.handle_input(wire.split_off_mut(..limit).unwrap(), &mut room).unwrap()
            });
            received.extend_from_slice(&room[..count]);
            assert!(held_bytes(&server).0 <= MAX_INPUT_BYTES);
        }
        assert!(received == sent);

        assert!(server.write(&sent).unwrap() > 60_000);
        assert_eq!(server.write(&sent), Ok(0));
        server.close();
        assert!(held_bytes(&server).1 <= MAX_OUTPUT_BYTES);
        client.receive(&mut server);
        assert_eq!(held_bytes(&server), (0, 0));
    }
}

#[test]
fn damaged_input_yields_only_what_came_before_the_damage() {
    let mut random = fastrand::Rng::with_seed(2);
    for _ in 0..2000 {
        let (mut client, mut server) = connect(random.choice(SUITES).unwrap(), 0);
        let mut wire = [b"0123", b"4567", b"89ab"].map(|content| client.seal(DATA, content, 0)).concat();
        let (record_bytes, start) = (wire.len() / 3, random.usize(..wire.len()));
        wire[start] ^= random.u8(1..);
        if random.bool() {
            random.fill(&mut wire[start + 1..]);
        }
        // Enough to complete a record of any length.
        wire.resize(2 * MAX_INPUT_BYTES, 0);
        let (mut rest, mut received) = (&wire[..], Vec::new());
        loop {
            let count = if received.len() < start / record_bytes * 4 { 1 } else { random.usize(1..9000) };
            let Ok(plaintext) = feed(&mut server, rest.split_off(..count).unwrap().to_vec()) else { break };
            received.extend(plaintext);
        }
        assert_eq!(received, b"0123456789ab"[..start / record_bytes * 4]);
    }
}

/// Version 1, with something in each buffer. Every release that claims version 1 must read it.
const GOLDEN: &str = include_str!("state-1.hex");

fn golden() -> Vec<u8> {
    hex::decode(GOLDEN.split_whitespace().collect::<String>()).unwrap()
}

/// The client of the golden state, its server, and what the client has yet to send.
fn golden_conversation() -> (Client, RecordLayer, Vec<u8>) {
    let (mut client, mut server) = connect(TLS13, 300);
    server.write(b"unsent").unwrap();
    let mut wire = [client.seal(DATA, b"unread", 0), client.seal(HANDSHAKE, &UPDATE_REQUESTED, 0)].concat();
    client.update_sending_key();
    wire.extend([&UPDATE_REQUESTED[..2], &UPDATE_REQUESTED[2..]].map(|part| client.seal(HANDSHAKE, part, 0)).concat());
    client.update_sending_key();
    let mut rest = wire.split_off(wire.len() - 9);
    rest.extend(client.seal(DATA, b"later", 0));
    server.handle_input(&mut wire, &mut []).unwrap();
    (client, server, rest)
}

#[test]
fn the_golden_state_is_what_this_release_writes() {
    assert_eq!(hex::encode(golden_conversation().1.suspend().unwrap()), hex::encode(golden()));
}

#[test]
fn the_golden_state_resumes_with_or_without_later_fields() {
    for later_fields in [&b""[..], b"\x03new"] {
        let (mut client, _, rest) = golden_conversation();
        let mut server = RecordLayer::resume(&[&golden(), later_fields].concat()).unwrap();
        let mut plaintext = [0; 6];
        assert_eq!((server.read(&mut plaintext), &plaintext), (Ok(Some(6)), b"unread"));
        assert_eq!(client.receive(&mut server), [(DATA, b"unsent".into())]);
        assert_eq!(feed(&mut server, rest).unwrap(), b"later");
        server.write(b"reply").unwrap();
        assert_eq!(client.receive(&mut server), [(HANDSHAKE, UPDATE_NOT_REQUESTED.into()), (DATA, b"reply".into())]);
    }
}

#[test]
fn a_state_that_cannot_be_read_is_refused_by_name() {
    let refusal = |offset: usize, byte| {
        let mut state = golden();
        state[offset] = byte;
        RecordLayer::resume(&state).err().unwrap().to_string()
    };
    assert_eq!(refusal(1, 2), "the TLS state has version 2, and this release reads only version 1");
    assert_eq!(refusal(2, 0x84), "the TLS connection uses cipher suite 0x1304, which this release lacks");
    assert_eq!(refusal(40, 0), "the TLS state is damaged in its keys");
    for length in 0..golden().len() {
        assert!(matches!(RecordLayer::resume(&golden()[..length]), Err(StateError::Damaged(_))));
    }
}
