//! A restart in place pauses a client for at most a third of its timeout. If nothing goes wrong, it disconnects nobody.

use super::{CheckResult, ensure};
use crate::time::Instant;
use crate::world::World;

impl World {
    pub fn check_keeper_deadline(&self, socket: usize, deadline: Instant) -> CheckResult {
        let index = self.sockets[socket].client;
        let Some(timeout) = self.clients[index].timeout_on(socket) else { return Ok(()) };
        ensure!(deadline <= self.now + timeout / 3, "restarts", "client {index} may be left waiting until {deadline}");
        Ok(())
    }

    /// `sockets` has each client's connection from before the restart.
    pub fn check_nobody_disconnected(&self, sockets: &[Option<usize>]) -> CheckResult {
        for (index, (client, &socket)) in self.clients.iter().zip(sockets).enumerate() {
            let is_kept = client.socket() == socket && client.believes_itself_connected(self.now);
            ensure!(is_kept, "restarts", "an undisturbed restart disconnected client {index}");
        }
        Ok(())
    }
}
