//! Valid input from Apache's leader: a login, and all that it sends to a learner.

use quorate_bridge::Login;
use quorate_bridge::packet::{Packet, kind};
use quorate_wire::digest_md5::{Exchange, secret};
use quorate_wire::{Acl, Encoder, OpCode, Perms};

const EPOCH: i64 = 2 << 32;
const SESSION: i64 = 7;
const CONTAINER: i64 = i64::MIN;
const CONFIGURATION: &str = "server.1=a:1:2:participant\nserver.2=b:1:2:observer\nversion=1";
const NONCE: u64 = 1;

/// With the learner's nonce.
pub fn login() -> (Login, u64) {
    (Login { user: "ann".into(), password: "secret".into() }, NONCE)
}

/// The server's side of an exchange that accepts [`login`].
pub fn sasl() -> Vec<u8> {
    const MAGIC: i64 = 0x5f24_3501_3501_edcc;
    let exchange = Exchange {
        nonce: "n".into(),
        client_nonce: format!("{NONCE:016x}"),
        authorization: Some("ann".into()),
        uri: "zookeeper-quorum/zk-quorum-sasl-md5".into(),
    };
    encoded(|out| {
        out.long(MAGIC).int(0).text(r#"realm="r",nonce="n",charset=utf-8,algorithm=md5-sess"#);
        out.long(MAGIC).int(1).text(&exchange.confirmation(&secret("ann", "r", "secret")))
    })
}

/// Every kind of transaction comes twice: while the learner catches up, and then while it follows.
pub fn stream(with_snapshot: bool) -> Vec<u8> {
    let (mut out, mut zxid) = (Vec::new(), EPOCH);
    Packet { kind: kind::LEADER_INFO, zxid, data: Some(&[0, 1, 0, 0]) }.encode(&mut out);
    Packet { kind: if with_snapshot { kind::SNAP } else { kind::DIFF }, zxid, data: None }.encode(&mut out);
    if with_snapshot {
        snapshot(&mut Encoder(&mut out));
    }
    let mut send = |kind, zxid, data: Option<&[u8]>| Packet { kind, zxid, data }.encode(&mut out);
    let mut next = |(kind, body): Part| {
        zxid += 1;
        (zxid, [encoded(|out| out.long(SESSION).int(1).long(zxid).long(0).int(kind)), body].concat())
    };
    for (zxid, transaction) in transactions().into_iter().map(&mut next) {
        send(kind::PROPOSAL, zxid, Some(&transaction));
        send(kind::COMMIT, zxid, None);
    }
    send(kind::NEW_LEADER, EPOCH, Some(CONFIGURATION.as_bytes()));
    send(kind::UP_TO_DATE, -1, None);
    for (zxid, transaction) in transactions().into_iter().map(&mut next) {
        send(kind::INFORM, zxid, Some(&transaction));
    }
    send(kind::PING, EPOCH, None);
    send(kind::REVALIDATE, -1, Some(&encoded(|out| out.long(SESSION).bool(true))));
    send(kind::SYNC, 0, None);
    let (zxid, reconfig) =
        next(part(OpCode::Reconfig, |out| out.text("/zookeeper/config").text(CONFIGURATION).int(-1)));
    send(kind::INFORM_AND_ACTIVATE, zxid, Some(&[&[0; 8][..], &reconfig].concat()));
    out
}

fn snapshot(out: &mut Encoder<'_>) {
    out.int(1).long(SESSION).int(4_000);
    out.int(1).long(1).acl(&[Acl::anyone(Perms::READ)]);
    let nodes = [
        ("", "", -1, 0),
        ("/zookeeper", "", -1, 0),
        ("/zookeeper/config", CONFIGURATION, 1, 0),
        ("/zookeeper/quota", "", -1, 0),
        ("/zookeeper/quota/q", "", -1, 0),
        ("/zookeeper/quota/q/zookeeper_limits", "count=1,bytes=9", -1, 0),
        ("/zookeeper/quota/q/zookeeper_stats", "count=1,bytes=0", -1, 0),
        ("/q", "", 1, CONTAINER),
        ("/q/e", "data", 2, SESSION),
    ];
    for (path, data, acl, owner) in nodes {
        out.text(path).text(data).long(acl).long(1).long(1).long(0).long(0).int(0).int(0).int(0).long(owner).long(1);
    }
    out.text("/").text("BenWasHere");
}

/// A transaction's type and body.
type Part = (i32, Vec<u8>);

/// They leave no node behind, so they can be applied again.
fn transactions() -> Vec<Part> {
    let (acl, error) = (Acl::open(), || (-1, encoded(|out| out.int(-101))));
    let create = |path, is_ephemeral| {
        part(OpCode::Create, |out| out.text(path).text("data").acl(&acl).bool(is_ephemeral).int(1))
    };
    let delete = |path| part(OpCode::Delete, |out| out.text(path));
    let multi = |parts: &[Part]| {
        part(OpCode::Multi, |out| out.vector(parts, |out, (kind, body)| out.int(*kind).buffer(Some(body))))
    };
    vec![
        (-10, encoded(|out| out.int(4_000))),
        create("/a", false),
        create("/e", true),
        part(OpCode::CreateContainer, |out| out.text("/a/c").buffer(None).acl(&acl).int(1)),
        part(OpCode::CreateTtl, |out| out.text("/a/t").buffer(None).acl(&acl).int(2).long(9)),
        part(OpCode::SetData, |out| out.text("/a").text("more").int(1)),
        part(OpCode::SetAcl, |out| out.text("/a").acl(&acl).int(1)),
        multi(&[delete("/a"), error()]),
        multi(&[part(OpCode::Check, |out| out.text("/a").int(1)), delete("/a/c"), delete("/a/t"), delete("/a")]),
        // With a digest, which a failure's is not checked against.
        (-1, encoded(|out| out.int(-110).int(2).long(0))),
        part(OpCode::CloseSession, |out| out.texts(&["/e"])),
    ]
}

fn part(opcode: OpCode, write: impl for<'e, 'o> FnOnce(&'e mut Encoder<'o>) -> &'e mut Encoder<'o>) -> Part {
    (opcode.code(), encoded(write))
}

fn encoded(write: impl for<'e, 'o> FnOnce(&'e mut Encoder<'o>) -> &'e mut Encoder<'o>) -> Vec<u8> {
    let mut bytes = Vec::new();
    write(&mut Encoder(&mut bytes));
    bytes
}
