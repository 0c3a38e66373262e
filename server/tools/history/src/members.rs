//! Asks the members.

use std::time::Duration;

use anyhow::{anyhow, bail};
use quorate_admin::{Client, Code, Error, History, HistoryQuery};
use quorate_shell::Exit;

/// A member reads its whole log, and may first wait for another search.
const TIMEOUT: Duration = Duration::from_secs(300);
const TOO_OLD: &str = "a member runs a release whose history has no range of time and no values; upgrade it";

/// One member's answer. `explain` words the failures that depend on how the member is reached.
pub async fn ask(
    client: &Client,
    query: &HistoryQuery,
    explain: impl FnOnce(Error) -> anyhow::Error,
) -> anyhow::Result<History> {
    let has_range = query.since_ms.is_some() || query.until_ms.is_some();
    match client.clone().with_timeout(TIMEOUT).history(query).await {
        Ok(history) if history.covered.is_empty() && has_range => bail!(TOO_OLD),
        Ok(history) => Ok(History { complete: history.complete || !has_range, ..history }),
        Err(Error::Refused { refusal, .. }) if refusal.code == Code::NotFound => bail!(TOO_OLD),
        Err(Error::Refused { refusal, .. }) if refusal.code == Code::Unavailable => {
            Err(Exit::Unreachable.because(refusal.message))
        }
        Err(error) => Err(explain(error)),
    }
}

/// The answer that reaches furthest back. Members purge at different times, and one that was replaced has no old log.
///
/// Give the most advanced member's first: it has the latest changes, so it wins a tie. They are awaited in turn, and
/// only while another could add something.
pub async fn longest(
    query: &HistoryQuery,
    answers: impl IntoIterator<Item = impl Future<Output = anyhow::Result<History>>>,
) -> anyhow::Result<History> {
    let (mut best, mut failures) = (None::<History>, Vec::new());
    for answer in answers {
        match answer.await {
            Ok(history) if is_enough(query, &history) => return Ok(history),
            Ok(history) if best.as_ref().is_none_or(|best| history.after < best.after) => best = Some(history),
            Ok(_) => {}
            Err(error) => failures.push(error),
        }
    }
    best.ok_or_else(|| combine(&failures))
}

fn is_enough(query: &HistoryQuery, history: &History) -> bool {
    let has_start = history.omitted > 0 || query.since_ms.is_some();
    // A longer log may hold an earlier value.
    history.after.0 == 0 || history.complete && has_start && !query.values
}

/// A member that is out of reach says less about the cause than one that answered.
fn combine(failures: &[anyhow::Error]) -> anyhow::Error {
    let mut causes: Vec<_> = failures.iter().map(|error| format!("{error:#}")).collect();
    causes.dedup();
    let message = if causes.is_empty() { "there is no member to ask".to_owned() } else { causes.join("; ") };
    match failures.iter().map(Exit::of).find(|exit| *exit != Some(Exit::Unreachable)) {
        Some(Some(exit)) => exit.because(message),
        Some(None) => anyhow!(message),
        None => Exit::Unreachable.because(message),
    }
}
