//! The links between members. As over TCP, a stream keeps its order and outlasts a partition; ballots are lost in one.

use std::collections::VecDeque;

use quorate_zab::{Ballot, Message};

use crate::checks::CheckResult;
use crate::node::ProcessId;
use crate::plan::one_in;
use crate::process::Input;
use crate::time::Instant;
use crate::world::{Event, World};

pub struct Network {
    /// By sender, then receiver.
    pub links: Vec<Vec<Link>>,
    streams: Vec<Stream>,
}

#[derive(Clone, Default)]
pub struct Link {
    pub cut_until: Instant,
    /// Streams alone are held until then, while ballots pass.
    pub clogged_until: Instant,
    /// Ballots alone are held until then.
    pub ballots_due: Instant,
}

/// A connection between two members, which side 0 opened.
struct Stream {
    nodes: [usize; 2],
    pids: [Option<ProcessId>; 2],
    /// What each side has sent, with when it arrives.
    sent: [VecDeque<(Instant, Packet)>; 2],
    closed: [bool; 2],
}

enum Packet {
    Open,
    Message(Message),
    Close,
}

impl Network {
    pub fn new(nodes: usize) -> Self {
        Self { links: vec![vec![Link::default(); nodes]; nodes], streams: Vec::new() }
    }
}

impl World {
    fn arrival(&mut self) -> Instant {
        let longest =
            self.plan.network_latency * if !self.faults_stopped && one_in(&mut self.random, 64) { 10 } else { 1 };
        self.now + self.random.u64(1..=longest)
    }

    pub fn send_ballot(&mut self, from: usize, to: usize, ballot: Option<Ballot>) {
        let (Some(pid), arrival) = (self.nodes[to].pid(), self.arrival()) else { return };
        let link = &mut self.network.links[from][to];
        if self.now >= link.cut_until {
            link.ballots_due = link.ballots_due.max(arrival);
            self.queue.schedule(link.ballots_due, Event::Ballot { from, to: pid, ballot });
        }
    }

    pub fn deliver_ballot(&mut self, from: usize, to: ProcessId, ballot: Option<Ballot>) -> CheckResult {
        self.deliver_input(to, ballot.map_or(Input::PeerLost(from), |ballot| Input::Ballot(from, ballot)))
    }

    pub fn dial(&mut self, from: ProcessId, to: usize) -> usize {
        let stream = self.network.streams.len();
        let (nodes, pids) = ([from.node, to], [Some(from), None]);
        self.network.streams.push(Stream { nodes, pids, sent: Default::default(), closed: [false; 2] });
        self.send_packet(stream, 0, Packet::Open);
        stream
    }

    pub fn send_message(&mut self, stream: usize, side: usize, message: Message) {
        self.send_packet(stream, side, Packet::Message(message));
    }

    /// What is still on its way may or may not arrive first.
    pub fn close_stream(&mut self, stream: usize, side: usize) {
        let Stream { sent, closed, .. } = &mut self.network.streams[stream];
        if !closed[side] {
            sent[side].truncate(self.random.usize(..=2 * sent[side].len()));
            self.send_packet(stream, side, Packet::Close);
            self.network.streams[stream].closed[side] = true;
        }
    }

    fn send_packet(&mut self, stream: usize, side: usize, packet: Packet) {
        let arrival = self.arrival();
        let Stream { sent, closed, .. } = &mut self.network.streams[stream];
        if !closed[side] {
            let arrival = sent[side].back().map_or(arrival, |(last, _)| arrival.max(*last));
            sent[side].push_back((arrival, packet));
            self.queue.schedule(arrival, Event::Stream { stream, side });
        }
    }

    pub fn deliver_stream(&mut self, index: usize, from: usize) -> CheckResult {
        let (now, side) = (self.now, 1 - from);
        let stream = &mut self.network.streams[index];
        let link = &self.network.links[stream.nodes[from]][stream.nodes[side]];
        let held_until = link.cut_until.max(link.clogged_until);
        if now < held_until {
            self.queue.schedule(held_until, Event::Stream { stream: index, side: from });
            return Ok(());
        }
        let Some((_, packet)) = stream.sent[from].pop_front_if(|(arrival, _)| *arrival <= now) else { return Ok(()) };
        let running = self.nodes[stream.nodes[side]].pid();
        let input = match packet {
            Packet::Open => {
                stream.pids[side] = running;
                Input::Accept { stream: index, from: stream.nodes[from] }
            }
            Packet::Message(message) => Input::Message { stream: index, side, message },
            Packet::Close => Input::StreamClosed { stream: index, side },
        };
        match stream.pids[side] {
            Some(pid) if running == Some(pid) => return self.deliver_input(pid, input),
            // A machine without power answers nothing. One that has restarted resets the stream.
            Some(_) if running.is_none() => stream.sent[from].clear(),
            _ => self.close_stream(index, side),
        }
        Ok(())
    }

    /// Breaks a node's connections with one peer, as a middlebox might. Each end learns of it in its own time.
    pub fn reset_connections(&mut self, node: usize, peer: usize) {
        for index in 0..self.network.streams.len() {
            let nodes = self.network.streams[index].nodes;
            if nodes == [node, peer] || nodes == [peer, node] {
                (0..2).for_each(|side| self.close_stream(index, side));
            }
        }
        if self.random.bool() {
            self.send_ballot(node, peer, None);
        }
    }
}
