//! The options that keep a kernel from feeding a client old bytes, which it would take as proof of a live session.

use std::time::Duration;

use quorate_net::Duplex;
use socket2::SockRef;
use tokio::net::TcpStream;
use tokio_rustls::server::TlsStream;

/// Setting an option fails only on a socket that is already reset, which its next read reports.
pub trait ClientSocket: Duplex {
    fn tcp(&self) -> &TcpStream;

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
}

impl ClientSocket for Box<TlsStream<TcpStream>> {
    fn tcp(&self) -> &TcpStream {
        self.get_ref().0
    }
}
