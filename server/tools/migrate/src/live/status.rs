//! `quorate migrate status`.

use anyhow::bail;
use quorate_admin::{ApacheServer, ApacheState, Bridge, BridgePhase};
use quorate_cli::{Members, list, say, table};
use serde_json::json;

use super::bridge_of;

pub async fn show(members: &Members, json: bool) -> anyhow::Result<()> {
    let (_, status) = members.leader().await?;
    let guessable_sessions = status.guessable_sessions;
    let bridge = bridge_of(status)?;
    if json {
        let mut value = json!(bridge);
        value["guessableSessions"] = guessable_sessions.into();
        say!("{value:#}")?;
    } else {
        print(&bridge, guessable_sessions)?;
    }
    let leader = bridge.servers.iter().find(|server| server.state == ApacheState::Leader && is_past(&bridge, server));
    match (leader, bridge.problem) {
        (Some(leader), _) => {
            bail!("Apache has a quorum again, under {}; stop it, or its clients get a second history", leader.address)
        }
        (None, Some(problem)) => bail!(problem),
        (None, None) => Ok(()),
    }
}

/// A fenced leader goes on calling itself one for a tick, but has no follower left.
fn is_past(bridge: &Bridge, leader: &ApacheServer) -> bool {
    let voters = || bridge.servers.iter().filter(|server| server.voter);
    let serving = voters().filter(|it| it.state == ApacheState::Follower || it.address == leader.address).count();
    bridge.phase == BridgePhase::Leading && serving > voters().count() / 2
}

fn print(bridge: &Bridge, guessable_sessions: u64) -> anyhow::Result<()> {
    let zxid = bridge.apache_zxid;
    match (bridge.phase, bridge.lag_ms) {
        (BridgePhase::Following, Some(lag)) => say!("Following Apache at {zxid}, at most {lag} ms behind."),
        (BridgePhase::Leading, _) => say!("Leading. Apache's last transaction was {zxid}."),
        (BridgePhase::Loading, _) => say!("Loading Apache's tree. No client is served."),
        (BridgePhase::Aborted, _) => say!("Aborted at {zxid}. No client is served."),
        _ => say!("Detached from Apache at {zxid}. No client is served."),
    }?;
    if let Some(cut_over) = &bridge.cut_over {
        say!("Cut-over: {}.", cut_over.message)?;
    }
    if bridge.digest_mismatches > 0 {
        say!("Times that the tree differed from Apache's, and was loaded again: {}.", bridge.digest_mismatches)?;
    }
    say!("Sessions with Apache's guessable passwords: {guessable_sessions}.")?;
    let row = |server: &ApacheServer| {
        let from = if server.client_addresses.is_empty() { "-".into() } else { list(&server.client_addresses) };
        [
            server.address.clone(),
            name_of(server.state).into(),
            server.clients.map_or("-".into(), |it| it.to_string()),
            from,
        ]
    };
    Ok(table(["APACHE", "STATE", "CLIENTS", "FROM"], bridge.servers.iter().map(row))?)
}

fn name_of(state: ApacheState) -> &'static str {
    match state {
        ApacheState::Leader => "leader",
        ApacheState::Follower => "follower",
        ApacheState::Observer => "observer",
        ApacheState::Standalone => "standalone",
        ApacheState::NotServing => "not serving",
        ApacheState::Stopped => "stopped",
        ApacheState::Unreachable => "unreachable",
    }
}
