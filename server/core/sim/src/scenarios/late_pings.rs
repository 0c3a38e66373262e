//! A client that pings only after two thirds of its timeout, and watches a node that others change.

use quorate_wire::{AddWatchMode, Request};

use super::{TIMEOUT, set};
use crate::checks::{CheckResult, ensure};
use crate::client::LIVENESS_PATH;
use crate::plan::HEARTBEAT_MS;
use crate::time::MS;
use crate::world::World;

/// A heartbeat, and the round that confirms its report. A ping would come up to 550 ms after the change.
const EVENT_DELAY: u64 = (HEARTBEAT_MS + 100) * MS;

impl World {
    /// It hears of each change at once, wherever in its silence that falls. Then it dies or loses its member, under a
    /// stream of changes, and its session must expire: after it has given up, which `locks` checks, and soon.
    pub(super) fn notify_a_client_that_pings_late(&mut self) -> CheckResult {
        let timeout = self.plan.session_timeout_ms as u64 * MS;
        self.clients[0].pings_late = true;
        self.abandon_session(0);
        let watch = Request::AddWatch { path: LIVENESS_PATH.into(), mode: AddWatchMode::Persistent };
        self.submit(1, [watch])?;
        let (socket, session) = (self.clients[0].socket(), self.clients[0].session());

        for _ in 0..4 {
            let pause = self.random.u64(..timeout * 2 / 3);
            self.run_for(pause)?;
            let (events, answered) = (self.clients[0].events, self.clients[1].load.answered);
            self.clients[1].load.queue.push_back(set(LIVENESS_PATH, 4));
            self.run_until(TIMEOUT, |world| world.clients[1].load.answered > answered)?;
            self.run_for(EVENT_DELAY)?;
            ensure!(self.clients[0].events > events, "service", "an event waits for its client's next ping");
        }
        ensure!(self.clients[0].socket() == socket, "service", "a client lost its connection by pinging late");

        let socket = socket.expect("it has been answered");
        let (node, pause) = (self.sockets[socket].server.node, self.random.u64(..timeout * 2 / 3));
        self.run_for(pause)?;
        self.clients[0].is_mute = true;
        let died_at = self.now;
        self.clients[1].load.repeated = Some(set(LIVENESS_PATH, 4));
        if self.leader() != Some(node) && self.random.bool() {
            // A frozen member closes nothing, so only the client's own timer protects its locks.
            let pause = self.random.u64(..timeout);
            self.run_for(pause)?;
            self.nodes[node].paused_until = self.now + 2 * timeout;
        }
        let lives = |world: &Self| world.checks.model.sessions().any(|it| it == session);
        let deadline = died_at + timeout * 5 / 3 + 600 * MS;
        self.run_until(deadline.0 - self.now.0, |world| !lives(world))?;
        ensure!(!lives(self), "service", "events keep the session of a dead client alive");
        self.clients[0].is_mute = false;
        Ok(())
    }
}
