//! The member's side.

use std::collections::BTreeMap;
use std::fs::File;
use std::io;
use std::os::fd::OwnedFd;
use std::path::Path;

use tokio::net::UnixStream;

use crate::protocol::{Channel, Message, invalid};

/// A connection to a keeper.
pub struct Keeper(Channel);

/// A file for the state. It has no name, and is on no disk.
pub fn state_file() -> io::Result<File> {
    #[cfg(target_os = "linux")]
    return Ok(rustix::fs::memfd_create("quorate-connections", rustix::fs::MemfdFlags::CLOEXEC)?.into());
    #[cfg(not(target_os = "linux"))]
    Err(io::Error::new(io::ErrorKind::Unsupported, "only Linux can keep connections across a restart"))
}

impl Keeper {
    pub async fn connect(socket: &Path) -> io::Result<Self> {
        Channel::new(UnixStream::connect(socket).await?).map(Self)
    }

    /// For a keeper that was started with the other end of this socket.
    pub fn over(socket: OwnedFd) -> io::Result<Self> {
        crate::holder::channel(socket).map(Self)
    }

    /// Each socket comes with the [time](crate::monotonic_ms) at which the keeper is to close it.
    pub async fn give(self, disk: u64, state: File, sockets: Vec<(OwnedFd, u64)>) -> io::Result<()> {
        self.0.send(Message::State { disk, file: state.into() }).await?;
        for (socket, deadline_ms) in sockets {
            self.0.send(Message::Socket { number: deadline_ms, socket }).await?;
        }
        self.0.send(Message::End).await?;
        match self.0.receive().await? {
            Message::End => Ok(()),
            _ => Err(invalid("the keeper did not confirm")),
        }
    }

    /// The state that was given for this disk, and the sockets that are still open, by their position among those that
    /// were given. The keeper gives them once.
    pub async fn take(self, disk: u64) -> io::Result<Option<(File, BTreeMap<u64, OwnedFd>)>> {
        self.0.send(Message::Take { disk }).await?;
        let Message::State { file, .. } = self.0.receive().await? else { return Ok(None) };
        let mut sockets = BTreeMap::new();
        while let Message::Socket { number, socket } = self.0.receive().await? {
            sockets.insert(number, socket);
        }
        Ok(Some((file.into(), sockets)))
    }
}
