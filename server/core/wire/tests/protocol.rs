//! Bytes that are fixed by ZooKeeper's protocol, and round trips of every record.

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use quorate_wire::keeper::*;
use quorate_wire::*;

const STAT: Stat = Stat {
    czxid: 1,
    mzxid: 2,
    ctime: 3,
    mtime: 4,
    version: 5,
    cversion: 6,
    aversion: 7,
    ephemeral_owner: SessionId(8),
    data_length: 9,
    num_children: 10,
    pzxid: 11,
};
const STAT_HEX: &str = "0000000000000001 0000000000000002 0000000000000003 0000000000000004 00000005 00000006 00000007
                        0000000000000008 00000009 0000000a 000000000000000b";

fn bytes(hex: &str) -> Vec<u8> {
    let digits = hex.split_whitespace().collect::<String>();
    (0..digits.len()).step_by(2).map(|at| u8::from_str_radix(&digits[at..at + 2], 16).unwrap()).collect()
}

/// The body of the one frame that `encode` writes.
fn body(encode: impl FnOnce(&mut Vec<u8>)) -> Vec<u8> {
    let mut out = b"earlier output".to_vec();
    encode(&mut out);
    let frame = split_frame(out.strip_prefix(b"earlier output").unwrap(), usize::MAX).unwrap().unwrap();
    assert!(frame.rest.is_empty());
    frame.body.to_vec()
}

fn exchanges() -> Vec<(Request<'static>, Response<'static>)> {
    let path = || "/é".into();
    let create = |op| Write::Create(Create { op, path: path(), data: None, acl: Acl::open(), flags: 5 });
    let created = |stat| Response::Created { path: "/é", stat };
    let set_data = || Write::SetData { path: path(), data: Some(b""), version: 3 };
    let delete = || Write::Delete { path: path(), version: -1 };
    let check = || Write::Check { path: path(), version: 2 };
    let get_data = || Read::GetData { path: path(), watch: true };
    let get_children = || Read::GetChildren { path: path(), watch: false };
    let children = |stat| Response::Children { names: vec!["a", "b"], stat };
    let data = |data| Response::Data { data, stat: STAT };
    let watches = SetWatches { relative_zxid: 4, data: vec![path()], child: vec![path()], ..SetWatches::default() };
    let reconfig = Reconfig { joining: None, leaving: Some("1".into()), members: Some("".into()), from_config: 9 };
    let identity = ClientInfo { scheme: "ip".into(), user: "127.0.0.1".into() };
    let reads = [
        (Read::Exists { path: path(), watch: true }, Response::Stat(STAT)),
        (get_data(), data(None)),
        (get_children(), children(None)),
        (Read::GetChildren2 { path: path(), watch: true }, children(Some(STAT))),
        (Read::GetAcl { path: path() }, Response::Acl { acl: Acl::open(), stat: STAT }),
        (Read::GetAllChildrenNumber { path: path() }, Response::Count(7)),
        (Read::GetEphemerals { prefix: path() }, Response::Ephemerals(vec!["/a".into()])),
        (
            Read::Multi(vec![get_data(), get_children(), get_data()]),
            Response::Multi(vec![data(Some(b"")), children(None), Response::Failed(Some(ErrorCode::NoNode))]),
        ),
    ];
    let writes = [
        (create(CreateOp::Create), created(None)),
        (create(CreateOp::Create2), created(Some(STAT))),
        (create(CreateOp::Container), created(Some(STAT))),
        (create(CreateOp::Ttl { ttl_ms: 60 }), created(Some(STAT))),
        (delete(), Response::Deleted),
        (set_data(), Response::Stat(STAT)),
        (Write::SetAcl { path: path(), acl: Acl::open(), version: 1 }, Response::Stat(STAT)),
        (check(), Response::Checked),
        (
            Write::Multi(vec![create(CreateOp::Ttl { ttl_ms: 1 }), set_data(), check(), delete()]),
            Response::Multi(vec![created(Some(STAT)), Response::Stat(STAT), Response::Checked, Response::Deleted]),
        ),
    ];
    let mut all = vec![
        (Request::Reconfig(reconfig), data(Some(b"version=1"))),
        (Request::Sync { path: None }, Response::Synced { path: None }),
        (Request::Ping, Response::Empty),
        (Request::CloseSession, Response::Empty),
        (Request::Auth { scheme: "digest".into(), credential: b"a:b" }, Response::Empty),
        (Request::Sasl { token: b"token" }, Response::Sasl { token: None }),
        (Request::WhoAmI, Response::WhoAmI(vec![identity])),
        (Request::SetWatches(watches.clone()), Response::Empty),
        (Request::SetWatches(SetWatches { recursive: vec![path()], ..watches }), Response::Empty),
        (Request::AddWatch { path: path(), mode: AddWatchMode::PersistentRecursive }, Response::WatchAdded),
        (Request::CheckWatches { path: path(), watcher: WatcherType::Any }, Response::Empty),
        (Request::RemoveWatches { path: path(), watcher: WatcherType::Persistent }, Response::Empty),
    ];
    all.extend(reads.map(|(read, response)| (Request::Read(read), response)));
    all.extend(writes.map(|(write, response)| (Request::Write(write), response)));
    all.extend(keepers_exchanges().map(|(request, _, response)| (request, response)));
    all
}

/// Each request comes with its bytes, from its opcode on.
fn keepers_exchanges() -> [(Request<'static>, String, Response<'static>); 8] {
    let path = || "/a".into();
    let read = |read, hex: &str, response| (Request::Read(Read::Keeper(read)), hex.to_owned(), response);
    let write = |write, hex: &str, response| (Request::Write(Write::Keeper(write)), hex.to_owned(), response);
    let list =
        |details| KeeperRead::FilteredList { path: path(), watch: true, filter: ChildFilter::Ephemeral, details };
    let create = Create { op: CreateOp::Create, path: path(), data: Some(b"x"), acl: vec![], flags: 1 };
    [
        read(list(None), "000001f4 00000002 2f61 01 02", Response::Children { names: vec!["x"], stat: Some(STAT) }),
        write(
            KeeperWrite::CheckNotExists { path: path(), version: 3 },
            "000001f5 00000002 2f61 00000003",
            Response::Checked,
        ),
        write(
            KeeperWrite::CreateIfNotExists(create),
            "000001f6 00000002 2f61 00000001 78 00000000 00000001",
            Response::Created { path: "/a", stat: None },
        ),
        write(
            KeeperWrite::RemoveRecursive { path: path(), limit: u32::MAX },
            "000001f7 00000002 2f61 ffffffff",
            Response::Deleted,
        ),
        write(
            KeeperWrite::CheckStat { path: path(), version: 3, stat: STAT },
            &format!("000001f8 00000002 2f61 00000003 {STAT_HEX}"),
            Response::Checked,
        ),
        write(
            KeeperWrite::TryRemove { path: path(), version: 3 },
            "000001f9 00000002 2f61 00000003",
            Response::Deleted,
        ),
        read(list(Some(ChildDetails { stat: false, data: true })), "000001fa 00000002 2f61 01 02 00 01", detailed()),
        read(
            KeeperRead::ListRecursive { path: path(), limit: 3 },
            "000001fb 00000002 2f61 00000003",
            Response::Descendants(vec!["/a/x".into()]),
        ),
    ]
}

fn detailed() -> Response<'static> {
    let list = DetailedChildren { names: vec!["x"], stat: STAT, stats: vec![STAT], data: vec![Some(b"y")] };
    Response::DetailedChildren(list.into())
}

#[test]
fn keepers_requests_have_clickhouses_bytes() {
    for (request, expected, _) in keepers_exchanges() {
        assert_eq!(body(|out| request.encode(1, out))[4..], bytes(&expected), "{request:?}");
    }
}

#[test]
fn in_keepers_multi_read_a_failed_entry_keeps_its_opcode_and_has_no_body() {
    let failed = Response::Failed(Some(ErrorCode::NoNode));
    let entries = vec![(OpCode::Exists, failed.clone()), (OpCode::FilteredListWithStatsAndData, detailed())];
    let expected = bytes(&format!(
        "00000003 00 ffffff9b
         000001fa 00 00000000  00000001 00000001 78  {STAT_HEX}  00000001 {STAT_HEX}  00000001 00000001 79
         ffffffff 01 ffffffff"
    ));
    assert_eq!(body(|out| encode_reply(1, 2, &Ok(Response::KeeperMulti(entries)), out))[16..], expected);
    assert_eq!(Response::decode(OpCode::MultiRead, &expected), Ok(Response::Multi(vec![failed, detailed()])));
}

#[test]
fn feature_flags_count_from_the_top_bit_of_the_first_byte() {
    assert_eq!(FeatureFlag::bitmap([FeatureFlag::FilteredList, FeatureFlag::TryRemove]), [0x80, 0x40, 0, 0]);
}

#[test]
fn every_opcode_survives_a_round_trip_in_both_directions() {
    let mut untested = OpCode::ALL.to_vec();
    for (request, response) in exchanges() {
        let frame = body(|out| request.encode(7, out));
        let (header, rest) = RequestHeader::decode(&frame).unwrap();
        assert_eq!((header.xid, Request::decode(header.opcode, rest)), (7, Ok(request.clone())));

        let frame = body(|out| encode_reply(7, 9, &Ok(response.clone()), out));
        let (header, rest) = ReplyHeader::decode(&frame).unwrap();
        assert_eq!(header, ReplyHeader { xid: 7, zxid: 9, error: None });
        assert_eq!(Response::decode(request.opcode(), rest), Ok(response));
        untested.retain(|&op| op != request.opcode());
    }
    assert_eq!(untested, []);
}

#[test]
fn a_request_cut_short_is_malformed_and_surplus_bytes_are_ignored() {
    for (request, _) in exchanges() {
        let (opcode, whole) = (request.opcode().code(), body(|out| request.encode(1, out)).split_off(8));
        for length in 0..whole.len() {
            assert_eq!(Request::decode(opcode, &whole[..length]), Err(Malformed.into()), "{request:?}");
        }
        assert_eq!(Request::decode(opcode, &[&whole[..], b"surplus"].concat()), Ok(request));
    }
}

#[test]
fn a_create_and_its_reply_have_zookeepers_bytes() {
    let request = Request::Write(Write::Create(Create::new("/a", b"x", CreateMode::EphemeralSequential)));
    let expected = "00000001 0000000f 00000002 2f61 00000001 78
                    00000001 0000001f 00000005 776f726c64 00000006 616e796f6e65 00000003";
    assert_eq!(body(|out| request.encode(1, out)), bytes(expected));

    let expected = "00000001 0000000000000002 00000000 00000002 2f61
                    0000000000000001 0000000000000002 0000000000000003 0000000000000004 00000005 00000006 00000007
                    0000000000000008 00000009 0000000a 000000000000000b";
    let response = Response::Created { path: "/a", stat: Some(STAT) };
    assert_eq!(body(|out| encode_reply(1, 2, &Ok(response), out)), bytes(expected));
}

#[test]
fn a_failed_multi_is_a_successful_reply_with_an_error_for_each_operation() {
    let expected = "00000001 0000000000000002 00000000
                    ffffffff 00 00000000 00000000  ffffffff 00 ffffff9b ffffff9b  ffffffff 00 fffffffe fffffffe
                    ffffffff 01 ffffffff";
    let response = Response::failed_multi(3, 1, ErrorCode::NoNode);
    assert_eq!(body(|out| encode_reply(1, 2, &Ok(response), out)), bytes(expected));
}

#[test]
fn only_a_sasl_error_has_a_body() {
    let header = "00000001 0000000000000000 ffffff8d";
    assert_eq!(body(|out| encode_reply(1, 0, &Err(ErrorCode::AuthFailed), out)), bytes(header));
    assert_eq!(body(|out| encode_sasl_refusal(1, ErrorCode::AuthFailed, out)), bytes(&format!("{header} ffffffff")));
}

#[test]
fn a_notification_has_zookeepers_bytes() {
    let notification = Notification { event: EventType::Deleted, path: "/a" };
    let frame = body(|out| notification.encode(5, out));
    assert_eq!(frame, bytes("ffffffff 0000000000000005 00000000 00000002 00000003 00000002 2f61"));
    assert_eq!(Notification::decode(&frame[16..]), Ok(notification));
}

#[test]
fn a_handshake_has_the_read_only_byte_only_if_asked() {
    for (read_only, length) in [(None, 36), (Some(false), 37), (Some(true), 37)] {
        let request =
            ConnectRequest { last_zxid_seen: 1, timeout_ms: 2, session: SessionId(3), password: b"p", read_only };
        assert_eq!(ConnectRequest::decode(&body(|out| request.encode(out))), Ok(request));

        let response = ConnectResponse { timeout_ms: 2, session: SessionId(3), password: [4; 16], read_only };
        let frame = body(|out| response.encode(out));
        assert_eq!((frame.len(), ConnectResponse::decode(&frame)), (length, Ok(response)));
    }
}

#[test]
fn a_frame_is_refused_by_its_length_alone() {
    let split = |length: i32| split_frame(&length.to_be_bytes(), DEFAULT_MAX_FRAME_BYTES).map(|frame| frame.is_some());
    assert_eq!(split(0), Ok(true));
    assert_eq!(split(1_048_575), Ok(false));
    assert!(split(1_048_576).is_err());
    assert!(split(-1).is_err());
}

#[test]
fn a_multi_holds_no_multi_and_does_not_mix_reads_with_writes() {
    let read = || Read::GetData { path: "/".into(), watch: false };
    let cases = [
        (OpCode::Multi, Request::Write(Write::Multi(vec![Write::Multi(vec![])]))),
        (OpCode::MultiRead, Request::Read(Read::Multi(vec![Read::Multi(vec![])]))),
        (OpCode::Multi, Request::Read(Read::Multi(vec![read()]))),
        (OpCode::MultiRead, Request::Write(Write::Multi(vec![Write::Check { path: "/".into(), version: 0 }]))),
    ];
    for (op, request) in cases {
        assert_eq!(Request::decode(op.code(), &body(|out| request.encode(1, out))[8..]), Err(Malformed.into()));
    }
}

#[test]
fn zookeepers_internal_opcodes_are_unknown() {
    for opcode in [20, -10, -1, 0] {
        assert_eq!(Request::decode(opcode, &[]), Err(RequestError::UnknownOpcode(opcode)));
    }
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 2000, rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

    #[test]
    fn a_damaged_request_is_refused_or_means_the_same_when_encoded_again(
        (request, _) in proptest::sample::select(exchanges()),
        damage in vec(any::<(proptest::sample::Index, u8)>(), 1..4),
    ) {
        let mut frame = body(|out| request.encode(1, out));
        for (at, byte) in damage {
            *at.get_mut(&mut frame) = byte;
        }
        let (header, rest) = RequestHeader::decode(&frame).unwrap();
        if let Ok(request) = Request::decode(header.opcode, rest) {
            let again = body(|out| request.encode(1, out));
            prop_assert_eq!(Request::decode(request.opcode().code(), &again[8..]), Ok(request));
        }
    }
}
