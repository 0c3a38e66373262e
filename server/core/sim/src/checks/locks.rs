//! A client is disconnected before its session expires, so no lock has two holders that believe themselves connected.

use quorate_wire::SessionId;

use super::{CheckResult, ensure};
use crate::client::Client;
use crate::time::Instant;

pub fn granted(clients: &[Client], now: Instant) -> CheckResult {
    let holders = clients.iter().filter(|client| client.holds_lock() && client.believes_itself_connected(now));
    let sessions: Vec<SessionId> = holders.map(Client::session).collect();
    ensure!(sessions.len() <= 1, "locks", "sessions {sessions:?} hold the lock together");
    Ok(())
}

/// Checked for every session, since any might hold a lock. It would also catch expiry by the wall clock, which jumps.
pub fn expired(clients: &[Client], session: SessionId, now: Instant) -> CheckResult {
    let is_unaware = |client: &Client| client.session() == session && client.believes_itself_connected(now);
    ensure!(!clients.iter().any(is_unaware), "locks", "session {session} expired while its client was being answered");
    Ok(())
}
