//! Whole exchanges, and keytabs. Real clients and a real KDC are in `e2e/kerberos`.

use quorate_kerberos::testing::{self, Login, SERVICE, keytab};
use quorate_kerberos::{Acceptor, Client, Keytab, KeytabError, Mapping, Now, PrincipalName, Refusal, Step};

const NOW_MS: u64 = 1_800_000_000_000;
const NOW_S: u64 = NOW_MS / 1_000;
const UPTIME_MS: u64 = 3_600_000;
const NOW: Now = Now { wall_ms: NOW_MS as i64, monotonic_ms: UPTIME_MS };

fn acceptor() -> Acceptor {
    testing::acceptor(Mapping::default(), 0)
}

fn ann() -> Login {
    Login::new("ann@R", NOW_MS)
}

/// Returns the client, and the last token that it sent. A `recorded` one is sent in place of its own.
fn exchange(acceptor: &Acceptor, login: &Login, recorded: Option<&[u8]>) -> Result<(Client, Vec<u8>), Refusal> {
    let random = [u8::from(recorded.is_some()); 48];
    let Step::Challenge(mut exchange, challenge) = acceptor.accept(&login.first_token(), NOW, random)? else {
        panic!("one token is never enough");
    };
    if login.is_mutual {
        let Step::Challenge(offered, _) = exchange.step(b"")? else { panic!("the offer comes next") };
        exchange = offered;
    }
    let last = recorded.map_or_else(|| login.last_token(&challenge), <[u8]>::to_vec);
    let Step::Authenticated(client) = exchange.step(&last)? else { panic!("the choice ends the exchange") };
    Ok((client, last))
}

fn log_in(acceptor: &Acceptor, login: &Login) -> Result<String, String> {
    exchange(acceptor, login, None).map(|(client, _)| client.id).map_err(|refusal| refusal.to_string())
}

#[test]
fn every_cipher_works_one_way_and_mutually_and_the_name_that_the_client_asks_for_is_ignored() {
    for enctype in 17..=20 {
        for (is_mutual, subkey_enctype) in [(false, None), (false, Some(20)), (true, None), (true, Some(17))] {
            let login = Login { enctype, session_enctype: 37 - enctype, subkey_enctype, is_mutual, ..ann() };
            assert_eq!(log_in(&acceptor(), &login).unwrap(), "ann@R", "{login:?}");
        }
    }
}

#[test]
fn what_active_directory_sends_is_accepted() {
    for login in [
        Login { authorization_bytes: 64_000, ..ann() },
        Login { service: "ZooKeeper/HOST@R".into(), ..ann() },
        Login { stated_key_version: Some(0x8001_0002), ..ann() },
    ] {
        assert_eq!(log_in(&acceptor(), &login).unwrap(), "ann@R");
    }
}

#[test]
fn times_may_be_off_by_the_skew_and_no_more() {
    let outcomes = |off_s: u64| {
        [
            Login { time_ms: NOW_MS + off_s * 1_000, ..ann() },
            Login { time_ms: NOW_MS - off_s * 1_000, ..ann() },
            Login { start_s: NOW_S + off_s, ..ann() },
            Login { end_s: NOW_S - off_s, ..ann() },
        ]
        .map(|login| log_in(&acceptor(), &login).unwrap_or_else(|refusal| refusal))
    };
    assert_eq!(outcomes(300), ["ann@R"; 4]);
    assert_eq!(
        outcomes(301),
        [
            r#"clock skew: the clock of "ann@R" is 301 s ahead of this member's, and clockskew allows 300 s"#,
            r#"clock skew: the clock of "ann@R" is 301 s behind this member's, and clockskew allows 300 s"#,
            r#"ticket not yet valid: that of "ann@R" starts later, or is postdated and has not been validated"#,
            r#"expired ticket: that of "ann@R" ended 301 s ago"#,
        ]
    );
}

#[test]
fn each_refusal_names_its_cause_on_one_line() {
    for (login, beginning) in [
        (Login { service: "http/host@R".into(), ..ann() }, r#"unknown service: the ticket is for "http/host@R""#),
        (Login { service: "a\nERROR@R".into(), ..ann() }, r#"unknown service: the ticket is for "a\nERROR@R""#),
        (Login { enctype: 23, ..ann() }, "weak or unsupported cipher: the ticket uses arcfour-hmac"),
        (Login { session_enctype: 16, ..ann() }, "weak or unsupported cipher: the session key uses des3"),
        (Login { subkey_enctype: Some(3), ..ann() }, "weak or unsupported cipher: the subkey uses single DES"),
        (Login { key_version: 2, ..ann() }, "wrong key version"),
        (Login { key_version: 2, stated_key_version: Some(1), ..ann() }, "wrong key: "),
        (Login { client_in_authenticator: Some("bob@R".into()), ..ann() }, "wrong authenticator"),
        (Login { is_invalid: true, ..ann() }, "ticket not yet valid"),
        (Login { choice: vec![4, 0, 0, 0], ..ann() }, "unsupported security layer"),
        (Login { authorization_bytes: 70_000, ..ann() }, "malformed token"),
        (Login::new("ann@AD@R", NOW_MS), "unusable name"),
        (Login::new("WELLKNOWN/ANONYMOUS@R", NOW_MS), "unusable name"),
    ] {
        let refusal = log_in(&acceptor(), &login).unwrap_err();
        assert!(refusal.starts_with(beginning) && !refusal.contains('\n'), "{refusal}");
    }
}

#[test]
fn a_replay_is_refused_even_under_another_spelling_of_the_service() {
    for login in [ann(), Login { is_mutual: true, ..ann() }] {
        let acceptor = acceptor();
        log_in(&acceptor, &login).unwrap();
        let respelt = Login { service: SERVICE.to_uppercase(), ..login };
        assert_eq!(exchange(&acceptor, &respelt, None), Err(Refusal::Replayed("ann@R".into())));
    }
}

#[test]
fn a_mutual_exchange_cannot_be_replayed_to_another_member() {
    let login = Login { is_mutual: true, ..ann() };
    let (_, recorded) = exchange(&acceptor(), &login, None).unwrap();
    assert_eq!(exchange(&acceptor(), &login, Some(&recorded)), Err(Refusal::WrongSignature("ann@R".into())));
}

#[test]
fn after_a_restart_an_earlier_authenticator_counts_only_in_a_mutual_exchange() {
    let restarted = testing::acceptor(Mapping::default(), UPTIME_MS - 1_000);
    let earlier = Login::new("ann@R", NOW_MS - 1_001);
    assert!(exchange(&restarted, &earlier, None).is_err_and(|refusal| refusal.is_transient()));
    assert!(log_in(&restarted, &Login { is_mutual: true, ..earlier }).is_ok());
    assert!(log_in(&restarted, &Login::new("ann@R", NOW_MS - 1_000)).is_ok());
}

#[test]
fn a_new_keytab_brings_its_versions_and_takes_the_others_away() {
    let acceptor = acceptor();
    let versions: Vec<_> = (2..=300).map(|version| (SERVICE, 18, version)).collect();
    acceptor.set_keytab(Keytab::parse(&keytab(&versions), None).unwrap());
    let accepts =
        |key_version| log_in(&acceptor, &Login { key_version, time_ms: NOW_MS + u64::from(key_version), ..ann() });
    assert_eq!([1, 2, 300].map(|version| accepts(version).is_ok()), [false, true, true]);
    assert!(log_in(&acceptor, &Login { enctype: 17, ..ann() }).unwrap_err().starts_with("missing key"));
}

#[test]
fn no_part_of_a_first_token_is_accepted() {
    let (acceptor, token) = (acceptor(), ann().first_token());
    assert!((0..token.len()).all(|length| acceptor.accept(&token[..length], NOW, [0; 48]).is_err()));
}

#[test]
fn a_keytab_keeps_the_aes_keys_of_its_principal_and_skips_holes() {
    let mut file = keytab(&[(SERVICE, 23, 1), (SERVICE, 18, 2), ("http/host@R", 18, 3)]);
    file.splice(2..2, [255, 255, 255, 253, 9, 9, 9]);
    file.extend([0; 9]);
    let versions =
        |name| Vec::from_iter(Keytab::parse(&file, PrincipalName::parse(name, None).as_ref()).unwrap().versions());
    assert_eq!(versions(SERVICE), [(SERVICE.into(), 2)]);
    assert_eq!(versions("*").len(), 2);
}

#[test]
fn a_keytab_that_cannot_serve_is_refused_with_the_reason() {
    let error = |file: &[u8]| Keytab::parse(file, PrincipalName::parse(SERVICE, None).as_ref()).err().unwrap();
    let whole = keytab(&[(SERVICE, 18, 1)]);
    assert!((3..whole.len()).all(|length| error(&whole[..length]) == KeytabError::Damaged(2)));
    assert_eq!([error(b""), error(b"BQIAAAA=")], [KeytabError::NotKeytab, KeytabError::NotKeytab]);
    assert_eq!(error(&keytab(&[])), KeytabError::Empty);
    assert!(error(&keytab(&[(SERVICE, 23, 1)])).to_string().contains(r#"no AES key, only {"arcfour-hmac"}"#));
    assert!(error(&keytab(&[("a/b@R", 18, 1)])).to_string().ends_with(r#"only for {"a/b@R"}"#));
}
