//! One query and its answer, on a connection of their own to a peer's election port, for what only that peer knows.
//!
//! Both are opaque here. The member's thread only carries the bytes.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use quorate_member::Member;
use quorate_net::Socket;
use quorate_zab::{Address, Level, MemberId};
use tokio::sync::{Semaphore, mpsc, oneshot};
use tokio::time::timeout;
use tracing::debug;

use super::frames::{self, Reader};
use super::handshake::PortKind;
use super::{Context, Peers};

const MAX_QUERY_BYTES: usize = 64 << 10;
const MAX_ANSWER_BYTES: usize = 4 << 20;
const CONCURRENT_QUERIES: usize = 2;
const TIMEOUT: Duration = Duration::from_secs(5);

/// From a peer. Dropping it closes the connection.
pub struct PeerQuery {
    pub body: Bytes,
    pub reply: oneshot::Sender<Bytes>,
}

/// Queries one peer, from any thread.
pub struct PeerClient {
    member: MemberId,
    context: Arc<Context>,
    address: Option<Address>,
    level: Level,
}

impl Peers {
    pub fn client(&self, member: MemberId, local: &Member) -> PeerClient {
        let level = local.applied_configuration().map_or(Level::FIRST, |configuration| configuration.level);
        PeerClient { member, context: self.context.clone(), address: self.address(member, local), level }
    }
}

impl PeerClient {
    /// At the first level a peer may be of a release that takes no queries.
    pub fn takes_queries(&self) -> bool {
        self.level > Level::FIRST
    }

    pub async fn query(&self, body: Bytes) -> io::Result<Bytes> {
        let address = self.address.as_ref().filter(|_| self.takes_queries()).ok_or(io::ErrorKind::Unsupported)?;
        let exchange = async {
            let mut socket = self.context.dial(PortKind::Query, self.member, address).await?.socket;
            send(&mut socket, &body).await?;
            Reader::new(socket, MAX_ANSWER_BYTES).next().await
        };
        timeout(TIMEOUT, exchange).await?
    }
}

pub struct Answerer {
    queries: Option<mpsc::Sender<PeerQuery>>,
    /// Bounds the memory that queries and answers take.
    permits: Semaphore,
}

impl Answerer {
    pub fn new(queries: Option<mpsc::Sender<PeerQuery>>) -> Self {
        Self { queries, permits: Semaphore::new(CONCURRENT_QUERIES) }
    }

    pub async fn serve(&self, mut socket: Socket) {
        let Some(queries) = &self.queries else { return };
        let exchange = async {
            let _permit = self.permits.acquire().await;
            let body = Reader::new(&mut socket, MAX_QUERY_BYTES).next().await?;
            let (reply, answer) = oneshot::channel();
            queries.send(PeerQuery { body, reply }).await.map_err(|_| io::ErrorKind::BrokenPipe)?;
            send(&mut socket, &answer.await.map_err(io::Error::other)?).await
        };
        if let Err(error) = timeout(TIMEOUT, exchange).await.unwrap_or_else(|elapsed| Err(elapsed.into())) {
            debug!(%error, "a peer's query went unanswered");
        }
    }
}

async fn send(socket: &mut Socket, body: &Bytes) -> io::Result<()> {
    let mut bytes = Vec::new();
    frames::encode(body, &mut bytes);
    frames::send(socket, &bytes).await
}
