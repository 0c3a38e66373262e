//! No token, keytab, `krb5.conf` or rule may panic the acceptor, a refusal is one line, and damage that needs no key
//! never changes who logs in.

#![no_main]

use arbitrary::Arbitrary;
use quorate_kerberos::testing::{self, Login, SERVICE};
use quorate_kerberos::{Client, Keytab, Mapping, Now, PrincipalName, Refusal, Rules, Step, krb5_conf};

const NOW_MS: u64 = 1_800_000_000_000;

#[derive(Arbitrary, Debug)]
enum Input<'a> {
    Raw(&'a [u8]),
    /// As anyone on the network could change the tokens.
    Tokens {
        is_mutual: bool,
        enctype: u8,
        first: Edits,
        last: Edits,
    },
    /// As a KDC could change the ticket, and a client its authenticator. This reaches the decoders behind the ciphers.
    PlainTexts {
        is_mutual: bool,
        ticket: Edits,
        authenticator: Edits,
    },
    Keytab(Edits),
    Krb5Conf(&'a str),
    Rule {
        format: &'a str,
        filter: &'a str,
        from: &'a str,
        to: &'a str,
        principal: &'a str,
    },
}

/// Each replaces some bytes at an offset, since random bytes would seldom get past the first tag.
#[derive(Arbitrary, Debug)]
struct Edits(Vec<(u16, u8, Vec<u8>)>);

impl Edits {
    fn apply(&self, mut bytes: Vec<u8>) -> Vec<u8> {
        for (offset, length, replacement) in &self.0 {
            let start = usize::from(*offset) % (bytes.len() + 1);
            let length = if *length < 128 { replacement.len() } else { usize::from(length - 128) };
            bytes.splice(start..bytes.len().min(start + length), replacement.iter().copied());
        }
        bytes
    }
}

fn log_in(login: &Login, first: &[u8], last: impl FnOnce(&[u8]) -> Vec<u8>) -> Option<Client> {
    let exchange = || {
        let now = Now { wall_ms: NOW_MS.cast_signed(), monotonic_ms: 1_000_000 };
        let accepted = testing::acceptor(Mapping::default(), 0).accept(first, now, [7; 48])?;
        let Step::Challenge(mut exchange, challenge) = accepted else { panic!("one token is never enough") };
        if login.is_mutual {
            let Step::Challenge(offered, _) = exchange.step(b"")? else { panic!("an empty token proves nothing") };
            exchange = offered;
        }
        exchange.step(&last(&challenge))
    };
    match exchange().map_err(|refusal: Refusal| refusal.to_string()) {
        Ok(Step::Authenticated(client)) => return Some(client),
        Ok(Step::Challenge(..)) => {}
        Err(refusal) => assert!(!refusal.contains(char::is_control), "{refusal:?}"),
    }
    None
}

libfuzzer_sys::fuzz_target!(|input: Input<'_>| {
    let ann = Login::new("ann/host@R", NOW_MS);
    match input {
        Input::Raw(bytes) => {
            assert_eq!(log_in(&ann, bytes, |_| Vec::new()), None);
            drop(Keytab::parse(bytes, None));
            drop(Rules::parse(&String::from_utf8_lossy(bytes)));
        }
        Input::Tokens { is_mutual, enctype, first, last } => {
            let enctype = 17 + i32::from(enctype % 4);
            let login = Login { is_mutual, enctype, session_enctype: enctype, subkey_enctype: None, ..ann };
            match log_in(&login, &first.apply(login.first_token()), |it| last.apply(login.last_token(it))) {
                Some(client) => assert_eq!(client.principal, login.client),
                None => assert!(!first.0.is_empty() || !last.0.is_empty()),
            }
        }
        Input::PlainTexts { is_mutual, ticket, authenticator } => {
            let login = Login { is_mutual, ..ann.clone() };
            let first = login.seal(&ticket.apply(login.ticket()), &authenticator.apply(login.authenticator()));
            if let Some(client) = log_in(&ann, &first, |_| ann.last_token(&[])) {
                assert_eq!(PrincipalName::parse(&client.principal, None).unwrap().to_string(), client.principal);
            }
        }
        Input::Keytab(edits) => {
            let file = edits.apply(testing::keytab(&[(SERVICE, 18, 1), (SERVICE, 23, 1), ("a@R", 19, 300)]));
            match Keytab::parse(&file, PrincipalName::parse(SERVICE, None).as_ref()) {
                Ok(keytab) => assert!(!keytab.versions().is_empty()),
                Err(error) => assert!(!error.to_string().contains(char::is_control)),
            }
        }
        Input::Krb5Conf(text) => {
            for before in ["", "[libdefaults]\n", "[libdefaults]\nclockskew="] {
                drop(krb5_conf::parse(&format!("{before}{text}")));
            }
        }
        Input::Rule { format, filter, from, to, principal } => {
            let rule = format!("RULE:[2:{format}]({filter})s/{from}/{to}/g RULE:[1:$1]s/{from}/{to}/");
            let (Ok(rules), Some(name)) = (Rules::parse(&rule), PrincipalName::parse(principal, Some("R"))) else {
                return;
            };
            let id = Mapping { rules, default_realm: None, remove_host: true, remove_realm: true }.id(&name);
            assert!(id == name.to_string() || !id.is_empty() && !id.contains(['/', '@']));
        }
    }
});
