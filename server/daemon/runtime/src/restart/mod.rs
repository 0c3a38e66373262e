//! Passes frozen connections to a keeper, and takes them back. `docs/restarts.md` describes the whole.
//!
//! The state is a file in memory, with a [`Header`] and then a [`SocketRecord`] for each socket. Each record has a
//! length of four bytes before it, and may grow as those of [`quorate_member::FrozenMember`] may.

mod admission;

use std::fs::File;
use std::io::{self, BufReader, BufWriter, Read, Seek, Write};
use std::os::fd::OwnedFd;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use bytes::Bytes;
use parking_lot::Mutex;
use quorate_keeper::{Keeper, state_file};
use quorate_member::{FrozenConnection, FrozenMember, Member};
use quorate_record as record;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use tokio::time::timeout;
use tracing::{info, warn};

use self::admission::Admission;
use crate::clients::{self, ClientSocket};
use crate::clock;
use crate::server::Server;

/// A keeper answers at once, unless it is frozen.
const KEEPER_TIMEOUT: Duration = Duration::from_secs(2);

pub enum KeeperAddress {
    /// Of a keeper that outlives this process.
    Socket(PathBuf),
    /// A connection to one that serves a single restart.
    Connected(OwnedFd),
}

#[derive(Serialize, Deserialize)]
struct Header {
    member: Bytes,
    admission: Admission,
}

#[derive(Serialize, Deserialize)]
struct SocketRecord {
    connection: Bytes,
    /// It holds the connection's keys.
    tls: Option<Bytes>,
}

/// Where the connections' tasks leave their sockets, each with its record and its deadline.
#[derive(Clone, Default)]
pub struct FrozenSockets(Arc<Mutex<Vec<(OwnedFd, Bytes, u64)>>>);

impl FrozenSockets {
    pub fn add(&self, socket: impl ClientSocket, frozen: &FrozenConnection) -> io::Result<()> {
        let (stream, tls) = socket.suspend()?;
        let record = record::encode(&SocketRecord { connection: frozen.encode(), tls: tls.map(Bytes::from) });
        self.0.lock().push((stream.into_std()?.into(), record, frozen.resume_by().0));
        Ok(())
    }
}

impl KeeperAddress {
    async fn connect(self) -> io::Result<Keeper> {
        match self {
            Self::Socket(path) => Keeper::connect(&path).await,
            Self::Connected(socket) => Keeper::over(socket),
        }
    }
}

/// The connections' tasks must run meanwhile. Whatever goes wrong, their sockets are closed.
pub async fn give(server: &Server, keeper: KeeperAddress, member: FrozenMember) {
    let give = async {
        while server.shared().is_some_and(|shared| shared.frozen_connections() > 0) {
            tokio::time::sleep(Duration::from_millis(1)).await;
        }
        let frozen = std::mem::take(&mut *server.clients().frozen.0.lock());
        let (keeper, mut state) = (keeper.connect().await?, BufWriter::new(state_file()?));
        let header = Header { member: member.encode(), admission: Admission::of(server.settings()) };
        write_record(&mut state, &record::encode(&header))?;
        let mut sockets = Vec::new();
        for (socket, record, deadline_ms) in frozen {
            write_record(&mut state, &record)?;
            sockets.push((socket, deadline_ms));
        }
        let count = sockets.len();
        keeper.give(member.disk.0, state.into_inner()?, sockets).await.map(|()| count)
    };
    match timeout(KEEPER_TIMEOUT, give).await.map_err(io::Error::from).flatten() {
        Ok(connections) => info!(connections, zxid = %member.zxid, "gave the clients' connections to the keeper"),
        Err(error) => warn!(%error, "cannot give the clients' connections to a keeper, so they must reconnect"),
    }
}

/// Resumes whatever the keeper holds for this member, which has not been polled yet.
pub async fn take(server: &Server, keeper: KeeperAddress, member: &mut Member) {
    let disk = member.status().zab.disk;
    let take = async { keeper.connect().await?.take(disk.0).await };
    match timeout(KEEPER_TIMEOUT, take).await.map_err(io::Error::from).flatten() {
        Ok(Some((state, mut sockets))) => match resume(server, member, state, |position| sockets.remove(&position)) {
            Ok((connections, closed)) => {
                server.set_resumed_connections(connections as u64);
                info!(connections, closed, "resumed the clients' connections");
            }
            Err(error) => warn!("cannot resume the clients' connections, so they must reconnect: {error:#}"),
        },
        Ok(None) => {}
        Err(error) => warn!(%error, "cannot reach the keeper"),
    }
}

/// Returns how many were resumed, and how many were not.
fn resume(
    server: &Server,
    member: &mut Member,
    mut state: File,
    mut socket_at: impl FnMut(u64) -> Option<OwnedFd>,
) -> anyhow::Result<(usize, usize)> {
    state.rewind()?;
    let mut state = BufReader::new(state);
    let header: Header = read_record(&mut state)?.context("their state is empty")?;
    let admission = Admission::of(server.settings());
    let (mut sockets, mut frozen, mut given) = (Vec::new(), Vec::new(), 0);
    while let Some(SocketRecord { connection, tls }) = read_record(&mut state)? {
        let connection = FrozenConnection::decode(&connection).context("their state cannot be read")?;
        let is_admitted = admission.still_admits(&header.admission, tls.is_some(), connection.has_credentials());
        if let Some(socket) = socket_at(given as u64).filter(|_| is_admitted) {
            sockets.push((socket, tls));
            frozen.push(connection);
        }
        given += 1;
    }
    let predecessor = FrozenMember::decode(&header.member).context("their state cannot be read")?;
    let mut resumed = 0;
    for (connection, (socket, tls)) in member.resume(predecessor, frozen, clock::now())?.into_iter().zip(sockets) {
        match connection.map(|connection| clients::resume(server, socket, tls.as_deref(), connection)) {
            Some(Ok(())) => resumed += 1,
            Some(Err(error)) => warn!(%error, "cannot resume a connection"),
            None => {}
        }
    }
    Ok((resumed, given - resumed))
}

fn write_record(state: &mut impl Write, record: &[u8]) -> io::Result<()> {
    state.write_all(&u32::try_from(record.len()).map_err(io::Error::other)?.to_be_bytes())?;
    state.write_all(record)
}

fn read_record<T: DeserializeOwned>(state: &mut impl Read) -> anyhow::Result<Option<T>> {
    let (mut length, mut record) = ([0; 4], Vec::new());
    match state.read_exact(&mut length) {
        Err(error) if error.kind() == io::ErrorKind::UnexpectedEof => return Ok(None),
        result => result?,
    }
    state.take(u32::from_be_bytes(length).into()).read_to_end(&mut record)?;
    record::decode(&record).map(Some).context("their state cannot be read")
}
