//! Members restart in place, with nothing else wrong.

use quorate_wire::{AddWatchMode, Read, Request};

use super::{TIMEOUT, set};
use crate::checks::{CheckResult, ensure};
use crate::client::{Client, LIVENESS_PATH};
use crate::time::MS;
use crate::world::World;

impl World {
    /// Every client watches the node, and all but the last pipeline writes and reads of it.
    fn watch_and_write(&mut self) -> CheckResult {
        let watch = Request::AddWatch { path: LIVENESS_PATH.into(), mode: AddWatchMode::Persistent };
        self.submit(self.clients.len(), [watch])?;
        self.keep_writing();
        self.clients.last_mut().expect("it has clients").load.repeated = None;
        Ok(())
    }

    /// Each member restarts, and some twice in a row.
    pub(super) fn restart_every_member(&mut self) -> CheckResult {
        self.watch_and_write()?;
        let sockets: Vec<_> = self.clients.iter().map(Client::socket).collect();
        let read = Request::Read(Read::GetData { path: LIVENESS_PATH.into(), watch: true });
        let mut nodes: Vec<_> = (0..self.nodes.len()).chain([self.random.usize(..self.nodes.len())]).collect();
        self.random.shuffle(&mut nodes);
        for node in nodes {
            let writers = self.clients.len() - 1;
            let count = self.enqueue(writers, (0..12).flat_map(|_| [set(LIVENESS_PATH, 4), read.clone()]));
            let pause = self.random.u64(..2 * self.plan.think_time);
            self.run_for(pause)?;

            let predecessor = self.nodes[node].pid();
            self.restart_in_place(node)?;
            self.run_until(TIMEOUT, |world| {
                let node = &world.nodes[node];
                node.pid() != predecessor && node.status().is_some_and(|status| status.ready)
            })?;
            self.check_nobody_disconnected(&sockets)?;
            self.await_answers(writers, count)?;
        }
        // Long enough for a connection that was left without a lease to be closed.
        self.run_for(self.plan.session_timeout_ms as u64 * MS / 2)?;
        self.check_nobody_disconnected(&sockets)
    }

    /// The clients move to other members, and no session expires.
    pub(super) fn restart_with_a_late_successor(&mut self) -> CheckResult {
        self.watch_and_write()?;
        let sessions: Vec<_> = self.clients.iter().map(Client::session).collect();
        self.clients.iter_mut().for_each(|client| client.load.pinned_node = None);
        let (node, absence) = (self.random.usize(..self.nodes.len()), self.plan.session_timeout_ms as u64 * MS * 3 / 2);

        self.keep_down(node, absence);
        self.restart_in_place(node)?;
        self.run_for(absence)?;

        for (index, (client, session)) in self.clients.iter().zip(sessions).enumerate() {
            let is_kept = client.session() == session && client.believes_itself_connected(self.now);
            ensure!(is_kept, "restarts", "client {index} did not move its session away from a late successor");
        }
        Ok(())
    }
}
