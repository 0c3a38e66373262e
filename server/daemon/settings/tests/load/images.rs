//! The variables of container images, with and without the lines that their entry points write.

use crate::{ALONE, Home, assert_refused};

const STORES: &str = "ssl.keyStore.location=k.jks\nssl.trustStore.location=t.jks\n";
const SASL: &str = "org.apache.zookeeper.server.auth.SASLAuthenticationProvider";

#[test]
fn a_protection_that_only_a_variable_asks_for_stops_the_start() {
    let enforced = "enforce.auth.enabled=true\nenforce.auth.schemes=digest";
    let provider = format!("authProvider.1={SASL}");
    for (name, value, key, lines) in [
        ("ZOO_CFG_EXTRA", "\"enforce.auth.enabled=true snapCount=5\"", "enforce.auth.enabled", enforced),
        ("ZOO_CFG_enforce_auth_schemes", "digest", "enforce.auth.schemes", enforced),
        ("ZOO_ADMINSERVER_ENABLED", "false", "admin.enableServer", "admin.enableServer=false"),
        ("ZOO_ENABLE_AUTH", "yes", "java.security.auth.login.config", "java.security.auth.login.config=DIR/jaas"),
        ("ZOO_TLS_CLIENT_ENABLE", "TRUE", "secureClientPort", "secureClientPort=3181"),
        ("ZOOKEEPER_SECURE_CLIENT_PORT", "2182", "secureClientPort", "secureClientPort=2182"),
        ("ZOOKEEPER_SSL_CIPHER_SUITES", "A", "ssl.ciphersuites", "ssl.ciphersuites=A"),
        ("ZOOKEEPER_SSL_KEYSTORE_PASSWORD", "hunter2", "ssl.keyStore.password", "ssl.keyStore.password=hunter2"),
        ("ZOOKEEPER_AUTH_PROVIDER_SASL", SASL, "authProvider.sasl", &provider),
        ("ZOOKEEPER_CLIENT_PORT_ADDRESS", "::1", "clientPortAddress", "clientPortAddress=127.0.0.1"),
    ] {
        let home = Home::new().file("jaas", "Server { M required user_a=\"b\"; };").variable(name, value);
        assert_refused(home.load(ALONE), &format!("{name}: asks an image's entry point for {key},"));
        home.load(&format!("{ALONE}{STORES}{lines}")).unwrap();
    }
    for name in ["ZOO_ENABLE_QUORUM_AUTH", "ZOO_TLS_QUORUM_ENABLE", "ZOOKEEPER_SSL_QUORUM", "ZOOKEEPER_SSL_OCPS"] {
        assert_refused(Home::new().variable(name, "true").load(ALONE), &format!("{name}: asks"));
    }
    let home = Home::new().file("secret", "yes\n").variable("ZOO_ENABLE_AUTH_FILE", "DIR/secret");
    assert_refused(home.load(ALONE), "ZOO_ENABLE_AUTH: asks");
}

#[test]
fn a_file_that_is_weaker_than_a_variable_stops_the_start() {
    for (name, value, line) in [
        ("ZOOKEEPER_SSL_CLIENT_AUTH", "need", "ssl.clientAuth=want"),
        ("ZOOKEEPER_SSL_QUORUM", "true", "sslQuorum=false"),
        ("ZOOKEEPER_SSL_ENABLED_PROTOCOLS", "TLSv1.3", "ssl.enabledProtocols=TLSv1.2,TLSv1.3"),
        ("ZOO_TLS_CLIENT_ENABLE", "true", "secureClientPort=0"),
    ] {
        assert_refused(Home::new().variable(name, value).load(&format!("{ALONE}{line}")), &format!("{name}: asks"));
    }
}

#[test]
fn the_images_defaults_and_kubernetes_service_links_ask_for_nothing() {
    let mut home = Home::new();
    for (name, value) in [
        ("ZOO_ADMINSERVER_ENABLED", "true"),
        ("ZOO_ENABLE_AUTH", "no"),
        ("ZOO_TLS_CLIENT_ENABLE", "false"),
        ("ZOO_TLS_CLIENT_AUTH", "need"),
        ("ZOO_CFG_EXTRA", ""),
        ("ZOOKEEPER_SSL_QUORUM", "false"),
        ("ZOOKEEPER_SKIP_ACL", "yes"),
        ("ZOOKEEPER_TICK_TIME", "2000"),
        ("ZOOKEEPER_SECURE_CLIENT_PORT", "tcp://10.0.0.1:2281"),
    ] {
        home = home.variable(name, value);
    }
    assert!(!home.load(ALONE).unwrap().security.skip_acl);
}
