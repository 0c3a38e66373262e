//! The sockets between our leader and Apache: links to its quorum port, and probes of its client ports.

use quorate_bridge::{self as bridge, Effect, LinkId};
use tracing::info;

use super::BridgeEvent;
use crate::checks::CheckResult;
use crate::node::ProcessId;
use crate::plan::one_in;
use crate::process::Input;
use crate::time::{Instant, MS};
use crate::world::{Event, World};

pub struct Link {
    pid: ProcessId,
    id: LinkId,
    server: usize,
    /// When the last bytes arrive at Apache, and at the bridge.
    due: [Instant; 2],
    /// Bytes under way are lost.
    is_broken: bool,
    unread: Vec<u8>,
    has_ended: bool,
    is_receiving: bool,
    /// By the bridge.
    is_closed: bool,
}

/// `None` closes the connection.
pub enum LinkEvent {
    Open,
    ToApache(Option<Vec<u8>>),
    ToBridge(Option<Vec<u8>>),
    Readable,
}

impl World {
    pub fn handle_apache_effect(&mut self, pid: ProcessId, effect: Effect) {
        let links = &mut self.takeover().links;
        let find = |id| links.iter().rposition(|link| (link.pid, link.id) == (pid, id)).expect("it was dialled");
        match effect {
            Effect::Dial { link: id, server } => {
                let (due, unread, is_broken, has_ended, is_receiving, is_closed) = Default::default();
                links.push(Link { pid, id, server, due, is_broken, unread, has_ended, is_receiving, is_closed });
                let link = links.len() - 1;
                info!("{} link {link} dials z{server}", self.now);
                self.send_on_link(link, LinkEvent::Open);
            }
            Effect::Send { link, bytes } => {
                let link = find(link);
                self.send_on_link(link, LinkEvent::ToApache(Some(bytes.to_vec())));
            }
            Effect::Receive(link) => {
                let link = find(link);
                assert!(!std::mem::replace(&mut links[link].is_receiving, true), "two reads are under way");
                if !links[link].unread.is_empty() || links[link].has_ended {
                    self.schedule_bridge(100, BridgeEvent::Link(link, LinkEvent::Readable));
                }
            }
            Effect::Close(link) => {
                let link = find(link);
                self.close_link(link);
            }
            Effect::Probe { id, server, timeout_ms, .. } => {
                let probe = BridgeEvent::Probe { pid, id, server, timeout: timeout_ms * MS };
                self.schedule_bridge(self.plan.network_latency, probe);
            }
        }
    }

    pub fn close_links_of(&mut self, pid: ProcessId) {
        let links = self.takeover.iter().flat_map(|takeover| &takeover.links).enumerate();
        let own: Vec<_> = links.filter(|(_, link)| link.pid == pid).map(|(index, _)| index).collect();
        own.into_iter().for_each(|link| self.close_link(link));
    }

    fn close_link(&mut self, link: usize) {
        if !std::mem::replace(&mut self.takeover().links[link].is_closed, true) {
            self.send_on_link(link, LinkEvent::ToApache(None));
        }
    }

    pub(super) fn send_on_link(&mut self, link: usize, event: LinkEvent) {
        let arrival = self.now + self.random.u64(1..=self.plan.network_latency);
        let due = &mut self.takeover().links[link].due[usize::from(matches!(event, LinkEvent::ToBridge(_)))];
        *due = arrival.max(*due);
        let due = *due;
        self.queue.schedule(due, Event::Bridge(BridgeEvent::Link(link, event)));
    }

    /// Holds back whatever is sent from now on, in one direction of every link.
    pub(super) fn stall_links(&mut self, direction: usize, until: Instant) {
        self.takeover().links.iter_mut().for_each(|link| link.due[direction] = until.max(link.due[direction]));
    }

    /// Each end learns of it in its own time.
    pub(super) fn break_links(&mut self) {
        for index in 0..self.takeover().links.len() {
            let link = &mut self.takeover().links[index];
            if !link.is_closed && !std::mem::replace(&mut link.is_broken, true) {
                self.schedule_bridge(100 * MS, BridgeEvent::Link(index, LinkEvent::ToApache(None)));
                self.schedule_bridge(100 * MS, BridgeEvent::Link(index, LinkEvent::ToBridge(None)));
            }
        }
    }

    pub(super) fn handle_link_event(&mut self, index: usize, event: LinkEvent) -> CheckResult {
        let most = if one_in(&mut self.random, 4) { self.random.usize(1..200) } else { usize::MAX };
        let link = &mut self.takeover().links[index];
        let server = link.server;
        match event {
            LinkEvent::ToApache(Some(_)) | LinkEvent::ToBridge(Some(_)) if link.is_broken => return Ok(()),
            LinkEvent::Open => {
                self.maybe_disturb_attachment(server);
                self.apache().accept_learner(server, index);
                return Ok(());
            }
            LinkEvent::ToApache(bytes) => {
                self.apache().handle_learner(server, index, bytes);
                return Ok(());
            }
            LinkEvent::ToBridge(Some(bytes)) => link.unread.extend(bytes),
            LinkEvent::ToBridge(None) => link.has_ended = true,
            LinkEvent::Readable => {}
        }
        if link.is_closed || !link.is_receiving || link.unread.is_empty() && !link.has_ended {
            return Ok(());
        }
        link.is_receiving = false;
        let (pid, bytes) = (link.pid, Vec::from_iter(link.unread.drain(..most.min(link.unread.len()))));
        let input = if bytes.is_empty() {
            bridge::Input::Closed { link: link.id, cause: "it was reset".into() }
        } else {
            bridge::Input::Received { link: link.id, bytes: bytes.into() }
        };
        self.tell_bridge(pid, input)
    }

    pub(super) fn answer_probe(&mut self, pid: ProcessId, id: u64, server: usize, timeout: u64) {
        let (now, latency) = (self.now, self.random.u64(1..=self.plan.network_latency));
        let takeover = self.takeover();
        let (delay, probe) = match takeover.apache.probe(server) {
            _ if now < takeover.probes_lost_until[server] => (timeout, bridge::Probe::Unreachable),
            bridge::Probe::Refused if takeover.plan.stops_are_silent => (timeout, bridge::Probe::Unreachable),
            probe => (latency, probe),
        };
        self.queue.schedule(now + delay, Event::Bridge(BridgeEvent::Probed { pid, id, probe }));
    }

    pub(super) fn tell_bridge(&mut self, pid: ProcessId, input: bridge::Input) -> CheckResult {
        self.deliver_input(pid, Input::Apache(input))
    }
}
