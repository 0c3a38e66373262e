//! A client hears of trouble before its session expires, so no lock has two holders that believe themselves connected.

use quorate_wire::SessionId;

use super::{Verdict, ensure};
use crate::agenda::Instant;
use crate::client::Client;

pub fn granted(clients: &[Client], now: Instant) -> Verdict {
    let holders = clients.iter().filter(|client| client.holds_lock() && client.believes_itself_connected(now));
    let sessions: Vec<SessionId> = holders.map(Client::session).collect();
    ensure!(sessions.len() <= 1, "locks", "sessions {sessions:?} hold the lock together");
    Ok(())
}

/// Any session might hold a lock. This is also what an expiry by the wall clock would break, since that jumps.
pub fn expired(clients: &[Client], session: SessionId, now: Instant) -> Verdict {
    let is_deceived = |client: &Client| client.session() == session && client.believes_itself_connected(now);
    ensure!(!clients.iter().any(is_deceived), "locks", "session {session} expired while its client was being answered");
    Ok(())
}
