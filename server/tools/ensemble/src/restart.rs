//! `quorate ensemble restart`: restarts members in place, one at a time.

use anyhow::{Context, ensure};
use quorate_admin::{Client, Restart, State, Status};
use quorate_cli::{Members, await_status, say};

pub async fn restart(members: &Members) -> anyhow::Result<()> {
    let mut waiting: Vec<u64> = serving(members).await?.iter().map(|(_, status)| status.id).collect();
    loop {
        // Each restart may move the lead, and another member may have failed meanwhile.
        let candidates = serving(members).await?.into_iter().filter(|(_, status)| waiting.contains(&status.id));
        let Some((client, before)) = candidates.min_by_key(|(_, status)| status.state == State::Leading) else {
            return Ok(());
        };
        waiting.retain(|id| *id != before.id);
        let process = before.process.map(|process| process.id);
        let request = Restart { process: process.clone(), revision: None };
        client.restart(&request).await.with_context(|| format!("member {} was not restarted", before.id))?;
        let is_new = |now: &Status| now.process.as_ref().map(|process| &process.id) != process.as_ref();
        let after = await_status(&client, "it serves again", |now| now.serving && is_new(now)).await?;
        let kept = after.process.map_or(0, |process| process.resumed_connections);
        let noun = if kept == 1 { "connection" } else { "connections" };
        say!("member {} runs {}, and has kept {kept} {noun}", after.id, after.version)?;
    }
}

/// Every member, provided that each serves and can restart in place.
async fn serving(members: &Members) -> anyhow::Result<Vec<(Client, Status)>> {
    let reports: Vec<_> = members.statuses().await?.into_iter().collect::<Result<_, _>>()?;
    for (_, Status { id, serving, process, .. }) in &reports {
        ensure!(*serving, "member {id} does not serve, so no other is restarted; see `quorate ensemble status`");
        ensure!(process.is_some(), "member {id} runs a release that cannot restart in place; stop and start it");
    }
    Ok(reports)
}
