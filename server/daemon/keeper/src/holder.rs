//! The keeper's side. It holds descriptors and deadlines for one member, and nothing else.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::convert::Infallible;
use std::fs::{self, Permissions};
use std::io::{self, ErrorKind};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::fs::{FileTypeExt, PermissionsExt};
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, ensure};
use tokio::net::{UnixListener, UnixStream};
use tokio::sync::Notify;
use tokio::time::{sleep, timeout};
use tracing::{info, warn};

use crate::monotonic_ms;
use crate::protocol::{Channel, Message, invalid};

/// Each takes about 60 bytes here.
const MAX_SOCKETS: u64 = 1 << 18;
/// One member is served at a time, so one that hangs must not keep its successor waiting.
const EXCHANGE_TIMEOUT: Duration = Duration::from_secs(5);
const ACCEPT_PAUSE: Duration = Duration::from_millis(100);

#[derive(Default)]
struct Holder {
    /// The disk's id, and the state. It is set once all the sockets have come.
    state: RefCell<Option<(u64, OwnedFd)>>,
    /// By deadline and position.
    sockets: RefCell<BTreeMap<(u64, u64), OwnedFd>>,
    has_new_deadline: Notify,
}

/// Listens on `socket`, and serves one member after another until `stop`, which closes whatever is held.
pub async fn serve(socket: &Path, stop: impl Future<Output = ()>) -> anyhow::Result<()> {
    let listener = listen(socket).await.with_context(|| format!("cannot listen on {}", socket.display()))?;
    info!(?socket, "keeping connections for restarts");
    let holder = Holder::new();
    let accept = async {
        loop {
            let exchange = async {
                let channel = Channel::new(listener.accept().await?.0)?;
                let exchange = async {
                    match channel.receive().await {
                        // The member only looked whether a keeper listens.
                        Err(error) if error.kind() == ErrorKind::UnexpectedEof => Ok(()),
                        first => holder.exchange(&channel, first?).await,
                    }
                };
                timeout(EXCHANGE_TIMEOUT, exchange).await?
            };
            if let Err(error) = exchange.await {
                warn!(%error, "an exchange with the member failed");
                holder.close_unless_complete();
                sleep(ACCEPT_PAUSE).await;
            }
        }
    };
    tokio::select! {
        () = accept => Ok(()),
        never = holder.close_overdue() => match never {},
        () = stop => fs::remove_file(socket).context("cannot remove the socket"),
    }
}

/// Serves one restart of the member that started this process, whose socket is the standard input.
pub async fn serve_parent() -> anyhow::Result<()> {
    let channel = channel(io::stdin().as_fd().try_clone_to_owned()?);
    let (channel, holder) = (channel.context("name a --socket to listen on")?, Holder::new());
    let give_and_take = async {
        for _ in 0..2 {
            holder.exchange(&channel, channel.receive().await?).await?;
        }
        io::Result::Ok(())
    };
    tokio::select! {
        result = give_and_take => match result {
            Err(error) if error.kind() == ErrorKind::UnexpectedEof => Ok(()),
            result => Ok(result?),
        },
        never = holder.close_overdue() => match never {},
    }
}

pub(crate) fn channel(socket: OwnedFd) -> io::Result<Channel> {
    let stream = std::os::unix::net::UnixStream::from(socket);
    // A terminal must be refused before it is made non-blocking.
    stream.local_addr()?;
    stream.set_nonblocking(true)?;
    Channel::new(UnixStream::from_std(stream)?)
}

async fn listen(socket: &Path) -> anyhow::Result<UnixListener> {
    if fs::symlink_metadata(socket).is_ok_and(|found| found.file_type().is_socket()) {
        ensure!(UnixStream::connect(socket).await.is_err(), "another keeper listens there");
        fs::remove_file(socket)?;
    }
    let listener = UnixListener::bind(socket)?;
    fs::set_permissions(socket, Permissions::from_mode(0o600))?;
    Ok(listener)
}

impl Holder {
    fn new() -> Self {
        if let Err(error) = rlimit::increase_nofile_limit(u64::MAX) {
            warn!(%error, "cannot raise the limit on open files");
        }
        Self::default()
    }

    async fn exchange(&self, channel: &Channel, first: Message) -> io::Result<()> {
        match first {
            Message::State { disk, file } => self.hold(channel, disk, file).await?,
            Message::Take { disk } => self.give_back(channel, disk).await?,
            _ => return Err(invalid("the member began with neither a state nor a request")),
        }
        channel.send(Message::End).await
    }

    async fn hold(&self, channel: &Channel, disk: u64, file: OwnedFd) -> io::Result<()> {
        self.state.take();
        self.close_unless_complete();
        let mut position = 0;
        while let Message::Socket { number: deadline_ms, socket } = channel.receive().await? {
            if position < MAX_SOCKETS {
                self.sockets.borrow_mut().insert((deadline_ms, position), socket);
                self.has_new_deadline.notify_one();
            }
            position += 1;
        }
        let connections = self.sockets.borrow().len();
        info!(connections, "holding the member's connections");
        self.state.replace((connections > 0).then_some((disk, file)));
        Ok(())
    }

    /// Only the process that has locked and loaded a data directory asks by its id.
    async fn give_back(&self, channel: &Channel, disk: u64) -> io::Result<()> {
        let Some((_, file)) = self.state.borrow_mut().take_if(|(held, _)| *held == disk) else { return Ok(()) };
        channel.send(Message::State { disk, file }).await?;
        // A successor that hangs here leaves the rest to their deadlines.
        let next = || self.sockets.borrow_mut().pop_first();
        while let Some(((_, position), socket)) = next() {
            channel.send(Message::Socket { number: position, socket }).await?;
        }
        Ok(())
    }

    /// Sockets are of no use without their state.
    fn close_unless_complete(&self) {
        if self.state.borrow().is_none() {
            self.sockets.take();
        }
    }

    async fn close_overdue(&self) -> Infallible {
        loop {
            let first = self.sockets.borrow().first_key_value().map(|((deadline_ms, _), _)| *deadline_ms);
            let wait = first.map_or(Duration::MAX, |at| Duration::from_millis(at.saturating_sub(monotonic_ms())));
            if timeout(wait, self.has_new_deadline.notified()).await.is_ok() {
                continue;
            }
            let mut sockets = self.sockets.borrow_mut();
            let later = sockets.split_off(&(monotonic_ms() + 1, 0));
            let connections = std::mem::replace(&mut *sockets, later).len();
            if connections > 0 {
                warn!(connections, "the member is late, so its clients must reconnect");
            }
            if sockets.is_empty() {
                self.state.take();
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use std::future::pending;
    use std::io::{Read, Seek, Write};

    use tokio::io::{AsyncReadExt, AsyncWriteExt};

    use super::*;
    use crate::{Keeper, state_file};

    const DISK: u64 = 7;
    const NEVER_MS: u64 = u64::MAX / 2;

    async fn with_keeper(scenario: impl AsyncFnOnce(&Path)) {
        let directory = tempfile::tempdir().unwrap();
        let socket = directory.path().join("keeper");
        tokio::select! {
            biased;
            result = serve(&socket, pending()) => panic!("{result:?}"),
            () = scenario(&socket) => {}
        }
    }

    /// Returns the clients' ends.
    async fn give(socket: &Path, deadlines_ms: &[u64]) -> Vec<UnixStream> {
        let mut state = state_file().unwrap();
        state.write_all(b"state").unwrap();
        let (clients, held): (Vec<_>, Vec<_>) = deadlines_ms.iter().map(|_| UnixStream::pair().unwrap()).unzip();
        let held = held.into_iter().map(|it| it.into_std().unwrap().into()).zip(deadlines_ms.iter().copied());
        Keeper::connect(socket).await.unwrap().give(DISK, state, held.collect()).await.unwrap();
        clients
    }

    async fn take(socket: &Path, disk: u64) -> Option<(fs::File, BTreeMap<u64, OwnedFd>)> {
        Keeper::connect(socket).await.unwrap().take(disk).await.unwrap()
    }

    #[tokio::test]
    async fn the_successor_gets_what_is_not_overdue_once_and_nobody_else_does() {
        with_keeper(async |socket| {
            let mut clients = give(socket, &[monotonic_ms() + 20, NEVER_MS]).await;
            assert_eq!(clients[0].read(&mut [0]).await.unwrap(), 0);
            assert!(take(socket, DISK + 1).await.is_none());

            let (mut state, mut sockets) = take(socket, DISK).await.unwrap();
            let mut text = String::new();
            state.rewind().and_then(|()| state.read_to_string(&mut text)).unwrap();
            assert_eq!((&*text, sockets.len()), ("state", 1));
            fs::File::from(sockets.remove(&1).unwrap()).write_all(b"alive").unwrap();
            // It ends, so the keeper has kept no copy.
            clients[1].read_to_string(&mut text).await.unwrap();
            assert_eq!(text, "statealive");
            assert!(take(socket, DISK).await.is_none());
        })
        .await;
    }

    #[tokio::test]
    async fn a_member_that_dies_while_it_gives_has_its_sockets_closed() {
        with_keeper(async |socket| {
            let channel = Channel::new(UnixStream::connect(socket).await.unwrap()).unwrap();
            let (mut client, held) = UnixStream::pair().unwrap();
            channel.send(Message::State { disk: DISK, file: state_file().unwrap().into() }).await.unwrap();
            channel.send(Message::Socket { number: NEVER_MS, socket: held.into_std().unwrap().into() }).await.unwrap();
            drop(channel);

            assert_eq!(client.read(&mut [0]).await.unwrap(), 0);
            assert!(take(socket, DISK).await.is_none());
        })
        .await;
    }

    #[tokio::test]
    async fn nonsense_and_a_second_keeper_lose_nothing_that_is_held() {
        with_keeper(async |socket| {
            let _clients = give(socket, &[NEVER_MS]).await;
            UnixStream::connect(socket).await.unwrap().write_all(b"GET / HTTP/1.1\r\n").await.unwrap();
            let second = serve(socket, pending()).await.unwrap_err();
            assert!(format!("{second:#}").ends_with("another keeper listens there"));

            assert_eq!(take(socket, DISK).await.unwrap().1.len(), 1);
        })
        .await;
    }
}
