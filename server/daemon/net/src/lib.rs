//! Listening, for every port of a member or an archiver: TCP, TLS and [`http`].

mod client_tls;
pub mod http;

use std::io;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr, ToSocketAddrs};
use std::time::Duration;

use anyhow::{Context, anyhow};
pub use client_tls::{ResumableTls, accept_client_tls};
use quorate_tls::Tls;
use socket2::{Domain, Type};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpListener, TcpStream};
use tokio_rustls::TlsAcceptor;
use tokio_rustls::server::TlsStream;
use tracing::warn;

/// The kernel lowers this to `net.core.somaxconn`.
const BACKLOG: i32 = 16_384;
const ACCEPT_PAUSE: Duration = Duration::from_millis(100);

pub trait Duplex: AsyncRead + AsyncWrite + Unpin + Send {}

impl<T: AsyncRead + AsyncWrite + Unpin + Send> Duplex for T {}

/// A connection, with TLS or without.
pub type Socket = Box<dyn Duplex>;

/// Opens a port. `what` names it in the error. An unspecified host means every address of both families, as it does
/// in a JVM.
pub fn listen(what: &str, host: &str, port: u16) -> anyhow::Result<TcpListener> {
    Ok(TcpListener::from_std(bind(what, host, port, None)?)?)
}

/// Opens a port that belongs to no runtime yet.
pub fn bind(what: &str, host: &str, port: u16, backlog: Option<i32>) -> anyhow::Result<std::net::TcpListener> {
    let candidates: Vec<SocketAddr> = if is_unspecified(host) {
        vec![(Ipv6Addr::UNSPECIFIED, port).into(), (Ipv4Addr::UNSPECIFIED, port).into()]
    } else {
        let mut resolved: Vec<_> = (host, port)
            .to_socket_addrs()
            .with_context(|| format!("cannot resolve {host:?} for the {what}"))?
            .collect();
        // A JVM prefers IPv4, so that is where clients of a name such as localhost expect the port.
        resolved.sort_by_key(SocketAddr::is_ipv6);
        resolved
    };
    let mut failure = io::Error::from(io::ErrorKind::AddrNotAvailable);
    for address in candidates {
        match bind_one(address, backlog.unwrap_or(BACKLOG)) {
            Ok(listener) => return Ok(listener),
            Err(error) => failure = error,
        }
        // Falling back to another address would listen on only one family, and hide the conflict.
        if failure.kind() == io::ErrorKind::AddrInUse {
            break;
        }
    }
    Err(anyhow!("cannot open the {what} {}: {failure}", join(host, port)))
}

fn bind_one(address: SocketAddr, backlog: i32) -> io::Result<std::net::TcpListener> {
    let socket = socket2::Socket::new(Domain::for_address(address), Type::STREAM, None)?;
    if address.is_ipv6() {
        socket.set_only_v6(false)?;
    }
    socket.set_reuse_address(true)?;
    socket.set_nonblocking(true)?;
    socket.bind(&address.into())?;
    socket.listen(backlog)?;
    Ok(socket.into())
}

/// The next connection. Running out of descriptors is temporary, so no error ends a listener.
pub async fn accept(listener: &TcpListener) -> (TcpStream, SocketAddr) {
    loop {
        match listener.accept().await {
            Ok((stream, address)) => {
                // This fails only on a socket that is already reset, which its first read reports.
                let _ = stream.set_nodelay(true);
                return (stream, SocketAddr::new(address.ip().to_canonical(), address.port()));
            }
            Err(error) if error.kind() == io::ErrorKind::ConnectionAborted => {}
            Err(error) => {
                warn!(%error, "cannot accept a connection");
                tokio::time::sleep(ACCEPT_PAUSE).await;
            }
        }
    }
}

/// Whether a port uses TLS.
#[derive(Clone)]
pub enum Transport {
    Plain,
    Tls(Tls),
    /// TLS if the first byte begins a TLS handshake.
    Either(Tls),
    /// TLS, with or without a client's certificate. The routes must refuse whoever has neither that nor a token.
    TlsOrToken(Tls),
}

impl Transport {
    /// The TLS that a new connection is to use, if any.
    pub async fn choose(&self, stream: &TcpStream) -> io::Result<Option<&Tls>> {
        const HANDSHAKE_RECORD: u8 = 0x16;
        match self {
            Self::Plain => Ok(None),
            Self::Tls(tls) | Self::TlsOrToken(tls) => Ok(Some(tls)),
            Self::Either(tls) => {
                let mut first = [0];
                stream.peek(&mut first).await?;
                Ok((first == [HANDSHAKE_RECORD]).then_some(tls))
            }
        }
    }
}

/// Completes a handshake, and yields the subject of the other side's certificate too.
pub async fn accept_tls(tls: &Tls, stream: TcpStream) -> io::Result<(Box<TlsStream<TcpStream>>, Option<String>)> {
    accept_with(tls.server_config().into(), stream).await
}

async fn accept_with(
    acceptor: TlsAcceptor,
    stream: TcpStream,
) -> io::Result<(Box<TlsStream<TcpStream>>, Option<String>)> {
    // Boxed, or every plain connection's task would carry room for the handshake's kilobytes.
    let stream = Box::pin(acceptor.accept(stream)).await?;
    let subject = stream.get_ref().1.peer_certificates().and_then(<[_]>::first).and_then(quorate_tls::subject);
    Ok((Box::new(stream), subject))
}

pub fn is_unspecified(host: &str) -> bool {
    host.parse::<IpAddr>().is_ok_and(|address| address.is_unspecified())
}

/// `host:port`, with an IPv6 host in brackets.
pub fn join(host: &str, port: u16) -> String {
    if host.contains(':') { format!("[{host}]:{port}") } else { format!("{host}:{port}") }
}
