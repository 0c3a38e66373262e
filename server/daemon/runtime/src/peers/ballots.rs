//! The election port: one connection to each peer, which carries only our newest ballot.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use quorate_net::{self as net, Socket};
use quorate_zab::{Address, Ballot, MemberId};
use tokio::io::AsyncReadExt;
use tokio::sync::watch;
use tracing::{info, warn};

use super::frames::{self, Reader};
use super::handshake::{HandshakeRequest, Incarnation, PeerConnection, PortKind};
use super::{BallotSource, Context, PeerEvent};

const MAX_BALLOT_BYTES: usize = 1 << 20;
const MIN_REDIAL: Duration = Duration::from_millis(10);
const MAX_REDIAL: Duration = Duration::from_millis(500);

pub struct Outgoing {
    pub ballot: Ballot,
    pub address: Address,
}

/// Sends `to` our newest ballot until aborted. `inbound` changes whenever that peer connects to us.
pub async fn send(
    context: Arc<Context>,
    to: MemberId,
    mut outgoing: watch::Receiver<Outgoing>,
    mut inbound: watch::Receiver<Option<Incarnation>>,
) {
    let mut pause = MIN_REDIAL;
    let mut reported = None;
    loop {
        let address = outgoing.borrow().address.clone();
        let shown = net::join(&address.host, address.election_port);
        // An inbound connection proves that the network works again, so retry at once and do not await a timeout.
        let attempt = tokio::select! {
            attempt = context.dial(PortKind::Election, to, &address) => attempt,
            Ok(()) = inbound.changed() => continue,
        };
        let error = match attempt {
            Ok(peer) => {
                info!(member = to.0, address = shown, "connected to a peer");
                context.failures.lock().remove(&to);
                (pause, reported) = (MIN_REDIAL, None);
                match write_ballots(peer, &mut outgoing, &mut inbound).await {
                    Ok(()) => continue,
                    Err(error) => error,
                }
            }
            Err(error) => error,
        };
        let error = error.to_string();
        if reported.as_ref() != Some(&error) {
            warn!(member = to.0, address = shown, error, "cannot reach a peer");
            context.failures.lock().insert(to, format!("Member {to} at {shown} cannot be reached: {error}"));
            reported = Some(error);
        }
        let _ = tokio::time::timeout(pause, inbound.changed()).await;
        pause = MAX_REDIAL.min(pause * 2);
    }
}

/// Returns `Ok` when the peer is known to have restarted, which makes this connection useless.
async fn write_ballots(
    peer: PeerConnection,
    outgoing: &mut watch::Receiver<Outgoing>,
    inbound: &mut watch::Receiver<Option<Incarnation>>,
) -> io::Result<()> {
    let (mut reading, mut writing) = tokio::io::split(peer.socket);
    let write = async {
        let mut bytes = Vec::new();
        loop {
            bytes.clear();
            frames::encode(&outgoing.borrow_and_update().ballot, &mut bytes);
            frames::send(&mut writing, &bytes).await?;
            outgoing.changed().await.map_err(io::Error::other)?;
        }
    };
    let restart = async { while inbound.changed().await.is_ok() && *inbound.borrow() == Some(peer.incarnation) {} };
    tokio::select! {
        result = write => result,
        () = restart => Ok(()),
        // Nothing is sent this way, but only a read notices a close at once.
        read = reading.read_u8() => match read {
            Err(error) if error.kind() != io::ErrorKind::UnexpectedEof => Err(error),
            _ => Err(io::Error::other("the connection closed")),
        },
    }
}

/// Passes on a peer's ballots until its connection ends or falls silent.
pub async fn receive(context: &Context, request: HandshakeRequest, serial: u64, socket: Socket) {
    let source = BallotSource { member: request.from, incarnation: request.incarnation, serial };
    let mut reader = Reader::new(socket, MAX_BALLOT_BYTES);
    while let Ok(Ok(ballot)) = tokio::time::timeout(context.forget_after, reader.next()).await {
        context.report(PeerEvent::Ballot(source, Box::new(ballot))).await;
    }
    context.report(PeerEvent::BallotsClosed(source)).await;
}
