//! Whatever a `java.env` or a JVM argument file holds, a member either reads it or refuses it with a one-line error. It
//! never silently misses the setting on the script's last line.

#![no_main]

use std::sync::LazyLock;
use std::{env, fs};

use quorate_settings::{Environment, Settings};
use tempfile::TempDir;

const LAST_LINE: &[u8] = b"\n\n_JAVA_OPTIONS=-Dzookeeper.audit.enable=true\n";

static HOME: LazyLock<TempDir> = LazyLock::new(|| {
    let home = TempDir::new().unwrap();
    env::set_current_dir(&home).unwrap();
    fs::write("zoo.cfg", "dataDir=data\nclientPort=2181\n").unwrap();
    home
});

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    // With no slash, every file that the input names is in our own directory. UTF-16 would garble the last line.
    if bytes.contains(&b'/') || matches!(bytes, [0xfe | 0xff, ..]) {
        return;
    }
    LazyLock::force(&HOME);
    fs::write("a", bytes).unwrap();
    for (script, flags) in [(bytes, ""), (b"", "@a"), (b"", "-XX:VMOptionsFile=a")] {
        fs::write("java.env", [script, LAST_LINE].concat()).unwrap();
        match Settings::load("zoo.cfg".as_ref(), &Environment::from_iter([("KAFKA_OPTS", flags)])) {
            Ok(settings) => assert!(settings.audit.is_some()),
            Err(error) => assert_eq!(error.to_string().lines().count(), 1),
        }
    }
});
