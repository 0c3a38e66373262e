//! Files as people save them.

use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use crate::{Home, THREE};

fn encodings(text: &str) -> Vec<Vec<u8>> {
    let utf16 = |unit: fn(u16) -> [u8; 2]| format!("\u{feff}{text}").encode_utf16().flat_map(unit).collect();
    let mut encodings =
        vec![utf16(u16::to_le_bytes), utf16(u16::to_be_bytes), [b"# caf\xe9 \xb0\xa1\n", text.as_bytes()].concat()];
    encodings.extend(
        [
            format!("\u{feff}{text}"),
            format!("\u{feff}# 注释, комментарий, 🙂\n\n  # C:\\users\\\n{text}"),
            format!(" \t{}", text.replace('\n', " \t\u{a0}\n\u{a0} ")),
            text.replace('\n', "\r\n"),
            text.replace('\n', "\r"),
            text.replace('=', ": "),
            text.replace('=', " = "),
            text.replace('=', "=\\\n   "),
            text.trim_end().to_owned(),
        ]
        .map(String::into_bytes),
    );
    encodings
}

#[test]
fn zoo_cfg_means_the_same_however_it_was_saved() {
    let home = Home::new().file("myid", "2");
    let text = home.expand(&format!("{THREE}dataLogDir=/données\n4lw.commands.whitelist=stat, ruok\n"));
    let clean = home.load_bytes(text.as_bytes()).unwrap();
    assert_eq!(clean.storage.log_dir.to_str(), Some("/données"));
    for saved in encodings(&text) {
        assert_eq!(home.load_bytes(&saved).as_ref(), Ok(&clean), "{:?}", String::from_utf8_lossy(&saved));
    }
}

#[test]
fn myid_means_the_same_however_it_was_saved() {
    let home = Home::new();
    for saved in encodings("3\n") {
        home.write("myid", &saved);
        assert_eq!(home.load(THREE).map(|settings| settings.id), Ok(3), "{:?}", String::from_utf8_lossy(&saved));
    }
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn any_text_yields_settings_or_one_line(
        key in prop::sample::select(vec!["", "server.4=", "server.", "tickTime=", "quorate.http.address=", "initLimit=9"]),
        value in "[a1-9:;|=#\\[\\]\\\\u é\n\u{2028}]{0,24}",
        jaas in "(Server|M|required|user_a|[{};=\"'\\\\/*$é1 \n]){0,30}",
    ) {
        let plain = Home::new().file("myid", "1").load(&format!("{THREE}{key}{value}"));
        let home = Home::new().file("myid", "1").file("jaas", &jaas);
        for outcome in [plain, home.flags("-Djava.security.auth.login.config=DIR/jaas", "").load(THREE)] {
            let lines = outcome.map_or_else(|error| vec![error], |settings| settings.warnings);
            prop_assert!(lines.iter().all(|line| !line.contains(['\n', '\u{2028}'])), "{lines:?}");
        }
    }
}
