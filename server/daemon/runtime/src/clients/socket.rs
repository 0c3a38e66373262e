//! The options that keep a kernel from feeding a client old bytes, which it would take as proof of a live session.

use std::io;
use std::time::Duration;

use quorate_net::{Duplex, ResumableTls};
use socket2::SockRef;
use tokio::net::TcpStream;

/// Setting an option fails only on a socket that is already reset, which its next read reports.
pub trait ClientSocket: Duplex + 'static {
    fn tcp(&self) -> &TcpStream;

    /// For another process: the socket, and the state of its TLS.
    fn suspend(self) -> io::Result<(TcpStream, Option<Vec<u8>>)>;

    /// Left alone, the kernel takes megabytes, and sends them even if this process is frozen or has no lease. What is
    /// in flight does not count, so a long, fast link is still filled.
    fn limit_unsent(&self) {
        #[cfg(target_os = "linux")]
        let _ = SockRef::from(self.tcp()).set_tcp_notsent_lowat(32 << 10);
        #[cfg(not(target_os = "linux"))]
        let _ = SockRef::from(self.tcp()).set_send_buffer_size(128 << 10);
    }

    fn reset_on_close(&self, resets: bool) {
        let _ = SockRef::from(self.tcp()).set_linger(resets.then_some(Duration::ZERO));
    }
}

impl ClientSocket for TcpStream {
    fn tcp(&self) -> &TcpStream {
        self
    }

    fn suspend(self) -> io::Result<(TcpStream, Option<Vec<u8>>)> {
        Ok((self, None))
    }
}

impl ClientSocket for Box<ResumableTls> {
    fn tcp(&self) -> &TcpStream {
        ResumableTls::tcp(self)
    }

    fn suspend(self) -> io::Result<(TcpStream, Option<Vec<u8>>)> {
        ResumableTls::suspend(*self).map(|(stream, state)| (stream, Some(state)))
    }
}
