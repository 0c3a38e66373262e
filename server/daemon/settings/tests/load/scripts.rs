//! The files that launchers source, as people write and save them.

use std::process::Command;

use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use crate::{ALONE, Home, REQUIRE_DIGEST, assert_refused};

/// `<FLAGS>` stands for two flags that require a login.
fn with(script: &str) -> Home {
    Home::new().file("java.env", &script.replace("<FLAGS>", REQUIRE_DIGEST))
}

#[test]
fn the_usual_ways_to_set_a_variable_work() {
    for script in [
        "export JVMFLAGS=\"<FLAGS>\"",
        "#!/bin/sh\n# don't edit\nJVMFLAGS='<FLAGS>' # why\nexport JVMFLAGS\n",
        "\u{feff}JVMFLAGS=\"-Xmx1g \\\r\n  <FLAGS>\"\r\n",
        "JVMFLAGS=\"\n  -Xmx1g\n  <FLAGS>\n\"",
        "JVMFLAGS=\"<FLAGS>\"; JVMFLAGS=\"${JVMFLAGS} -Xmx1g\"",
        "JVMFLAGS+=\"<FLAGS>\"",
        "set -eu\ndeclare -x SERVER_JVMFLAGS=\"${SERVER_JVMFLAGS:-} <FLAGS> $UNSET\"",
        ": \"${JVMFLAGS:=<FLAGS>}\"",
        "AUTH=\"<FLAGS>\"\nJVMFLAGS=\"${JVMFLAGS:+$JVMFLAGS }$AUTH\"",
        "JVMFLAGS=\"<FLAGS> -Xloggc:gc-$(date +'%F)').log -Djava.rmi.server.hostname=`hostname`\"",
        "JVMFLAGS=\"<FLAGS>\"\nif [ -n \"$BIG\" ]; then\n  JVMFLAGS=\"$JVMFLAGS -Xmx8g\"\nfi\nJVMFLAGS=${JVMFLAGS:-}",
        "case $(uname) in\n  Linux|Darwin) HEAP=1g ;;\n  *) HEAP=2g ;;\nesac\nJVMFLAGS=\"-Xmx$HEAP <FLAGS>\"",
        "for jar in lib/*.jar; do CLASSPATH=$CLASSPATH:$jar; done\nulimit -n 9999 2>&1\nJVMFLAGS='<FLAGS>'",
        "[ -f DIR/absent ] && . DIR/absent\nunused() { echo; }\nJVMFLAGS='<FLAGS>'",
        ". \"$ZOOCFGDIR/sourced\"",
    ] {
        let home = with(script).file("sourced", &format!("JVMFLAGS='{REQUIRE_DIGEST}'"));
        assert_eq!(home.required(), Ok(vec!["digest".into()]), "{script}");
    }
    assert_eq!(with("# JVMFLAGS='<FLAGS>'").required(), Ok(vec![]));

    let home = Home::new();
    let utf16 = format!("\u{feff}JVMFLAGS='{REQUIRE_DIGEST}'\r\n");
    home.write("java.env", &Vec::from_iter(utf16.encode_utf16().flat_map(u16::to_le_bytes)));
    assert_eq!(home.required().unwrap(), ["digest"]);
}

#[test]
fn what_may_hide_security_stops_the_start() {
    for (script, problem) in [
        ("if [ $A ]; then\nJVMFLAGS='<FLAGS>'\nfi", "2: enforce.auth.enabled depends on a condition"),
        ("A='<FLAGS>'\n[ $B ] &&\n JVMFLAGS=$A", "3: enforce.auth.enabled depends on a condition"),
        ("JVMFLAGS='<FLAGS>'\n[ $B ] && JVMFLAGS=", "2: enforce.auth.enabled depends on a condition"),
        ("JVMFLAGS='<FLAGS>'\n[ $B ] && unset JVMFLAGS", "2: enforce.auth.enabled depends on a condition"),
        ("[ $B ] || return\nJVMFLAGS='<FLAGS>'", "2: enforce.auth.enabled depends on a condition"),
        ("[ $B ] && A=true\nJVMFLAGS=-Dzookeeper.sslQuorum=$A", "1: sslQuorum depends on a condition"),
        ("JVMFLAGS=-Dzookeeper.sslQuorum=$TLS", "1: sslQuorum depends on $TLS, which is not set"),
        ("JVMFLAGS=-Dzookeeper.ssl.keyStore.password=$(echo hunter2)", "1: ssl.keyStore.password depends on a command"),
        ("JVMFLAGS=\"-Xmx1g $(cat flags)\"", "1: flags that may hold security settings depend on a command"),
        ("JVMFLAGS=-Dzookeeper.`cat key`", "1: flags that may hold security settings depend on a command"),
        ("A=(a b)\nJVMFLAGS=\"${A[*]}\"", "2: flags that may hold security settings depend on a command"),
        ("read -r JVMFLAGS <flags", "1: flags that may hold security settings depend on a command"),
        ("JVMFLAGS=@$ARGUMENTS", "1: flags that may hold security settings depend on $ARGUMENTS"),
        ("eval \"$(vault)\"", "1: eval may set security settings"),
        ("export $(cat flags)", "1: a computed name may set security settings"),
        ("add() { A=1; }\nadd", "2: a call of a function may set security settings"),
        ("for f in *.sh; do . $f; done", "1: sources a file that may hold security settings"),
        (". DIR/java.env", "1: more than 32 files are sourced"),
        ("JVMFLAGS = \"<FLAGS>\"", "1: enforce.auth.enabled is not part of an assignment"),
        ("export JVMFLAGS=-Xmx1g <FLAGS>", "1: enforce.auth.enabled is not part of an assignment"),
        ("JVMFLAGS=<FLAGS>", "1: enforce.auth.enabled is not part of an assignment"),
        ("-Xmx1g\n<FLAGS>", "2: enforce.auth.enabled is not part of an assignment"),
        ("JVMFLAGS=“-Dzookeeper.sslQuorum=true”", "1: sslQuorum is inside another word"),
        ("JVM_FLAGS='<FLAGS>'", "1: enforce.auth.enabled is given here, but"),
        ("JVMFLAGS='<FLAGS>'\nJVMFLAGS=-Xmx1g", "1: enforce.auth.enabled is given here, but"),
        ("\nA=\"hunter2\n\n", "2: a quote opens here and never closes"),
        ("A=$(hunter2", "1: a bracket opens here and never closes"),
        ("if true; then", "1: a block opens here and lacks its fi"),
        ("cat <<END\nhunter2\nEND", "1: a here-document"),
        (&"A=x$A$A\n".repeat(64), "14: its variables expand to more than 16 MiB"),
        (&"\"${A:-".repeat(100_000), "1: expansions are nested too deeply"),
    ] {
        assert_refused(with(script).required(), &format!("java.env line {problem}"));
    }
}

#[test]
fn a_file_that_is_there_and_cannot_be_read_stops_the_start() {
    let unreadable = "may hold security settings, and cannot be read";
    assert_refused(with(". DIR/absent").required(), &format!("absent: {unreadable}"));
    // Docker makes a directory when the file that it is to mount is missing.
    assert_refused(Home::new().file("java.env/a", "").required(), &format!("java.env: {unreadable}"));
    let home = Home::new();
    std::os::unix::fs::symlink("unmounted", home.directory.path().join("java.env")).unwrap();
    assert_refused(home.required(), &format!("java.env: {unreadable}"));
    Home::new().file("environment/a", "").required().unwrap();
}

#[test]
fn nothing_is_run_and_what_is_left_out_causes_a_warning() {
    let home = with("touch DIR/ran\nJVMFLAGS=-Djute.maxbuffer=$(touch DIR/ran)5");
    let settings = home.load(ALONE).unwrap();
    assert_eq!(
        settings.warnings,
        [
            "java.env line 1: ignored, as quorate runs no commands",
            "java.env line 2: jute.maxbuffer is ignored: it depends on a command or an expansion that quorate does not run",
        ]
    );
    assert_eq!(settings.clients.max_request_bytes, 0xf_ffff);
    assert!(!home.directory.path().join("ran").exists());
}

/// Assignments that run nothing, built from every kind of quoting and expansion that is followed.
fn assignments() -> impl Strategy<Value = String> {
    let expansion = r"\$\{[ABC]\}|\$[ABC]\.|\$\{([ABC]:?[-+]|D:?=)([a-z]{0,2}|\$[ABC])\}";
    let part = format!(
        r#"[a-z=#/]{{1,3}}|\\[a"'$\\\n]|'[a-z$"\\#;]{{0,3}}'|"([a-z'#;(]|\\[a"$\\\n]|{expansion}){{0,3}}"|{expansion}"#
    );
    proptest::string::string_regex(&format!(r"((export )?[ABC]\+?=({part}){{0,4}}(\n|; | # it's\n)){{1,6}}")).unwrap()
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn assignments_mean_what_they_mean_to_bash(script in assignments()) {
        let script = format!("A=1 B=\n{script}\nJVMFLAGS=\"-Dzookeeper.metricsProvider.className=<$A|$B|$C|$D>\"\n");
        let bash = Command::new("bash").env_clear().arg("-c").arg(format!("{script}printf %s \"${{JVMFLAGS#*=}}\"")).output();
        let given = Home::new().file("java.env", &script).load(ALONE).unwrap().given;
        let ours = given.iter().find(|given| given.property_place.is_some()).unwrap();
        prop_assert_eq!(&ours.value, &String::from_utf8(bash.unwrap().stdout).unwrap(), "{}", script);
    }
}
