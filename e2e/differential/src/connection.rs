use std::io::{ErrorKind, Read, Write};
use std::net::{SocketAddr, TcpStream};
use std::time::Duration;

use anyhow::{Context, Result};
use quorate_wire::split_frame;

pub const IO_TIMEOUT: Duration = Duration::from_secs(60);

/// A blocking socket that carries frames.
pub struct Connection {
    socket: TcpStream,
    input: Vec<u8>,
    consumed: usize,
}

fn is_hang_up(error: &std::io::Error) -> bool {
    matches!(error.kind(), ErrorKind::ConnectionReset | ErrorKind::BrokenPipe)
}

impl Connection {
    pub fn open(address: SocketAddr) -> Result<Self> {
        let socket = TcpStream::connect(address).with_context(|| format!("connecting to {address}"))?;
        socket.set_nodelay(true)?;
        socket.set_read_timeout(Some(IO_TIMEOUT))?;
        socket.set_write_timeout(Some(IO_TIMEOUT))?;
        Ok(Self { socket, input: Vec::new(), consumed: 0 })
    }

    /// A server that hangs up meanwhile is no error here: [`Self::receive`] will show it.
    pub fn send(&mut self, bytes: &[u8]) -> Result<()> {
        match self.socket.write_all(bytes) {
            Err(error) if !is_hang_up(&error) => Err(error).context("sending"),
            _ => Ok(()),
        }
    }

    /// The next frame's body, or `None` once the server has closed the connection.
    pub fn receive(&mut self) -> Result<Option<Vec<u8>>> {
        loop {
            if let Some(frame) = split_frame(&self.input[self.consumed..], usize::MAX)? {
                self.consumed = self.input.len() - frame.rest.len();
                return Ok(Some(frame.body.to_vec()));
            }
            self.input.drain(..std::mem::take(&mut self.consumed));
            let mut buffer = [0; 16 << 10];
            match self.socket.read(&mut buffer) {
                Ok(0) => return Ok(None),
                Ok(count) => self.input.extend_from_slice(&buffer[..count]),
                Err(error) if is_hang_up(&error) => return Ok(None),
                Err(error) => return Err(error).context("the server has gone silent"),
            }
        }
    }
}
