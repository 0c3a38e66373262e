//! Has each member examine itself, through the admin API. That needs no session, and so no password and no quorum.

use std::time::Duration;

use futures_util::future::join_all;
use quorate_admin::{Client, Error, State, Status};
use quorate_diagnosis::{Budget, Facts, Unexamined};

/// Added to the window: for the walk, and for a caller that came first.
const PATIENCE: Duration = Duration::from_secs(45);

/// `members` are those that have just given their status.
pub async fn from_inside(members: &[(Client, Status)], window: Duration, budget: Budget) -> Facts {
    // The walk goes to a follower if there is one, since a busy leader slows everyone.
    let serving = members.iter().map(|(_, status)| status).filter(|status| status.serving);
    let walker = serving.min_by_key(|status| status.state == State::Leading).map(|status| status.id);
    let answers = join_all(members.iter().map(|(client, status)| async move {
        let nodes = if walker == Some(status.id) { budget.nodes } else { 0 };
        let client = client.clone().with_timeout(window + PATIENCE);
        (status.id, client.facts::<Facts>(window, nodes, budget.requests_per_second).await)
    }));

    let mut all = Facts::default();
    for (id, answer) in answers.await {
        let why = match answer {
            Ok(facts) => {
                all.members.extend(facts.members);
                all.nodes.extend(facts.nodes);
                all.unexamined.extend(facts.unexamined);
                all.configuration = all.configuration.or(facts.configuration);
                continue;
            }
            Err(Error::Refused { refusal, .. }) => refusal.message,
            Err(Error::NoAnswer { cause, .. }) => format!("no answer: {cause}"),
        };
        all.unexamined.push(Unexamined::new(format!("member {id}"), why));
    }
    if all.nodes.is_empty() {
        all.unexamined.push(Unexamined::new("the tree", "no member that serves could walk it"));
    }
    all
}
