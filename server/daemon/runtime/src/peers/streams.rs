//! The quorum port: an ordered stream in both directions between a follower and its leader.

use std::io;

use quorate_net::Socket;
use quorate_zab::{Message, StreamId};
use tokio::io::AsyncWrite;
use tokio::sync::mpsc;
use tracing::debug;

use super::frames::{self, Reader};
use super::{Context, PeerEvent};

/// What is queued joins one write until it is this long.
const WRITE_BYTES: usize = 256 << 10;

/// ZAB's windows bound what waits in `outgoing`.
pub async fn run(
    context: &Context,
    stream: StreamId,
    socket: io::Result<Socket>,
    outgoing: mpsc::UnboundedReceiver<Message>,
) {
    let exchange = async {
        let (reading, writing) = tokio::io::split(socket?);
        let mut reader = Reader::new(reading, context.max_message_bytes);
        let read = async {
            loop {
                let mut messages = vec![reader.next().await?];
                while let Some(message) = reader.next_buffered()? {
                    messages.push(message);
                }
                context.report(PeerEvent::Messages(stream, messages)).await;
            }
        };
        tokio::select! {
            biased;
            result = write(writing, outgoing) => result,
            result = read => result,
        }
    };
    if let Err(error) = exchange.await {
        debug!(%stream, %error, "a stream ended");
    }
    context.report(PeerEvent::StreamClosed(stream)).await;
}

async fn write(mut socket: impl AsyncWrite + Unpin, mut outgoing: mpsc::UnboundedReceiver<Message>) -> io::Result<()> {
    let mut bytes = Vec::new();
    while let Some(message) = outgoing.recv().await {
        frames::encode(&message, &mut bytes);
        while bytes.len() < WRITE_BYTES
            && let Ok(message) = outgoing.try_recv()
        {
            frames::encode(&message, &mut bytes);
        }
        frames::send(&mut socket, &bytes).await?;
        bytes.clear();
        bytes.shrink_to(4 * WRITE_BYTES);
    }
    Ok(())
}
