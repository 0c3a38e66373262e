//! Valid input from a client, as whole frames.

use quorate_wire::keeper::*;
use quorate_wire::*;

pub fn handshake() -> Vec<u8> {
    let mut frame = Vec::new();
    ConnectRequest { timeout_ms: 30_000, read_only: Some(false), ..ConnectRequest::default() }.encode(&mut frame);
    frame
}

const SASL_RESPONSE: &[u8] = br#"username="ann",realm="zk-sasl-md5",nonce="n",nc=00000001,cnonce="c",qop=auth,digest-uri="zookeeper/zk-sasl-md5",response=00000000000000000000000000000000,authzid="ann""#;

/// Every opcode, in an order in which the writes succeed. The session is still open at the end.
pub fn requests() -> Vec<Vec<u8>> {
    let path = || "/a".into();
    let node = |path, data, mode| Create::new(path, data, mode);
    let create = |path, mode| Write::Create(node(path, b"data", mode));
    let set_data = || Write::SetData { path: path(), data: None, version: ANY_VERSION };
    let get_data = || Read::GetData { path: path(), watch: true };
    let get_children = || Read::GetChildren { path: path(), watch: true };
    let acl = [("auth", ""), ("ip", "127.0.0.1/8"), ("ip", "::1/64"), ("sasl", "a/b@c"), ("x509", "CN=a")];
    let acl = acl.map(|(scheme, id)| Acl::new(Perms::ALL, scheme, id)).into();
    let ensure = |path| {
        let create = Create { op: CreateOp::Create, ..node(path, b"", CreateMode::Persistent) };
        Write::Keeper(KeeperWrite::CreateIfNotExists(create))
    };
    let remove =
        |path: &'static str| Write::Keeper(KeeperWrite::RemoveRecursive { path: path.into(), limit: u32::MAX });
    let any_stat = Decoder(&[0xff; 68]).stat().expect("that is its size");
    let list = |filter, details| Read::Keeper(KeeperRead::FilteredList { path: path(), watch: true, filter, details });
    let list_details = || list(ChildFilter::All, Some(ChildDetails { stat: true, data: true }));
    let list_recursive = || Read::Keeper(KeeperRead::ListRecursive { path: "/".into(), limit: 9 });
    let writes = [
        Write::Create(Create { op: CreateOp::Create, ..node("/a", b"", CreateMode::Persistent) }),
        create("/zookeeper/quota/a", CreateMode::Persistent),
        create("/zookeeper/quota/a/zookeeper_stats", CreateMode::Persistent),
        Write::Create(node("/zookeeper/quota/a/zookeeper_limits", b"count=1;byteHardLimit=99", CreateMode::Persistent)),
        create("/a/", CreateMode::EphemeralSequential),
        create("/b", CreateMode::Container),
        Write::Create(Create { op: CreateOp::Ttl { ttl_ms: 9 }, ..node("/c", b"", CreateMode::Ttl) }),
        set_data(),
        Write::Multi(vec![
            create("/b/a", CreateMode::Ephemeral),
            set_data(),
            Write::Check { path: path(), version: -1 },
        ]),
        Write::Delete { path: "/b/a".into(), version: 0 },
        ensure("/d"),
        Write::Multi(vec![
            Write::Keeper(KeeperWrite::CheckNotExists { path: "/d/a".into(), version: -1 }),
            ensure("/d"),
            ensure("/d/a"),
            ensure("/d/a/a"),
            remove("/d/a"),
            ensure("/d/b"),
        ]),
        Write::Keeper(KeeperWrite::CheckNotExists { path: "/d".into(), version: 1 }),
        Write::Keeper(KeeperWrite::CheckStat { path: "/zookeeper/config".into(), version: -1, stat: any_stat }),
        Write::Keeper(KeeperWrite::TryRemove { path: "/d".into(), version: -1 }),
        remove("/d"),
        Write::SetAcl { path: path(), acl, version: 0 },
    ];
    let reads = [
        Read::Exists { path: path(), watch: true },
        get_data(),
        get_children(),
        Read::GetChildren2 { path: path(), watch: true },
        Read::GetAcl { path: path() },
        Read::GetAllChildrenNumber { path: path() },
        Read::GetEphemerals { prefix: path() },
        Read::Multi(vec![get_data(), get_children()]),
        Read::GetData { path: FEATURE_FLAGS_PATH.into(), watch: false },
        list(ChildFilter::Ephemeral, None),
        list_details(),
        list_recursive(),
        Read::Multi(vec![Read::Exists { path: "/d".into(), watch: true }, list_details(), list_recursive()]),
    ];
    let watches = SetWatches { data: vec![path()], exist: vec![path()], child: vec![path()], ..SetWatches::default() };
    let joining = Some("server.2=host:2888:3888:observer;[::1]:2181".into());
    let others = [
        Request::SetWatches(watches.clone()),
        Request::SetWatches(SetWatches { persistent: vec![path()], recursive: vec![path()], ..watches }),
        Request::AddWatch { path: "/".into(), mode: AddWatchMode::PersistentRecursive },
        Request::CheckWatches { path: path(), watcher: WatcherType::Data },
        Request::RemoveWatches { path: path(), watcher: WatcherType::Any },
        Request::Sync { path: Some(path()) },
        Request::WhoAmI,
        Request::Ping,
        Request::Reconfig(Reconfig { joining, leaving: Some("3".into()), members: None, from_config: -1 }),
        Request::Sasl { token: b"" },
        Request::Sasl { token: SASL_RESPONSE },
    ];
    let encode = |request: Request<'_>| {
        let mut frame = Vec::new();
        request.encode(1, &mut frame);
        frame
    };
    let auth = Request::Auth { scheme: "digest".into(), credential: b"ann:secret" };
    [auth]
        .into_iter()
        .chain(writes.map(Request::Write))
        .chain(reads.map(Request::Read))
        .chain(others)
        .map(encode)
        .collect()
}
