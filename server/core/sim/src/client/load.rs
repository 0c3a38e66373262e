//! The requests that a scenario makes a client send.

use std::collections::VecDeque;

use quorate_wire::Request;

use super::{MAX_PENDING, Purpose, Stage};
use crate::time::Instant;
use crate::world::World;

#[derive(Default)]
pub struct Load {
    /// The only node that it connects to.
    pub pinned_node: Option<usize>,
    /// Each is sent once, even if the connection is then lost.
    pub queue: VecDeque<Request<'static>>,
    /// It is sent whenever there is nothing else to do.
    pub repeated: Option<Request<'static>>,
    pub answered: usize,
    pub answered_at: Instant,
}

impl World {
    /// Returns whether the client has sent anything.
    pub(super) fn send_load(&mut self, index: usize) -> bool {
        let client = &mut self.clients[index];
        if !client.link.as_ref().is_some_and(|link| link.stage == Stage::Open && link.pending.is_empty()) {
            return false;
        }
        let requests: Vec<_> = match client.load.queue.len() {
            0 => client.load.repeated.iter().cloned().collect(),
            count => client.load.queue.drain(..count.min(MAX_PENDING)).collect(),
        };
        let has_any = !requests.is_empty();
        if has_any {
            self.send_requests(index, requests, Purpose::Load);
        }
        has_any
    }

    pub(super) fn handle_load_reply(&mut self, index: usize) {
        let load = &mut self.clients[index].load;
        (load.answered, load.answered_at) = (load.answered + 1, self.now);
        if !load.queue.is_empty() {
            self.send_load(index);
        }
    }

    /// Closes its connection, and leaves its session to expire.
    pub fn abandon_session(&mut self, index: usize) {
        self.disconnect(index);
        self.clients[index].forget_session();
    }
}
