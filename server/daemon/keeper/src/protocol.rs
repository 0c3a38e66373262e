//! What a member and its keeper say to each other, on a Unix socket.
//!
//! A message is a version byte, a kind, and a big-endian number of eight bytes. Some come with one descriptor. A keeper
//! outlives many releases of its member, so this version must be spoken for good.
//!
//! - To give: `State(disk)`, a `Socket(deadline)` for each, and `End`. The keeper answers `End`.
//! - To take: `Take(disk)`. The keeper answers `State(disk)` if it has that, a `Socket(position)` for each that it
//!   still holds, and `End`.

use std::io::{self, ErrorKind, IoSlice, IoSliceMut};
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, OwnedFd};

use rustix::io::{FdFlags, fcntl_setfd};
use rustix::net::{
    RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, SendAncillaryBuffer, SendAncillaryMessage, SendFlags,
    recvmsg, sendmsg,
};
use tokio::io::Interest;
use tokio::net::UnixStream;

const VERSION: u8 = 1;
const MESSAGE_BYTES: usize = 10;

pub enum Message {
    State { disk: u64, file: OwnedFd },
    Socket { number: u64, socket: OwnedFd },
    Take { disk: u64 },
    End,
}

pub struct Channel(UnixStream);

pub fn invalid(cause: impl Into<String>) -> io::Error {
    io::Error::new(ErrorKind::InvalidData, cause.into())
}

impl Channel {
    /// The state holds keys, so neither side talks to another user's process.
    pub fn new(stream: UnixStream) -> io::Result<Self> {
        match stream.peer_cred()?.uid() {
            user if user == rustix::process::geteuid().as_raw() => Ok(Self(stream)),
            user => Err(io::Error::new(ErrorKind::PermissionDenied, format!("the other side runs as user {user}"))),
        }
    }

    /// The descriptor is closed here once it is sent.
    pub async fn send(&self, message: Message) -> io::Result<()> {
        let (kind, number, descriptor) = match message {
            Message::State { disk, file } => (b'F', disk, Some(file)),
            Message::Socket { number, socket } => (b'S', number, Some(socket)),
            Message::Take { disk } => (b'T', disk, None),
            Message::End => (b'E', 0, None),
        };
        let bytes = [&[VERSION, kind], &number.to_be_bytes()[..]].concat();
        let send = || {
            let descriptors = descriptor.as_ref().map(AsFd::as_fd);
            let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
            let mut control = SendAncillaryBuffer::new(&mut space);
            if descriptors.is_some() {
                control.push(SendAncillaryMessage::ScmRights(descriptors.as_slice()));
            }
            Ok(sendmsg(&self.0, &[IoSlice::new(&bytes)], &mut control, SendFlags::empty())?)
        };
        match self.0.async_io(Interest::WRITABLE, send).await? {
            MESSAGE_BYTES => Ok(()),
            _ => Err(ErrorKind::WriteZero.into()),
        }
    }

    pub async fn receive(&self) -> io::Result<Message> {
        let mut bytes = [0; MESSAGE_BYTES];
        let receive = || {
            let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
            let mut control = RecvAncillaryBuffer::new(&mut space);
            let count = recvmsg(&self.0, &mut [IoSliceMut::new(&mut bytes)], &mut control, RecvFlags::empty())?.bytes;
            let descriptor = control.drain().find_map(|message| match message {
                RecvAncillaryMessage::ScmRights(mut descriptors) => descriptors.next(),
                _ => None,
            });
            Ok((count, descriptor))
        };
        let (count, descriptor) = self.0.async_io(Interest::READABLE, receive).await?;
        descriptor.iter().try_for_each(|descriptor| fcntl_setfd(descriptor, FdFlags::CLOEXEC))?;
        let [version, kind, number @ ..] = bytes;
        let number = u64::from_be_bytes(number);
        match (count, version, kind, descriptor) {
            (0, ..) => Err(ErrorKind::UnexpectedEof.into()),
            (MESSAGE_BYTES, VERSION, b'F', Some(file)) => Ok(Message::State { disk: number, file }),
            (MESSAGE_BYTES, VERSION, b'S', Some(socket)) => Ok(Message::Socket { number, socket }),
            (MESSAGE_BYTES, VERSION, b'F' | b'S', None) => Err(invalid("the limit on open files leaves no room")),
            (MESSAGE_BYTES, VERSION, b'T', None) => Ok(Message::Take { disk: number }),
            (MESSAGE_BYTES, VERSION, b'E', None) => Ok(Message::End),
            _ => Err(invalid(format!("the other side does not speak version {VERSION} of the keeper's protocol"))),
        }
    }
}
