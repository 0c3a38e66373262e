//! What stops the start, and with which words.

use crate::{ALONE, Home, THREE, load_with};

#[track_caller]
fn assert_refusals(cases: &[(&str, &str)]) {
    for (extra, beginning) in cases {
        let error = load_with(extra).expect_err(extra);
        assert!(error.starts_with(beginning) && !error.contains('\n'), "{extra}: {error}");
    }
}

#[test]
fn an_error_names_the_line_the_cause_and_the_way_out() {
    assert_eq!(
        load_with("server.4=d:2888").unwrap_err(),
        "zoo.cfg line 6: server.4 has no election port; write server.4=host:2888:3888"
    );
    assert_eq!(
        load_with("\n# c\ntickTime=2000 # ms").unwrap_err(),
        "zoo.cfg line 8: tickTime is \"2000 # ms\"; write a whole number from 1 to 2147483647 \
         (a comment needs a line of its own)"
    );
}

#[test]
fn a_bad_value_is_refused() {
    assert_refusals(&[
        ("tickTime=0", "zoo.cfg line 6: tickTime is \"0\""),
        ("secureClientPort=65536", "zoo.cfg line 6: secureClientPort is \"65536\""),
        ("reconfigEnabled=yes", "zoo.cfg line 6: reconfigEnabled is \"yes\"; write true or false"),
        ("ssl.keyStore.type=BCFKS", "zoo.cfg line 6: ssl.keyStore.type is \"BCFKS\"; write PEM or PKCS12 or JKS"),
        ("ssl.enabledProtocols=TLSv1.1", "zoo.cfg line 6: ssl.enabledProtocols is"),
        ("admin.commandURL=/{a}", "zoo.cfg line 6: admin.commandURL is"),
        ("dataLogDir=C:\\users", "zoo.cfg line 6: \\u needs four hexadecimal digits"),
        ("server.x=d:1:2", "zoo.cfg line 6: server.x has no number"),
        ("server.4=", "zoo.cfg line 6: server.4 has no ports"),
        ("server.4=d:1:1", "zoo.cfg line 6: server.4 has the same port"),
        ("server.4=d:1:2:voter", "zoo.cfg line 6: server.4 has the role \"voter\""),
        ("server.4=d:1:2;x", "zoo.cfg line 6: server.4 has a bad client address"),
        ("server.4=d\\n:1:x", "zoo.cfg line 6: server.4 has \"x\" for its election port"),
    ]);
}

#[test]
fn settings_that_contradict_or_lack_each_other_are_refused() {
    assert_refusals(&[
        ("server.4=A:2888:3889", "zoo.cfg line 6: server.4 uses a:2888, as server.1 does"),
        ("server.02=d:1:2", "zoo.cfg line 4: server.2 is a second line for member 2"),
        (
            "server.2=b:1:2;2182",
            "zoo.cfg: clientPort gives 0.0.0.0:2181 but this member's server line gives 0.0.0.0:2182",
        ),
        ("quorate.id=3", "zoo.cfg line 6: quorate.id is 3 but myid holds 2"),
        ("quorate.preferredLeaders=1,9", "zoo.cfg line 6: quorate.preferredLeaders names 9"),
        ("minSessionTimeout=70000", "zoo.cfg: minSessionTimeout (70000 ms) is above maxSessionTimeout (60000 ms)"),
        ("clientPort=0", "zoo.cfg: no port is set for clients"),
        ("dataDir=", "zoo.cfg: dataDir is not set"),
        ("dynamicConfigFile=d", "zoo.cfg line 3: server.1 cannot stand beside dynamicConfigFile"),
        ("secureClientPort=2281", "zoo.cfg: secureClientPort needs a certificate"),
        ("sslQuorum=true\nssl.quorum.keyStore.location=k.jks", "zoo.cfg: sslQuorum needs to know whom to trust"),
        ("admin.forceHttps=true", "zoo.cfg: admin.forceHttps needs a certificate"),
        ("quorate.tls.key=k", "zoo.cfg: quorate.tls.certificate, quorate.tls.key and quorate.tls.ca go together"),
        ("enforce.auth.enabled=true", "zoo.cfg line 6: enforce.auth.enabled needs the schemes"),
        ("sessionRequireClientSASLAuth=true", "zoo.cfg: clients must use SASL, but no user could"),
    ]);
}

#[test]
fn a_protection_that_we_would_not_give_stops_the_start() {
    for line in [
        "group.1=1:2",
        "weight.1=0",
        "quorum.auth.enableSasl=true",
        "quorum.auth.learnerRequireSasl=true",
        "quorum.auth.serverRequireSasl=true",
        "authProvider.2=com.example.LdapProvider",
        "ssl.authProvider=ldap",
        "oraclePath=/oracle",
        "DigestAuthenticationProvider.digestAlg=SHA-256",
        "DigestAuthenticationProvider.enabled=false",
        "quorate.admin.address=0.0.0.0:7443",
        "ssl.crl=true",
        "ssl.ocsp=true",
        "ssl.clientHostnameVerification=true",
    ] {
        let (key, _) = line.split_once('=').unwrap();
        let tls = "secureClientPort=1\nssl.keyStore.location=k.jks\nssl.trustStore.location=t.jks\n";
        assert_refusals(&[(&format!("{tls}{line}"), &format!("zoo.cfg line 9: {key} "))]);

        let error = Home::new().flags("", &format!("-Dzookeeper.{line}")).load(&format!("{ALONE}{tls}")).unwrap_err();
        assert!(error.starts_with(&format!("JVMFLAGS: zookeeper.{key} ")), "{error}");
    }
    load_with("quorum.auth.enableSasl=false\nssl.crl=true\nquorate.admin.address=127.0.0.1:7443").unwrap();
}

#[test]
fn a_misspelt_key_that_matters_is_pointed_out() {
    for (right, wrong, message) in [
        ("dataDir", "DataDir", "line 1: DataDir is not a known setting; did you mean dataDir?"),
        ("clientPort", "client_port", "line 2: client_port is not a known setting; did you mean clientPort?"),
        (
            "server.",
            "Server",
            "line 3: Server1 is not a known setting, and without it this member is alone; write server.1",
        ),
    ] {
        let error = Home::new().file("myid", "1").load(&THREE.replace(right, wrong)).unwrap_err();
        assert_eq!(error, format!("zoo.cfg {message}"));
    }
}

#[test]
fn a_member_of_an_ensemble_must_know_its_id() {
    assert!(Home::new().load(THREE).unwrap_err().starts_with("myid: is missing"));
    for (myid, beginning) in [
        (" \n", "myid: is empty"),
        ("one", "myid: holds \"one\""),
        ("-1", "myid: holds \"-1\""),
        ("4", "myid: this member's id is 4, but there is no server.4"),
    ] {
        let error = Home::new().file("myid", myid).load(THREE).unwrap_err();
        assert!(error.starts_with(beginning), "{error}");
    }
}

#[test]
fn a_file_that_is_huge_or_no_text_is_refused() {
    let home = Home::new();
    assert!(home.load_bytes(&vec![b'#'; (1 << 20) + 1]).unwrap_err().contains("larger than 1 MiB"));
    assert!(home.load_bytes(b"\x7fELF\0\0").unwrap_err().contains("it is not text"));
    assert!(
        home.load_bytes(b"dataDir=/caf\xe9")
            .unwrap_err()
            .starts_with("zoo.cfg line 1: dataDir has a value that is not UTF-8")
    );
}
