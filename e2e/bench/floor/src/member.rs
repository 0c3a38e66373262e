//! The loop, and the broadcast: forward, propose, acknowledge, commit.
//!
//! Members exchange two frames. An entry is a forwarded write on its way to the leader, and a proposal on its way back.
//! A position in the log is an acknowledgement on its way to the leader, and a commit on its way back.

use std::io::ErrorKind;
use std::net::Ipv4Addr;
use std::path::PathBuf;

use anyhow::Context;
use mio::event::Event;
use mio::net::{TcpListener, TcpStream};
use mio::{Events, Interest, Poll, Registry, Token, Waker};
use quorate_wire::{Decoder, Encoder};

use crate::clients::{ClientId, Clients};
use crate::log::{Log, SyncMode};
use crate::socket::{LENGTH_BYTES, Socket, frames, listen};

const LEADER: u8 = 1;
/// Stands in a position's frame where an entry has the id of its member.
const POSITION: u8 = 0;

/// A client's token is its id, and these follow.
const FIRST_PEER: usize = 1 << 31;
const LISTENER: Token = Token(usize::MAX - 1);
const SYNCED: Token = Token(usize::MAX - 2);

/// With thousands of ready clients, short turns keep the peers busy too.
const EVENTS_IN_A_TURN: usize = 64;

#[derive(clap::Args)]
pub struct Options {
    /// Member 1 leads. Start each member after the one before it has printed its line
    #[arg(long, value_parser = clap::value_parser!(u8).range(1..))]
    id: u8,
    #[arg(long, default_value_t = 3, value_parser = clap::value_parser!(u8).range(1..))]
    members: u8,
    /// 0 takes a free port
    #[arg(long, default_value_t = 0)]
    client_port: u16,
    /// Where the leader listens for its followers; for the leader, 0 takes a free port
    #[arg(long, default_value_t = 0)]
    leader_port: u16,
    /// The file to write
    #[arg(long)]
    log: PathBuf,
    #[arg(long, value_enum)]
    sync: SyncMode,
}

struct Peer {
    socket: Socket,
    /// The last position that it sent.
    position: u64,
}

struct Member {
    id: u8,
    /// The leader's followers, or a follower's leader.
    peers: Vec<Peer>,
    clients: Clients,
    log: Log,
    /// The entries from `applied` on. Those from `logged` on arrived in this turn.
    entries: Vec<u8>,
    applied: u64,
    logged: u64,
    /// The last position sent to the peers.
    announced: u64,
    buffer: Vec<u8>,
}

pub fn run(options: &Options) -> anyhow::Result<()> {
    rlimit::increase_nofile_limit(u64::MAX)?;
    let mut poll = Poll::new()?;
    let log = Log::create(&options.log, options.sync, Waker::new(poll.registry(), SYNCED)?)?;
    let listener = listen(options.client_port)?;
    listener.set_nonblocking(true)?;
    let mut listener = TcpListener::from_std(listener);
    poll.registry().register(&mut listener, LISTENER, Interest::READABLE)?;
    let mut member = Member {
        id: options.id,
        peers: join(options, listener.local_addr()?.port(), poll.registry())?,
        clients: Clients::new(),
        log,
        entries: Vec::new(),
        applied: 0,
        logged: 0,
        announced: 0,
        buffer: vec![0; 64 << 10],
    };
    let mut events = Events::with_capacity(EVENTS_IN_A_TURN);
    loop {
        match poll.poll(&mut events, None) {
            Err(error) if error.kind() == ErrorKind::Interrupted => continue,
            result => result?,
        }
        for event in &events {
            match event.token() {
                LISTENER => member.accept(&listener, poll.registry())?,
                SYNCED => {}
                // With no elections, the ensemble ends with its first member.
                Token(FIRST_PEER..) if event.is_read_closed() => return Ok(()),
                Token(token @ FIRST_PEER..) if event.is_readable() => member.receive_from_peer(token - FIRST_PEER)?,
                Token(FIRST_PEER..) => {}
                Token(token) => member.serve(token as ClientId, event)?,
            }
        }
        member.finish_turn()?;
    }
}

/// Prints the client port and the leader's port, and connects the followers with the leader.
fn join(options: &Options, client_port: u16, registry: &Registry) -> anyhow::Result<Vec<Peer>> {
    let streams = if options.id == LEADER {
        let listener = listen(options.leader_port)?;
        println!("{client_port} {}", listener.local_addr()?.port());
        listener.incoming().take(usize::from(options.members) - 1).collect::<Result<_, _>>()?
    } else {
        let leader = std::net::TcpStream::connect((Ipv4Addr::LOCALHOST, options.leader_port))?;
        println!("{client_port} {}", options.leader_port);
        vec![leader]
    };
    let register = |(stream, token): (std::net::TcpStream, usize)| {
        stream.set_nodelay(true)?;
        stream.set_nonblocking(true)?;
        Ok(Peer { socket: Socket::register(TcpStream::from_std(stream), registry, Token(token))?, position: 0 })
    };
    streams.into_iter().zip(FIRST_PEER..).map(register).collect()
}

impl Member {
    fn accept(&mut self, listener: &TcpListener, registry: &Registry) -> anyhow::Result<()> {
        loop {
            let token = Token(self.clients.next_id() as usize);
            match listener.accept() {
                Ok((stream, _)) => self.clients.add(Socket::register(stream, registry, token)?),
                Err(error) if error.kind() == ErrorKind::WouldBlock => return Ok(()),
                Err(error) => return Err(error.into()),
            }
        }
    }

    fn serve(&mut self, client: ClientId, event: &Event) -> anyhow::Result<()> {
        if event.is_read_closed() {
            self.clients.remove(client);
        } else if event.is_readable() {
            let entries = if self.id == LEADER { &mut self.entries } else { &mut self.peers[0].socket.output };
            self.clients.receive(client, &mut self.buffer, |write| {
                let length = size_of::<u8>() + size_of::<ClientId>() + write.len();
                Encoder(entries).int(length as i32).byte(self.id).int(client as i32).0.extend_from_slice(write);
            })?;
        }
        self.clients.flush(client);
        Ok(())
    }

    fn receive_from_peer(&mut self, index: usize) -> anyhow::Result<()> {
        let peer = &mut self.peers[index];
        for frame in frames(peer.socket.receive(&mut self.buffer).context("a peer is gone")?) {
            let mut body = Decoder(&frame[LENGTH_BYTES..]);
            match body.byte()? {
                POSITION => peer.position = body.long()? as u64,
                _ => self.entries.extend_from_slice(frame),
            }
        }
        Ok(())
    }

    /// All that can be sent goes out before the log is written, since an inline sync blocks.
    fn finish_turn(&mut self) -> anyhow::Result<()> {
        if self.id == LEADER {
            let proposals = &self.entries[(self.logged - self.applied) as usize..];
            self.peers.iter_mut().for_each(|peer| peer.socket.output.extend_from_slice(proposals));
        }
        self.advance()?;
        let unlogged = &self.entries[(self.logged - self.applied) as usize..];
        if !unlogged.is_empty() {
            self.log.append(unlogged)?;
            self.logged += unlogged.len() as u64;
            self.advance()?;
        }
        Ok(())
    }

    /// Acknowledges what is synced, and applies what is committed.
    fn advance(&mut self) -> anyhow::Result<()> {
        let synced = self.log.synced();
        let (committed, announcement) = if self.id == LEADER {
            let positions = || self.peers.iter().map(|peer| peer.position).chain([synced]);
            let has_majority =
                |&position: &u64| 2 * positions().filter(|&it| it >= position).count() > positions().count();
            let committed = positions().filter(has_majority).max().expect("every member has the lowest");
            (committed, committed)
        } else {
            (self.peers[0].position.min(self.logged), synced)
        };
        for peer in &mut self.peers {
            if announcement > self.announced {
                let length = size_of::<u8>() + size_of::<u64>();
                Encoder(&mut peer.socket.output).int(length as i32).byte(POSITION).long(announcement as i64);
            }
            peer.socket.flush()?;
        }
        self.announced = announcement;

        let bytes = (committed - self.applied) as usize;
        for entry in frames(&self.entries[..bytes]) {
            let mut body = Decoder(&entry[LENGTH_BYTES..]);
            let (member, client) = (body.byte()?, body.int()? as ClientId);
            self.clients.apply(body.0, (member == self.id).then_some(client))?;
        }
        self.entries.drain(..bytes);
        self.applied = committed;
        self.clients.flush_all();
        Ok(())
    }
}
