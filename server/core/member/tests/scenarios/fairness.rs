//! A flood that nobody has set a limit for is paced, but only for a tenant's sake.

use crate::client::*;
use crate::ensemble::Ensemble;
use crate::tenants::{declare, log_in};

const RATE: u64 = 200;
const FLOOD: usize = 2_000;

/// How much of a flood is answered in a second in which a neighbour sends one request at a time, if there is one.
fn answered(flooder: Option<&str>, neighbour: Option<Option<&str>>) -> usize {
    let mut ensemble = Ensemble::with(1, |settings| settings.bulk_requests_per_second = Some(RATE));
    ["a", "b"].into_iter().for_each(|name| ensemble.command(1, declare(name)).unwrap());
    let flooder = log_in(&mut ensemble, flooder);
    let neighbour = neighbour.map(|credential| log_in(&mut ensemble, credential));
    ensemble.pass(200);

    for step in 0..100 {
        if let Some(neighbour) = neighbour {
            for _ in 0..2 {
                ensemble.send(neighbour, [get("/")]);
                assert_eq!(ensemble.heard(neighbour).len(), 1, "the neighbour never waits");
            }
        }
        if step == 0 {
            ensemble.send(flooder, vec![get("/"); FLOOD]);
        }
        ensemble.pass(10);
    }
    let answered = ensemble.heard(flooder).len();
    assert_eq!(answered + ensemble.answers(flooder).len(), FLOOD, "nothing is refused");
    answered
}

#[test]
fn a_flood_beside_a_tenant_gets_its_burst_and_its_rate() {
    for flooder in [Some("b:right"), None] {
        assert!((350..=410).contains(&answered(flooder, Some(Some("a:right")))), "{flooder:?}");
    }
}

#[test]
fn a_flood_is_not_paced_for_nobody_for_itself_or_for_a_client_that_is_no_tenant() {
    for neighbour in [None, Some(Some("b:right")), Some(None)] {
        assert_eq!(answered(Some("b:right"), neighbour), FLOOD, "{neighbour:?}");
    }
}
