//! Tickets, names and clocks that a usual site never produces.

use der::asn1::AnyRef;
use der::{Decode, Encode, Reader, SliceReader, Tag, TagNumber, Tagged};
use quorate_kerberos::testing::{self, Login};
use quorate_kerberos::{Acceptor, Mapping, Now, Refusal, Rules, Step};

const NOW_MS: u64 = 1_800_000_000_000;
const HOUR_MS: u64 = 3_600_000;
const NOW: Now = Now { wall_ms: NOW_MS as i64, monotonic_ms: HOUR_MS };

const FLAGS: u32 = 0;
const TRANSITED: u32 = 4;

fn tagged(tag: Tag, contents: &[u8]) -> Vec<u8> {
    AnyRef::new(tag, contents).unwrap().to_der().unwrap()
}

fn field(number: u32, value: &[u8]) -> Vec<u8> {
    tagged(Tag::ContextSpecific { constructed: true, number: TagNumber(number) }, value)
}

/// A `TransitedEncoding`.
fn typed(kind: i32, contents: &[u8]) -> Vec<u8> {
    tagged(Tag::Sequence, &[field(0, &kind.to_der().unwrap()), field(1, &tagged(Tag::OctetString, contents))].concat())
}

/// Adds or replaces one field of a ticket in plain text.
fn with_field(ticket: &[u8], number: u32, value: &[u8]) -> Vec<u8> {
    let message = AnyRef::from_der(ticket).unwrap();
    let mut reader = SliceReader::new(AnyRef::from_der(message.value()).unwrap().value()).unwrap();
    let mut fields = vec![field(number, value)];
    while !reader.is_finished() {
        fields.push(reader.decode::<AnyRef<'_>>().unwrap().to_der().unwrap());
    }
    fields.sort_by_key(|field| field[0]);
    fields.dedup_by_key(|field| field[0]);
    tagged(message.tag(), &tagged(Tag::Sequence, &fields.concat()))
}

/// A whole one-way exchange. Returns the id.
fn log_in(acceptor: &Acceptor, login: &Login, ticket: &[u8], now: Now) -> Result<String, Refusal> {
    let token = login.seal(ticket, &login.authenticator());
    let Step::Challenge(exchange, offer) = acceptor.accept(&token, now, [0; 48])? else { panic!("an offer is next") };
    let Step::Authenticated(client) = exchange.step(&login.last_token(&offer))? else { panic!("the choice is last") };
    Ok(client.id)
}

fn first_login(login: &Login, ticket: &[u8]) -> Result<String, Refusal> {
    log_in(&testing::acceptor(Mapping::default(), 0), login, ticket, NOW)
}

/// RFC 4120, section 2.7. Without it, any realm that is trusted can vouch for the users of any other.
#[test]
fn a_path_through_other_realms_counts_only_if_the_kdc_has_checked_it() {
    let login = Login::new("admin@PARTNER", NOW_MS);
    let direct = with_field(&login.ticket(), TRANSITED, &typed(1, b""));
    let unchecked = with_field(&login.ticket(), TRANSITED, &typed(1, b"ROGUE"));
    // Flag 12 is TRANSITED-POLICY-CHECKED.
    let checked = with_field(&unchecked, FLAGS, &tagged(Tag::BitString, &[0, 0, 8, 0, 0]));

    assert_eq!(first_login(&login, &direct).unwrap(), "admin@PARTNER");
    assert_eq!(first_login(&login, &checked).unwrap(), "admin@PARTNER");
    assert_eq!(first_login(&login, &unchecked).ok(), None);
}

/// In Java, `\d`, `\w` and `(?i)` know only ASCII.
#[test]
fn a_rule_admits_no_name_that_it_would_not_in_java() {
    let id = |rules: &str, client: &str| {
        let mapping = Mapping { rules: Rules::parse(rules).unwrap(), remove_realm: true, ..Mapping::default() };
        let login = Login::new(client, NOW_MS);
        log_in(&testing::acceptor(mapping, 0), &login, &login.ticket(), NOW).ok()
    };
    let cases = [
        (r"RULE:[1:$1](hdfs\d)s/.*/hdfs/", "hdfs3@R", "hdfs\u{663}@R", "hdfs"),
        (r"RULE:[1:$1]s/(?i)^hbase$/hbase/", "HBase@R", "hba\u{17f}e@R", "hbase"),
    ];
    let outcomes = cases.map(|(rules, meant, other, name)| [meant, other].map(|it| id(rules, it) == Some(name.into())));
    assert_eq!(outcomes, [[true, false]; 2]);
    assert_eq!(id("RULE:[1:$1@$0](.*@R)s/@.*//", "josé@R").unwrap(), "josé");
}

/// A client on the member's machine shares its wrong clock, and its ticket lasts longer than the error.
#[test]
fn a_clock_that_was_ahead_shuts_nobody_out_once_it_is_corrected() {
    let acceptor = testing::acceptor(Mapping::default(), 0);
    let log_in_at = |client, elapsed_ms: u64, ahead_ms: u64| {
        let wall_ms = NOW_MS + elapsed_ms + ahead_ms;
        let login = Login { start_s: NOW_MS / 1_000, ..Login::new(client, wall_ms) };
        log_in(&acceptor, &login, &login.ticket(), Now { wall_ms: wall_ms as i64, monotonic_ms: elapsed_ms })
    };
    log_in_at("probe@R", 1_000, 8 * HOUR_MS).unwrap();
    log_in_at("probe@R", 400_000, 8 * HOUR_MS).unwrap();

    assert_eq!(log_in_at("ann@R", HOUR_MS, 0), Ok("ann@R".into()));
}
