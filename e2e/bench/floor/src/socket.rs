use std::io::{self, ErrorKind, Read, Write};
use std::net::{Ipv4Addr, SocketAddr};

use mio::net::TcpStream;
use mio::{Interest, Registry, Token};
use socket2::{Domain, Type};

const BACKLOG: i32 = 4096;

/// Accepted sockets inherit `TCP_NODELAY`, which saves a system call on each.
pub fn listen(port: u16) -> io::Result<std::net::TcpListener> {
    let socket = socket2::Socket::new(Domain::IPV4, Type::STREAM, None)?;
    socket.set_reuse_address(true)?;
    socket.set_tcp_nodelay(true)?;
    socket.bind(&SocketAddr::from((Ipv4Addr::LOCALHOST, port)).into())?;
    socket.listen(BACKLOG)?;
    Ok(socket.into())
}

/// A stream of frames, each of which starts with its length.
pub struct Socket {
    stream: TcpStream,
    /// The start of a frame whose end has not arrived.
    partial: Vec<u8>,
    pub output: Vec<u8>,
}

impl Socket {
    pub fn register(mut stream: TcpStream, registry: &Registry, token: Token) -> io::Result<Self> {
        registry.register(&mut stream, token, Interest::READABLE | Interest::WRITABLE)?;
        Ok(Self { stream, partial: Vec::new(), output: Vec::new() })
    }

    /// Returns the whole frames that have arrived. All sockets share `buffer`, so that it stays in the cache.
    pub fn receive<'a>(&mut self, buffer: &'a mut Vec<u8>) -> io::Result<&'a [u8]> {
        let mut end = self.partial.len();
        buffer[..end].copy_from_slice(&self.partial);
        loop {
            match self.stream.read(&mut buffer[end..]) {
                Ok(0) => return Err(ErrorKind::UnexpectedEof.into()),
                Ok(count) => end += count,
                Err(error) if error.kind() == ErrorKind::WouldBlock => {}
                Err(error) => return Err(error),
            }
            // A short read has emptied the socket.
            if end < buffer.len() {
                break;
            }
            buffer.resize(2 * end, 0);
        }
        let (whole, partial) = buffer[..end].split_at(frames(&buffer[..end]).map(<[u8]>::len).sum());
        partial.clone_into(&mut self.partial);
        Ok(whole)
    }

    /// What does not fit stays in `output` until the socket is writable again.
    pub fn flush(&mut self) -> io::Result<()> {
        if !self.output.is_empty() {
            match self.stream.write(&self.output) {
                Ok(count) => drop(self.output.drain(..count)),
                Err(error) if error.kind() == ErrorKind::WouldBlock => {}
                Err(error) => return Err(error),
            }
        }
        Ok(())
    }
}

pub const LENGTH_BYTES: usize = 4;

/// The whole frames at the start of `bytes`, each with its length.
pub fn frames(mut bytes: &[u8]) -> impl Iterator<Item = &[u8]> {
    std::iter::from_fn(move || {
        let length = u32::from_be_bytes(*bytes.first_chunk()?);
        bytes.split_off(..LENGTH_BYTES + length as usize)
    })
}
