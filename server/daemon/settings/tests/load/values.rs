//! What settings mean, and what causes a warning.

use std::path::Path;
use std::time::Duration;

use quorate_settings::{ClientAuth, Endpoint, Environment, Founding, Role, Server, Settings, StoreFormat, TlsSettings};

use crate::{ALONE, Home, load_with};

fn endpoint(host: &str, port: u16) -> Option<Endpoint> {
    Some(Endpoint { host: host.into(), port })
}

#[test]
fn defaults_are_apaches() {
    let Settings { id, tick, clients, ensemble, storage, tree, monitoring, admin_address, warnings, .. } =
        Home::new().load(ALONE).unwrap();
    assert_eq!((id, tick.as_millis(), ensemble.standalone), (1, 3000, true));
    assert_eq!((clients.min_session_timeout.as_secs(), clients.max_session_timeout.as_secs()), (6, 60));
    assert_eq!((clients.plain, clients.secure), (endpoint("0.0.0.0", 2181), None));
    assert_eq!((clients.max_connections_per_address, clients.max_connections), (Some(60), None));
    assert_eq!(clients.max_request_bytes, 1_048_575);
    assert_eq!((storage.snapshot_after_entries, storage.retain_snapshots, storage.purge_interval), (None, 3, None));
    assert_eq!(storage.log_dir, storage.data_dir);
    assert!(!tree.extended_types && !tree.enforce_quota && !ensemble.reconfig_enabled);
    assert_eq!(Vec::from_iter(monitoring.whitelist), ["srvr"]);
    assert_eq!(monitoring.admin_server.map(|server| server.address), endpoint("0.0.0.0", 8080));
    assert_eq!((monitoring.http, monitoring.metrics_provider, admin_address), (None, None, None));
    assert_eq!(warnings, [""; 0]);
}

#[test]
fn with_no_file_only_loopback_is_opened() {
    let settings = Settings::local(Path::new("/nonexistent"), &Environment::default()).unwrap();
    assert_eq!(settings.clients.plain, endpoint("127.0.0.1", 2181));
    assert_eq!((settings.monitoring.admin_server, settings.warnings), (None, Vec::new()));
}

#[test]
fn server_lines_take_roles_client_addresses_and_ipv6() {
    let home = Home::new().file("myid", "0");
    let settings = home
        .load("dataDir=DIR\nserver.0=[::1]:1:2;[::]:3\nserver.7 = b_1.test : 4 : 5 : OBSERVER ; 6\nserver.8=c:1:2|d:1:2:observer")
        .unwrap();
    let server = |host: &str, port, role, client| Server {
        host: host.into(),
        quorum_port: port,
        election_port: port + 1,
        role,
        client,
    };
    assert_eq!(
        Vec::from_iter(settings.ensemble.servers),
        [
            (0, server("::1", 1, Role::Participant, endpoint("::", 3))),
            (7, server("b_1.test", 4, Role::Observer, endpoint("0.0.0.0", 6))),
            (8, server("c", 1, Role::Observer, None)),
        ]
    );
    assert_eq!(settings.clients.plain, endpoint("::", 3));
}

#[test]
fn one_server_line_is_standalone_unless_it_may_grow() {
    let load = |extra| Home::new().load(&format!("{ALONE}server.4=a:1:2\n{extra}"));
    let alone = load("").unwrap();
    assert_eq!((alone.id, alone.ensemble.standalone), (4, true));
    assert!(!load("quorate.id=4\nstandaloneEnabled=false").unwrap().ensemble.standalone);
    let explicit = load("quorate.id=4\nquorate.founding=explicit").unwrap().ensemble;
    assert_eq!((explicit.standalone, explicit.founding), (false, Founding::Explicit));
}

#[test]
fn groups_and_weights_are_taken_if_they_describe_a_plain_majority() {
    let servers =
        "dataDir=DIR\nclientPort=1\nserver.1=a:1:2\nserver.2=b:1:2\nserver.3=c:1:2\nserver.4=d:1:2:observer\n";
    let load = |lines| Home::new().file("myid", "1").load(&format!("{servers}{lines}"));
    assert_eq!(load("group.1=1:2:3\nweight.1=1\nweight.2=1\nweight.3=1").unwrap().ensemble.servers.len(), 4);
    assert!(load("group.1=1\ngroup.2=2\ngroup.3=3").is_ok());
    assert!(load("group.1=1:2\ngroup.2=3").unwrap_err().contains("ask for a weighted quorum"));
    assert!(load("group.1=1:2:3\nweight.1=3").unwrap_err().contains("ask for a weighted quorum"));
    assert!(load("group.1=1,2,3").unwrap_err().contains("such as 1:2:3"));
}

#[test]
fn the_dynamic_file_holds_the_members() {
    let zoo_cfg = "dataDir=DIR\ndynamicConfigFile=DIR/dynamic\n";
    let load = |dynamic| Home::new().file("myid", "2").file("dynamic", dynamic).load(zoo_cfg);
    let settings = load("server.1=a:1:2:participant;3\nserver.2=b:1:2:participant;b:4\nversion=100000000").unwrap();
    assert_eq!((settings.ensemble.servers.len(), settings.clients.plain), (2, endpoint("b", 4)));
    assert!(load("").unwrap_err().starts_with("dynamic: has no server lines"));
    assert!(load("server.2=b:1:2;4\nweight.2=0").unwrap_err().starts_with("dynamic line 2: weight.2"));
    assert!(load("server.2=b:1:2;4\ngroup.1=2\nweight.2=3").is_ok());
    assert!(load("server.2=b:1:2;4\ntickTime=3").unwrap_err().starts_with("dynamic line 2: tickTime does not belong"));
}

#[test]
fn the_file_overrides_jvmflags_which_overrides_server_jvmflags() {
    let home = Home::new().flags(
        "-Dzookeeper.snapCount=10 -Dzookeeper.maxCnxns=10 -Djute.maxbuffer=0x400 -Dreadonlymode.enabled=true",
        "-Dzookeeper.snapCount=20\n\t-Dzookeeper.maxCnxns=20",
    );
    let settings = home.load(&format!("{ALONE}maxCnxns=30")).unwrap();
    assert_eq!(settings.storage.snapshot_after_entries, Some(20));
    assert_eq!((settings.clients.max_connections, settings.clients.max_request_bytes), (Some(30), 1024));
    assert_eq!(Vec::from_iter(settings.monitoring.whitelist), ["isro", "srvr"]);
}

#[test]
fn numbers_that_apache_raises_or_reads_as_off_mean_the_same_here() {
    let settings = load_with(
        "tickTime=100\nminSessionTimeout=-1\nmaxClientCnxns=0\nautopurge.snapRetainCount=1\n\
         autopurge.purgeInterval=2\nsnapSizeLimitInKb=-1\nsyncLimit=7\nsecureClientPort=",
    )
    .unwrap();
    assert_eq!(settings.clients.min_session_timeout, Duration::from_millis(200));
    assert_eq!(settings.ensemble.sync_limit, Duration::from_millis(700));
    assert_eq!((settings.clients.max_connections_per_address, settings.storage.snapshot_after_bytes), (None, None));
    assert_eq!(
        (settings.storage.retain_snapshots, settings.storage.purge_interval),
        (3, Some(Duration::from_hours(2)))
    );
}

#[test]
fn each_use_of_tls_takes_its_own_stores() {
    let settings = load_with(
        "secureClientPort=2281\nssl.keyStore.location=k.jks\nssl.clientAuth=NONE\n\
         sslQuorum=true\nssl.quorum.keyStore.location=q\nssl.quorum.keyStore.type=pem\n\
         ssl.quorum.trustStore.location=t.p12\nssl.quorum.hostnameVerification=false\nadmin.forceHttps=true",
    )
    .unwrap();
    let (clients, peers) = (settings.clients.tls.unwrap(), settings.ensemble.tls.unwrap());
    assert_eq!((clients.key_store.format, clients.client_auth), (StoreFormat::Java, ClientAuth::None));
    assert_eq!(
        (peers.key_store.format, peers.client_auth, peers.verify_hostname),
        (StoreFormat::Pem, ClientAuth::Need, false)
    );
    let https = settings.monitoring.admin_server.unwrap().tls.unwrap();
    assert_eq!((https.settings.key_store, https.allow_plain), (peers.key_store, false));

    let own = load_with("quorate.tls.certificate=c\nquorate.tls.key=k\nquorate.tls.ca=a\nquorate.admin.address=7443")
        .unwrap();
    assert_eq!(own.ensemble.tls, Some(TlsSettings::mutual("c", "k", "a")));
    assert_eq!((own.admin_tls, own.admin_address), (own.ensemble.tls, endpoint("0.0.0.0", 7443)));
}

#[test]
fn what_has_no_effect_causes_one_warning() {
    for (line, warning) in [
        ("tickTme=1", "tickTme is not a known setting and is ignored; did you mean tickTime?"),
        ("datalogdir=x", "datalogdir is not a known setting and is ignored; did you mean dataLogDir?"),
        ("sever.4=d:1:2", "sever.4 is not a known setting and is ignored; did you mean server.4?"),
        ("zookeeper.skipACL=yes", "zookeeper.skipACL is not a known setting and is ignored; did you mean skipACL?"),
        ("colour=blue", "colour is not a known setting and is ignored"),
        ("a\\nb=c", "a\\nb is not a known setting and is ignored"),
        ("nio.numWorkerThreads=4", "nio.numWorkerThreads is ignored: it is for the JVM"),
        ("forceSync=no", "forceSync is ignored: every write is synced before it is acknowledged"),
        ("skipACL=true", "skipACL is ignored: only the value yes turns ACLs off"),
        ("peerType=observer", "peerType is ignored: it contradicts server.2, which decides"),
        ("clientPort=2182", "clientPort replaces the value from zoo.cfg line 2"),
        ("4lw.commands.whitelist=stat, mnt", "4lw.commands.whitelist lists \"mnt\", which is no four-letter word"),
    ] {
        let settings = load_with(line).unwrap();
        assert_eq!(settings.warnings, [format!("zoo.cfg line 6: {warning}")]);
        assert!(!settings.security.skip_acl);
    }
    assert_eq!(
        Home::new().flags("-Xmx1g -Dfile.encoding=UTF-8 -DsnapCount=5 -XX:A=b", "").load(ALONE).unwrap().warnings,
        [
            "SERVER_JVMFLAGS: ignored, as there is no JVM: -Xmx1g -XX:A",
            "SERVER_JVMFLAGS: file.encoding is ignored, as there is no JVM",
            "SERVER_JVMFLAGS: snapCount is ignored; did you mean -Dzookeeper.snapCount?",
        ]
    );
}

#[test]
fn no_secret_is_shown() {
    let home = Home::new().file("jaas", "Server { M required user_a=\"hunter2\"; };").flags(
        "-Djava.security.auth.login.config=DIR/jaas -Dzookeeper.ssl.keyStore.password=a hunter2 -Dx=hunter2",
        "",
    );
    let settings = home.load(&format!(
        "{ALONE}secureClientPort=1\nssl.keyStore.location=k.jks\nssl.keyStore.password=hunter2\nssl.clientAuth=none\n\
         ssl.trustStore.pasword=hunter2\nDigestAuthenticationProvider.superDigest=super:hunter2"
    ));
    let printable = format!("{:?}", settings.unwrap());
    assert!(printable.contains("ssl.trustStore.pasword") && !printable.contains("hunter2"), "{printable}");
}
