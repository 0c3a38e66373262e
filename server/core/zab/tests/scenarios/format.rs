//! The peer protocol, byte for byte. A change here needs a new feature level.

use std::sync::Arc;

use bytes::Bytes;
use quorate_zab::*;

fn hex<T: serde::Serialize + serde::de::DeserializeOwned + PartialEq + std::fmt::Debug>(value: T) -> String {
    let mut bytes = Vec::new();
    encode(&value, &mut bytes);
    assert_eq!(decode::<T>(&bytes).unwrap(), value);
    bytes.iter().map(|byte| format!("{byte:02x}")).collect()
}

fn servers() -> QuorumServers {
    [(MemberId(7), QuorumServer { address: Address::default(), role: Role::Voter, disk: None })].into()
}

const POSITION: Position = Position { current: Epoch(3), last: Zxid(4) };

#[test]
fn ballots_keep_their_encoding() {
    let ballot = Ballot {
        disk: DiskId(1),
        ensemble: Some(EnsembleId(2)),
        accepted: Epoch(5),
        position: POSITION,
        maybe_stale: false,
        priority: ElectionPriority::Preferred,
        state: PeerState::Looking { electable: true, vote: Some(MemberId(6)), transferee: None },
        heard_from: vec![MemberId(7)],
        authoritative_roles: vec![(MemberId(8), Role::Observer)],
        gossip: Bytes::from("g"),
        durable: Zxid(3),
        zone: Some("z".into()),
        levels: Levels::default(),
        file: Arc::default(),
        lost_data: false,
        committed: Zxid::ZERO,
        disk_hung: false,
        tree_ceiling: None,
    };
    let first_release = b"\x01\x01\x02\x05\x03\x04\x00\x02\x00\x01\x01\x06\x00\x01\x07\x01\x08\x01\x01g\x03\x01\x01z";
    assert_eq!(decode::<Ballot>(first_release).unwrap(), ballot);
    let levels = Levels { lowest: Level(1), highest: Level(4), allowed: Level(3), current: Level(2) };
    let file = Arc::new(Membership { members: servers(), ..Membership::default() });
    assert_eq!(
        hex(Ballot {
            levels,
            file,
            lost_data: true,
            committed: Zxid(2),
            disk_hung: true,
            tree_ceiling: Some(9),
            ..ballot
        }),
        "01010205030400020001010600010701080101670301017a010403020107000000000000000102010109"
    );
    assert_eq!(hex(PeerState::Following { leader: MemberId(9) }), "0109");
    assert_eq!(hex(PeerState::Leading { epoch: Epoch(3), ensemble: EnsembleId(4), established: true }), "02030401");
}

#[test]
fn messages_keep_their_encoding() {
    let configuration = Configuration {
        ensemble: EnsembleId(9),
        level: Level::FIRST,
        founded: true,
        version: Zxid(8),
        members: servers(),
        outgoing: None,
        preferred: [MemberId(7)].into(),
        request_tag: Bytes::from("c"),
    };
    assert_eq!(hex(Configuration { level: Level(2), ..configuration.clone() }), "09030801070000000000000001070163");
    let bodies = [Body::EpochStart, Body::Configuration(Arc::new(configuration)), Body::Payload(Bytes::from("p"))];
    let entries = bodies.map(|body| Entry { zxid: Zxid(2), body }).into();
    let history =
        History { position: POSITION, maybe_stale: true, ensemble: None, committed: Zxid(5), ends: vec![Zxid(6)] };
    let messages = [
        (Message::FollowerInfo { disk: DiskId(1), ensemble: None }, "000100"),
        (Message::NewEpoch(Epoch(1)), "0101"),
        (Message::AckEpoch(history), "0203040100050106"),
        (Message::DiffOrTrunc(Zxid(1)), "0301"),
        (Message::Snapshot(Chunk { zxid: Zxid(2), offset: 3, bytes: Bytes::from("s"), last: true }), "040203017301"),
        (Message::AckSnapshot(1), "0501"),
        (Message::NewLeader, "06"),
        (Message::AckNewLeader, "07"),
        (
            Message::Proposal { previous: Zxid(1), entries, committed: Zxid(3) },
            "08010302000201090108010700000000000000010701630202017003",
        ),
        (Message::Ack(Zxid(1)), "0901"),
        (Message::Commit(Zxid(1)), "0a01"),
        (Message::Forward(vec![Bytes::from("f")]), "0b010166"),
        (Message::Barrier { id: 2, note: Bytes::from("n") }, "0c02016e"),
        (Message::Probe(1), "0d01"),
        (Message::AckProbe(1), "0e01"),
        (Message::BarrierPassed { id: 1, zxid: Zxid(2) }, "0f0102"),
    ];
    for (message, expected) in messages {
        assert_eq!(hex(message), expected);
    }
}
