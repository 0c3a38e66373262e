//! Flags in each place from which a launcher or the JVM takes them.

use quorate_settings::Settings;

use crate::{ALONE, Home, REQUIRE_DIGEST, assert_refused};

#[test]
fn each_launchers_variable_is_honoured() {
    for name in [
        "JVMFLAGS",
        "SERVER_JVMFLAGS",
        "ZOO_JVMFLAGS",
        "KAFKA_OPTS",
        "KAFKA_HEAP_OPTS",
        "KAFKA_JVM_PERFORMANCE_OPTS",
        "KAFKA_GC_LOG_OPTS",
        "KAFKA_JMX_OPTS",
        "KAFKA_LOG4J_OPTS",
        "EXTRA_ARGS",
        "STRIMZI_JAVA_SYSTEM_PROPERTIES",
        "JAVA_OPTS",
        "JAVA_TOOL_OPTIONS",
        "JDK_JAVA_OPTIONS",
        "_JAVA_OPTIONS",
    ] {
        assert_eq!(Home::new().variable(name, REQUIRE_DIGEST).required().unwrap(), ["digest"], "{name}");
        for file in ["java.env", "zookeeper-env.sh", "environment"] {
            let home = Home::new().file(file, &format!("{name}='{REQUIRE_DIGEST}'"));
            assert_eq!(home.required().unwrap(), ["digest"], "{name} in {file}");
        }
        let unsupported = Home::new().variable(name, "-Dzookeeper.quorum.auth.enableSasl=true");
        assert_refused(unsupported.required(), &format!("{name}: zookeeper.quorum.auth.enableSasl asks"));
    }
}

#[test]
fn files_are_found_through_zoocfgdir_and_in_debians_layout() {
    let line = format!("JAVA_OPTS=\"$JAVA_OPTS {REQUIRE_DIGEST}\"");
    let home = Home::new().file("conf/java.env", &line).variable("ZOOCFGDIR", "DIR/conf");
    assert_eq!(home.required().unwrap(), ["digest"]);
    let local = Settings::local(home.directory.path(), &home.environment()).unwrap();
    assert_eq!(local.security.required_schemes, ["digest"]);

    let home = Home::new()
        .file("etc/zookeeper/conf/zoo.cfg", ALONE)
        .file("etc/zookeeper/conf/environment", "JAVA_OPTS=-Dzookeeper.maxCnxns=7")
        .file("etc/default/zookeeper", &line);
    let settings = Settings::load(&home.directory.path().join("etc/zookeeper/conf/zoo.cfg"), &home.environment());
    let settings = settings.unwrap();
    assert_eq!(
        (settings.security.required_schemes, settings.clients.max_connections),
        (vec!["digest".into()], Some(7))
    );
}

#[test]
fn java_env_is_found_where_a_link_or_the_first_file_leads() {
    let home = || Home::new().file("apache/java.env", &format!("JVMFLAGS='{REQUIRE_DIGEST}'"));
    assert_eq!(home().required().unwrap(), [""; 0]);
    assert_eq!(home().file("zookeeper-env.sh", "ZOOCFGDIR=DIR/apache").required().unwrap(), ["digest"]);

    let linked = home();
    std::os::unix::fs::symlink("apache/zoo.cfg", linked.directory.path().join("zoo.cfg")).unwrap();
    assert_eq!(linked.required().unwrap(), ["digest"]);
}

#[test]
fn a_misspelt_requirement_stops_the_start_unless_the_right_key_is_there_too() {
    let misspelt = format!("{ALONE}zookeeper.audit.enable=true\n");
    let problem = "zoo.cfg line 3: zookeeper.audit.enable is not a known setting, and would protect nothing";
    assert_refused(Home::new().load(&misspelt), problem);
    assert!(Home::new().load(&format!("{misspelt}audit.enable=true")).unwrap().audit.is_some());
}

#[test]
fn java_env_follows_zookeeper_env_and_neither_hides_the_process_environment() {
    let settings = Home::new()
        .variable("JVMFLAGS", REQUIRE_DIGEST)
        .file("zookeeper-env.sh", "JVMFLAGS='-Dzookeeper.maxCnxns=1 -Dzookeeper.snapCount=10'")
        .file("java.env", "JVMFLAGS=\"$JVMFLAGS -Dzookeeper.maxCnxns=2\"")
        .load(ALONE)
        .unwrap();
    assert_eq!(settings.security.required_schemes, ["digest"]);
    assert_eq!((settings.clients.max_connections, settings.storage.snapshot_after_entries), (Some(2), Some(10)));
    assert_eq!(
        settings.warnings,
        ["java.env line 1: zookeeper.maxCnxns replaces the value from zookeeper-env.sh line 1"]
    );
}

#[test]
fn the_jvms_own_variables_have_quotes_and_their_own_ranks() {
    let settings = Home::new()
        .variable("JAVA_TOOL_OPTIONS", "'-Dzookeeper.superUser=a b' -Dzookeeper.maxCnxns=1 -Dzookeeper.snapCount=10")
        .variable("KAFKA_OPTS", "-Dzookeeper.maxCnxns=2 -Dzookeeper.snapCount=20")
        .variable("_JAVA_OPTIONS", "-Dzookeeper.snapCount=\"30\"")
        .load(ALONE)
        .unwrap();
    assert_eq!(settings.security.sasl_superusers, ["a b"]);
    assert_eq!((settings.clients.max_connections, settings.storage.snapshot_after_entries), (Some(2), Some(30)));
    assert_refused(Home::new().variable("_JAVA_OPTIONS", "-Da='hunter2").required(), "_JAVA_OPTIONS: a quote");
}

#[test]
fn files_of_arguments_are_followed() {
    let arguments = "\u{feff}# it's a comment\r\n-Xmx1g # -Dzookeeper.skipACL=yes\r\n\
                     \"-Dzookeeper.superUser=a \\\r\n    b\\\\\"\r\n-XX:VMOptionsFile=DIR/options";
    let home = Home::new().file("arguments", arguments).file("options", &REQUIRE_DIGEST.replace(' ', "\n"));
    let security = home.variable("JDK_JAVA_OPTIONS", "@DIR/arguments").load(ALONE).unwrap().security;
    assert_eq!((security.required_schemes, security.sasl_superusers), (vec!["digest".into()], vec!["a b\\".into()]));
    assert!(!security.skip_acl);

    let home = Home::new().file("flags", REQUIRE_DIGEST).variable("JVMFLAGS_FILE", "DIR/flags");
    assert_eq!(home.required().unwrap(), ["digest"]);

    assert_refused(Home::new().variable("KAFKA_OPTS", "@hunter2").required(), "KAFKA_OPTS: an @file");
    assert_refused(Home::new().variable("JVMFLAGS_FILE", "DIR/absent").required(), "JVMFLAGS_FILE: names absent");
    let home = Home::new().file("loop", "\n@DIR/loop").variable("KAFKA_OPTS", "@DIR/loop");
    assert_refused(home.required(), "loop line 2: more than 32 files");
}

#[test]
fn two_launchers_that_disagree_about_security_stop_the_start() {
    let with = |other| Home::new().variable("KAFKA_OPTS", REQUIRE_DIGEST).variable("JVMFLAGS", other).required();
    assert_eq!(with(REQUIRE_DIGEST).unwrap(), ["digest"]);
    assert_refused(
        with("-Dzookeeper.enforce.auth.enabled=false"),
        "JVMFLAGS: zookeeper.enforce.auth.enabled has another value in KAFKA_OPTS",
    );
}

#[test]
fn a_flag_that_is_garbled_stops_the_start() {
    for (flags, problem) in [
        ("\"-Dzookeeper.sslQuorum=true\"", "sslQuorum is inside another word"),
        ("-Xmx1g-Dzookeeper.sslQuorum=true", "sslQuorum is inside another word"),
        ("-Da=hunter2,-Dzookeeper.ssl.keyStore.password=hunter2", "ssl.keyStore.password is inside another word"),
        ("–Dzookeeper.sslQuorum=true", "sslQuorum is inside another word"),
        ("-dzookeeper.sslQuorum=true", "sslQuorum is not a -D flag"),
        ("-D zookeeper.sslQuorum=true", "sslQuorum is not a -D flag"),
        ("sslQuorum=true", "sslQuorum is not a -D flag"),
        (
            "-DsslQuorum=true",
            "sslQuorum is not a known setting, and would protect nothing; write -Dzookeeper.sslQuorum",
        ),
        ("-Dzookeeper.sessionRequireClientSaslAuth=true", "zookeeper.sessionRequireClientSaslAuth is not a known"),
        ("-Dzookeeper.sslQuorum = true", "zookeeper.sslQuorum has no value"),
    ] {
        assert_refused(Home::new().variable("KAFKA_OPTS", flags).required(), &format!("KAFKA_OPTS: {problem}"));
    }
}

#[test]
fn a_requirement_in_a_variable_of_no_known_launcher_stops_the_start_unless_it_is_set() {
    let home = Home::new().variable("ZK_OPTS", REQUIRE_DIGEST);
    assert_refused(home.required(), "ZK_OPTS: enforce.auth.enabled is given here, but no launcher");
    home.load(&format!("{ALONE}enforce.auth.enabled=true\nenforce.auth.schemes=digest")).unwrap();

    let client = "-Dzookeeper.ssl.keyStore.location=k.jks -Djava.security.auth.login.config=absent";
    assert_eq!(Home::new().variable("CLIENT_JVMFLAGS", client).load(ALONE).unwrap().warnings, [""; 0]);
}

#[test]
fn an_empty_line_of_a_template_turns_off_no_protection() {
    let settings = Home::new().flags(REQUIRE_DIGEST, "").load(&format!("{ALONE}enforce.auth.enabled=\n")).unwrap();
    assert_eq!(settings.security.required_schemes, ["digest"]);
}

#[test]
fn a_restriction_of_the_jvms_tls_stops_a_member_that_uses_tls() {
    let tls = format!("{ALONE}secureClientPort=1\nssl.keyStore.location=k.jks\nssl.trustStore.location=t.jks");
    for (name, value) in [("com.sun.net.ssl.checkRevocation", "true"), ("jdk.tls.server.protocols", "TLSv1.3")] {
        let home = Home::new().variable("JAVA_OPTS", &format!("-D{name}={value}"));
        assert_refused(home.load(&tls), &format!("JAVA_OPTS: {name} restricts"));
        home.load(ALONE).unwrap();
    }
}

#[test]
fn no_part_of_a_password_is_shown() {
    let script =
        "PASSWORD='a -hunter2 hunter2'\necho hunter2\nJVMFLAGS=\"-Dzookeeper.ssl.keyStore.password=$PASSWORD\"";
    let printable = format!("{:?}", Home::new().file("java.env", script).load(ALONE).unwrap());
    assert!(printable.contains("ssl.keyStore.password") && !printable.contains("hunter2"), "{printable}");
}
